"""Items that are NaN or infinite but unused, and points where the chain rule alone fails."""

import math

import numpy as np
import pytest

import autograph
from finite_differences import assert_gradient, assert_gradient_calls, assert_second_order

X = np.array([0.3, 0.7, 1.1])
WITH_GAP = np.array([np.nan, 1.0, 2.0])


def pair_energy(x):
    distances = np.sqrt((x[:, None] - x) ** 2)
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += 1 / distances[i, j]
    return total


def overwrites_the_gap(x):
    products = x * WITH_GAP
    products[0] = 1.0
    return products.sum()


def overwrites_a_slice(x):
    products = x * WITH_GAP
    products[:1] = 1.0
    return products.sum()


UNUSED = {
    "items": pair_energy,
    "overwritten item": overwrites_the_gap,
    "overwritten slice": overwrites_a_slice,
    "slice": lambda x: (x * WITH_GAP)[1:].sum(),
    "nanmean": lambda x: np.nanmean((x - WITH_GAP) ** 2),
    "where option": lambda x: np.sum(x * WITH_GAP, where=~np.isnan(WITH_GAP)),
    "max": lambda x: np.sqrt(x * [0, 1, 1]).max(),
    "maximum": lambda x: np.maximum(np.log(x * [0, 1, 1]), -5).sum(),
    "clip": lambda x: np.clip(np.log(x * [0, 1, 1]), -5, 5).sum(),
}


@pytest.mark.parametrize("fn", UNUSED.values(), ids=UNUSED)
def test_unused_items_contribute_nothing(fn):
    assert_gradient(fn, X)


def test_a_largest_item_that_is_nan_is_not_hidden():
    gradient = autograph.grad(lambda x: (x * x).max())(WITH_GAP)
    np.testing.assert_array_equal(gradient, [np.nan, 0, 0])


def test_the_largest_of_no_items():
    def f(x):
        return np.max(x[x > 1], initial=x[0])

    assert_gradient_calls(f, (X,), (X / 2,))


def test_second_derivative_of_a_determinant_that_is_zero():
    assert_second_order(lambda a: np.linalg.det(a), np.array([[1.0, 2], [2, 4]]))


def test_vectors_of_repeated_values_are_refused_if_used():
    def logarithm(a):
        values, vectors = np.linalg.eigh(a)
        return (vectors * np.log(values) @ vectors.T)[1, 0]

    def rotation(a):
        u, _, vh = np.linalg.svd(a)
        return (u @ vh)[1, 0]

    def leading(x):
        return np.linalg.eigh(np.outer(x, x))[1][:, -1] ** 2 @ X

    for fn in (logarithm, rotation):
        with pytest.raises(autograph.StagingError, match="repeated eigenvalue"):
            autograph.grad(fn)(np.eye(2))
    assert_gradient(leading, X)


def test_a_cutoff_that_drops_singular_values_is_refused():
    def f(a):
        return np.linalg.lstsq(a, X, rcond=0.1)[0].sum()

    assert_gradient(f, np.diag([1, 2, 3]) + X)
    with pytest.raises(autograph.StagingError, match="cutoff"):
        autograph.grad(f)(np.diag([1, 2, 0.01]))


def test_a_qr_that_turns_out_wide_is_refused():
    gradient = autograph.grad(lambda a: np.linalg.qr(a[a[:, 0] > 0])[1].sum())
    with pytest.raises(autograph.StagingError, match="wide"):
        gradient(np.eye(2))


SQUARES = {
    "norm": lambda x: np.linalg.norm(x) ** 2,
    "rows": lambda x: np.square(np.linalg.norm(x * X[:, None], axis=1)).sum(),
    "std": lambda x: x.std() ** 2,
    "math": lambda x: math.sqrt(x @ x) ** 2,
    "abs": lambda x: (np.abs(x) ** 2).sum(),
    "complex": lambda x: (np.abs(np.fft.fft(x)) ** 2 * X).sum(),
}


@pytest.mark.parametrize("fn", SQUARES.values(), ids=SQUARES)
@pytest.mark.parametrize("x", [X, 0 * X], ids=["usual", "zero"])
def test_squared_lengths_are_smooth(fn, x):
    assert_gradient(fn, x, backends=["numpy"])
    assert_second_order(fn, x, backends=["numpy"])
