"""Polynomials and constants, derived from their definitions for whichever precision is asked."""

import math
from collections.abc import Callable
from decimal import Context
from fractions import Fraction

import numpy as np

from autograph_runtime.backends.native.formula import Real, fma

LN2 = Fraction(Context(prec=60).ln(2))
LN10 = Fraction(Context(prec=60).ln(10))
PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")

_TAYLOR_TERMS = 32


def full_accuracy(x: Real) -> float:
    """A relative error that is small beside the rounding error of x's type."""
    return math.exp2(-(x.fraction_bits + 2.5))


def split(constant: Fraction, like: Real, count: int = 2) -> list[float]:
    """Floats of the type of `like`, largest first, whose sum is ever closer to `constant`."""
    parts = []
    for _ in range(count):
        parts.append(float(np.float32(float(constant))) if like.width == 32 else float(constant))
        constant -= Fraction(parts[-1])
    return parts


def round_product(x: Real, factor: float, offset: int = 0) -> tuple[Real, Real]:
    """The integer nearest `x * factor`, and a float whose lowest bits hold it plus `offset`."""
    # Floats of this size are one apart, so the addition does the rounding.
    shifter = 1.5 * 2.0**x.fraction_bits + offset
    shifted = fma(x, factor, shifter)
    return shifted - shifter, shifted


def series(
    x: Real, coefficient: Callable[[int], float], interval: tuple[float, float], tolerance: float
) -> Real:
    """The sum of `coefficient(n) * x**n` over all n, to within `tolerance` on the interval."""
    taylor = [coefficient(power) for power in range(_TAYLOR_TERMS)]
    terms = [x.constant(value) for value in economize(taylor, interval, tolerance)]
    # Estrin's scheme: pairing terms keeps the chain of dependent instructions short.
    while len(terms) > 1:
        paired = [fma(x, odd, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
        terms = paired + terms[2 * len(paired) :]
        x = x * x
    return terms[0]


def economize(taylor: list[float], interval: tuple[float, float], tolerance: float) -> list[float]:
    """The coefficients of a shorter polynomial that stays within `tolerance` on the interval.

    Subtracting a Chebyshev polynomial removes the leading term at the least possible cost, and
    repeating that comes close to the best approximation of each degree.
    """
    centre, radius = (interval[1] + interval[0]) / 2, (interval[1] - interval[0]) / 2
    chebyshev = np.zeros((len(taylor), len(taylor)))  # Row n has degree n and leading term 1.
    chebyshev[0, 0] = 1
    for degree in range(1, len(taylor)):
        chebyshev[degree, 1:] = chebyshev[degree - 1, :-1]
        chebyshev[degree] -= centre * chebyshev[degree - 1]
        if degree > 1:
            chebyshev[degree] -= radius**2 / (2 if degree == 2 else 4) * chebyshev[degree - 2]

    # The changes are summed apart, so that each coefficient is rounded only once.
    changes = np.zeros(len(taylor))
    for degree in reversed(range(len(taylor))):
        leading = taylor[degree] + changes[degree]
        tolerance -= 2 * abs(leading) * (radius / 2) ** degree
        if tolerance < 0:
            break
        changes -= leading * chebyshev[degree]
    return [float(taylor[power] + changes[power]) for power in range(degree + 1)]


def inverse_factorial(n: int) -> float:
    return 1 / math.factorial(n)


def ordered_sum(larger: Real, smaller: Real) -> tuple[Real, Real]:
    """The rounded sum and its error. `larger` must be a multiple of the last place of `smaller`,
    or else the larger in magnitude."""
    total = larger + smaller
    return total, smaller - (total - larger)


def exact_product(x: Real, y: Real) -> tuple[Real, Real]:
    """The rounded product and its rounding error."""
    product = x * y
    return product, fma(x, y, -product)
