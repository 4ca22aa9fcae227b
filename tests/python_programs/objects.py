# ruff: noqa: C416, C417
# The programs are spelled as users spell them.
"""Programs on classes, instances, closures and iterators."""

import dataclasses
import enum
import functools
import heapq
import itertools
import operator
import types
from typing import NamedTuple

import numpy as np

from python_programs.registry import program

WEIGHTS = [0.5, 1.5, -2.0]


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def norm(self):
        return abs(self.x) + abs(self.y)


@dataclasses.dataclass
class Stats:
    total: float = 0.0
    seen: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.count = 0

    def add(self, value):
        self.total += value
        self.count += 1
        self.seen.append(value)

    @property
    def mean(self):
        return self.total / self.count


@dataclasses.dataclass(frozen=True, slots=True)
class Dual:
    value: float
    slope: float

    def __add__(self, other):
        if not isinstance(other, Dual):
            return Dual(self.value + other, self.slope)
        return Dual(self.value + other.value, self.slope + other.slope)

    __radd__ = __add__

    def __mul__(self, other):
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)


class Mode(enum.Enum):
    UP = 1
    DOWN = 2

    def sign(self):
        return 1 if self is Mode.UP else -1


class Base:
    factor = 2

    def __init__(self, offset):
        self.__offset = offset

    def apply(self, x):
        return x * self.factor + self.__offset

    @classmethod
    def make(cls, offset):
        return cls(offset)

    @staticmethod
    def twice(x):
        return 2 * x


class Derived(Base):
    factor = 3

    def apply(self, x):
        return super().apply(x) - 1

    def __call__(self, x):
        return self.apply(x)


class Countdown:
    def __init__(self, start):
        self.left = start

    def __iter__(self):
        return self

    def __next__(self):
        if self.left <= 0:
            raise StopIteration
        self.left -= 1
        return self.left


@program
def unpacking(x):
    first, *middle, last = x
    (a, b), c = x[:2], x[-1]
    return first, middle, last, a + b + c


@program
def star_arguments(x):
    def combine(a, *rest, scale=1.0, **named):
        return (a + sum(rest) + sum(named.values())) * scale

    return combine(*x.shape, *WEIGHTS, **{"scale": 2, "extra": x.sum()})


@program
def generator_functions(x):
    def running(values):
        total = 0.0
        for v in values:
            total += v
            yield total

    def positive(values):
        yield from (v for v in values if v > 0)

    return list(running(x)), sum(positive(x))


@program
def endless_generator(x):
    def halvings(value):
        while True:
            yield value
            value = value / 2

    for steps, value in enumerate(halvings(abs(x).sum())):
        if value < 1:
            return steps


@program
def iterator_objects(x):
    items = iter(x)
    head = next(items, None)
    pairs = [(a, next(items, 0.0)) for a in items]
    return head, pairs, [k for k in Countdown(len(x))]


@program
def iteration_helpers(x):
    total = 0.0
    for i, j in itertools.product(range(len(x)), repeat=2):
        total += x[i] * x[j] * (i - j + 1)
    for a, b in itertools.combinations(WEIGHTS, 2):
        total += a * b
    for k in itertools.count(1):
        if k * k > total:
            break
    for index in np.ndindex(len(x), 2):
        total += x[index[0]] * index[1]
    squares = list(map(lambda v: v * v, filter(None, reversed(x))))
    return total, k, squares, functools.reduce(operator.mul, x, 1.0)


@program
def strict_zip(x):
    return [a * b for a, b in zip(x, np.arange(4), strict=True)]


@program
def records(x):
    point = Point(0.0)
    for v in x:
        point = point._replace(x=point.x + v) if v > 0 else Point(point.y, point.x)
    return point, point.norm(), point._asdict()


@program
def dataclass_state(x):
    stats = Stats()
    for v in x:
        if v > 0:
            stats.add(v)
    return stats.count and stats.mean, stats, dataclasses.replace(stats, total=0.0).total


@program
def overloaded_operators(x):
    result = Dual(1.0, 0.0)
    for v in x:
        result = 1.0 + result * Dual(v, 1.0)
    return result.value, result.slope


@program
def inheritance(x):
    model = Derived.make(x.sum())
    return (
        model(x),
        Base.apply(model, 1),
        model.twice(x),
        isinstance(model, Base),
        hasattr(model, "w"),
    )


@program
def enums_and_match(x):
    total = 0
    for v in x:
        mode = Mode.UP if v > 0 else Mode.DOWN
        match (mode, int(v)):
            case (Mode.UP, 0 | 1):
                total += 100
            case (_, k) if k < -1:
                total -= 1000
            case _:
                total += mode.sign() * mode.value
    match {"point": Point(x.sum())}:
        case {"point": Point(x=a, y=b)}:
            total += a * b
    return total


@program
def local_class_and_namespace(x):
    class Box:
        def __init__(self, held):
            self.held = held

    box, space = Box(0.0), types.SimpleNamespace(calls=0)
    for v in x:
        box.held += v
        space.calls += 1
    return box.held, space


@program
def closures_and_decorators(x):
    def logged(fn):
        @functools.wraps(fn)
        def wrapper(*args):
            calls.append(fn.__name__)
            return fn(*args)

        return wrapper

    calls = []

    @logged
    def shift(v, by=1.0):
        return v + by

    scale = functools.partial(operator.mul, 3)
    return [scale(shift(v)) for v in x], calls


@program
def closure_given_to_a_library(x):
    offset = x.sum()
    return heapq.nsmallest(2, [3.0, -1.0, 2.0], key=lambda v: abs(v - offset))
