"""What each pass does, and what it must leave alone."""

import numpy as np
import pytest

from autograph_runtime import ops
from autograph_runtime.backends.numpy import compile_graph
from autograph_runtime.graph.rewriting import inline
from autograph_runtime.graph.types import BOOL, FLOAT, INT, scalar_type
from autograph_runtime.graph.verifier import verify
from autograph_runtime.passes import optimize
from graphs import any_size, assert_same, graph_of, outcome

VECTOR = any_size(np.ones(2))
SUM = {"ufunc": np.add, "axes": (0,), "dtype": None, "keepdims": False}


def optimized(build, *types):
    graph = optimize(graph_of(build, *types))
    verify(graph)
    return graph


def outline(block):
    """The names of the nodes, with each node's blocks as lists after it."""
    names = []
    for node in block.nodes:
        if node.op is not ops.constant:
            names += [node.op.name, *map(outline, node.blocks)]
    return names


def test_constants_fold_unless_they_warn_raise_or_explode():
    def build(g):
        six = g.py("mul", 2, 3)
        warns = g.ufunc(np.log, np.float64(0))
        return [six, g.py("truediv", six, 0), warns, g.py("pow", six, 10**9)]

    graph = optimized(build)
    assert graph.body.results[0].constant == 6
    assert outline(graph.body) == ["log", "py.truediv", "py.pow"]


def test_equal_looking_constants_stay_apart():
    constants = [0, 0.0, -0.0, False, np.float64(0), np.float32(0), 0j]
    assert_same(list(compile_graph(optimized(lambda g: constants))()), constants)


def test_an_index_that_folds_out_of_range_raises_when_reached():
    def build(g, flag, pair):
        return g.cond(flag, lambda: [g.item(pair, g.py("add", 1, 1))], lambda: [0.0])

    run = compile_graph(optimized(build, BOOL, np.ones(2)))
    assert run(False, np.ones(2)) == (0.0,)
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        run(True, np.ones(2))


def test_sizes_come_from_where_they_were_set():
    def build(g, x):
        return [g.value(ops.size, g.ufunc(np.exp, g.ufunc(np.add, x, 1.0)), axis=0)]

    assert outline(optimized(build, VECTOR).body) == ["size"]


@pytest.mark.parametrize("is_written", [False, True])
def test_a_stacked_item_is_forwarded_unless_written(is_written):
    def build(g, x):
        pair = g.value(ops.stack, x, x, dtype=np.dtype(float))
        if is_written:
            g.do(ops.store, pair, 5.0, 1)
        return [g.item(pair, 1)]

    graph = optimized(build, FLOAT)
    assert compile_graph(graph)(2.0) == (5.0 if is_written else 2.0,)
    assert bool(outline(graph.body)) == is_written


def test_a_narrowing_conversion_is_kept():
    def build(g, x):
        return [g.value(ops.convert, g.value(ops.convert, x, type=scalar_type("f")), type=FLOAT)]

    assert outline(optimized(build, FLOAT).body) == ["convert", "convert"]


def test_flags_are_threaded_into_their_branches():
    def build(g, outer, inner, x):
        def write(place):
            g.do(ops.store, x, 1.0, place)

        def maybe_leave():
            write(0)
            return g.cond(inner, lambda: [write(1) or True], lambda: [False])

        (left,) = g.cond(outer, maybe_leave, lambda: [True])
        g.cond(g.py("not_", left), lambda: write(2), lambda: [])

    shape = ["cond", ["store", "cond", ["store"], ["store"]], []]
    assert outline(optimized(build, BOOL, BOOL, VECTOR).body) == shape


def test_a_choice_between_flags_is_a_boolean_op():
    def build(g, a, b):
        return g.cond(a, lambda: [b, True], lambda: [False, b])

    assert outline(optimized(build, BOOL, BOOL).body) == ["py.and", "py.or"]


def test_loops_carry_only_what_changes_and_is_used():
    def build(g, n):
        def body(i, fixed, unused, total):
            return [fixed, g.py("add", unused, i), g.py("add", total, fixed)]

        return g.loop(0, n, 1, [n, 0, 0], body)[2:]

    graph = optimized(build, INT)
    assert outline(graph.body) == ["for", ["py.add"]]
    assert compile_graph(graph)(3) == (9,)


def test_unused_nodes_go_unless_they_may_raise_or_never_end():
    def build(g, x, flag):
        g.ufunc(np.exp, x)
        g.value(ops.load, x, 3)
        g.repeat(flag, [], lambda: [flag])

    assert outline(optimized(build, VECTOR, BOOL).body) == ["load", "while", []]


def test_equal_arrays_merge_only_if_nobody_can_tell():
    def sums(g, x):
        return [g.value(ops.reduce, g.ufunc(np.exp, x), **SUM) for _ in range(2)]

    def arrays(g, x):
        return [g.ufunc(np.exp, x) for _ in range(2)]

    assert outline(optimized(sums, VECTOR).body) == ["exp", "reduce"]
    assert outline(optimized(arrays, VECTOR).body) == ["exp", "exp"]


def test_costly_invariants_run_once_and_only_if_the_loop_does():
    def build(g, x, y, n):
        def body(i):
            total = g.ufunc(np.add, g.value(ops.load, x, 2), g.value(ops.reduce, x, **SUM))
            g.do(ops.store, y, total, i)

        g.loop(0, n, 1, [], body)

    graph = optimized(build, VECTOR, VECTOR, INT)
    hoisted = ["load", "reduce", "add", "for", ["store"]]
    assert outline(graph.body) == ["py.lt", "cond", hoisted, []]
    assert compile_graph(graph)(np.ones(0), np.ones(0), 0) == ()


def test_an_invariant_error_waits_for_the_effects_before_it():
    def build(g, x, y):
        def body(i):
            g.do(ops.store, y, 1.0, i)
            g.value(ops.load, x, 5)

        g.loop(0, 2, 1, [], body)

    y = np.zeros(2)
    error = outcome(compile_graph(optimized(build, VECTOR, np.ones(2))), [np.ones(1), y])
    assert isinstance(error, IndexError)
    assert y.tolist() == [1, 0]


def test_a_view_of_a_placeholder_is_not_taken_early():
    def build(g, is_set, x, n):
        (maybe,) = g.cond(
            is_set, lambda: [g.ufunc(np.exp, x)], lambda: [g.value(ops.undefined, type=VECTOR)]
        )

        def use(i):
            g.do(ops.store, x, g.value(ops.load, g.view(maybe, slice(1, None)), 0), i)

        g.loop(0, n, 1, [], lambda i: g.cond(is_set, lambda: use(i), lambda: []))

    assert compile_graph(optimized(build, BOOL, VECTOR, INT))(False, np.ones(2), 2) == ()


def test_a_long_chain_of_early_exits_stays_shallow():
    def build(g, x):
        done = g.lift(False)
        for place in range(400):

            def look(place=place):
                return [g.py("gt", g.item(x, place), 0)]

            (done,) = g.cond(done, lambda: [True], look)
        return [done]

    run = compile_graph(optimized(build, VECTOR))
    assert run(np.zeros(400)) == (False,)
    assert run(np.ones(1)) == (True,)


def test_a_block_can_be_inlined_twice_and_is_typed_anew():
    inner = graph_of(lambda g, x: [g.ufunc(np.add, x, 1.0)], VECTOR)

    def twice(g, x):
        return inline(g, inner.body, inline(g, inner.body, [x]))

    graph = graph_of(twice, np.ones(3))
    assert graph.body.results[0].tensor.shape == (3,)
    assert compile_graph(graph)(np.zeros(3))[0].tolist() == [2, 2, 2]
