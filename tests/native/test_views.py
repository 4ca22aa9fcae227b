"""Indexing and views in native code, against NumPy."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from autograph_runtime import ops
from autograph_runtime.backends import native
from autograph_runtime.graph.types import INT, type_of
from graphs import any_size, assert_backends_agree, assert_same, graph_of

GRID = np.arange(12.0).reshape(3, 4)
BOUNDS = [-(2**63), -6, -5, -2, -1, 0, 1, 3, 5, 6, 2**63 - 1]


def agree_on_all(graph, cases):
    run = native.compile_graph(graph)
    assert not native.program_of(run).kernel_reasons
    for arguments in cases:
        assert_backends_agree(graph, *arguments, run=run)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f4", "f8", "c8", "c16"])
def test_items_are_loaded_and_stored_with_checked_indices(dtype):
    def build(g, array, row, column):
        g.do(ops.store, array, g.value(ops.load, array, 0, -1), row, column)
        return [g.value(ops.load, array, column, row)]

    array = GRID.astype(dtype)[:, ::-1]
    indices = itertools.product([-(2**63), -4, -3, 0, 2, 3], [-5, -4, -1, 1, 4])
    agree_on_all(graph_of(build, any_size(array), 0, 0), [(array, *at) for at in indices])


def test_a_store_checks_writeability_at_run_time():
    frozen = np.frombuffer(bytes(16))
    graph = graph_of(lambda g, array: g.do(ops.store, array, 1.0, 0), frozen)
    agree_on_all(graph, [(frozen,), (np.zeros(2),)])


@pytest.mark.parametrize("given", list(itertools.product([False, True], repeat=3)))
def test_slices_with_run_time_bounds(given):
    def build(g, array, *bounds):
        parts = [bound if is_given else None for bound, is_given in zip(bounds, given, strict=True)]
        return [g.view(array, slice(*parts))]

    run = native.compile_graph(graph_of(build, any_size(GRID[0]), INT, INT, INT))
    for size in (0, 5):
        array = np.arange(float(size))
        for bounds in itertools.product(BOUNDS, BOUNDS, [-(2**63), -2, -1, 1, 3, 2**63 - 1]):
            parts = [b if is_given else None for b, is_given in zip(bounds, given, strict=True)]
            assert_same(run(array, *bounds), (array[slice(*parts)],))


@pytest.mark.parametrize("describe", [type_of, any_size])
def test_slices_with_constant_bounds(describe):
    bounds = [None, -(2**70), -2, 1, 9]
    slices = [slice(*parts) for parts in itertools.product(bounds, bounds, [None, -1, 2])]

    def build(g, array):
        return [g.view(array, part) for part in slices[::2]]

    agree_on_all(graph_of(build, describe(GRID[0])), [(GRID[0],)])


def test_ints_new_axes_and_a_zero_step():
    def build(g, array, row, step):
        return [g.view(array, None, row, slice(None, None, step)), g.view(array, row, -1)]

    cases = [(GRID, 1, 2), (GRID, -3, -1), (GRID, 3, 1), (GRID, 0, 0)]
    agree_on_all(graph_of(build, any_size(GRID), 0, 0), cases)


def test_transposes_and_parts_of_complex_arrays():
    def build(g, array):
        flipped = g.value(ops.transpose, array, axes=(1, 0))
        g.do(ops.store, g.value(ops.imag, flipped), 9.0, 3, 1)
        return [flipped, g.value(ops.real, flipped), g.value(ops.size, flipped, axis=0)]

    agree_on_all(graph_of(build, any_size(GRID + 1j)), [(GRID + 1j,)])


@pytest.mark.parametrize("array", [GRID, GRID[:0], GRID.ravel()[::-2]])
def test_reshapes(array):
    graph = graph_of(lambda g, *inputs: [g.value(ops.reshape, *inputs)], any_size(array), 0, 0)
    sizes = [-2, -1, 0, 1, 2, 3, 6, 2**62]
    agree_on_all(graph, [(array, *shape) for shape in itertools.product(sizes, sizes)])


@pytest.mark.parametrize("array", [GRID.T, GRID[:, ::2], GRID[:, 1:]])
def test_a_reshape_copies_only_where_numpy_does(array):
    def build(g, array):
        flat = g.value(ops.reshape, array, -1)
        g.do(ops.store, flat, -1.0, 1)
        return [flat]

    assert_backends_agree(graph_of(build, any_size(array)), array)


def test_broadcasts():
    def build(g, array, *sizes):
        return [g.value(ops.broadcast_to, array, *sizes)]

    vague = replace(any_size(GRID), contiguous=False)
    shapes = [(2, 3, 4), (0, 3, 1), (1, 1, 4), (-1, 3, 4), (2, 0, 4), (2**62, 3, 4)]
    cases = [(array, *shape) for array in (GRID, GRID[:1], GRID[:, :1]) for shape in shapes]
    agree_on_all(graph_of(build, vague, 0, 0, 0), cases)


def test_empty_honours_the_order():
    def build(g, rows):
        return [g.value(ops.empty, rows, 3, 2, dtype=np.dtype("f4"), order=(1, 2, 0))]

    (array,) = native.compile_graph(graph_of(build, 5))(5)
    assert (array.shape, array.strides) == ((5, 3, 2), (4, 40, 20))
