"""Real powers. A small constant exponent that is whole, or a whole and a half, needs no `pow`.

Each shortcut rounds at most 3.5 times over, and overflows or underflows only where `pow` does.
"""

import math

from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.formula import Real, fma, sqrt, where
from autograph_runtime.backends.native.scalars.reals import transcendental
from autograph_runtime.backends.native.scalars.terms import is_finite

_LARGEST_UNROLLED = 32


def power(x: Real, y: Real, vector: bool) -> Real:
    """C's `pow`."""
    exponent = _known(y)
    if exponent is not None and abs(exponent) <= _LARGEST_UNROLLED and host.has_fma():
        if exponent.is_integer():
            return _whole_power(x, int(exponent), vector)
        if (2 * exponent).is_integer():
            return _half_power(x, exponent)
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


def _whole_power(x: Real, count: int, vector: bool) -> Real:
    if count in (-1, 0, 1):
        return x.constant(1) if count == 0 else x if count == 1 else 1 / x
    if count == 2:
        return x * x
    if vector and count in (3, 4):
        square = x * x
        return square * (x if count == 3 else square)
    return _compensated_power(x, count)


def _compensated_power(x: Real, count: int) -> Real:
    """Square and multiply, carrying each product's rounding error along."""
    base, base_tail = x, None
    if count < 0:
        base = 1 / x
        base_tail = base * fma(-base, x, 1)
    head, tail = base, base_tail
    for bit in f"{abs(count):b}"[1:]:
        head, tail = _product(head, tail, head, tail)
        if bit == "1":
            head, tail = _product(head, tail, base, base_tail)
    assert tail is not None
    return where(is_finite(tail) & ~tail.equals(0), head + tail, head)


def _product(x: Real, x_tail: Real | None, y: Real, y_tail: Real | None) -> tuple[Real, Real]:
    head = x * y
    tail = fma(x, y, -head)
    for factor, small in ((x, y_tail), (y, x_tail)):
        if small is not None:
            tail = fma(factor, small, tail)
    return head, tail


def _half_power(x: Real, exponent: float) -> Real:
    # `pow` takes -0.0 and -inf as positive here, and `sqrt` does not.
    base = where(x.equals(-math.inf), math.inf, x + 0.0)
    if exponent == -1.5:
        reciprocal = 1 / base
        return where(base < 0, math.nan, reciprocal * sqrt(reciprocal))
    whole = _whole_power(base, int(exponent), vector=False)
    return whole * sqrt(base) if exponent > 0 else whole / sqrt(base)
