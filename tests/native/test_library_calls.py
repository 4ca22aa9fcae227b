"""Calls that are common in loops, which must be native and still match NumPy and Python."""

import random

import numpy as np
import pytest

import autograph
from autograph_runtime.backends import native
from parity import assert_matches, assert_matches_calls, assert_same

NATIVE = ("native",)


def assert_native(compiled, *args):
    graph = compiled.get_concrete_function(*args).optimized_graph
    assert not native.Program(graph).kernel_reasons


def check(fn, *calls):
    compiled = assert_matches_calls(fn, *calls, backends=NATIVE, rtol=1e-300)
    assert_native(compiled, *calls[0])


def test_distributions():
    def draw(rng, x, rates):
        reals = rng.beta(x[0], 2), rng.gamma(x[0], size=3), rng.lognormal(sigma=x[0])
        tails = rng.standard_t(3), rng.laplace(-1, rates), rng.standard_cauchy(), rng.weibull(2)
        counts = rng.poisson(rates), rng.binomial(200, x[0], 4), rng.geometric(0.2)
        return reals, tails, counts

    rates = np.array([0.0, 2.5, 40.0])
    calls = [(np.random.default_rng(1), np.array([x]), rates + 1) for x in (0.4, 1.0, 2.0, -1.0)]
    check(draw, *calls, (np.random.default_rng(2), np.array([0.5]), rates))


def arrange(rng, items, p):
    rng.shuffle(items)
    plain = rng.choice(7), rng.choice(items), rng.choice([-1, 1], size=(2, 3))
    weighted = rng.choice(len(p), p=p), rng.choice(items, 30, p=p)
    return plain, weighted, rng.permutation(9), rng.permutation(items), rng.exponential(2.0)


def test_choices_and_permutations():
    chances = ([0.5, 0, 0.2, 0.3], [0.5, 0.5, 0.5, 0], [1.5, -0.5, 0, 0], [np.nan, 1, 0, 0])
    calls = [(np.random.default_rng(3), np.arange(4.0), np.array(p, float)) for p in chances]
    check(arrange, *calls)


def test_the_global_numpy_stream():
    def draw(items, p):
        return arrange(np.random, items, p), np.random.randn()

    compiled, results = autograph.function(draw), []
    for run in (draw, compiled):
        np.random.seed(5)
        results.append((run(np.arange(3), np.array([0.25, 0.5, 0.25])), np.random.randn()))
    assert_same(*results, rtol=1e-300)
    assert_native(compiled, np.arange(3), np.array([0.25, 0.5, 0.25]))


def test_pythons_own_stream():
    def draw(limits):
        drawn = []
        for limit in limits:
            drawn.append(random.random() + random.uniform(-1, 2.5) + random.expovariate(3))
            drawn.append(float(random.randint(-2, int(limit)) + random.randrange(6)))
        return np.array(drawn)

    compiled, limits, results = autograph.function(draw), np.array([-2, 1, 5, 2**40] * 5), []
    for run in (draw, compiled):
        random.seed(5)
        results.append((run(limits), random.random()))
    assert_same(*results, rtol=1e-300)
    assert_native(compiled, limits)
    with pytest.raises(ValueError, match="empty range"):
        compiled(limits - 1)


def test_searchsorted():
    def search(items, keys):
        single = np.searchsorted(items, keys[0, 0]), np.searchsorted(items, 0.1, "right")
        return single, items.searchsorted(keys), np.searchsorted(items, keys, side="right")

    keys = np.array([[1, -np.inf, np.nan], [0.1, 2.5, np.inf]])
    sorted_items = [0.1, 1, 1, 3, np.inf, np.nan, np.nan]
    check(search, *[(np.array(sorted_items[:n], np.float32), keys) for n in (7, 4, 0)])
    check(search, (np.array([0, 2**60, 2**60 + 1]), np.array([[2**60 + 1]])))


def test_searchsorted_among_unsorted_items():
    def search(items, keys):
        single = np.searchsorted(items, keys[0])
        return single, np.searchsorted(items, keys), np.searchsorted(items, keys, side="right")

    rng = np.random.default_rng(0)
    check(search, *[(rng.integers(9, size=n), rng.integers(9, size=40)) for n in range(30)])


def test_nonzero():
    def find(x):
        return np.nonzero(x), np.where(x > 0), np.flatnonzero(x[::-1])

    check(find, *[(np.array(x, float),) for x in ([0, -0.0, np.nan, 2, -1], [0, 0], [])])


def test_bincount():
    def count(bins, weights):
        return np.bincount(bins), np.bincount(bins, weights, minlength=4)

    cases = [([1, 1, 6], 3), ([0, 2], 2), ([0, -1], 2), ([0, 1], 3)]
    check(count, *[(np.array(bins, np.int8), np.linspace(0.1, 1, n)) for bins, n in cases])


def test_a_reshape_that_must_copy():
    def flatten(x):
        flat = x.transpose(1, 0, 2).reshape(3, -1)
        flat += 1
        return flat

    x = np.arange(24.0).reshape(2, 3, 4)
    assert_native(assert_matches(flatten, x), x)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "program", [lambda n: np.arange(0, 5, n[0]), lambda n: np.arange(n[0], 5, 0)]
)
def test_a_zero_step_among_numpy_bounds(program):
    with pytest.raises(ValueError, match="Maximum allowed size"):
        autograph.function(program)(np.zeros(1, int))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
def test_short_sorts(dtype):
    def ordered(x, grid):
        return np.sort(x), x.argsort(), np.argsort(x, kind="stable"), np.sort(grid.T, axis=None)

    rng = np.random.default_rng(0)
    vectors = [rng.permutation(size) * 5 - 90 for size in (7, 48, 49, 1, 0)]
    vectors += [rng.integers(0, 4, 30), np.array([0.0, -0.0, 1, 0.0]), np.array([1, np.nan, 0])]
    grid = rng.integers(-9, 9, (3, 4)).astype(dtype)
    with np.errstate(invalid="ignore"):
        calls = [(x.astype(dtype), grid) for x in vectors]
    check(ordered, *calls)
