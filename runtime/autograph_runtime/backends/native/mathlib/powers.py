"""Powers and roots. A result that the type holds exactly, such as `10.0 ** 3`, comes out exact."""

import math

from autograph_runtime.backends.native.formula import Bits, Real, copysign, fma, sqrt, where
from autograph_runtime.backends.native.mathlib.approximation import exact_product
from autograph_runtime.backends.native.mathlib.exponentials import exp2_narrowed, exp_of_sum
from autograph_runtime.backends.native.mathlib.logarithms import log2_widened, log_as_sum
from autograph_runtime.backends.native.symbols import F64, I32

# Each multiplication can add one ulp of error, so longer chains have to carry a tail.
_PLAIN_EXPONENTS = frozenset({-1.5, -1, -0.5, 0.5, 1, 1.5, 2, 2.5, 3, 4})
SIMPLE_EXPONENTS = _PLAIN_EXPONENTS | (frozenset(range(-32, 33)) - {0})


def simple_power(x: Real, exponent: float) -> Real:
    """`power` for one of `SIMPLE_EXPONENTS`, without a logarithm."""
    if exponent not in _PLAIN_EXPONENTS:
        return _integer_power(x, int(exponent))
    result = x
    if exponent % 1:
        x = where(x.equals(-math.inf), math.inf, x + 0.0)  # Unlike sqrt, pow drops these signs.
        result = sqrt(x)
    if exponent < 0:
        result = 1 / result
    for _ in range(math.ceil(abs(exponent)) - 1):
        result = result * x if exponent > 0 else result / x
    return result


def _integer_power(x: Real, exponent: int) -> Real:
    """Square and multiply, with each value a sum of two floats."""
    base, base_tail = x, x.constant(0)
    if exponent < 0:
        base = 1 / x
        base_tail = fma(-x, base, 1) * base
    result, tail = base, base_tail
    for digit in f"{abs(exponent):b}"[1:]:
        square, rounding = exact_product(result, result)
        result, tail = square, fma(result + result, tail, rounding)
        if digit == "1":
            product, rounding = exact_product(result, base)
            result, tail = product, fma(tail, base, fma(result, base_tail, rounding))
    return where(
        (abs(result) > 0) & (abs(result) < math.inf), copysign(result + tail, result), result
    )


def power(x: Real, y: Real) -> Real:
    magnitude = _positive_power(abs(x), y)
    integral = y.intrinsic("trunc").equals(y)
    odd = integral & ~(0.5 * y).intrinsic("trunc").equals(0.5 * y)
    result = where(odd, copysign(magnitude, x), magnitude)
    result = where((x < 0) & (x > -math.inf) & ~integral, math.nan, result)
    is_one = y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(math.inf))
    return where(is_one, 1, result)


def _positive_power(x: Real, y: Real) -> Real:
    # exp multiplies the relative error of its argument by up to 2**10, so log needs spare bits.
    if x.width == 32:
        return exp2_narrowed(y.astype(F64) * log2_widened(x))
    logarithm, tail = log_as_sum(x)
    exponent, rounding = exact_product(y, logarithm)
    return exp_of_sum(exponent, fma(y, tail, rounding))


def cbrt(x: Real) -> Real:
    tiny = abs(x) < 2.0**-60
    cube = where(tiny, abs(x) * 2.0**90, abs(x))
    inverse = _inverse_cube_root(cube)
    inverse_square = inverse * inverse
    guess = cube * inverse_square
    # One step of Newton's method doubles the number of correct bits.
    square, square_tail = exact_product(guess, guess)
    excess = fma(square_tail, guess, fma(square, guess, -cube))
    root = fma(excess, inverse_square * (-1 / 3), guess)
    root = copysign(where(tiny, root * 2.0**-30, root), x)
    return where((cube > 0) & (cube < math.inf), root, x)


def _inverse_cube_root(x: Real) -> Real:
    """Good to over half the bits of a normal, positive x."""
    # A float's bits are nearly its logarithm, so scaling them gives a root to within 4%.
    dropped, builder = x.width - 32, x.builder
    one = x.exponent_bias << x.fraction_bits - dropped
    top = fma(x.bits().top_as_real(dropped), -1 / 3, one * 4 / 3 - 0.066 * one / x.exponent_bias)
    whole = builder.fptosi(top.value, x.lanes_of(I32))
    inverse = (Bits(builder, builder.zext(whole, x.bits().value.type)) << dropped).as_real()
    for _ in range(x.width // 32):
        # The root is `inverse * (1 - error) ** (-1 / 3)`.
        error = fma(-x * inverse, inverse * inverse, 1)
        series = fma(error, fma(error, fma(error, 35 / 243, 14 / 81), 2 / 9), 1 / 3)
        inverse = fma(inverse * error, series, inverse)
    return inverse


def hypot(x: Real, y: Real) -> Real:
    x, y = abs(x), abs(y)
    larger = where(x > y, x, y)
    # Scale by a power of two wherever the squares could overflow or underflow.
    limit, step = 2.0 ** (x.exponent_bias // 3), 2.0 ** (3 * x.exponent_bias // 4)
    huge, tiny = larger > limit, larger < 1 / limit
    scale = where(huge, 1 / step, where(tiny, step, x.constant(1)))
    unscale = where(huge, step, where(tiny, 1 / step, x.constant(1)))
    first, second = x * scale, y * scale
    length = sqrt(fma(first, first, second * second)) * unscale
    return where(x.equals(math.inf) | y.equals(math.inf), math.inf, length)
