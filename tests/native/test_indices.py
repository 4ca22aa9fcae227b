"""Checks that are proved, moved before their loop or confined to its ends still hold."""

import signal

import numpy as np
import pytest

import autograph
from parity import assert_matches, assert_matches_calls

NATIVE = ("native",)
VALUES = np.random.default_rng(0).random(64)
SIZES = (40, 41, 42, 43, 44, 0, 1, 2, 3, 4, 5, 9, 64)
"""The first few make the sizes unknown."""


def periodic(x, out):
    n = len(out)
    for i in range(n):
        out[i] = x[(i - 2) % n] + 2 * x[(i + 1) % n] + 4 * x[i % n] + 8 * x[(i + 30) % n]


def periodic_grid(x, out):
    n = len(out)
    for i in range(n):
        for j in range(1, n):
            out[j] = out[j] / 2 + x[(i - 1) % n] * x[(j + 1) % n]


def guarded(x, out):
    for i in range(len(out)):
        if i > 0:
            out[i] += x[i - 1]
        if i + 3 < len(out):
            out[i] += x[i + 3]
        if i >= 20:
            out[i] += x[i - 20]


def negative(x, out):
    for i in range(len(out)):
        out[i] = x[i - 1] - x[i - 3] + out[i - 1]


def backwards(x, out):
    n = len(out)
    for i in range(n - 1, -1, -2):
        out[i] = x[(i + 1) % n] + x[i - 1]


def partly_affine(x, out):
    for i in range(len(out)):
        out[i] = x[int(x[i] * 45)] + x[i + 1]


def insertion(x, out):
    for i in range(len(out)):
        j = i - 1
        while j >= 0 and out[j] > x[i]:
            out[j + 1] = out[j]
            j -= 1
        out[j + 1] = x[i]


def scans_past_the_ends(x, out):
    for i in range(len(out)):
        down = up = i
        while down > -50 and x[down] < 0.97:
            down -= 1
        while x[up] > 0.01 or up < 3:
            up += 2
        out[i] = up - down


def counts_both_ways(x, out):
    place = 0
    for i in range(len(out)):
        place += 1
        for j in range(i):
            if x[j] > 0.6:
                place -= 1
        out[i] = x[place]


@pytest.mark.parametrize(
    "fn",
    [
        periodic,
        periodic_grid,
        guarded,
        negative,
        backwards,
        partly_affine,
        insertion,
        scans_past_the_ends,
        counts_both_ways,
    ],
)
def test_every_size_and_every_shortfall(fn):
    calls = [(VALUES[: max(n - lack, 0)], np.zeros(n)) for lack in (0, 1, 7, -9) for n in SIZES]
    assert_matches_calls(fn, *calls, backends=NATIVE)


def test_a_remainder_by_a_negative_limit():
    def count_down(x, n):
        total = 0.0
        for i in range(3, int(n), -1):
            total += x[(i - 1) % int(n)]
        return total

    assert_matches(count_down, VALUES, np.int64(-30), backends=NATIVE)


def test_a_counter_that_starts_near_the_limit_stays_exact():
    def count(x, start):
        total = int(start)
        for value in x:
            while value < 1:
                total += 1
                value *= 2
        return total

    assert_matches(count, VALUES, np.int64(2**63 - 20), backends=NATIVE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_truncation_at_the_limits(dtype):
    numbers = (-0.9, 7.9, -(2.0**63), 2.0**63, -(2.0**64), np.nan, np.inf)
    calls = [(np.array([number], dtype),) for number in numbers]
    assert_matches_calls(lambda x: int(x[0]), *calls, backends=NATIVE)


def test_loops_that_leave_polling_to_an_outer_one_can_be_interrupted():
    @autograph.function
    def forever(x):
        while x[0] > 0:
            place = 0
            while x[place] > 0:
                place += 1
            x[1] = place

    values = np.ones(10**6)
    forever(-values)
    values[-1] = 0
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            forever(values)
    finally:
        signal.signal(signal.SIGALRM, previous)
