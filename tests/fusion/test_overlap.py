"""Writes act as if everything were read first, however the memory overlaps."""

import numpy as np
import pytest

from fused_runs import assert_matches, staged
from parity import assert_matches_calls


def stencil(u):
    u[1:-1, 1:-1] += u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:]


def wide_shifts(u):
    u[3:] = u[:-3] * 2
    u[:-40] = u[40:]


def flat_shift(u):
    line = u.reshape(-1)
    line[1:] -= line[:-1]


def mirrored(u):
    u[:] = u[::-1] + 1
    u[::-1][1:] = u[::-1][:-1]


def rank_one(u):
    u -= np.outer(u[:, 1], u[2])


def columns(u):
    u[:, 1] = u[:, 0] + u[:, 2]
    u[1:, 0] = u[:-1, 0]


def periodic(u):
    u += np.roll(u, 1, axis=1) - np.roll(u, -1, axis=1)
    u -= np.roll(u, 1, axis=0)


def rows_in_place(u):
    u -= u.max(axis=1, keepdims=True)
    u *= u.sum(axis=1, keepdims=True)


FUNCTIONS = [stencil, wide_shifts, flat_shift, mirrored, rank_one, columns, periodic, rows_in_place]


def grid(shape):
    return np.random.default_rng(0).integers(0, 9, shape).astype(float)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_with_known_sizes(function):
    assert_matches(function, grid((701, 333)))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_with_any_size(function):
    run = staged(function, grid((3, 3)), any_size=True)
    for shape in (3, 3), (45, 9), (701, 333), (70001, 3), (50, 5000):
        assert_matches(function, grid(shape), run=run)


def test_arguments_that_are_views_of_one_array():
    def function(target, source):
        target += 2 * source

    run = staged(function)
    for shift in (0, 1, 100, 100_000):
        ours, theirs = grid(200_000), grid(200_000)
        run(ours[shift:][:100_000], ours[:100_000])
        function(theirs[shift:][:100_000], theirs[:100_000])
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("size", [3, 40])
def test_copies_between_vectors_go_in_numpys_order(size):
    def crossing(u, i, j):
        u[:, j] = u[i]
        u[j] = u[:, i]
        u[::-1, i] = u[j, ::-1]
        u[i:, i] = u[i, i:]
        u[:, 2] = u[1:2]

    def spreading(line, start, step):
        line[start::step][:size] = line[size : 2 * size]
        np.copyto(line[size : 2 * size], line[start::step][:size])

    square, line = np.arange(size**2.0).reshape(size, size), np.arange(9.0 * size)
    places = [np.array([i, j]) for i in range(3) for j in range(3)]
    assert_matches_calls(crossing, *((square, *pair) for pair in places))
    assert_matches_calls(spreading, *((line, start * size // 2, n + 1) for start, n in places))
