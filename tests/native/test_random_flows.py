"""Random programs that pass arrays through every kind of control flow, on both back ends.

A buffer that is freed or reused too early shows as a wrong item, and one that is never freed as an
object that outlives its last use.
"""

import itertools
import random
import weakref

import numpy as np
import pytest

from autograph_runtime import ops
from autograph_runtime.backends import native
from autograph_runtime.backends import numpy as reference
from autograph_runtime.graph.types import array_type, join, laid_out
from graphs import assert_same, graph_of, outcome

VAGUE = laid_out(array_type(np.int64, [None]), (0,), contiguous=False)
FRESH = array_type(np.int64, [3])


class Program:
    """Each method appends a statement, and gives the arrays that it defines."""

    def __init__(self, g, seed, state, make):
        self.g, self.random, self.state, self.make = g, random.Random(seed), state, make
        self.items = g.value(ops.list_new, element=VAGUE)
        self.depth = 0

    def block(self, arrays, result_count):
        arrays = list(arrays)
        plain = [self.fresh, self.fresh, self.foreign, self.view, self.write, self.write]
        plain += [self.risky] + [self.listed] * (self.random.random() < 0.3)
        nested = [self.cond, self.loop, self.attempt] * (self.depth < 2)
        self.depth += 1
        for _ in range(self.random.randint(1, 5)):
            arrays += self.random.choice(plain + nested)(arrays)
        self.depth -= 1
        return [self.pick(arrays) for _ in range(result_count)]

    def pick(self, arrays):
        return self.random.choice(arrays[-5:] if self.random.random() < 0.7 else arrays)

    def number(self, array, limit):
        """A number that depends on the array, and on every number drawn before."""
        g = self.g
        mixed = g.py("add", g.py("mul", g.item(self.state, 0), 31), g.item(array, 0))
        mixed = g.py("mod", g.py("add", mixed, 7), 10007)
        g.do(ops.store, self.state, mixed, 0)
        return g.py("mod", mixed, limit)

    def fresh(self, arrays):
        array = self.g.empty(3, dtype=np.int64)
        for place in range(3):
            self.g.do(ops.store, array, self.number(self.pick(arrays), 1000), place)
        return [array]

    def foreign(self, arrays):
        return [self.g.host(self.make, self.number(self.pick(arrays), 1000), type=FRESH)]

    def view(self, arrays):
        return [self.g.view(self.pick(arrays), slice(None, None, self.random.choice([1, -1])))]

    def write(self, arrays):
        self.g.do(ops.store, self.pick(arrays), self.number(self.pick(arrays), 1000), 0)
        return []

    def risky(self, arrays):
        if self.depth > 1:
            self.g.do(ops.load, self.pick(arrays), self.number(self.pick(arrays), 4))
        return []

    def listed(self, arrays):
        self.g.do(ops.list_append, self.items, self.pick(arrays))
        return [self.g.value(self.random.choice([ops.list_get, ops.list_pop]), self.items, 0)]

    def cond(self, arrays):
        test = self.g.py("eq", self.number(self.pick(arrays), 2), 0)
        return self.g.cond(test, lambda: self.block(arrays, 2), lambda: self.block(arrays, 2))

    def attempt(self, arrays):
        return self.g.attempt(lambda: self.block(arrays, 1), lambda _: self.block(arrays, 1))

    def loop(self, arrays):
        first = [self.pick(arrays), self.pick(arrays)]
        types = [join(VAGUE, value.type) for value in first]
        trips = self.number(self.pick(arrays), 4)
        return self.g.loop(
            0, trips, 1, first, lambda _, *carried: self.block([*arrays, *carried], 2), types
        )


def observe(run, state, made):
    made.clear()
    arguments = np.array([state]), np.arange(3)
    results = outcome(run, arguments)
    arrays = [*arguments, *(results if isinstance(results, tuple) else ())]
    pairs = itertools.combinations(arrays, 2)
    return (
        results,
        arguments,
        [(one is other, np.shares_memory(one, other)) for one, other in pairs],
    )


@pytest.mark.parametrize("seed", range(20))
def test_arrays_flow_as_on_the_reference_back_end(seed):
    made, alive_at_end = [], []

    def make(item):
        array = np.arange(item, item + 3)
        made.append(weakref.ref(array))
        return array

    def build(g, state, first):
        program = Program(g, seed, state, make)
        results = program.block(program.loop([first]), seed % 3)
        g.host(lambda: alive_at_end.append(sum(watcher() is not None for watcher in made)))
        return results

    graph = graph_of(build, np.array([0]), np.arange(3))
    ours, theirs = native.compile_graph(graph), reference.compile_graph(graph)
    for state in range(12):
        assert_same(observe(ours, state, made), observe(theirs, state, made))
    if not graph.body.results:
        assert not any(alive_at_end[::2])
