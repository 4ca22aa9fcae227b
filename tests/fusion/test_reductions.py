import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest

from fused_runs import assert_matches, staged

AXES = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]


@pytest.mark.parametrize("order", "CF")
def test_every_set_of_axes_on_the_pool(order):
    def function(a):
        return [(a + 1).sum(axis=axes) for axes in AXES]

    items = np.random.default_rng(0).integers(-4, 5, (70, 30, 50))
    assert_matches(function, items.astype(np.float32, order=order))


@pytest.mark.parametrize("shape", [(3, 3), (5, 37), (300, 1001)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_wins_every_extreme(shape, dtype):
    def function(a):
        b = -a
        return b.max(), b.min(0), b.max(1), b.argmax(1), b.argmin(1), (a * 2).ravel().argmax()

    items = np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)
    run = staged(function)
    items[0] = np.inf
    assert_matches(function, items, run=run)
    items[1, 1:], items[2, -1] = np.nan, np.nan
    assert_matches(function, items, run=run)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_are_as_accurate_as_pairwise_ones(dtype):
    def function(a):
        return a.sum(), a.reshape(2, -1).sum(axis=1)[0] * 2

    items = np.full(4_000_000, 0.1, dtype)
    for total in staged(function)(items):
        assert math.isclose(total, float(items[0]) * len(items), rel_tol=40 * np.finfo(dtype).eps)


def test_a_product_keeps_its_order():
    def function(a):
        return a.prod()

    assert_matches(function, np.tile([2.0**900, 2.0**-900], 200_000))


@pytest.mark.parametrize("size", [3, 7, 100])
def test_a_sum_of_negative_zeros_is_positive(size):
    def function(a):
        return (-a).sum()

    assert not np.signbit(staged(function)(np.zeros(size)))


def test_arithmetic_is_neither_contracted_nor_reordered():
    def function(a, b):
        return (a * b + a) + b - a / 3

    assert_matches(function, *np.random.default_rng(0).normal(size=(2, 1001)))


THREADED = """
import numpy as np, autograph

@autograph.function
def function(a):
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True), a.sum(), (a * a).sum(axis=0)

for result in function(np.random.default_rng(0).normal(size=(300, 3001))):
    print(hash(tuple(result.ravel().tolist())))
"""


def test_results_do_not_depend_on_the_thread_count(tmp_path):
    script = tmp_path / "threaded.py"
    script.write_text(THREADED)
    outputs = {
        subprocess.check_output(
            [sys.executable, script], env={**os.environ, "AUTOGRAPH_NUM_THREADS": count}
        )
        for count in "13"
    }
    assert len(outputs) == 1
