"""Control flow, lists and the memory that flows through them, in native code."""

import _thread
import itertools
import multiprocessing
import threading
import time
import weakref

import numpy as np
import pytest

from autograph_runtime import ops
from autograph_runtime.backends import native
from autograph_runtime.backends.native.control.loops import STRIP_TRIPS
from autograph_runtime.graph.types import INT, ListType, array_type
from graphs import any_size, assert_backends_agree, compiled, graph_of

VECTOR = array_type(float, [None])
RANGES = [
    *itertools.product([-3, 0, 7], [-4, 0, 7], [-2, -1, 0, 1, 3]),
    (0, 2 * STRIP_TRIPS, 1),
    (5, 3 * STRIP_TRIPS, 2),
    (2**63 - 3, 2**63 - 1, 5),
    (-(2**63), 2**63 - 1, 2**62),
    (2**63 - 1, -(2**63), -(2**63)),
]


def count_trips(g, *bounds):
    return g.loop(*bounds, [0, 0], lambda index, count, last: [g.py("add", count, 1), index])


def test_ranges_with_run_time_bounds():
    graph = graph_of(count_trips, INT, INT, INT)
    run = native.compile_graph(graph)
    for bounds in RANGES:
        assert_backends_agree(graph, *bounds, run=run)


@pytest.mark.parametrize("bounds", RANGES[::7] + RANGES[-5:])
def test_ranges_with_constant_bounds(bounds):
    def build(g, start, stop):
        return [*count_trips(g, *bounds), *count_trips(g, start, stop, bounds[2])]

    assert_backends_agree(graph_of(build, INT, INT), *bounds[:2])


def test_a_loop_can_stop_early():
    def build(g, limit):
        body = g.block_of(lambda index, last: [g.py("lt", index, limit), index], INT, INT)
        return g.node(ops.for_, [0, 10**12, 1, -1], [body]).outputs

    assert compiled(build, 0)(5) == (5,)


@pytest.mark.parametrize("trips", [0, 1, 2, 5])
def test_carried_arrays_swap_by_reference(trips):
    def build(g, first, trips):
        second = g.empty(2)
        g.do(ops.store, second, 0.0, 0)
        g.do(ops.store, second, 0.0, 1)

        def body(index, one, other):
            g.do(ops.store, other, g.py("add", g.item(one, 0), 1.0), 0)
            return [other, one]

        return g.loop(0, trips, 1, [first, second], body)

    assert_backends_agree(graph_of(build, np.ones(2), 0), np.ones(2), trips)


@pytest.mark.parametrize("length", [1, 5000])
def test_an_array_from_an_earlier_trip_is_not_overwritten(length):
    def build(g, first):
        def body(index, older, newer):
            fresh = g.empty(length)
            g.do(ops.store, fresh, -1.0, 0)
            g.do(ops.store, fresh, g.py("add", g.item(older, 0), g.item(newer, 0)), 0)
            return [newer, g.view(fresh, slice(0, 1))]

        return [g.item(array, 0) for array in g.loop(0, 10, 1, [first, first], body)]

    assert compiled(build, np.ones(1))(np.ones(1)) == (89.0, 144.0)


def test_a_view_can_shrink_a_million_times():
    def build(g, array):
        def body(rest):
            shorter = g.view(rest, slice(1, None))
            return [g.py("gt", g.value(ops.size, shorter, axis=0), 1), shorter]

        return g.repeat(True, [array], body)

    array = np.arange(1e6)
    (last,) = compiled(build, VECTOR)(array)
    assert last.base is array and last.tolist() == [999_999]


class Census:
    """Makes arrays, and counts those that are alive."""

    def __init__(self):
        self.made, self.peak = [], 0

    def __call__(self):
        array = np.zeros(2)
        self.made.append(weakref.ref(array))
        self.peak = max(self.peak, self.alive)
        return array

    @property
    def alive(self):
        return sum(watcher() is not None for watcher in self.made)


def chain(g, make, index, carried):
    g.item(make(), 0)
    return make()


def branches(g, make, index, carried):
    fresh = make()
    is_even = g.py("eq", g.py("mod", index, 2), 0)
    return g.cond(is_even, lambda: [g.view(fresh, slice(None))], lambda: [carried])[0]


def caught(g, make, index, carried):
    def body():
        fresh = make()
        g.item(fresh, g.py("mod", index, 3))
        return [fresh]

    return g.attempt(body, lambda error: [carried])[0]


def listed(g, make, index, carried):
    items = g.value(ops.list_new, carried, carried, element=VECTOR)
    g.do(ops.list_set, items, 0, make())
    return g.value(ops.list_pop, items, 0)


@pytest.mark.parametrize("step", [chain, branches, caught, listed])
def test_arrays_are_freed_at_their_last_use(step):
    census = Census()

    def build(g):
        def make():
            return g.host(census, type=VECTOR)

        (last,) = g.loop(0, 30, 1, [make()], lambda *params: [step(g, make, *params)])
        return [g.value(ops.size, last, axis=0)]

    assert compiled(build)() == (2,)
    assert census.peak <= 2 and census.alive == 0


def test_handlers_nest_and_chain_their_errors():
    def build(g, array, first, second):
        def inner():
            g.do(ops.store, array, 5.0, 0)
            return g.attempt(lambda: [g.item(array, first)], lambda _: [g.item(array, second)])

        def outer(error):
            return [
                g.host(
                    lambda error: float(type(error.__context__) is IndexError),
                    error,
                    type=any_size(1.0),
                )
            ]

        return g.attempt(inner, outer)

    graph = graph_of(build, np.zeros(2), 0, 0)
    results = [assert_backends_agree(graph, np.zeros(2), *at) for at in [(1, 9), (9, 0), (9, 9)]]
    assert results == [(0.0,), (5.0,), (1.0,)]


def test_a_handler_can_raise_its_error_again():
    def build(g, array):
        return g.attempt(lambda: g.do(ops.load, array, 9), lambda error: g.do(ops.raise_, error))

    assert isinstance(assert_backends_agree(graph_of(build, VECTOR), np.ones(2)), IndexError)


@pytest.mark.parametrize("items", [[1, 2, 3], [1j, 2j, 3j], ["a", "b", "c"], list(np.eye(3))])
def test_lists_follow_python(items):
    def build(g, index, first, second, third):
        made = g.value(ops.list_new, first, element=first.type)
        g.loop(0, 12, 1, [], lambda _: g.do(ops.list_append, made, second))
        g.do(ops.list_insert, made, index, third)
        g.do(ops.list_set, made, g.py("neg", index), first)
        taken = [g.value(op, made, index) for op in (ops.list_get, ops.list_pop)]
        return [made, *taken, g.value(ops.list_pop, made, -1), g.value(ops.list_length, made)]

    graph = graph_of(build, 0, *items)
    run = native.compile_graph(graph)
    for index in (-20, -14, -13, -1, 0, 1, 13, 14):
        assert_backends_agree(graph, index, *items, run=run)


def test_lists_hold_references():
    def build(g):
        array = g.empty(2)
        inner = g.value(ops.list_new, array, array, element=array.type)
        outer = g.value(ops.list_new, inner, element=ListType(array.type))
        before = g.host(lambda outer: len(outer[0]), outer)
        g.do(ops.list_append, g.value(ops.list_get, outer, 0), array)
        return [outer, inner, before]

    outer, inner, before = compiled(build)()
    assert outer[0] is inner and inner[0] is inner[2] and before == 2


def spin_while(g, count):
    return g.repeat(True, [0.5], lambda x: [g.py("lt", x, 2.0), g.py("mul", x, 0.5)])


def spin_for(g, count):
    return g.loop(0, count, 1, [0.5], lambda _, x: [g.py("mul", x, 0.5)])


def spin_nested(g, count):
    return g.loop(0, count, 1, [], lambda _: spin_for(g, 1000) and [])


@pytest.mark.parametrize("build", [spin_while, spin_for, spin_nested])
def test_an_endless_loop_lets_threads_run_and_can_be_interrupted(build):
    run = compiled(build, 0)
    interrupter = threading.Thread(target=lambda: (time.sleep(0.05), _thread.interrupt_main()))
    with pytest.raises(KeyboardInterrupt):
        interrupter.start()
        run(2**62)
    interrupter.join()


def test_an_interrupt_goes_to_the_handler_and_frees_the_carried_arrays():
    census = Census()

    def build(g):
        def spin():
            g.repeat(True, [g.host(census, type=VECTOR)], lambda array: [True, array])
            return [None]

        def handler(error):
            return [g.host(lambda error: (type(error), census.alive), error)]

        return g.attempt(spin, handler)

    run = compiled(build)
    threading.Timer(0.05, _thread.interrupt_main).start()
    assert run() == ((KeyboardInterrupt, 0),)


def test_a_forked_child_can_run_compiled_code():
    run = compiled(lambda g, size: [g.empty(size)], 0)
    run(100_000)
    child = multiprocessing.get_context("fork").Process(target=lambda: run(100_000)[0].fill(1))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_calls_may_be_concurrent_and_recursive():
    def build(g, depth):
        array = g.empty(1)
        g.do(ops.store, array, depth, 0)
        spin_for(g, 3_000_000)
        below = g.host(lambda depth: run(depth - 1)[0] if depth else 0.0, depth, type=any_size(1.0))
        return [g.py("add", below, g.item(array, 0))]

    run, results = compiled(build, 0), []
    threads = [threading.Thread(target=lambda: results.append(run(4))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [(10.0,)] * 3
