"""Independent heavy library calls run at the same time, and nothing else about them changes."""

import os
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import autograph
from autograph_runtime.backends.native import pool, side_by_side
from parity import assert_matches, assert_matches_calls

SIZE = side_by_side.LEAST_ITEMS
A, B = np.random.default_rng(0).random((2, SIZE))
NATIVE = ("native",)


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """The threads that each test starts, where two are allowed."""
    threads, start = [], threading.Thread.start
    two_threads = SimpleNamespace(thread_count=lambda: 2, is_paused=pool.is_paused)
    monkeypatch.setattr(side_by_side, "pool", two_threads)
    monkeypatch.setattr(threading.Thread, "start", lambda self: (threads.append(self), start(self)))
    return threads


def two_sorts(a, b):
    return np.sort(a), np.sort(b)


def with_work_between(a, b):
    smallest = np.sort(a * 2)[3]
    return smallest, np.median(b + 1), np.fft.rfft(a), np.argsort(b)


def in_a_loop(a, b):
    total = 0.0
    for k in range(int(a[0] > 2) + 3):
        total += np.sort(a + k)[k] - np.sort(b - total)[k] + np.median(a * total)
    return total


def chained(a, b):
    return np.sort(np.sort(a) - b)


def written_between(a, b):
    first = np.sort(a)
    b[:10] = first[:10]
    return np.sort(b)


def printed_between(a, b):
    first = np.sort(a)
    print(a[0])
    return first, np.sort(b)


@pytest.mark.parametrize("fn", [two_sorts, with_work_between, in_a_loop])
def test_independent_calls_overlap(fn, started):
    assert_matches(fn, A, B, backends=NATIVE)
    assert started and not any(thread.is_alive() for thread in started)


@pytest.mark.parametrize("fn", [chained, written_between, printed_between])
def test_dependent_calls_do_not(fn, started):
    assert_matches(fn, A, B, backends=NATIVE)
    assert not started


def test_sizes_are_compared_on_each_run(started):
    small = [(A[:size], B[:size]) for size in range(5, 12)]
    compiled = assert_matches_calls(two_sorts, *small, (A, B[:7]), backends=NATIVE)
    assert not started
    np.testing.assert_array_equal(compiled(A, B), two_sorts(A, B))
    assert len(started) == 1


def test_one_thread_turns_it_off(started, monkeypatch):
    monkeypatch.setattr(side_by_side.pool, "thread_count", lambda: 1)
    assert_matches(two_sorts, A, B, backends=NATIVE)
    assert not started


def test_so_does_a_pause(started):
    with pool.paused():
        assert_matches(two_sorts, A, B, backends=NATIVE)
    assert not started


def may_fail(a, b, places, marks):
    first = np.partition(a, places[0])
    marks[0] = 1
    marks[1] = first[places[1]]
    second = np.percentile(b, places[2])
    marks[2] = 1
    return second


@pytest.mark.parametrize("places", [(0, 0, 0), (SIZE, 0, 0), (0, SIZE, 101), (0, 0, 101)])
def test_errors_and_writes_keep_their_order(places, started):
    places = tuple(map(np.int64, places))
    assert_matches(may_fail, A, B, places, np.zeros(3), backends=NATIVE)
    assert started


def test_an_error_names_its_own_line():
    places = tuple(map(np.int64, (0, 0, 101)))
    with pytest.raises(ValueError, match="Percentiles") as caught:
        autograph.function(may_fail)(A, B, places, np.zeros(3))
    lines = [entry.lineno + 1 for entry in caught.traceback if entry.name == "may_fail"]
    assert lines == [may_fail.__code__.co_firstlineno + 4]


def test_the_callers_errstate_reaches_other_threads(started):
    compiled = autograph.function(lambda a, b: (np.sort(a), np.median(b)))
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert compiled(A, np.full(SIZE, 1.5e308))[1] == np.inf
    assert started


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    compiled = autograph.function(two_sorts)
    expected = compiled(A, B)
    if (child := os.fork()) == 0:
        os._exit(0 if np.array_equal(compiled(A, B), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0
