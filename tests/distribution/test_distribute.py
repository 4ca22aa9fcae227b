"""A distributed function gives what the plain one gives for the whole array."""

import dataclasses
import gc
import re
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import autograph
from autograph import AutographError, distribute
from parity import assert_same
from saved_files import reloaded

X = np.random.default_rng(0).normal(size=(11, 3))
W = np.array([1.0, -2.0, 0.5])


def predict(x, w, offset=0.0):
    return np.tanh(x @ w) + offset


def test_uneven_parts_share_one_trace(client):
    function = autograph.function(predict)
    spread = distribute(function, client=client)
    for rows in (11, 4, 1, 0):
        assert_same(spread(X[:rows], W), predict(X[:rows], W))
    assert_same(spread(X[::-2], w=W), predict(X[::-2], W))
    assert function.trace_count == 1


def test_nested_results_and_several_split_arguments(client):
    @dataclasses.dataclass
    class Errors:
        squared: float

    def score(w, batch, labels):
        errors = batch["x"] @ w - labels
        return {"errors": Errors(np.mean(errors**2)), "rest": [(errors > 0).mean(), None, "mean"]}

    args = W.astype("f4"), {"x": X.astype("f4")}, X[:, 0].astype("f4")
    assert_same(distribute(score, split=(1, 2), combine="mean", client=client)(*args), score(*args))


def test_sums_count_as_numpy_does(client):
    def tally(x):
        return x.sum(0), len(x), (x > 0).sum(), x[0, 0] < 9, 1

    total, length, positive, trues, ones = distribute(tally, combine="sum", client=client)(X)
    assert_same((total, length, positive), tally(X)[:3])
    assert trues == ones == 4


def test_lists_of_any_length_are_joined(client):
    def positive(x):
        return [row[0] for row in x if row[0] > 0], x[x[:, 1] > 0]

    assert_same(distribute(positive, client=client)(X), positive(X))


def test_captured_values_are_those_of_each_call(client):
    class Model:
        w, offset = W, 1.0

        @autograph.function
        def apply(self, x):
            return predict(x, self.w, self.offset)

    model = Model()
    spread = distribute(model.apply, client=client)
    for step in range(4):
        model.w, model.offset = W * step, float(step)
        assert_same(spread(X), predict(X, W * step, step))


def test_a_dask_array_is_computed_once_and_let_go(client, tmp_path):
    da = pytest.importorskip("dask.array")
    log = tmp_path / "log"

    def logged(block):
        with log.open("a") as file:
            file.write(".")
        return block

    data = da.from_array(X, chunks=((5, 0, 6), (2, 1))).map_blocks(logged, meta=X[:0])
    labels = da.from_array(X[:, 0], chunks=4)
    spread = distribute(lambda x, y, z: x @ W + y * z, split=(0, 1, 2), client=client)
    assert_same(spread(data, labels, X[:, 1]), X @ W + X[:, 0] * X[:, 1])
    computed = log.read_text()
    assert_same(spread(data, labels, X[:, 2]), X @ W + X[:, 0] * X[:, 2])
    assert log.read_text() == computed

    del data, labels
    gc.collect()
    deadline = time.monotonic() + 20
    while any(isinstance(key, tuple) for key in client.who_has()):
        assert time.monotonic() < deadline, "the chunks are still on the workers"
        time.sleep(0.02)


def test_a_dask_array_of_unknown_length(client):
    data = pytest.importorskip("dask.array").from_array(X, chunks=(4, 3))
    mean = distribute(lambda x: x.mean(0), combine="mean", client=client)
    assert_same(mean(data[data[:, 0] > 0]), X[X[:, 0] > 0].mean(0))


def test_gradients_add_up(client):
    def loss(w, x):
        return np.sum(predict(x, w) ** 2)

    spread = distribute(autograph.grad(loss), split=1, combine="sum", client=client)
    assert_same(spread(W, X), autograph.grad(loss)(W, X))


def test_the_callers_error_settings_hold(client):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        distribute(lambda x: 1 / x, client=client)(np.zeros(4))


def test_effects_that_parts_cannot_share_are_all_listed(client):
    counts, seen, stream = np.zeros(3), {"rows": 0}, np.random.default_rng(0)

    def impure(x):
        counts[:] += 1
        seen["rows"] = len(x)
        x[0] = 0
        a = stream.normal()
        b = np.random.rand()
        c = np.random.default_rng(len(x)).random()
        return x + a + b + c

    with pytest.raises(AutographError, match="cannot be distributed") as raised:
        distribute(impure, client=client)(X)
    problems = re.findall(r"test_distribute.py:\d+: \w+ (\w+)", str(raised.value))
    assert problems == ["writes", "uses", "writes", "part", "part", "part"]
    assert not counts.any()


def test_a_stream_may_be_seeded_from_the_part(client):
    def sample(seeds):
        return np.array([np.random.default_rng(seed).random() for seed in seeds])

    assert_same(distribute(sample, client=client)(np.arange(6)), sample(np.arange(6)))


def test_bad_input(client):
    for options in ({"split": -1}, {"split": ()}, {"split": "x"}, {"combine": "max"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            distribute(predict, **options)
    for args in ([1.0, 2.0], np.array(1.0), ()):
        with pytest.raises(TypeError, match="split"):
            distribute(predict, client=client)(args, W)
    with pytest.raises(TypeError, match="position 2"):
        distribute(predict, split=2, client=client)(X, W)
    with pytest.raises(ValueError, match=r"one length, not \[3, 11\]"):
        distribute(lambda x, y: x, split=(0, 1), client=client)(X, W)
    with pytest.raises(AutographError, match="cannot be concatenated"):
        distribute(lambda x: x.sum(), client=client)(X)


def test_without_dask_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(AutographError, match="pip install"):
        distribute(predict)


def test_the_current_client_is_used(client):
    with client.as_current():
        spread = distribute(lambda x: len(x) * 0 + 1, combine="sum")
        assert spread(X) == sum(client.nthreads().values())


def test_a_loaded_function(client, tmp_path):
    loaded = reloaded(lambda x: predict(x, W), tmp_path, autograph.ArraySpec((None, 3), float))
    assert_same(distribute(loaded, client=client)(X), predict(X, W))


def test_the_example_trains_as_one_process_does(client, capsys):
    example = Path(__file__).parents[2] / "examples" / "data_parallel.py"
    runpy.run_path(str(example))["main"](client)
    before, after = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out))
    assert after < before / 1.5


def test_a_part_that_finds_nothing_does_not_change_the_dtype_or_rank(client):
    def large(counts):
        return np.array([n for n in counts if n > 8]), np.array([[n, n] for n in counts if n > 8])

    assert_same(distribute(large, client=client)(np.arange(11)), large(np.arange(11)))


def test_sums_of_different_shapes_are_not_broadcast(client):
    def histogram(labels):
        return np.bincount(labels)

    with pytest.raises(AutographError, match=r"shapes \(1,\) and \(4,\)"):
        distribute(histogram, combine="sum", client=client)(np.array([0, 0, 0, 3]))


def test_dicts_keyed_by_the_data_are_not_merged(client):
    def tally(labels):
        counts = {}
        for label in labels:
            counts[int(label)] = counts.get(int(label), 0) + 1
        return counts

    with pytest.raises(AutographError, match="the data decide this dict's keys"):
        distribute(tally, client=client)(np.zeros(8, int))
