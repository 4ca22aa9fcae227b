"""Threads may share a generator, as they may in NumPy."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograph

COUNT = 400_000


@autograph.function
def one_by_one(rng, out):
    for index in range(len(out)):
        out[index] = rng.random()


@autograph.function
def in_bulk(rng, out):
    out[:] = rng.random(len(out))


def is_free(rng):
    def try_lock():
        lock = rng.bit_generator.lock
        return lock.acquire(blocking=False) and not lock.release()

    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(try_lock).result()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_every_draw_is_made_once(make):
    fillers = [one_by_one, in_bulk, in_bulk.python_function, one_by_one]
    rows, shared = np.empty((len(fillers), COUNT)), make(0)
    for fill, row in zip(fillers, rows, strict=True):
        fill(make(1), row)
    with ThreadPoolExecutor(len(fillers)) as threads:
        list(threads.map(lambda fill, row: fill(shared, row), fillers, rows))
    np.testing.assert_array_equal(np.sort(rows, axis=None), np.sort(make(0).random(rows.size)))


def test_a_draw_waits_for_the_lock():
    rng, out = np.random.default_rng(0), np.zeros(3)
    one_by_one(np.random.default_rng(1), np.zeros(3))
    with ThreadPoolExecutor(1) as other_thread:
        with rng.bit_generator.lock:
            drawing = other_thread.submit(one_by_one, rng, out)
            with pytest.raises(TimeoutError):
                drawing.result(0.1)
            assert not out.any()
        drawing.result()
    np.testing.assert_array_equal(out, np.random.default_rng(0).random(3))


def test_locks_are_free_in_callbacks_and_after_errors():
    rng, seen = np.random.default_rng(0), []
    look = autograph.py_function(lambda: seen.append(is_free(rng)), None)

    @autograph.function
    def fail(rng, x):
        x[0] = rng.random()
        look()
        return x[rng.integers(5, 9)]

    with pytest.raises(IndexError):
        fail(rng, np.zeros(2))
    assert seen == [True] and is_free(rng)


def test_more_generators_than_a_call_holds_locks():
    def mix(rngs, count):
        total = 0.0
        for _ in range(count):
            for rng in rngs:
                total += rng.random()
        return total

    ours, theirs = (tuple(map(np.random.default_rng, range(6))) for _ in range(2))
    compiled = autograph.function(mix)
    assert compiled(ours, np.int64(50)) == mix(theirs, 50)
    references = sys.getrefcount(ours[0].bit_generator.lock)
    assert compiled(ours, np.int64(50)) == mix(theirs, 50)
    after = sys.getrefcount(ours[0].bit_generator.lock)
    assert after == references and all(map(is_free, ours))
