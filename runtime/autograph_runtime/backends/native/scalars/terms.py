"""One item of each dtype, as a term that has Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import values
from autograph_runtime.backends.native.formula import Mask, Real, Term, where
from autograph_runtime.backends.native.symbols import I1

DType: TypeAlias = np.dtype[Any]
Item: TypeAlias = Any
"""A `Mask`, `Integer`, `Real` or `Complex`. Which one, the dtype decides while compiling."""
Formula: TypeAlias = Callable[..., Any]


class Integer(Term):
    """Arithmetic wraps. Division and shifts are the processor's, so callers guard the operands."""

    signed: ClassVar[bool]

    @property
    def width(self) -> int:
        return int(self.value.type.width)

    @property
    def smallest(self) -> int:
        return -(1 << self.width - 1) if self.signed else 0

    @property
    def largest(self) -> int:
        return (1 << self.width - self.signed) - 1

    def __add__(self, other: Integer | int) -> Self:
        return self._binary("add", other)

    def __sub__(self, other: Integer | int) -> Self:
        return self._binary("sub", other)

    def __mul__(self, other: Integer | int) -> Self:
        return self._binary("mul", other)

    def __and__(self, other: Integer | int) -> Self:
        return self._binary("and_", other)

    def __or__(self, other: Integer | int) -> Self:
        return self._binary("or_", other)

    def __xor__(self, other: Integer | int) -> Self:
        return self._binary("xor", other)

    def __lshift__(self, count: Integer | int) -> Self:
        return self._binary("shl", count)

    def __rshift__(self, count: Integer | int) -> Self:
        return self._binary("ashr" if self.signed else "lshr", count)

    def __neg__(self) -> Self:
        return self.constant(0) - self

    def __invert__(self) -> Self:
        return self ^ -1

    def __abs__(self) -> Self:
        return where(self < 0, -self, self)

    def __lt__(self, other: Integer | int) -> Mask:
        return self._compare("<", other)

    def __le__(self, other: Integer | int) -> Mask:
        return self._compare("<=", other)

    def __gt__(self, other: Integer | int) -> Mask:
        return self._compare(">", other)

    def __ge__(self, other: Integer | int) -> Mask:
        return self._compare(">=", other)

    def equals(self, other: Integer | int) -> Mask:
        return self._compare("==", other)

    def quotient(self, divisor: Integer | int) -> Self:
        return self._binary("sdiv" if self.signed else "udiv", divisor)

    def remainder(self, divisor: Integer | int) -> Self:
        return self._binary("srem" if self.signed else "urem", divisor)

    def checked(self, operation: str, other: Integer | int) -> tuple[Self, Mask]:
        """The wrapped result of "add", "sub" or "mul", and whether it overflowed."""
        intrinsic = f"{'s' if self.signed else 'u'}{operation}_with_overflow"
        pair = getattr(self.builder, intrinsic)(self.value, self._operand(other))
        result, overflowed = (self.builder.extract_value(pair, place) for place in (0, 1))
        return self._new(result), Mask(self.builder, overflowed)

    def as_unsigned(self) -> Unsigned:
        return Unsigned(self.builder, self.value)

    def _compare(self, relation: str, other: Integer | int) -> Mask:
        compare = self.builder.icmp_signed if self.signed else self.builder.icmp_unsigned
        return Mask(self.builder, compare(relation, self.value, self._operand(other)))


class Signed(Integer):
    signed = True


class Unsigned(Integer):
    signed = False


@dataclass(frozen=True, eq=False)
class Complex:
    real: Real
    imag: Real

    @property
    def builder(self) -> ir.IRBuilder:
        return self.real.builder

    @property
    def value(self) -> values.Complex:
        return values.Complex(self.real.value, self.imag.value)

    def constant(self, number: complex) -> Complex:
        return Complex(self.real.constant(number.real), self.real.constant(number.imag))

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def equals(self, other: Complex) -> Mask:
        return self.real.equals(other.real) & self.imag.equals(other.imag)

    def is_nan(self) -> Mask:
        return self.real.is_nan() | self.imag.is_nan()

    def astype(self, element: ir.Type) -> Complex:
        return Complex(self.real.astype(element), self.imag.astype(element))


def constant(number: Any, dtype: DType) -> values.Scalar:
    """`number` as NumPy converts it to `dtype`."""
    with np.errstate(all="ignore"):
        return values.literal(dtype.type(number), dtype)


def term(builder: ir.IRBuilder, value: values.Scalar, dtype: DType) -> Item:
    """Give an IR value its operators. The way back is the term's `value`."""
    if dtype.kind == "c":
        return Complex(*(Real(builder, part) for part in value))
    return {"b": Mask, "i": Signed, "u": Unsigned, "f": Real}[dtype.kind](builder, value)


def truth(like: Item, value: bool) -> Mask:
    return Mask(like.builder, I1(value))


def is_nonzero(item: Item) -> Mask:
    return item if isinstance(item, Mask) else ~item.equals(item.constant(0))


def is_finite(item: Real | Complex) -> Mask:
    if isinstance(item, Complex):
        return is_finite(item.real) & is_finite(item.imag)
    return abs(item) < np.inf


def differ(first: Mask, second: Mask) -> Mask:
    return Mask(first.builder, first.builder.xor(first.value, second.value))


def choose(condition: Mask, if_true: Item, if_false: Item) -> Item:
    """`where`, for complex items too."""
    if isinstance(if_true, Complex):
        real = where(condition, if_true.real, if_false.real)
        return Complex(real, where(condition, if_true.imag, if_false.imag))
    return where(condition, if_true, if_false)


def call_helper(
    name: str, result: ir.Type, operands: Sequence[Term], define: Callable[..., ir.Value]
) -> ir.Value:
    """Call a function that has branches, so that its caller needs none.

    `define` is given the parameters as terms, once per module, and returns the result.
    """
    builder = operands[0].builder
    symbol = f"{name} {type(operands[0]).__name__} {operands[0].element}"
    if symbol not in builder.module.globals:
        signature = ir.FunctionType(result, [operand.element for operand in operands])
        function = ir.Function(builder.module, signature, symbol)
        function.linkage = "internal"
        inner = ir.IRBuilder(function.append_basic_block())
        pairs = zip(operands, function.args, strict=True)
        inner.ret(define(*(type(operand)(inner, argument) for operand, argument in pairs)))
    return builder.call(builder.module.globals[symbol], [operand.value for operand in operands])


def repeat(
    test: Callable[..., Mask], step: Callable[..., Sequence[Term]], *state: Term
) -> list[Item]:
    """`while test(*state): state = step(*state)`. This adds basic blocks."""
    builder = state[0].builder
    before = builder.block
    head, body, done = (builder.append_basic_block(label) for label in ("head", "body", "done"))
    builder.branch(head)
    builder.position_at_end(head)
    current = [type(start)(builder, builder.phi(start.element)) for start in state]
    builder.cbranch(test(*current).value, body, done)
    builder.position_at_end(body)
    for variable, start, following in zip(current, state, step(*current), strict=True):
        variable.value.add_incoming(start.value, before)
        variable.value.add_incoming(following.value, builder.block)
    builder.branch(head)
    builder.position_at_end(done)
    return current
