# ruff: noqa: B905, C408, C416, C417, RUF007, UP031, UP032
# The programs are spelled as users spell them.
"""Programs that use Python itself. Each takes one float vector, of any length."""

import bisect
import cmath
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import operator
import types
from typing import NamedTuple

import numpy as np

PROGRAMS = {}
WEIGHTS = [0.5, 1.5, -2.0]
LONG = [float(k) for k in range(40)]
OPTIONS = {"scale": 2.0, "names": ("a", "b")}


def program(fn):
    PROGRAMS[fn.__name__] = fn
    return fn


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


class Tally:
    def __init__(self):
        self.entered = self.failed = 0

    def __enter__(self):
        self.entered += 1
        return self

    def __exit__(self, kind, error, traceback):
        if kind is not None:
            self.failed += 1
        return kind is IndexError


class TooLarge(ValueError):
    def __init__(self, value):
        super().__init__(f"{value} is too large")
        self.value = value


@program
def early_returns_of_unlike_types(x):
    if len(x) == 0:
        return None
    for i, v in enumerate(x):
        if v < -2:
            return "low", i
        if v > 4:
            return {"at": i, "value": v}
    return x.sum()


@program
def string_state_machine(x):
    state, flips = "flat", 0
    for a, b in zip(x, x[1:]):
        new = "up" if b > a else "down" if b < a else "flat"
        flips += new != state
        state = new
    return state, flips


@program
def string_built_in_loop(x):
    text = ""
    for v in x:
        text += "+" if v > 0 else "-"
    return text, len(text), text.count("+"), "+-" in text


@program
def joined_text(x):
    return ", ".join(f"{v:.1f}" for v in x), "{} of {}".format(x[:1], len(x)), "%5d" % len(x)


@program
def list_of_tuples(x):
    peaks = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            peaks.append((i, x[i]))
    return peaks, [i for i, _ in peaks], sum(v for _, v in peaks), np.array(peaks)


@program
def list_of_dicts(x):
    log = []
    for step, v in enumerate(x):
        log.append({"step": step, "loss": v * v})
    return log, [entry["loss"] for entry in log]


@program
def list_as_stack(x):
    stack, spans = [], []
    for i, v in enumerate(x):
        while stack and x[stack[-1]] <= v:
            stack.pop()
        spans.append(i - stack[-1] if stack else i + 1)
        stack.append(i)
    return spans, stack


@program
def table_of_lists(x):
    n = len(x)
    table = [[0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            if x[i - 1] == x[n - j]:
                table[i][j] = table[i - 1][j - 1] + 1
            else:
                table[i][j] = max(table[i - 1][j], table[i][j - 1])
    return table[n][n], table


@program
def rows_that_are_one_list(x):
    table = [[0.0] * 2] * 3
    for i, v in enumerate(x):
        table[i % 3][i % 2] += v
    return table


@program
def adjacency_lists(x):
    buckets = [[] for _ in range(3)]
    for i, v in enumerate(x):
        buckets[int(abs(v)) % 3].append(i)
    return buckets, [len(bucket) for bucket in buckets]


@program
def list_methods(x):
    items = list(x)
    items.insert(0, x.sum())
    items.extend([x.sum() + 1, x.sum() - 1])
    items.reverse()
    first = items.pop(0)
    items.sort()
    items += items[:2]
    del items[1]
    return first, items, items[::-2], items.index(items[-1]), items.count(first), first in items


@program
def sorting_by_key(x):
    order = sorted(range(len(x)), key=lambda i: -x[i])
    pairs = sorted(zip(x, range(len(x))), reverse=True)
    return order, pairs, sorted([x.sum(), 0.5 * x.sum(), -x.sum()]), sorted([3, 1, 2])


@program
def extremes(x):
    return (
        min(x, default=-1),
        max(range(len(x)), key=lambda i: x[i], default=None),
        max((abs(v) for v in x), default=0.0),
        min(3, len(x), 5),
    )


@program
def empty_min_raises(x):
    return min(v for v in x if v > 100)


@program
def searches_stop_early(x):
    k = 0
    found = any(x[i + j] > 2 for i in range(len(x)) for j in range(2))
    return found, all(v > -3 for v in x), next((i for i, v in enumerate(x) if v < 0), -1), k


@program
def dict_keyed_by_data(x):
    counts = {}
    for v in x:
        key = int(v) % 2
        counts[key] = counts.get(key, 0) + 1
    return counts, sorted(counts.items())


@program
def tables_keyed_by_integers(x):
    memo, seen, groups = {(0, 0): 1}, {0}, collections.defaultdict(list)
    for step in range(10 * len(x)):
        key = (step % 7, int(x[step % len(x)]) * step)
        memo[key] = memo.get(key, 0) + memo[0, 0]
        seen.add(-key[1])
        groups[step % 3].append(key[0])
    busiest = max(memo, key=memo.get)
    return busiest, len(seen), 3 in seen, sum(memo.values()), dict(memo), groups, memo[1, 5]


@program
def tables_that_must_be_real(x):
    ids, seen, by_value = {}, set(), {}
    for v in x:
        ids.setdefault(int(v), len(ids))
        seen.add(int(v) * 8)
        by_value[v] = True
    ids.pop(1, None)
    return ids, list(seen), by_value, ids == {}


@program
def table_grown_while_iterated(x):
    table = {int(v): v for v in x}
    for key in table:
        table[abs(key)] = 0.0 * x[0]
    return table


@program
def dict_keyed_by_counter(x):
    cache = {}
    for layer in range(3):
        cache[f"h{layer}"] = x * layer
    return cache["h2"] + cache["h1"], list(cache)


@program
def dict_replaced_each_trip(x):
    params = {"w": x * 1.0, "b": 0.0}
    for _ in range(len(x)):
        params = {name: value * 0.5 + 1 for name, value in params.items()}
    return params


@program
def dict_updated_in_branch(x):
    result = dict(total=x.sum())
    if x.sum() > 0:
        result["sign"] = 1
    result.setdefault("sign", -1)
    return result, {**result, "n": len(x)}, "sign" in result


@program
def set_of_seen_values(x):
    seen, repeats = set(), 0
    for v in x:
        if v in seen:
            repeats += 1
        seen.add(v)
    return repeats, len(seen), len(x) in {0, 1, 2}


@program
def standard_containers(x):
    window, groups, heap = collections.deque(maxlen=2), collections.defaultdict(list), []
    for v in x:
        window.append(v)
        groups[bool(v > 0)].append(float(v))
        heapq.heappush(heap, float(v))
    return list(window), dict(groups), heap[:1], collections.Counter(v > 0 for v in x)[True]


@program
def heaps(x):
    heap = [(v, i) for i, v in enumerate(x)]
    heapq.heapify(heap)
    drawn = [heapq.heappushpop(heap, (v + 1, -1)) for v in x]
    for i, v in enumerate(x):
        heapq.heappush(heap, (-v, i))
        drawn.append(heapq.heappop(heap) if i % 2 else heapq.heapreplace(heap, (v * 2, i)))
    return heap, drawn, heapq.heappop(heap)


@program
def binary_searches(x):
    edges = np.sort(x)
    return [
        (bisect.bisect_left(edges, v), bisect.bisect(LONG, v), bisect.bisect((0, 2), v)) for v in x
    ]


@program
def queues(x):
    queue, total = collections.deque([0]), 0.0
    for step in range(100 * len(x)):
        queue.append(step)
        queue.append(-step)
        total += queue.popleft() + queue[-1] + queue[0] + (queue.pop() if step % 3 else 0)
    returned = collections.deque(x)
    returned.rotate()
    return total, len(queue), isinstance(queue, collections.deque), returned, returned.popleft()


@program
def strings_at_staged_places(x):
    text, vowels, code = "the quick brown fox", 0, 0
    for letter in text:
        vowels += letter in "aeiou"
        code = (code * 31 + ord(letter)) % 1009
    return vowels, code, [text[int(v)].upper() for v in x], text[len(x)] < text[0]


@program
def ints_beyond_64_bits(x):
    product = 1
    for v in x:
        product *= int(v) + 2**40
    return product


@program
def exceptions_as_objects(x):
    try:
        try:
            OPTIONS["missing"]
        except KeyError as error:
            error.add_note("noted")
            raise ValueError("outer")  # noqa: B904
    except ValueError as error:
        return error.__context__.__notes__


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
def outside_lists(x):
    total = 0.0
    for i, v in enumerate(x):
        total += v * WEIGHTS[i % 3] + LONG[i * 2]
    return total * OPTIONS["scale"] + sum(LONG), np.array(LONG)[: len(x)], OPTIONS["names"][-1]


@program
def table_chosen_by_data(x):
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    moves = (np.sin, np.cos, abs)
    row = column = 0
    total = 0.0
    for v in x:
        down, right = steps[int(v) % 4]
        row, column = row + down, column + right
        total += moves[int(v) % 3](v) + (2, 3, 5)[row % 3]
    return row, column, total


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


@program
def recursion_on_a_size(x):
    def pairwise(part):
        if len(part) <= 1:
            return part.sum()
        half = len(part) // 2
        return pairwise(part[:half]) + pairwise(part[half:])

    return pairwise(x)


@program
def exceptions_caught_at_run_time(x):
    total, errors = 0.0, []
    for i in range(5):
        try:
            total += 1
            total += 1 / float(x[i])
        except IndexError:
            errors.append("index")
            break
        except ZeroDivisionError as error:
            errors.append(type(error).__name__)
            continue
        else:
            total += 10
        finally:
            total += 100
    return total, errors


@program
def exceptions_with_state(x):
    try:
        for v in x:
            if v > 4:
                raise TooLarge(v)
    except TooLarge as error:
        return error.value, str(error)
    try:
        return OPTIONS["missing"]
    except KeyError:
        return "default"


@program
def exceptions_raised_again(x):
    try:
        try:
            x[0] += 1
            return math.sqrt(x[3])
        except ValueError as error:
            raise ArithmeticError("negative") from error
        except IndexError:
            x[:] = 0
            raise
    finally:
        print("left", len(x))


@program
def context_managers(x):
    tally, value = Tally(), -1.0
    for i in range(4):
        with tally:
            value = x[i]
    with contextlib.suppress(ZeroDivisionError):
        value = 1 / len(x)
    return tally.entered, tally.failed, value


@program
def assertions(x):
    assert len(x) > 0, f"empty: {x.shape}"
    assert x[0] > 0
    return x[0]


@program
def deletion_and_unbound_names(x):
    for v in x:
        last = v
    if last > 0:
        del last
    return last


@program
def python_numbers(x):
    n, t = len(x), float(x.sum())
    return (
        divmod(n - 3, 2),
        pow(n, 2, 5),
        2**n,
        2 ** (n - 2),
        round(t / 3, 2),
        n / 2,
        complex(t, n).conjugate(),
        math.hypot(t, n) + math.comb(n, 2) + math.fsum(x),
        cmath.exp(1j * t),
        n.bit_length(),
        t.is_integer(),
        sum(0.1 for _ in x),
        isinstance(n, int),
        type(t) is float,
        isinstance(x.sum(), float),
    )


@program
def tuples_compare_and_grow(x):
    best, path = (math.inf, -1), ()
    for i, v in enumerate(x):
        if (v, i) < best:
            best = (v, i)
            path += (i,)
    return best, path, x.shape == (4,), x.shape + (1,) * 2


@program
def rank_changes_in_loop(x):
    y = x.sum()
    for _ in range(len(x)):
        y = np.stack([y, y + 1])
    return y


@program
def swapped_buffers(x):
    old, new = x, x * 0
    for _ in range(3):
        new[:] = old + 1
        old, new = new, old
    return old is x, new is x, old


@program
def aliased_lists(x):
    a = b = [0.0]
    for v in x:
        if v > 2:
            a = b = [v]
        a.append(v)
    return b, a is b, copy.copy(a), copy.deepcopy({"a": [x]})


@program
def axes_from_counters(x):
    cube = np.ones((2, 3, len(x))) * x
    index = [slice(None)] * cube.ndim
    index[1] = 0
    return [cube.sum(axis=k).shape for k in range(cube.ndim)], cube[tuple(index)]


@program
def while_over_python_structure(x):
    pending, total = [(2, x)], 0.0
    while pending:
        depth, part = pending.pop()
        total += part.sum()
        if depth:
            pending += [(depth - 1, part[::2]), (depth - 1, part[1::2])]
    return total


@program
def imports_inside(x):
    import statistics
    from math import tau as turn

    return statistics.fmean([*x, turn])
