"""Logarithms. All write x as `2**k * (1 + f)`, with 1 + f within a factor of root two of 1.

Then `log(1 + f) = 2 * atanh(s)` for `s = f / (2 + f)`, a series that converges quickly.
"""

import math
from fractions import Fraction

from autograph_runtime.backends.native.formula import Bits, Mask, Real, fma, where
from autograph_runtime.backends.native.mathlib.approximation import (
    LN2,
    LN10,
    exact_product,
    full_accuracy,
    ordered_sum,
    series,
    split,
)
from autograph_runtime.backends.native.mathlib.exponentials import exp
from autograph_runtime.backends.native.symbols import F64

_MAX_S_SQUARED = 0.02944


def log(x: Real, accuracy: float | None = None) -> Real:
    k, f = _decompose(x)
    return _with_special_values(x, _natural(k, f, accuracy or full_accuracy(x)))


def log2(x: Real) -> Real:
    return _in_base(x, LN2)


def log10(x: Real) -> Real:
    return _in_base(x, LN10)


def log1p(x: Real) -> Real:
    total = 1 + x
    exponent = _exponent_field(total)
    # Scaling x itself keeps the bits that were rounded out of 1 + x.
    inverse_scale = (x.constant(1).bits() - exponent).as_real()
    f = fma(x, inverse_scale, inverse_scale - 1)
    f = where(x > 2.0**60, (total.bits() - exponent).as_real() - 1, f)
    result = _natural(exponent.top_as_real(x.fraction_bits), f, full_accuracy(x))
    return where(x.equals(0), x, _with_special_values(total, result))


def logaddexp(x: Real, y: Real) -> tuple[Real, Mask]:
    """The result, and where its two terms cancel, which magnifies any difference from NumPy."""
    larger = where(x > y, x, y)
    small = exp(-abs(x - y))
    # log(1 + small) is log(2) + log(1 + (small - 1) / 2).
    halved = small > math.sqrt(2) - 1
    k = where(halved, x.constant(1), 0)
    excess = _natural(k, where(halved, fma(small, 0.5, -0.5), small), full_accuracy(x))
    result = larger + where(x.equals(y), float(LN2), excess)
    return result, abs(result) < excess


def log2_widened(x: Real) -> Real:
    """`log2(x)` of a float32, as a float64 that is good to about 34 bits."""
    k, f = _decompose(x)
    k, f = _with_special_values(x, k).astype(F64), f.astype(F64)
    s = f / (2 + f)
    slope = series(s * s, lambda n: 2 / (2 * n + 1) / float(LN2), (0, _MAX_S_SQUARED), 2.0**-33)
    return fma(s, slope, k)


def log_as_sum(x: Real) -> tuple[Real, Real]:
    """`log(x)` of a float64 as a sum of two, good to about 64 bits. The tail is always finite."""
    k, f = _decompose(x)
    divisor, divisor_tail = ordered_sum(f.constant(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_tail = fma(-s, divisor_tail, fma(-s, divisor, f)) * inverse

    square, square_tail = exact_product(s, s)
    cube, cube_tail = exact_product(square, s)
    cube_tail = fma(3 * square, s_tail, fma(square_tail, s, cube_tail))
    two_thirds, two_thirds_tail = split(Fraction(2, 3), x)
    higher = series(square, lambda n: 2 / (2 * n + 5), (0, _MAX_S_SQUARED), 2.0**-55)
    higher = fma(fma(2 * s, s_tail, square_tail), 2 / 5, fma(square, higher, two_thirds_tail))
    factor, factor_tail = ordered_sum(x.constant(two_thirds), higher)
    cubic, cubic_tail = exact_product(cube, factor)
    cubic_tail = fma(cube, factor_tail, fma(cube_tail, factor, cubic_tail))

    # With 42 bits of ln 2, the product with k is exact.
    ln2 = Fraction(round(LN2 * 2**42), 2**42)
    total, first_error = ordered_sum(k * float(ln2), 2 * s)
    total, second_error = ordered_sum(total, cubic)
    tail = fma(k, float(LN2 - ln2), fma(s_tail, 2, cubic_tail)) + (first_error + second_error)
    total, tail = ordered_sum(total, tail)
    return _with_special_values(x, total), tail


def _decompose(x: Real) -> tuple[Real, Real]:
    """k and f. They are finite, if meaningless, where x is not positive and finite."""
    subnormal = x < x.smallest_normal
    normal = where(subnormal, x * 2.0**x.fraction_bits, x)
    exponent = _exponent_field(normal)
    k = exponent.top_as_real(x.fraction_bits)
    return where(subnormal, k - x.fraction_bits, k), (normal.bits() - exponent).as_real() - 1


def _exponent_field(x: Real) -> Bits:
    """k, shifted to where a float keeps its exponent."""
    return (x.bits() - x.constant(math.sqrt(0.5)).bits()) & -(1 << x.fraction_bits)


def _shortfall(f: Real, accuracy: float) -> Real:
    """`f - log(1 + f)`, arranged so that the rounding error of s hardly matters."""
    s = f / (2 + f)
    square = s * s
    tolerance = accuracy / _MAX_S_SQUARED
    higher = series(square, lambda n: 2 / (2 * n + 3), (0, _MAX_S_SQUARED), tolerance)
    half_square = 0.5 * f * f
    return fma(-s, fma(square, higher, half_square), half_square)


def _natural(k: Real, f: Real, accuracy: float) -> Real:
    ln2, ln2_tail = split(LN2, f)
    return fma(k, ln2, f - fma(k, -ln2_tail, _shortfall(f, accuracy)))


def _in_base(x: Real, log_of_base: Fraction) -> Real:
    k, f = _decompose(x)
    per_k, per_k_tail = split(LN2 / log_of_base, x)
    per_f, per_f_tail = split(1 / log_of_base, x)
    small = fma(_shortfall(f, full_accuracy(x)), -per_f, f * per_f_tail)
    if per_k_tail:
        small = fma(k, per_k_tail, small)
    return _with_special_values(x, fma(k, per_k, fma(f, per_f, small)))


def _with_special_values(x: Real, result: Real) -> Real:
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special)
