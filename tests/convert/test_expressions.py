"""Converted expressions and calls behave as the originals do."""
# The programs exercise the constructs that these rules discourage.
# ruff: noqa: B007, B023, F821

import asyncio
import collections
import itertools
import sys
import warnings

import pytest

from autograph.operators import to_graph


class Loud:
    """Prints each question that it is asked."""

    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"Loud({self.value})"

    def __bool__(self):
        print("truth", self.value)
        return bool(self.value)

    def __lt__(self, other):
        print("less", self.value, other.value)
        return Loud(self.value < other.value)


def noted(value):
    print("evaluated", value)
    return value


TRIPLES = list(itertools.product(range(3), repeat=3))


def test_boolean_operators_give_their_operand(assert_parity):
    def combine(a, b, c):
        return a and noted(b) and c, a or noted(b) or c, not a, noted(b) if a else noted(c)

    assert_parity(combine, *TRIPLES)


def test_a_test_asks_each_operand_once(assert_parity):
    def decide(a, b, c):
        a, b, c = map(Loud, (a, b, c))
        if (a and b) or not (c or a):
            print("first")
        if a < b < c:
            print("second")

    assert_parity(decide, *TRIPLES, stager=False)


def test_chained_comparison_evaluates_each_operand_once(assert_parity):
    def ordered(a, b, c):
        return noted(a) < noted(b) <= noted(c) in noted([2]), a < b < (c := c + 1) is not None, c

    assert_parity(ordered, *TRIPLES)


def test_walrus_in_deferred_parts(assert_parity):
    def bind(values):
        items = iter(values)
        while (item := next(items, None)) is not None and (half := item / 2) < 2:
            print(half if item else (zero := "zero"))
        kept = [last for value in values if (last := value * 2) > 2]
        inside = (lambda x: x and (y := x + 1) and y)(len(values))
        return item, half, kept, last, inside, zero

    assert_parity(bind, [0, 1, 9], [1], [])


def test_comprehensions(assert_parity):
    def build(rows):
        x = "outer"
        flat = [x for row in rows if row for x in row if x % 2 if noted(x)]
        table = {noted(i): noted(rest) for i, (_, _, *rest) in enumerate(rows)}
        return x, flat, table, {len(row) for row in rows}, [[x * y for x in r] for y, *r in rows]

    assert_parity(build, [[1, 2, 3], [4, 5]], [[1]], [None])


def test_comprehension_variable_is_shared_by_its_closures(assert_parity):
    def late(count):
        readers = [lambda: index for index in range(count)]
        lazy = [(a + b for b in range(2)) for a, _ in zip(range(count), "abc", strict=False)]
        eager = [sum(a * b for b in range(3)) for a in range(count)]
        return [read() for read in readers], [list(items) for items in lazy], eager

    assert_parity(late, 3)


def test_generator_expressions_are_lazy(assert_parity):
    def lazy(source):
        factor = 1
        pairs = (noted((a, b * factor)) for a in noted(source) for b in itertools.count() if b % 2)
        print("made")
        if source:
            factor = 10
        return next(pairs), next(pairs)

    assert_parity(lazy, [1, 2], 5)


def test_stop_iteration_in_a_comprehension(assert_parity):
    def drain(as_list):
        return [next(iter(())) for _ in "a"] if as_list else tuple(next(iter(())) for _ in "a")

    assert_parity(drain, True, False)


def test_displays_calls_and_f_strings(assert_parity):
    def show(items, width):
        def gather(*args, **kwargs):
            return args, kwargs

        named = {"a": 1, **{"b": 2}, "c": -width}
        text = f"{items!r:>{width}} {width=} {'x' if items else 'y'}{{}}"
        spread = gather(*items, 0, **named), (lambda **kw: kw)(k=1)
        return [*items, ~width], {*items}, text, spread, items[::-1], items[0:1]

    assert_parity(show, ([1, 2], 9))


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs template strings")
def test_template_strings(assert_parity, load_module):
    module = load_module("def show(x):\n    return t'{x or 5!r:>{x + 1}} and {abs(x)}'\n")
    assert_parity(module.show, 0, 1)


class Base:
    def describe(self, flag):
        return "base"


class Derived(Base):
    __secret = 3

    def __repr__(self):
        return "Derived()"

    def describe(self, flag):
        __local = 0
        if flag:
            __local = self.__secret + _hidden()
            return super().describe(flag), __local, __module_private, Derived.__name__
        return flag or super().describe(flag)


_Derived__module_private = "mangled"


def _hidden():
    return 1


def test_super_and_private_names(assert_parity):
    assert_parity(Derived.describe, (Derived(), True), (Derived(), False))


def test_locals_and_eval_see_the_users_variables():
    def inspecting(flag):
        for index in range(2):
            if flag:
                seen = eval("index + 1")
        return dict(locals()), dir(), sorted(vars())

    assert to_graph(inspecting)(True) == inspecting(True)


def test_warning_points_at_the_caller():
    def deprecated(values):
        for value in values:
            if value:
                warnings.warn("old", DeprecationWarning, stacklevel=2)

    with pytest.warns(DeprecationWarning, match="old") as caught:
        to_graph(deprecated)([1])
    assert (caught[0].filename, caught[0].lineno) == (__file__, sys._getframe().f_lineno - 1)


def test_callee_sees_the_users_module():
    def make(flag):
        if flag:
            return collections.namedtuple("Pair", "a b").__module__, globals()["__name__"]

    assert to_graph(make)(True) == (__name__, __name__)


def test_coroutines():
    async def numbers():
        for number in range(4):
            yield number

    async def total(limit):
        result = 0
        async for number in numbers():
            if number > limit:
                break
            result += number and await asyncio.sleep(0, number)
        return result, [number async for number in numbers() if number]

    assert asyncio.run(to_graph(total)(2)) == (3, [1, 2, 3])
