"""exp and its kin. All write x as `k * ln 2 + r`, so that `exp(x) = 2**k * exp(r)` with r small."""

import math

from autograph_runtime.backends.native.formula import (
    Real,
    at_least,
    at_most,
    copysign,
    fma,
    where,
)
from autograph_runtime.backends.native.mathlib.approximation import (
    LN2,
    full_accuracy,
    inverse_factorial,
    ordered_sum,
    round_product,
    series,
    split,
)
from autograph_runtime.backends.native.symbols import F32

_LN2 = float(LN2)
_RADIUS = 0.3467  # Half of ln 2, and a little for the rounding of k.


def exp(x: Real, accuracy: float | None = None) -> Real:
    # Vanishing results are not computed, since many CPUs are slow to underflow.
    vanishes = x < _underflow_exponent(x) * _LN2
    x = at_most(where(vanishes, 0, x), _overflow_exponent(x) * _LN2)
    r, holder = _reduce(x, 2 * x.exponent_bias)
    mantissa = fma(r, fma(r, _curvature(r, accuracy or full_accuracy(x)), 1), 1)
    return where(vanishes, 0, _scale(mantissa, holder))


def exp_of_sum(x: Real, tail: Real) -> Real:
    """`exp(x + tail)` for a tiny tail, closely enough that an exact result comes out exact."""
    low, high = _underflow_exponent(x) * _LN2 - 1, _overflow_exponent(x) * _LN2
    tail = where((x < low) | (x > high), 0, tail)
    x = at_most(at_least(x, low), high)
    k, holder = round_product(x, 1 / _LN2, 2 * x.exponent_bias)
    ln2, ln2_tail = split(LN2, x)
    r = fma(k, -ln2, x)
    linear, rounding = ordered_sum(r.constant(1), r)
    rest = fma(r * r, _curvature(r, full_accuracy(x) / 8), rounding)
    rest = fma(fma(k, -ln2_tail, tail), linear + rest, rest)
    return _scale(linear + rest, holder)


def exp2(x: Real) -> Real:
    vanishes = x < _underflow_exponent(x)
    x = at_most(where(vanishes, 0, x), _overflow_exponent(x))
    k, holder = round_product(x, 1, 2 * x.exponent_bias)
    r = x - k
    curvature = series(
        r, lambda n: _LN2 ** (n + 2) * inverse_factorial(n + 2), (-0.5, 0.5), 3 * full_accuracy(x)
    )
    return where(vanishes, 0, _scale(fma(r, fma(r, curvature, _LN2), 1), holder))


def exp2_narrowed(x: Real) -> Real:
    """`2**x` of a float64, as a float32."""
    x = at_most(at_least(x, -160), 160)
    k, holder = round_product(x, 1, x.exponent_bias)
    mantissa = series(x - k, lambda n: _LN2**n * inverse_factorial(n), (-0.5, 0.5), 2.0**-27)
    return (mantissa * _power_of_two(holder)).astype(F32)


def expm1(x: Real) -> Real:
    bounded = at_most(at_least(x, -_saturation(x)), (x.exponent_bias + 1.25) * _LN2)
    # Half of 2**k is finite even where the result only just is.
    r, holder = _reduce(bounded, x.exponent_bias - 1)
    half_scale = _power_of_two(holder)
    half = fma(half_scale, _expm1_near_zero(r), half_scale - 0.5)
    return _unless_tiny(x, half + half)


def tanh(x: Real) -> Real:
    r, holder = _reduce(at_most(2 * abs(x), _saturation(x)), x.exponent_bias)
    scale, fraction = _power_of_two(holder), _expm1_near_zero(r)
    return copysign(fma(scale, fraction, scale - 1) / fma(scale, fraction, scale + 1), x)


def sinh(x: Real) -> Real:
    sinh_k, cosh_k, sinh_r, cosh_r_minus_one = _hyperbolic_parts(x)
    quarter = sinh_k + fma(cosh_k, sinh_r, sinh_k * cosh_r_minus_one)
    return _unless_tiny(x, copysign(4 * quarter, x))


def cosh(x: Real) -> Real:
    sinh_k, cosh_k, sinh_r, cosh_r_minus_one = _hyperbolic_parts(x)
    return 4 * (cosh_k + fma(sinh_k, sinh_r, cosh_k * cosh_r_minus_one))


def _hyperbolic_parts(x: Real) -> tuple[Real, Real, Real, Real]:
    """The terms of the addition formulas for |x|. Those of `k * ln 2` are quartered to fit."""
    r, holder = _reduce(at_most(abs(x), (x.exponent_bias + 3) * _LN2), x.exponent_bias - 3)
    rising = _power_of_two(holder)
    # 2**(-k - 3), by negating the exponent. Beyond the limit it is too small to matter.
    falling = (x.constant(2.0**-6).bits() + x.constant(1).bits()) - at_most(rising, 2.0**60).bits()
    square, interval, accuracy = r * r, (0, _RADIUS**2), full_accuracy(x) / _RADIUS**2
    odd = series(square, lambda n: inverse_factorial(2 * n + 3), interval, accuracy / 2)
    even = series(square, lambda n: inverse_factorial(2 * n + 2), interval, accuracy / 4)
    sinh_k, cosh_k = rising - falling.as_real(), rising + falling.as_real()
    return sinh_k, cosh_k, fma(r * square, odd, r), square * even


def _reduce(x: Real, offset: int) -> tuple[Real, Real]:
    """r, and a float whose lowest bits hold `k + offset`."""
    k, holder = round_product(x, 1 / _LN2, offset)
    ln2, ln2_tail = split(LN2, x)
    return fma(k, -ln2_tail, fma(k, -ln2, x)), holder


def _curvature(r: Real, accuracy: float) -> Real:
    """`(exp(r) - 1 - r) / r**2`."""
    return series(r, lambda n: inverse_factorial(n + 2), (-_RADIUS, _RADIUS), accuracy / _RADIUS**2)


def _expm1_near_zero(r: Real) -> Real:
    return fma(r * r, _curvature(r, full_accuracy(r) * _RADIUS), r)


def _power_of_two(holder: Real) -> Real:
    """The float whose biased exponent is in the lowest bits of `holder`."""
    return (holder.bits() << holder.fraction_bits).as_real()


def _scale(mantissa: Real, holder: Real) -> Real:
    """`mantissa * 2**k`, given k plus twice the bias. Two factors reach subnormals and infinity."""
    first = (holder.bits() >> 1) << holder.fraction_bits
    second = (holder.bits() << holder.fraction_bits) - first
    return mantissa * first.as_real() * second.as_real()


def _unless_tiny(x: Real, result: Real) -> Real:
    """For a function with slope 1 at zero, keep -0.0 and the low bits of subnormals."""
    return where(abs(x) < 2.0**-60, x, result)


def _overflow_exponent(x: Real) -> int:
    return x.exponent_bias + 2


def _underflow_exponent(x: Real) -> int:
    return -(x.exponent_bias + x.fraction_bits)


def _saturation(x: Real) -> float:
    """Beyond this, `exp(-x)` is lost when added to 1."""
    return (x.fraction_bits + 4) * math.log(2)
