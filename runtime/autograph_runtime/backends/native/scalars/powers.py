"""Real powers."""

import math

from llvmlite import ir

from autograph_runtime.backends.native.formula import Real, sqrt, where
from autograph_runtime.backends.native.scalars.reals import transcendental


def power(x: Real, y: Real, vector: bool) -> Real:
    """C's `pow`. `mathlib` multiplies out a small constant exponent."""
    if _known(y) == 2:
        return x * x
    return transcendental("power", x, y, vector=vector)


def power_by_scalar(x: Real, y: Real, vector: bool) -> Real:
    """The ufunc takes `sqrt` for a scalar exponent of 0.5, which differs at -0.0 and -inf."""
    if _known(y) == 0.5:
        return sqrt(x)
    result = power(x, y, vector)
    if _known(y) is not None:
        return result
    return where(y.equals(0.5) & (x <= 0), where(x < 0, math.nan, x), result)


def _known(y: Real) -> float | None:
    number = y.value.constant if isinstance(y.value, ir.Constant) else None
    return float(number) if isinstance(number, int | float) else None
