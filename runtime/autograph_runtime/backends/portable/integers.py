"""What can be told of a Python int that only the run computes.

Bounds make checks needless, and two ints of one origin give a slice a length that is known.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

INT_MIN, INT_MAX = -(2**63), 2**63 - 1


@dataclass(frozen=True, eq=False)
class Bounded:
    """An int from `low` to `high`, which equals `scale * origin + offset`."""

    array: Any
    low: float
    high: float
    origin: object
    scale: int = 1
    offset: int = 0


def bounded(array: Any, low: float = -math.inf, high: float = math.inf) -> Bounded:
    return Bounded(array, low, high, origin=array)


def facts(number: Any) -> Bounded:
    """The same, of an int that may also be known, or be a bare array."""
    if isinstance(number, int):
        return Bounded(number, number, number, origin=None, scale=0, offset=number)
    return number if isinstance(number, Bounded) else bounded(number)


def difference(first: Any, second: Any) -> int | None:
    """`first - second`, if it is the same on every run."""
    one, other = facts(first), facts(second)
    alike = one.origin is other.origin and one.scale == other.scale
    return one.offset - other.offset if alike else None


def sum_of(array: Any, first: Any, second: Any) -> Bounded:
    """The facts of `array`, which holds `first + second`."""
    one, other = sorted(map(facts, (first, second)), key=lambda known: known.origin is None)
    low, high = one.low + other.low, one.high + other.high
    if other.origin is not None:
        return bounded(array, low, high)
    return replace(one, array=array, low=low, high=high, offset=one.offset + other.offset)


def product_of(array: Any, first: Any, second: Any) -> Bounded:
    one, other = sorted(map(facts, (first, second)), key=lambda known: known.origin is None)
    corners = [a and b and a * b for a in (one.low, one.high) for b in (other.low, other.high)]
    if other.origin is not None:
        return bounded(array, min(corners), max(corners))
    scale, offset = one.scale * other.offset, one.offset * other.offset
    return Bounded(array, min(corners), max(corners), one.origin, scale, offset)


def either(array: Any, first: Any, second: Any) -> Bounded:
    """The facts of `array`, which holds one of the two."""
    one, other = facts(first), facts(second)
    if difference(one, other) == 0:
        return replace(one, array=array)
    return bounded(array, min(one.low, other.low), max(one.high, other.high))


def counter(array: Any, start: Any, stop: Any, step: Any) -> Bounded:
    """The facts of `array`, which holds an item of `range(start, stop, step)`."""
    if all(isinstance(part, int) for part in (start, stop, step)) and range(start, stop, step):
        return bounded(array, *sorted([start, range(start, stop, step)[-1]]))
    if facts(step).low > 0:
        return bounded(array, facts(start).low, facts(stop).high - 1)
    if facts(step).high < 0:
        return bounded(array, facts(stop).low + 1, facts(start).high)
    return bounded(array)
