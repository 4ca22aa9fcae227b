"""The ufuncs of float32 and float64. Those in `REAL_UFUNCS` give NumPy's very bits."""

import math
import operator

import numpy as np

from autograph_runtime.backends.native import host, mathlib
from autograph_runtime.backends.native.formula import Mask, Real, copysign, fma, sqrt, where
from autograph_runtime.backends.native.mathlib import libm, patched
from autograph_runtime.backends.native.scalars.terms import (
    DType,
    Formula,
    Integer,
    Signed,
    differ,
    is_finite,
    is_nonzero,
)
from autograph_runtime.backends.native.symbols import I32, declare_function


def dtype_of(x: Real) -> DType:
    return np.dtype(f"float{x.width}")


def transcendental(name: str, *operands: Real, vector: bool) -> Real:
    """A function of `mathlib`. Scalar code takes the form with the shorter latency."""
    builder, dtype = operands[0].builder, dtype_of(operands[0])
    values = [operand.value for operand in operands]
    slower = mathlib.prefers_libm(name, dtype, *values) and not vector
    emit = mathlib.emit if mathlib.supports(name, dtype) and not slower else mathlib.emit_libm
    return Real(builder, emit(builder, name, dtype, *values))


def call_c(name: str, x: Real, *others: Real | Integer) -> Real:
    """A function of the C library, named by its version for doubles."""
    operands = [x, *others]
    symbol = f"{name}f" if x.width == 32 else name
    parameters = [operand.element for operand in operands]
    function = declare_function(x.builder.module, symbol, x.element, parameters)
    function.attributes.add("readnone")
    return Real(x.builder, x.builder.call(function, [operand.value for operand in operands]))


def _fmod_of_small_quotient(x: Real, y: Real) -> tuple[Real, Mask]:
    """Exact, since the rounded quotient is at most 1 too large and `fma` loses nothing."""
    quotient = (abs(x) / abs(y)).intrinsic("trunc")
    rest = fma(-quotient, abs(y), abs(x))
    ordinary = (quotient < 2.0**x.fraction_bits) & is_finite(y)
    return copysign(where(rest < 0, rest + abs(y), rest), x), ~ordinary


def fmod(x: Real, y: Real) -> Real:
    if not host.has_fma():
        return libm.call("fmod", x, y)
    function = patched.declare(x.builder.module, "fmod", _fmod_of_small_quotient, x.element, 2)
    return Real(x.builder, x.builder.call(function, [x.value, y.value]))


def divmod_(x: Real, y: Real) -> tuple[Real, Real]:
    """The quotient comes from the exact remainder, so `1.0 // 0.1` is 9."""
    rest = fmod(x, y)
    quotient = (x - rest) / y
    wrong_sign = is_nonzero(rest) & differ(y < 0, rest < 0)
    quotient = where(wrong_sign, quotient - 1, quotient)
    rest = where(rest.equals(0), copysign(rest, y), where(wrong_sign, rest + y, rest))
    floor = quotient.intrinsic("floor")
    nearest = where(quotient - floor > 0.5, floor + 1, floor)
    nearest = where(quotient.equals(0), copysign(quotient, x / y), nearest)
    return where(y.equals(0), x / y, nearest), rest


def maximum(x: Real, y: Real) -> Real:
    return where(x.is_nan(), x, where(x > y, x, y))


def minimum(x: Real, y: Real) -> Real:
    return where(x.is_nan(), x, where(x < y, x, y))


def clip_between_scalars(x: Real, low: Real, high: Real) -> Real:
    """NumPy's loop for scalar bounds keeps the sign of a zero that equals a bound."""
    return minimum(high, maximum(low, x))


def _sign(x: Real) -> Real:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def _heaviside(x: Real, at_zero: Real) -> Real:
    return where(x.equals(0), at_zero, where(x > 0, 1, where(x < 0, 0, x)))


def _modf(x: Real) -> tuple[Real, Real]:
    whole = x.intrinsic("trunc")
    return copysign(where(abs(x).equals(math.inf), 0, x - whole), x), whole


def ldexp(x: Real, exponent: Integer) -> Real:
    limit = 1 << 20
    clamped = where(exponent > limit, limit, where(exponent < -limit, -limit, exponent))
    return call_c("ldexp", x, Signed(x.builder, x.builder.trunc(clamped.value, I32)))


def _degrees(x: Real) -> Real:
    return x * float(np.degrees(dtype_of(x).type(1)))


def _radians(x: Real) -> Real:
    return x * float(np.radians(dtype_of(x).type(1)))


REAL_UFUNCS: dict[str, Formula] = {
    **{name: operator.methodcaller("intrinsic", name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    **dict.fromkeys(("absolute", "fabs"), abs),
    **dict.fromkeys(("degrees", "rad2deg"), _degrees),
    **dict.fromkeys(("radians", "deg2rad"), _radians),
    "rint": lambda x: x.intrinsic("roundeven"),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sqrt": sqrt,
    "copysign": copysign,
    "sign": _sign,
    "heaviside": _heaviside,
    "floor_divide": lambda x, y: divmod_(x, y)[0],
    "remainder": lambda x, y: divmod_(x, y)[1],
    "divmod": divmod_,
    "fmod": fmod,
    "modf": _modf,
    "ldexp": ldexp,
    "maximum": maximum,
    "minimum": minimum,
    "fmax": lambda x, y: where(y.is_nan() | (x > y), x, y),
    "fmin": lambda x, y: where(y.is_nan() | (x < y), x, y),
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Real.equals,
    "not_equal": lambda x, y: ~x.equals(y),
    "isnan": Real.is_nan,
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": is_finite,
    "signbit": lambda x: x.bits().is_negative(),
}
