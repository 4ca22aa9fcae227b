"""`einsum`, integer products and convolutions, which native code computes without NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import autograph
from fused_runs import assert_matches, staged


def whole(*shape, dtype=float):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


SIZES = [dict(zip("bijkl", sizes, strict=True)) for sizes in [(2, 9, 10, 11, 3), (3, 1, 8, 2, 1)]]


@pytest.mark.parametrize(
    ("subscripts", "dtype"),
    [
        ("bi,ij,bj->b", float),
        ("bl,bli,blj->lij", np.float32),
        ("ij,jk,kl", np.int32),
        ("i,ij,j->", complex),
        ("bilj,bklj->blik", np.float32),
        ("ijl,kjl->ki", float),
        ("bji,kj->kbi", complex),
    ],
)
def test_einsum(subscripts, dtype):
    def program(operands):
        return np.einsum(subscripts, *operands)

    function = autograph.function(program)
    for sizes in [SIZES[0], {c: n + 1 for c, n in SIZES[0].items()}, SIZES[1]]:
        terms = subscripts.partition("->")[0].split(",")
        operands = tuple(whole(*map(sizes.get, term), dtype=dtype) for term in terms)
        assert_matches(program, operands, run=function)


def test_einsum_broadcasts_and_raises_as_numpy_does():
    def program(a, b, c):
        return np.einsum("...i,...i,i", a, b.T, c)

    function = staged(program, whole(2, 2), whole(2, 2), whole(2), any_size=True)
    for rows, length in [(4, 5), (1, 5), (4, 1), (3, 5), (4, 0)]:
        assert_matches(program, whole(4, 5), whole(5, rows), whole(length), run=function)


@pytest.mark.parametrize("optimize", [False, True])
def test_einsum_over_windows(optimize):
    def program(images, filters):
        windows = sliding_window_view(images, (3, 3), axis=(2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, filters, optimize=optimize)

    function = autograph.function(program)
    for side in (6, 7, 3):
        assert_matches(program, whole(2, 2, side, side), whole(8, 2, 3, 3), run=function)


def test_result_whose_order_is_not_that_of_the_loops():
    def program(a, b):
        return a @ b, np.einsum("abij,jk->abik", a, b)

    stack = whole(2, 1, 8, 2, dtype=int).transpose(3, 0, 2, 1)
    assert_matches(program, stack, whole(1, 2, dtype=int), run=autograph.function(program))


def test_integer_products_wrap():
    def program(a, b):
        return (a * 40) @ b, a[0] @ b, a @ b[:, 0], a[0, 0] @ b[:, 0]

    function = staged(program, whole(2, 2, 2, dtype="i1"), whole(2, 2, dtype="i1"), any_size=True)
    for inner, other in [(20, 20), (0, 0), (1, 1), (1, 5)]:
        operands = whole(2, 5, inner, dtype="i1"), whole(other, 70, dtype="i1")
        assert_matches(program, *operands, run=function)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions(mode):
    def program(signal, window):
        return np.convolve(signal, window, mode), np.correlate(signal[::-1], window, mode=mode)

    function = staged(program, whole(2), whole(2, dtype=int), any_size=True)
    for length, width in [(100, 1), (100, 4), (9000, 71), (6, 6), (5, 5), (3, 8), (3, 0)]:
        assert_matches(program, whole(length), whole(width, dtype=int), run=function)


def test_infinite_weight_stays_out_of_the_edges():
    def program(signal, window):
        return np.convolve(signal, window)

    assert_matches(program, np.ones(9), np.array([1.0, 2.0, np.inf]))
