"""The circular functions and their inverses.

sin, cos and tan write |x| as `n * pi / 2 + r`. Each also returns where x is so large that three
floats' worth of pi are too few for that.
"""

import math
from collections.abc import Callable

from autograph_runtime.backends.native.formula import Bits, Mask, Real, copysign, fma, sqrt, where
from autograph_runtime.backends.native.mathlib.approximation import (
    PI,
    exact_product,
    full_accuracy,
    inverse_factorial,
    ordered_sum,
    round_product,
    series,
    split,
)

_MAX_R_SQUARED = 0.63  # (pi / 4)**2, and a little for the rounding of n.


def sin(x: Real) -> tuple[Real, Mask]:
    quadrant, sine, cosine = _reduced(x)
    return _times_sign(_sine_in(quadrant, sine, cosine), x.bits()), _is_huge(x)


def cos(x: Real) -> tuple[Real, Mask]:
    quadrant, sine, cosine = _reduced(x)
    return _sine_in(quadrant + 1, sine, cosine), _is_huge(x)


def tan(x: Real) -> tuple[Real, Mask]:
    quadrant, sine, cosine = _reduced(x)
    odd = (quadrant << x.width - 1).is_negative()
    ratio = where(odd, -cosine, sine) / where(odd, sine, cosine)
    return _times_sign(ratio, x.bits()), _is_huge(x)


def arctan(x: Real) -> Real:
    return arctan2(x, x.constant(1))


def arctan2(y: Real, x: Real) -> Real:
    steep = abs(y) > abs(x)
    rise, run = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    # Measure from the axis or from the diagonal, whichever leaves a slope of at most a half.
    diagonal = (rise + rise > run) | rise.equals(math.inf)
    shrink = where(run > 1, 0.5, x.constant(1))  # The sum below must not overflow.
    numerator = where(diagonal, (rise - run) * shrink, rise)
    denominator = where(diagonal, fma(rise, shrink, run * shrink), run)
    slope = where(rise.equals(run), 0, numerator / denominator)
    angle = _odd_series(slope, slope * slope, lambda n: (-1) ** (n + 1) / (2 * n + 3))

    eighths = where(diagonal, x.constant(1), 0)
    for mirrored, mirror in (steep, 2), (x.bits().is_negative(), 4):
        eighths, angle = where(mirrored, mirror - eighths, eighths), where(mirrored, -angle, angle)
    return copysign(_plus_eighth_turns(angle, eighths), y)


def arcsin(x: Real) -> Real:
    near_one, angle = _arcsin_reduced(x)
    return copysign(where(near_one, _plus_eighth_turns(-2 * angle, x.constant(2)), angle), x)


def arccos(x: Real) -> Real:
    near_one, angle = _arcsin_reduced(x)
    angle = copysign(angle, x)
    eighths = where(near_one, where(x < 0, x.constant(4), 0), 2)
    return _plus_eighth_turns(where(near_one, 2 * angle, -angle), eighths)


def _reduced(x: Real) -> tuple[Bits, Real, Real]:
    """An integer that ends in the bits of n, `sin(r)` and `cos(r)`."""
    n, holder = round_product(abs(x), 2 / math.pi)
    first, second, third = split(PI / 2, x, 3)
    product, product_tail = exact_product(n, x.constant(-second))
    r, rounding = ordered_sum(fma(n, -first, abs(x)), product)
    tail = rounding + fma(n, -third, product_tail)

    square, interval, accuracy = r * r, (0, _MAX_R_SQUARED), full_accuracy(x)
    odd = series(square, lambda n: -((-1) ** n) * inverse_factorial(2 * n + 3), interval, accuracy)
    even = series(square, lambda n: (-1) ** n * inverse_factorial(2 * n + 4), interval, accuracy)
    sine = r + fma(r * square, odd, tail)
    cosine = 1 + fma(square, fma(square, even, -0.5), -r * tail)
    return holder.bits(), sine, cosine


def _sine_in(quadrant: Bits, sine: Real, cosine: Real) -> Real:
    odd = (quadrant << sine.width - 1).is_negative()
    return _times_sign(where(odd, cosine, sine), quadrant << sine.width - 2)


def _times_sign(x: Real, sign: Bits) -> Real:
    """x, negated where the top bit of `sign` is set."""
    return (x.bits() ^ (sign & -(1 << x.width - 1))).as_real()


def _is_huge(x: Real) -> Mask:
    return abs(x) > 2.0 ** (2 * x.fraction_bits // 3 + 1)


def _arcsin_reduced(x: Real) -> tuple[Mask, Real]:
    """`arcsin(|x|)`, or near 1, where that converges slowly, half of `arccos(|x|)`."""
    near_one = abs(x) > 0.5
    square = where(near_one, fma(abs(x), -0.5, 0.5), x * x)
    sine = where(near_one, sqrt(square), abs(x))
    return near_one, _odd_series(
        sine, square, lambda n: math.comb(2 * n + 2, n + 1) / 4 ** (n + 1) / (2 * n + 3)
    )


def _odd_series(x: Real, square: Real, coefficient: Callable[[int], float]) -> Real:
    """x plus the sum of `coefficient(n) * x**(2 * n + 3)`, for |x| up to a half."""
    return fma(x * square, series(square, coefficient, (0, 0.25), 2 * full_accuracy(x)), x)


def _plus_eighth_turns(angle: Real, count: Real) -> Real:
    eighth, eighth_tail = split(PI / 4, angle)
    return fma(count, eighth, fma(count, eighth_tail, angle))
