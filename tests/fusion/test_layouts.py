"""Arrays whose order is open are computed natively on a guess, and laid out as NumPy would."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import autograph
from autograph_runtime.backends.native import loops
from autograph_runtime.passes import optimize
from autograph_runtime.passes.fuse import fuse

SHAPES = [(3, 4), (5, 2), (1, 4), (4, 1), (0, 3), (2, 2)]


def mixed(a, b):
    return a.T * b[0, :, None] + 1, a.T + b.T, (a[:, :, None] * b.T[None]).sum(axis=1)


def after_long_tail(a, b):
    c = np.rot90(np.rot90(a)) * 2
    c += b
    return c, np.cumsum(c, axis=0), np.concatenate([c, c]), c[np.argsort(b[:, 0])]


def after_transposing_long_tail(a, b):
    c = np.rot90(a)
    return c * 2, c.T - b, np.cumsum(c, axis=1), c.astype(np.float32), np.concatenate([c, c])


def batched(a, b):
    stack = (a[:, :, None, None] * b.T[None, None]).transpose(1, 0, 2, 3)
    return stack @ stack.swapaxes(-1, -2) + 1, stack.sum(axis=2)


def windows(a, b):
    view = sliding_window_view(np.concatenate([a, b, np.ones((2, a.shape[1]))]), 2, axis=0)
    return view * 2, view.sum(axis=-1), view.T + 1, view.transpose(2, 1, 0).max(axis=1, initial=0)


def swapped(a, b):
    c = a @ b.T
    for _ in range(3):
        c = c.T * 2 + c[:, :1]
    return c, -c


def layout(array):
    return [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]


@pytest.mark.parametrize(
    "program", [mixed, after_long_tail, after_transposing_long_tail, batched, windows, swapped]
)
def test_layout_is_numpys(program):
    matrix = autograph.ArraySpec((None, None), np.float64)
    compiled = autograph.function(program, input_signature=[matrix, matrix])
    traced = autograph.function(program)
    for shape in SHAPES:
        a, b = np.random.default_rng(0).integers(-4, 5, (2, *shape)).astype(float)
        if program is mixed and not shape[0]:
            continue
        for function in (compiled, traced):
            got, wanted = function(a, b), program(a, b)
            for one, other in zip(got, wanted, strict=True):
                np.testing.assert_array_equal(one, other, strict=True)
                assert not other.size or layout(one) == layout(other)


def test_open_order_does_not_stop_fusion():
    def program(a, b):
        return np.exp(a.T * b + 1)

    function = autograph.function(program)
    function(np.ones((3, 3)), np.ones(3))
    graph = function.get_concrete_function(np.ones((4, 4)), np.ones(4)).graph
    names = [node.op.name for node in fuse(optimize(graph), loops.supports).body.nodes]
    assert names.count("fused") == 1 and "exp" not in names


def test_target_that_overlaps_itself_is_left_to_numpy():
    def program(line):
        view = sliding_window_view(line, 3, writeable=True)
        view += view * 2

    got, wanted = np.arange(40.0), np.arange(40.0)
    autograph.function(program)(got)
    program(wanted)
    np.testing.assert_array_equal(got, wanted)
