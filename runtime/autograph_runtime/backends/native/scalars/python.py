"""Python's own arithmetic and the `math` module.

An int is an `i64` that never wraps. Whatever may be an overflow, an error or inexact is reported as
unusual, so that Python itself decides. A formula returns its result, then those conditions.
"""

import functools
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.formula import Mask, Real, copysign, sqrt, where
from autograph_runtime.backends.native.scalars import complexes, integers, powers, reals
from autograph_runtime.backends.native.scalars.casts import cast, overflows
from autograph_runtime.backends.native.scalars.items import Computed, computed
from autograph_runtime.backends.native.scalars.terms import (
    Complex,
    Formula,
    Item,
    Signed,
    call_helper,
    differ,
    is_finite,
    is_nonzero,
    repeat,
    term,
)
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import Scalar, is_wide_integer, known
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import COMPLEX, FLOAT, INT

_EXACT_IN_FLOAT = 2**53
_MIXED_MODE = sys.version_info >= (3, 14)
"""Whether Python combines a complex with a real number without making that complex first."""


def supports_number(node: Node) -> bool:
    """Whether this is a `NumberOp` node that `compute_number` can emit."""
    if not isinstance(node.op, ops.NumberOp):
        return False
    huge = any(is_wide_integer(value.constant) for value in node.inputs)
    return (not huge or _wraps(node)) and _formula(node) is not None


def _wraps(node: Node) -> bool:
    """See `passes.wrapping`. A shift's count is needed whole."""
    is_huge_count = node.op.name == "py.lshift" and is_wide_integer(node.inputs[1].constant)
    return bool(node.attrs.get("wraps")) and not is_huge_count


def compute_number(builder: ir.IRBuilder, node: Node, operands: Sequence[Scalar]) -> Computed:
    """The node's result. No basic block is added."""
    formula = _formula(node)
    assert formula is not None
    items = [
        term(builder, operand, value.tensor.dtype)
        for value, operand in zip(node.inputs, operands, strict=True)
    ]
    outcome = formula(*items)
    return computed(*outcome) if isinstance(outcome, tuple) else computed(outcome)


def is_failure(node: Node) -> bool:
    """Whether `unusual` always means an error or an int beyond 64 bits, for a `NumberOp`."""
    assert isinstance(node.op, ops.NumberOp)
    name, types = node.op.function.__name__, [value.type for value in node.inputs]
    exact = name in _EXACT_CONDITIONS or (name == "truediv" and FLOAT in types)
    return exact and COMPLEX not in types


def convert(builder: ir.IRBuilder, node: Node, operand: Scalar) -> Computed | None:
    """A `convert` node, unless it drops an imaginary part, which NumPy warns of."""
    source, target = node.inputs[0].tensor, node.output.tensor
    if source.dtype.kind == "c" and target.dtype.kind not in "bc":
        return None
    item = term(builder, operand, source.dtype)
    if source.python_type is int and target.dtype.kind in "fc":
        item = cast(item, FLOAT.dtype)
    wraps = source.dtype.kind in "iu" and INT not in (source, target)
    return computed(cast(item, target.dtype), None if wraps else overflows(item, target.dtype))


def _formula(node: Node) -> Formula | None:
    assert isinstance(node.op, ops.NumberOp)
    function, arity = node.op.function, len(node.inputs)
    name = function.__name__
    kinds = {value.tensor.dtype.kind for value in node.inputs}
    if _wraps(node):
        return _on(INT.dtype, _wrapping_lshift if name == "lshift" else function)
    if function is operator.not_:
        return lambda x: ~is_nonzero(x)
    if function is complex:
        return _complex if arity == 1 or (arity == 2 and "c" not in kinds) else None
    if "c" in kinds:
        return _complex_formula(node, name)
    if kinds == {"b"} and name in _OF_BOOLS:
        return _OF_BOOLS[name]
    if kinds == {"i", "f"} and name in _COMPARISONS:
        return functools.partial(_compare_int_with_float, _COMPARISONS[name])
    if function is math.ldexp:
        return lambda x, n: _finite(reals.ldexp(cast(x, FLOAT.dtype), cast(n, INT.dtype)))
    if "f" not in kinds and function is not math.pow and (name, arity) in _OF_INTS:
        return _on(INT.dtype, _OF_INTS[name, arity])
    formula = _OF_FLOATS.get((name, arity))
    return formula and _on(FLOAT.dtype, formula)


def _on(dtype: np.dtype[Any], formula: Formula) -> Formula:
    return lambda *items: formula(*(cast(item, dtype) for item in items))


def _finite(result: Real | Complex) -> tuple[Item, Mask]:
    """Every domain error and range error shows as NaN or an infinity."""
    return result, ~is_finite(result)


def _inexact_as_float(x: Signed) -> Mask:
    return (x + _EXACT_IN_FLOAT).as_unsigned() > 2 * _EXACT_IN_FLOAT


def _compare_int_with_float(relation: Formula, x: Item, y: Item) -> tuple[Mask, Mask]:
    """Rounding the int can change the answer only by making the two equal."""
    left, right = cast(x, FLOAT.dtype), cast(y, FLOAT.dtype)
    inexact = _inexact_as_float(x if isinstance(x, Signed) else y)
    return relation(left, right), inexact & left.equals(right)


def _int_truediv(x: Signed, y: Signed) -> tuple[Real, Mask]:
    quotient = cast(x, FLOAT.dtype) / cast(y, FLOAT.dtype)
    if abs(known(y.value) or 0).bit_count() == 1:
        return quotient, y.equals(0)
    return quotient, y.equals(0) | _inexact_as_float(x) | _inexact_as_float(y)


def _int_floordiv(x: Signed, y: Signed) -> tuple[Item, Mask, Mask]:
    return integers.floor_divide(x, y), y.equals(0), x.equals(x.smallest) & y.equals(-1)


def _int_lshift(x: Signed, count: Signed) -> tuple[Item, Mask, Mask]:
    shifted = integers.left_shift(x, count)
    return shifted, count < 0, ~integers.right_shift(shifted, count).equals(x)


def _wrapping_lshift(x: Signed, count: Signed) -> tuple[Item, Mask]:
    return integers.left_shift(x, count), count < 0


def _int_power(base: Signed, exponent: Signed) -> tuple[Item, Mask]:
    if known(exponent.value) == 2:
        return base.checked("mul", base)
    result = Signed(base.builder, call_helper("checked power", I64, [base, exponent], _power))
    return result, result.equals(result.smallest) | (exponent < 0)


def _power(base: Signed, exponent: Signed) -> ir.Value:
    """The smallest int stands for an overflow."""

    def product(x: Signed, y: Signed) -> Signed:
        result, overflowed = x.checked("mul", y)
        return where(overflowed, x.smallest, result)

    def step(left: Signed, square: Signed, result: Signed) -> tuple[Signed, ...]:
        odd = is_nonzero(left & 1)
        return left >> 1, product(square, square), where(odd, product(result, square), result)

    return repeat(lambda left, *_: left > 0, step, exponent, base, base.constant(1))[-1].value


def _product_modulo(x: Signed, y: Signed, offset: Signed, modulus: Signed) -> tuple[Item, ...]:
    """Python is left the moduli that are not positive."""
    operands = [x, y, offset, where(modulus > 0, modulus, 1)]
    result = call_helper("product modulo", I64, operands, _remainder_of_product)
    return Signed(x.builder, result), modulus <= 0


def _remainder_of_product(x: Signed, y: Signed, offset: Signed, modulus: Signed) -> ir.Value:
    def reduced(value: Signed) -> Signed:
        return where(value < 0, value + modulus, value)

    def plus(left: Signed, right: Signed) -> Signed:
        return reduced(left - (modulus - right))

    def times(value: Signed, factor: Signed) -> Signed:
        # The factor has at most 33 bits, so floats find the nearest quotient all but exactly.
        left, right, divisor = (cast(each, FLOAT.dtype) for each in (value, factor, modulus))
        quotient = Signed(x.builder, x.builder.fptosi((left * right / divisor + 0.5).value, I64))
        return reduced(value * factor - quotient * modulus)

    product, overflowed = x.checked("mul", y)
    total, carried = product.checked("add", offset)
    with x.builder.if_then(x.builder.not_((overflowed | carried).value)):
        x.builder.ret(reduced(total.remainder(modulus)).value)
    x, y, offset = (reduced(each.remainder(modulus)) for each in (x, y, offset))
    high = times(times(x, y >> 32), x.constant(2**32))
    return plus(plus(high, times(x, y & 2**32 - 1)), offset).value


def _gcd(x: Signed, y: Signed) -> tuple[Item, Mask]:
    divisor = integers.gcd(x, y)
    return divisor, divisor < 0


def _lcm(x: Signed, y: Signed) -> tuple[Item, ...]:
    product, overflowed = integers.floor_divide(abs(x), integers.gcd(x, y)).checked("mul", abs(y))
    return product, overflowed, x.equals(x.smallest), y.equals(y.smallest)


def _isqrt(x: Signed) -> tuple[Item, Mask]:
    root = cast(sqrt(cast(x, FLOAT.dtype)), INT.dtype)
    # Rounding can only make the root 1 too large.
    return where(root * root > x, root - 1, root), x < 0


def _rounded(intrinsic: str) -> Formula:
    def to_int(x: Real) -> tuple[Item, Mask | None]:
        return cast(x.intrinsic(intrinsic), INT.dtype), overflows(x, INT.dtype)

    return to_int


def _from_c(name: str) -> Formula:
    return lambda *operands: _finite(reals.call_c(name, *operands))


def _log_to_base(x: Real, base: Real) -> tuple[Item, ...]:
    denominator = reals.call_c("log", base)
    return *_finite(reals.call_c("log", x) / denominator), ~is_finite(denominator)


def _complex(real: Item, imag: Item = None) -> Item:
    if imag is None:
        return cast(real, COMPLEX.dtype)
    return Complex(cast(real, FLOAT.dtype), cast(imag, FLOAT.dtype))


def _complex_formula(node: Node, name: str) -> Formula | None:
    if name == "pow":
        return _complex_power(*node.inputs)
    others = {value.tensor.dtype.kind for value in node.inputs} - {"c"}
    if name in ("eq", "ne") and "i" in others:
        return functools.partial(_compare_int_with_complex, _COMPARISONS[name])
    if _MIXED_MODE and others and name in ("add", "sub", "mul", "truediv"):
        return _mixed_mode_formula(node, name)
    formula = _OF_COMPLEX.get(name)
    return formula and _on(COMPLEX.dtype, formula)


def _compare_int_with_complex(relation: Formula, x: Item, y: Item) -> tuple[Mask, Mask]:
    inexact = _inexact_as_float(x if isinstance(x, Signed) else y)
    return relation(cast(x, COMPLEX.dtype), cast(y, COMPLEX.dtype)), inexact


def _mixed_mode_formula(node: Node, name: str) -> Formula | None:
    complex_first = node.inputs[0].type == COMPLEX
    if name == "truediv" and not complex_first:
        return None

    def combine(x: Item, y: Item) -> Item:
        z, real = (x, cast(y, FLOAT.dtype)) if complex_first else (y, cast(x, FLOAT.dtype))
        if name == "truediv":
            return Complex(z.real / real, z.imag / real), real.equals(0)
        if name == "mul":
            return Complex(z.real * real, z.imag * real)
        if name == "add":
            return Complex(z.real + real, z.imag)
        return Complex(z.real - real, z.imag) if complex_first else Complex(real - z.real, -z.imag)

    return combine


def _complex_power(base: Value, exponent: Value) -> Formula | None:
    if base.type != COMPLEX or not exponent.is_constant:
        return None
    if not complexes.can_raise_to(complex(exponent.constant)):
        return None
    return lambda z, _: _finite(complexes.binary_power(z, int(exponent.constant.real)))


def _complex_mul(x: Complex, y: Complex) -> tuple[Complex, Mask | None]:
    product = x * y
    # With mixed mode came C's recovery of infinities from a product that is all NaN.
    return product, product.real.is_nan() & product.imag.is_nan() if _MIXED_MODE else None


def _complex_truediv(x: Complex, y: Complex) -> tuple[Item, Mask]:
    numerator, denominator = complexes.smith_quotient(x, y)
    return _finite(Complex(numerator.real / denominator, numerator.imag / denominator))


_COMPARISONS: dict[str, Formula] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "eq": lambda x, y: x.equals(y),
    "ne": lambda x, y: ~x.equals(y),
}
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "roundeven"}
_EXACT_CONDITIONS = {"add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "neg", "abs"}
_EXACT_CONDITIONS |= {"sqrt", "isqrt", *_ROUNDINGS}
_OF_BOOLS: dict[str, Formula] = {"and_": operator.and_, "or_": operator.or_, "xor": differ}

_OF_INTS: dict[tuple[str, int], Formula] = {
    **{(name, 2): relation for name, relation in _COMPARISONS.items()},
    **{(name, 2): getattr(operator, name) for name in _OF_BOOLS},
    **{(name, 1): lambda x: x for name in ("pos", *_ROUNDINGS)},
    ("add", 2): lambda x, y: x.checked("add", y),
    ("sub", 2): lambda x, y: x.checked("sub", y),
    ("mul", 2): lambda x, y: x.checked("mul", y),
    ("truediv", 2): _int_truediv,
    ("floordiv", 2): _int_floordiv,
    ("mod", 2): lambda x, y: (integers.remainder(x, y), y.equals(0)),
    ("pow", 2): _int_power,
    ("lshift", 2): _int_lshift,
    ("rshift", 2): lambda x, count: (integers.right_shift(x, count), count < 0),
    ("neg", 1): lambda x: (-x, x.equals(x.smallest)),
    ("abs", 1): lambda x: (abs(x), x.equals(x.smallest)),
    ("invert", 1): operator.invert,
    ("_product_modulo", 4): _product_modulo,
    ("gcd", 2): _gcd,
    ("lcm", 2): _lcm,
    ("isqrt", 1): _isqrt,
}

_UNARY_IN_C = (
    *("cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh"),
)
_OF_FLOATS: dict[tuple[str, int], Formula] = {
    **{(name, 2): relation for name, relation in _COMPARISONS.items()},
    **{(name, 2): getattr(operator, name) for name in ("add", "sub", "mul")},
    **{(name, 1): _rounded(intrinsic) for name, intrinsic in _ROUNDINGS.items()},
    **{(name, 1): _from_c(name) for name in _UNARY_IN_C},
    **{(name, 2): _from_c(name) for name in ("atan2", "remainder", "nextafter")},
    **{
        (name, 1): reals.REAL_UFUNCS[name]
        for name in ("fabs", "isnan", "isinf", "isfinite", "degrees", "radians")
    },
    ("truediv", 2): lambda x, y: (x / y, y.equals(0)),
    ("floordiv", 2): lambda x, y: (reals.divmod_(x, y)[0], y.equals(0)),
    ("mod", 2): lambda x, y: (reals.divmod_(x, y)[1], y.equals(0)),
    ("pow", 2): lambda x, y: _finite(powers.power(x, y, vector=False)),
    ("neg", 1): operator.neg,
    ("pos", 1): lambda x: x,
    ("abs", 1): abs,
    ("sqrt", 1): lambda x: (sqrt(x), x < 0),
    ("log", 2): _log_to_base,
    ("hypot", 2): lambda x, y: complexes.absolute(Complex(x, y), vector=False),
    ("fmod", 2): lambda x, y: _finite(reals.fmod(x, y)),
    ("copysign", 2): copysign,
}

_OF_COMPLEX: dict[str, Formula] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": _complex_mul,
    "truediv": _complex_truediv,
    "neg": operator.neg,
    "pos": lambda z: z,
    "abs": lambda z: _finite(complexes.absolute(z, vector=False)),
    "eq": _COMPARISONS["eq"],
    "ne": _COMPARISONS["ne"],
}
