"""Loops whose trips are independent run on the pool, and no program can tell."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import autograph
from autograph_runtime.backends.native import pool, sharing
from autograph_runtime.backends.native.sharing import pieces
from parity import assert_matches, assert_matches_calls

NATIVE = ("native",)
GRID = np.random.default_rng(0).random((40, 30))

pytestmark = pytest.mark.skipif(pool.thread_count() == 1, reason="needs two threads")


@pytest.fixture(autouse=True)
def shared(monkeypatch):
    """The plans that ran on threads. Loops count as long, so that plain Python can keep up."""
    plans, compile_pieces, estimate = [], pieces.compile_pieces, sharing.work.estimate

    def record(graph, plan):
        plans.append(plan)
        return compile_pieces(graph, plan)

    def exaggerate(loop):
        factors = estimate(loop).factors
        return sharing.work.Estimate({spans: 1e6 * factor for spans, factor in factors.items()})

    monkeypatch.setattr(pieces, "compile_pieces", record)
    monkeypatch.setattr(sharing.work, "estimate", exaggerate)
    return plans


def distances(x):
    out = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        for j in range(i):
            out[i, j] = np.sqrt(((x[i] - x[j]) ** 2).sum())
        out[i] /= out[i].max() + 1
    return out


def product(x):
    out = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        for j in range(len(x)):
            for k in range(x.shape[1]):
                out[i, j] += x[i, k] * x[j, k]
    return out


def swapped_buffers(u):
    v = u.copy()
    for _ in range(int(u[0, 0] > 2) + 5):
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4
        u, v = v, u
    return u


def columns(x):
    out = np.empty((2, x.shape[1] - 1))
    for j in range(1, x.shape[1]):
        out[0, j - 1], out[1, j - 1] = x[:, j].min(), x[:, j] @ x[:, j - 1]
    return out


def with_temporaries(x):
    for i in range(len(x)):
        row = x[0 + i, : 1 + i % 7] * 2
        while row.sum() < 50:
            row = row + 1
        x[0 + i, 0] = row[0]


def chooses_among_inputs(x):
    out, doubled = np.empty(len(x)), np.tile(x[0], 20) * 2
    for i in range(len(x)):
        source = doubled if x[i, 0] > 0.5 else doubled + i
        out[i] = source[i]
    return out


@pytest.mark.parametrize(
    "fn", [distances, product, swapped_buffers, columns, with_temporaries, chooses_among_inputs]
)
def test_independent_trips_are_shared(fn, shared):
    assert_matches(fn, GRID, backends=NATIVE)
    assert len(shared) == 1


def test_unknown_sizes(shared):
    assert_matches_calls(product, *((GRID[:n],) for n in (9, 8, 7, 6, 1, 0, 20)), backends=NATIVE)
    assert shared


def between(x, ends):
    for i in range(ends[0], ends[1]):
        x[i, 0] += i


def test_bounds_that_only_the_loop_uses(shared):
    calls = [(GRID, np.array(ends)) for ends in ((3, 30), (9, 2), (-5, 5), (30, 50))]
    assert_matches_calls(between, *calls, backends=NATIVE)
    assert shared


def test_nothing_is_compiled_during_a_pause(shared):
    with pool.paused():
        compiled = assert_matches(product, GRID, backends=NATIVE)
    assert not shared
    compiled(GRID)
    assert shared


def reads_the_row_before(x):
    for i in range(1, len(x)):
        x[i, 0] = x[i - 1, 0] + 1


def reads_a_fixed_row(x):
    for i in range(len(x)):
        x[i, 0] += x[3, 0]


def reads_the_transpose(x):
    for i in range(30):
        x[i, 5] = x[5, i] + x[i, i]


def reads_everything(x):
    for i in range(len(x)):
        x[i, 0] = x.sum()


def writes_where_the_data_say(x):
    counts = np.zeros(4)
    for i in range(len(x)):
        counts[int(x[i, 0] * 4)] += 1
    return counts


def writes_one_scratch_array(x):
    scratch = np.zeros(30)
    for i in range(len(x)):
        scratch[i % 30] += x[i, 0]
        x[i, 1] = scratch.max()


def chooses_its_target(x):
    other = x.copy()
    for i in range(1, len(x)):
        target = x if x[i, 1] > 0.5 else other
        x[i, 0] = target[i - 1, 0] + 1


def stops_early(x):
    for i in range(len(x)):
        x[i, 1] = 0
        if x[i, 0] > 0.9:
            break


@pytest.mark.parametrize(
    "fn",
    [
        reads_the_row_before,
        reads_a_fixed_row,
        reads_the_transpose,
        reads_everything,
        writes_where_the_data_say,
        writes_one_scratch_array,
        chooses_its_target,
        stops_early,
    ],
)
def test_dependent_trips_are_not(fn, shared):
    assert_matches(fn, GRID, backends=NATIVE)
    assert not shared


def slowly(value):
    """Takes long enough for a second thread to arrive."""
    for _ in range(300):
        value = value * 0.999 + 0.001
    return value


def through_a_shifted_view(x):
    later = x[1:]
    for i in range(len(later)):
        later[i, 0] = slowly(x[i, 0])


def from_a_negative_index(x):
    for i in range(-len(x), len(x)):
        x[i, 0] = slowly(x[i, 0]) + i


@pytest.mark.parametrize("fn", [through_a_shifted_view, from_a_negative_index])
def test_rows_that_meet_are_found_at_run_time(fn):
    assert_matches(fn, GRID, backends=NATIVE)


def gathers(out, table, places):
    for i in range(len(places)):
        out[i, 0] += 1
        for j in range(1, out.shape[1]):
            out[i, j] = table[places[i]] + out[i, j - 1]


def gathers_in_a_try(table, places):
    out = np.zeros(len(places))
    try:
        for i in range(len(places)):
            out[i] = table[places[i]]
    except IndexError:
        return -out
    return out


@pytest.mark.parametrize("bad", [[0], [317], [599], [40, 500]])
def test_no_write_follows_an_error(bad, shared):
    places = np.arange(600) % 30
    places[bad] = 30
    assert_matches_calls(gathers, *[(np.zeros((600, 20)), GRID[0], places)] * 3, backends=NATIVE)
    assert_matches(gathers_in_a_try, GRID[0], places, backends=NATIVE)
    assert len(shared) == 2


def searches(out, starts):
    for i in range(len(starts)):
        out[i] = 1
        value = starts[i]
        while value != 0:
            value = value * value % 7
        out[i] = 2 + 1 // int(starts[i] + i - 1)


def test_an_error_stops_a_later_trip_that_never_ends(shared):
    out = np.zeros(8)
    with pytest.raises(ZeroDivisionError):
        autograph.function(searches)(out, np.array([0, 0, 1, 1, 1, 1, 1, 1]))
    assert out.tolist() == [1, 1, 0, 0, 0, 0, 0, 0] and shared


@pytest.mark.parametrize("endless", [2, 3, 7])
def test_an_interrupt_leaves_a_prefix_of_the_trips(endless, shared):
    compiled, out = autograph.function(searches), np.zeros(8)
    starts = np.array([7, 7, 0, 0, 0, 0, 0, 0])
    compiled(np.zeros(8), starts)
    starts[endless] = 1
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            compiled(out, starts)
    finally:
        signal.signal(signal.SIGALRM, previous)
    done = np.count_nonzero(out)
    assert done <= endless and (out[:done] >= 2).all() and shared


def test_concurrent_calls():
    compiled = autograph.function(product)
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(compiled, [GRID] * 40))
    np.testing.assert_array_equal(results, [product(GRID)] * 40)


def test_results_do_not_depend_on_the_thread_count():
    code = (
        "import hashlib, autograph, numpy, test_sharing;"
        "x = numpy.random.default_rng(0).random((300, 70));"
        "print(hashlib.sha1(autograph.function(test_sharing.distances)(x)).hexdigest())"
    )
    here = Path(__file__).parent
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (here, here.parent)))}
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | paths | {"AUTOGRAPH_NUM_THREADS": count}
        )
        for count in "15"
    }
    assert len(digests) == 1
