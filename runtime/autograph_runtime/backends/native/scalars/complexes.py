"""The ufuncs of complex64 and complex128."""

import functools
import math
import operator

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native.formula import Mask, Real, copysign, sqrt, where
from autograph_runtime.backends.native.mathlib import libm
from autograph_runtime.backends.native.scalars.reals import transcendental
from autograph_runtime.backends.native.scalars.terms import (
    Complex,
    Formula,
    call_helper,
    choose,
    is_finite,
    is_nonzero,
)
from autograph_runtime.backends.native.symbols import F64, declare_function

_LARGEST_UNROLLED = 99
"""Up to here NumPy too computes whole powers by multiplying."""


def smith_quotient(x: Complex, y: Complex) -> tuple[Complex, Real]:
    """`x / y` as a numerator and a real denominator, scaled by Smith's method."""
    wide = abs(y.real) >= abs(y.imag)
    large, small = where(wide, y.real, y.imag), where(wide, y.imag, y.real)
    ratio = small / large
    real = where(wide, x.real + x.imag * ratio, x.real * ratio + x.imag)
    imag = where(wide, x.imag - x.real * ratio, x.imag * ratio - x.real)
    return Complex(real, imag), large + small * ratio


def divide(x: Complex, y: Complex) -> Complex:
    numerator, denominator = smith_quotient(x, y)
    by_zero = ~is_nonzero(y)
    numerator, scale = choose(by_zero, x, numerator), 1 / where(by_zero, 0, denominator)
    return Complex(numerator.real * scale, numerator.imag * scale)


def _reciprocal(z: Complex) -> Complex:
    wide = abs(z.imag) <= abs(z.real)
    large, small = where(wide, z.real, z.imag), where(wide, z.imag, z.real)
    ratio = small / large
    denominator = large + small * ratio
    with np.errstate(all="ignore"):
        at_zero = float(np.reciprocal(np.complex128(0)).real)  # NaN or inf, by NumPy's version.
    real = where(is_nonzero(z), where(wide, 1, ratio) / denominator, at_zero)
    return Complex(real, -where(wide, ratio, 1) / denominator)


def absolute(z: Complex, vector: bool) -> Real:
    if vector:
        return transcendental("hypot", z.real, z.imag, vector=True)
    return Real(z.builder, call_helper("absolute", z.real.element, [z.real, z.imag], _length))


def _length(x: Real, y: Real) -> ir.Value:
    squared = x * x + y * y
    ordinary = (squared < math.inf) & (squared > x.smallest_normal * 2.0**x.fraction_bits)
    with x.builder.if_then((~ordinary).value, likely=False):
        x.builder.ret(libm.call("hypot", x, y).value)
    return sqrt(squared).value


def exp(z: Complex) -> Complex:
    """As C's `cexp`, in a form that vectorises."""
    growth, angle = z.real, z.imag
    real, imag = (transcendental(name, angle, vector=True) for name in ("cos", "sin"))
    # A tiny sine can make up for a factor that would overflow, so that is applied in parts.
    largest = int(growth.exponent_bias * math.log(2))
    for _ in range(2):
        is_large = growth > largest
        factor = where(is_large, growth.constant(math.exp(largest)), 1)
        growth, real, imag = where(is_large, growth - largest, growth), real * factor, imag * factor
    length = transcendental("exp", growth, vector=True)
    is_limit = abs(growth).equals(math.inf) & ~(abs(angle) < math.inf)
    is_zero = angle.equals(0) | (is_limit & (growth < 0))
    return Complex(
        where(is_limit, length, real * length),
        where(is_zero, copysign(angle.constant(0), angle), imag * length),
    )


def _call_c(name: str, *operands: Complex) -> Complex:
    """Two doubles travel as a C `double complex` does, which two floats do not."""
    builder = operands[0].builder
    parts = [part.astype(F64).value for z in operands for part in (z.real, z.imag)]
    pair = ir.LiteralStructType([F64, F64])
    function = declare_function(builder.module, name, pair, [F64] * len(parts))
    function.attributes.add("readnone")
    result = builder.call(function, parts)
    wide = Complex(*(Real(builder, builder.extract_value(result, part)) for part in (0, 1)))
    return wide.astype(operands[0].real.element)


def can_raise_to(exponent: complex) -> bool:
    """Whether `power` has this constant exponent."""
    return exponent.imag == 0 and exponent.real in range(1, _LARGEST_UNROLLED + 1)


def power(z: Complex, count: int) -> Complex:
    """Multiplies in the order that NumPy does."""
    if count <= 3:
        result = z if count == 1 else z * z if count == 2 else z * (z * z)
    else:
        result = binary_power(z, count)
    chosen: Complex = choose(is_nonzero(z), result, z.constant(0))
    return chosen


def binary_power(z: Complex, count: int) -> Complex:
    result = z.constant(1)
    for bit in reversed(f"{count:b}"):
        result = result * z if bit == "1" else result
        z = z * z
    return result


def _ordering(strict: Formula, tie: Formula) -> Formula:
    """Lexicographic, and false where any part is NaN."""

    def compare(x: Complex, y: Complex) -> Mask:
        decided: Mask = strict(x.real, y.real) & ~x.imag.is_nan() & ~y.imag.is_nan()
        tied: Mask = x.real.equals(y.real) & tie(x.imag, y.imag)
        return decided | tied

    return compare


_at_most = _ordering(operator.lt, operator.le)
_at_least = _ordering(operator.gt, operator.ge)
_C_NAMES = {
    **{name: f"c{name}" for name in ("exp", "log", "sqrt", "sin", "cos", "tan")},
    **{name: f"c{name}" for name in ("sinh", "cosh", "tanh")},
    **{f"arc{name}": f"ca{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}

COMPLEX_UFUNCS: dict[str, Formula] = {
    **{name: functools.partial(_call_c, c_name) for name, c_name in _C_NAMES.items()},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": divide,
    "reciprocal": _reciprocal,
    "negative": operator.neg,
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "square": lambda z: z * z,
    "rint": lambda z: Complex(z.real.intrinsic("roundeven"), z.imag.intrinsic("roundeven")),
    "maximum": lambda x, y: choose(x.is_nan() | _at_least(x, y), x, y),
    "minimum": lambda x, y: choose(x.is_nan() | _at_most(x, y), x, y),
    "fmax": lambda x, y: choose(y.is_nan() | _at_least(x, y), x, y),
    "fmin": lambda x, y: choose(y.is_nan() | _at_most(x, y), x, y),
    "less": _ordering(operator.lt, operator.lt),
    "less_equal": _at_most,
    "greater": _ordering(operator.gt, operator.gt),
    "greater_equal": _at_least,
    "equal": Complex.equals,
    "not_equal": lambda x, y: ~x.equals(y),
    "isnan": Complex.is_nan,
    "isinf": lambda z: abs(z.real).equals(math.inf) | abs(z.imag).equals(math.inf),
    "isfinite": is_finite,
}
