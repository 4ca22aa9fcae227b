"""Python operators on IR values, so that a numerical algorithm reads as its formulas.

Each operator appends one instruction to the value's builder, with no fast-math flag. A value is a
scalar or a vector, and a Python number stands for a constant of the other operand's type.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, TypeVar

from llvmlite import ir

from autograph_runtime.backends.native.symbols import F32, I32, declare_function


@dataclass(frozen=True, eq=False)
class Term:
    """An IR value and the builder that further instructions go to."""

    builder: ir.IRBuilder
    value: ir.Value

    @property
    def element(self) -> ir.Type:
        """The type of one lane."""
        return getattr(self.value.type, "element", self.value.type)

    def constant(self, number: float) -> Self:
        """`number` in every lane of this value's type."""
        constant = self.element(number)
        if isinstance(self.value.type, ir.VectorType):
            constant = self.value.type([constant] * self.value.type.count)
        return self._new(constant)

    def _new(self, value: ir.Value) -> Self:
        return type(self)(self.builder, value)

    def _operand(self, other: Term | float) -> ir.Value:
        return other.value if isinstance(other, Term) else self.constant(other).value

    def _binary(self, instruction: str, other: Term | float) -> Self:
        return self._new(getattr(self.builder, instruction)(self.value, self._operand(other)))

    def lanes_of(self, element: ir.Type) -> ir.Type:
        if isinstance(self.value.type, ir.VectorType):
            return ir.VectorType(element, self.value.type.count)
        return element


_Term = TypeVar("_Term", bound=Term)


class Mask(Term):
    """A truth value."""

    def __and__(self, other: Mask) -> Mask:
        return self._binary("and_", other)

    def __or__(self, other: Mask) -> Mask:
        return self._binary("or_", other)

    def __invert__(self) -> Mask:
        return self._binary("xor", 1)

    def __bool__(self) -> bool:
        raise TypeError("a mask is known only at run time: use `where`")


class Bits(Term):
    """An integer, usually a float's bit pattern. Arithmetic wraps and `>>` shifts in zeros."""

    def __add__(self, other: Bits | int) -> Bits:
        return self._binary("add", other)

    def __sub__(self, other: Bits | int) -> Bits:
        return self._binary("sub", other)

    def __and__(self, other: Bits | int) -> Bits:
        return self._binary("and_", other)

    def __xor__(self, other: Bits | int) -> Bits:
        return self._binary("xor", other)

    def __lshift__(self, count: int) -> Bits:
        return self._binary("shl", count)

    def __rshift__(self, count: int) -> Bits:
        return self._binary("lshr", count)

    def is_negative(self) -> Mask:
        return Mask(self.builder, self.builder.icmp_signed("<", self.value, self._operand(0)))

    def as_real(self) -> Real:
        """The float with this bit pattern."""
        return Real(self.builder, self.builder.bitcast(self.value, self._real_type()))

    def top_as_real(self, dropped: int) -> Real:
        """The signed number that is left when all but at most 32 high bits are dropped."""
        top = self._binary("ashr", dropped).value
        # Few CPUs convert vectors of 64-bit integers.
        narrow = self.builder.trunc(top, self.lanes_of(I32))
        return Real(self.builder, self.builder.sitofp(narrow, self._real_type()))

    def _real_type(self) -> ir.Type:
        return self.lanes_of(F32 if self.element == I32 else ir.DoubleType())


class Real(Term):
    """A float32 or float64. Comparisons are false for NaN."""

    @property
    def width(self) -> int:
        return 32 if self.element == F32 else 64

    @property
    def fraction_bits(self) -> int:
        return 23 if self.element == F32 else 52

    @property
    def exponent_bias(self) -> int:
        return 127 if self.element == F32 else 1023

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.exponent_bias)

    def __add__(self, other: Real | float) -> Real:
        return self._binary("fadd", other)

    def __sub__(self, other: Real | float) -> Real:
        return self._binary("fsub", other)

    def __mul__(self, other: Real | float) -> Real:
        return self._binary("fmul", other)

    def __truediv__(self, other: Real | float) -> Real:
        return self._binary("fdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Real:
        return self.constant(other) - self

    def __rtruediv__(self, other: float) -> Real:
        return self.constant(other) / self

    def __neg__(self) -> Real:
        return self._new(self.builder.fneg(self.value))

    def __abs__(self) -> Real:
        return self.intrinsic("fabs")

    def __lt__(self, other: Real | float) -> Mask:
        return self._compare("<", other)

    def __le__(self, other: Real | float) -> Mask:
        return self._compare("<=", other)

    def __gt__(self, other: Real | float) -> Mask:
        return self._compare(">", other)

    def __ge__(self, other: Real | float) -> Mask:
        return self._compare(">=", other)

    def equals(self, other: Real | float) -> Mask:
        return self._compare("==", other)

    def is_nan(self) -> Mask:
        return self._compare("uno", self)

    def bits(self) -> Bits:
        integer = self.lanes_of(ir.IntType(self.width))
        return Bits(self.builder, self.builder.bitcast(self.value, integer))

    def astype(self, element: ir.Type) -> Real:
        convert = self.builder.fptrunc if element == F32 else self.builder.fpext
        return self._new(convert(self.value, self.lanes_of(element)))

    def intrinsic(self, name: str, *others: Real | float) -> Real:
        """Apply `llvm.<name>`, whose operands and result all have this value's type."""
        kind = self.value.type
        lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        operands = [self.value, *map(self._operand, others)]
        function = declare_function(
            self.builder.module, f"llvm.{name}.{lanes}f{self.width}", kind, [kind] * len(operands)
        )
        return self._new(self.builder.call(function, operands))

    def _compare(self, relation: str, other: Real | float) -> Mask:
        outcome = self.builder.fcmp_ordered(relation, self.value, self._operand(other))
        return Mask(self.builder, outcome)


def where(condition: Mask, if_true: _Term | float, if_false: _Term | float) -> _Term:
    """Choose lane by lane, without a branch. At most one choice may be a Python number."""
    model = if_true if isinstance(if_true, Term) else if_false
    assert isinstance(model, Term)
    choices = model._operand(if_true), model._operand(if_false)
    return model._new(condition.builder.select(condition.value, *choices))


def fma(x: Real, y: Real | float, addend: Real | float) -> Real:
    """`x * y + addend`, rounded once."""
    return x.intrinsic("fma", y, addend)


def sqrt(x: Real) -> Real:
    return x.intrinsic("sqrt")


def copysign(magnitude: Real, sign: Real) -> Real:
    return magnitude.intrinsic("copysign", sign)


def at_most(x: Real, limit: Real | float) -> Real:
    """The smaller of the two, and NaN if `x` is."""
    return where(x > limit, limit, x)


def at_least(x: Real, limit: Real | float) -> Real:
    """The larger of the two, and NaN if `x` is."""
    return where(x < limit, limit, x)
