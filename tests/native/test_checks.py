"""Index and overflow checks are dropped or hoisted only where that changes nothing."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograph_runtime import ops
from autograph_runtime.backends import native
from autograph_runtime.backends.native.control.loops import STRIP_TRIPS
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.types import INT, array_type, type_of
from graphs import any_size, assert_backends_agree, compiled, graph_of

VECTOR = array_type(float, [None])


def shifted_copy(g, out, source, start, stop, scale, shift):
    def body(index):
        place = g.py("add", g.py("mul", index, scale), shift)
        g.do(ops.store, out, g.value(ops.load, source, place), index)

    g.loop(start, stop, 1, [], body)


def test_hoisted_checks_keep_wrapping_errors_and_earlier_writes():
    graph = graph_of(shifted_copy, VECTOR, VECTOR, INT, INT, INT, INT)
    run = native.compile_graph(graph)
    assert native.program_of(run).llvm_ir().count("load double") == 2, "there are two versions"
    for case in itertools.product([-7, -1, 0, 2], [0, 3, 6, 7], [-1, 0, 1, 2], [-7, -1, 0, 1, 5]):
        assert_backends_agree(graph, np.zeros(6), np.arange(6.0), *case, run=run)
    length = 2 * STRIP_TRIPS + 5
    for shift in (-1, 0, 1):
        arrays = np.zeros(length), np.arange(float(length))
        assert_backends_agree(graph, *arrays, 0, length, 1, shift, run=run)


def test_an_index_that_overflows_into_bounds_is_not_trusted():
    run = compiled(shifted_copy, VECTOR, VECTOR, INT, INT, INT, INT)
    with pytest.raises(StagingError, match="64 bits"):
        run(np.zeros(6), np.ones(6), 4, 5, 2**62, 0)


SMALL = st.integers(-7, 7)
STEPS = st.lists(
    st.tuples(st.sampled_from(["add", "sub", "mul", "mod", "and_", "floordiv"]), SMALL), max_size=3
)


@settings(max_examples=60)
@given(SMALL, SMALL, SMALL, STEPS, st.sampled_from([type_of, any_size]))
def test_computed_indices_follow_numpy(start, stop, step, steps, describe):
    def build(g, array):
        def body(index, count):
            for name, operand in steps:
                index = g.py(name, index, operand or 1)
            g.do(ops.store, array, count, index)
            g.do(ops.store, array, -1, count)
            return [g.py("add", count, 1)]

        return g.loop(start, stop, step or 1, [0], body)

    assert_backends_agree(graph_of(build, describe(np.zeros(6))), np.zeros(6))


@pytest.mark.parametrize(("first", "overflows"), [(2**63 - 11, False), (2**63 - 10, True)])
def test_a_counter_overflows_exactly_where_it_should(first, overflows):
    run = compiled(lambda g: g.loop(0, 10, 1, [first], lambda _, count: [g.py("add", count, 1)]))
    if overflows:
        with pytest.raises(StagingError):
            run()
    else:
        assert run() == (2**63 - 1,)


def test_only_the_branch_that_is_taken_can_overflow():
    def build(g, test, n):
        return g.cond(test, lambda: [g.py("floordiv", n, 2)], lambda: [g.py("mul", n, 3)])

    run = compiled(build, True, 0)
    assert [run(True, -7), run(False, -7), run(True, 2**62)] == [(-4,), (-21,), (2**61,)]
    with pytest.raises(StagingError, match="64 bits"):
        run(False, 2**62)


def test_a_remainder_by_a_size_follows_python():
    graph = graph_of(lambda g, n, a: [g.py("mod", n, g.value(ops.size, a, axis=0))], 0, VECTOR)
    run = native.compile_graph(graph)
    for number, size in itertools.product([-(2**63), -6, -1, 0, 2, 3, 2**63 - 1], [0, 1, 3]):
        assert_backends_agree(graph, number, np.ones(size), run=run)


def test_accesses_through_aliases_stay_in_order():
    def build(g, first, second, pick):
        (either,) = g.cond(pick, lambda: [g.view(first, slice(1, None))], lambda: [second])

        def body(index):
            g.do(ops.store, either, g.py("add", g.item(first, index), 1.0), index)
            g.do(ops.store, second, g.item(first, 1), 0)

        g.loop(0, 40, 1, [], body)

    graph = graph_of(build, VECTOR, VECTOR, True)
    for pick in (True, False):
        assert_backends_agree(graph, np.zeros(41), np.zeros(41), pick)
