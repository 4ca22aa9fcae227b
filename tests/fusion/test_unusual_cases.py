"""Sizes that broadcast or clash at run time, and operands that NumPy rejects."""

import numpy as np
import pytest

from fused_runs import assert_matches, staged

SHAPES = [(3, 4), (1, 4), (3, 1), (1, 1), (0, 4), (3, 0), (2, 4)]


def mixed(a, b):
    total = a + b
    return total - total.max(axis=1, keepdims=True), total.shape


def update(a, b):
    a[...] = 1
    a += b * 2


def into_column(a, b):
    a[:, 0, None] = b


def masked(a, b):
    a[b > 2] = -1
    return a[b < 5].sum()


def clash_comes_first(a, b):
    product = a * b
    a[2, 3] = 7
    return product + b[0]


@pytest.mark.parametrize("function", [mixed, update, into_column, masked, clash_comes_first])
def test_unknown_sizes_broadcast_and_clash_as_in_numpy(function):
    arrays = [np.arange(float(rows * columns)).reshape(rows, columns) for rows, columns in SHAPES]
    run = staged(function, *arrays[:2], any_size=True)
    for first in arrays:
        for second in arrays:
            assert_matches(function, first, second.copy(), run=run)


def too_large(a, n):
    a += 1
    a += int(n[0])


def assigns_too_large(a, n):
    a[1:] = int(n[0])


def negative_power(a, n):
    return a ** n[0], a ** n[:1]


def negative_size(a, n):
    return np.full(n[0], 2) + 1


def ranges(a, n):
    return np.arange(2, n[0], 3) * 2, np.arange(n[0], -9, -2), np.arange(0, 5, int(n[0]))


@pytest.mark.parametrize(
    "function", [too_large, assigns_too_large, negative_power, negative_size, ranges]
)
def test_scalars_are_checked_before_the_loop(function):
    run = staged(function)
    for n in (2, 0, -1, 300):
        assert_matches(function, np.arange(20, dtype=np.uint8), np.array([n]), run=run)


def test_a_read_only_target_raises():
    def function(a):
        a += 1

    array = np.zeros(20)
    array.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        staged(function)(array)


def test_an_unused_reduction_of_nothing_still_raises():
    def function(a):
        (a * 2).max()
        a.argmin()

    run = staged(function, np.ones(2), any_size=True)
    for size in (2, 0):
        assert_matches(function, np.ones(size), run=run)
