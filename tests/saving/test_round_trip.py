# ruff: noqa: UP031, UP032
# The programs are spelled as users spell them.
"""A saved function does what the plain one does."""

import collections
import dataclasses
import functools
import pickle
import random
import subprocess
import sys
import traceback
import types

import numpy as np
import pytest

import autograph
from autograph import ArraySpec, StagingError
from parity import assert_same, clone, outcome
from saved_files import reloaded
from small_workloads import SMALL_ARGS
from workloads import WORKLOADS

VECTOR = ArraySpec((None,), float)
Pair = collections.namedtuple("Pair", "low high")

RUN_ALONE = """
import pickle, sys
import autograph_runtime

folder = sys.argv[1]
with open(f"{folder}/calls.pickle", "rb") as file:
    calls = pickle.load(file)
results = {name: autograph_runtime.load(f"{folder}/{name}.ag")(*calls[name]) for name in calls}
assert not {"autograph", "gast", "astor", "workloads"} & sys.modules.keys()
with open(f"{folder}/results.pickle", "wb") as file:
    pickle.dump(results, file)
"""


def assert_same_outcomes(fn, loaded, *calls):
    for args in calls:
        want, got = outcome(fn, args, {}), outcome(loaded, args, {})
        assert (got.error, got.printed) == (want.error, want.printed)
        assert_same(got.result, want.result)
        assert_same(got.args, want.args)


def test_every_workload_runs_in_a_process_without_the_compiler(tmp_path):
    calls = {name: make() for name, make in SMALL_ARGS.items()}
    for name, args in calls.items():
        concrete = autograph.function(WORKLOADS[name][1]).get_concrete_function(*args)
        autograph.save(concrete, tmp_path / f"{name}.ag")
    (tmp_path / "calls.pickle").write_bytes(pickle.dumps(calls))
    subprocess.run([sys.executable, "-c", RUN_ALONE, tmp_path], check=True, cwd=tmp_path)
    results = pickle.loads((tmp_path / "results.pickle").read_bytes())
    assert len(results) == 16
    for name, args in calls.items():
        single = any(getattr(arg, "dtype", None) == np.float32 for arg in args)
        assert_same(results[name], WORKLOADS[name][1](*clone(args)), 1e-4 if single else 1e-7, name)


def test_the_bytes_depend_only_on_the_graph(tmp_path):
    fn, args = WORKLOADS["kmeans"][1], SMALL_ARGS["kmeans"]()
    for name in ("first", "second"):
        autograph.save(autograph.function(fn).get_concrete_function(*args), tmp_path / name)
    autograph.save(autograph.load(tmp_path / "first"), tmp_path / "third")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_a_loaded_graph_is_optimised_as_the_traced_one_is(tmp_path):
    args = SMALL_ARGS["kalman_filter"]()
    function = autograph.function(WORKLOADS["kalman_filter"][1])
    graphs = function.get_concrete_function(*args), reloaded(function, tmp_path, *args)
    traced, loaded = ([node.op.name for node in each.optimized_graph.walk()] for each in graphs)
    assert loaded == traced


def test_unknown_sizes_and_control_flow(tmp_path):
    def rising(x):
        peaks, best = [], None
        for value in x:
            if best is None or value > best:
                best = value
                peaks.append(value)
        x *= 2
        return {"peaks": peaks, "best": best, "count": (len(peaks), "peaks")}

    loaded = reloaded(rising, tmp_path, VECTOR)
    assert_same_outcomes(rising, loaded, *([np.array(x, float)] for x in ([], [3], [1, 4, 2, 5])))


def test_errors_and_text(tmp_path):
    def checked(x):
        first, second = x
        assert first != 1, "one"
        print(f"{first:.2f} {x!r}", "%d" % second, "{:>6}".format(second).upper(), sep="|")
        try:
            return np.linalg.inv(np.diag(x))
        except np.linalg.LinAlgError as error:
            print("singular")
            raise KeyError(f"{second}") from error

    loaded = reloaded(checked, tmp_path, VECTOR)
    vectors = ([2, 4], [1, 4], [2, 0], [2], [2, 3, 4])
    assert_same_outcomes(checked, loaded, *([np.array(x, float)] for x in vectors))


def test_an_error_names_the_line_that_was_saved(tmp_path):
    def pick(x, index):
        return x[index]

    loaded = reloaded(pick, tmp_path, VECTOR, ArraySpec((), int))
    with pytest.raises(IndexError) as raised:
        loaded(np.ones(2), 5)
    frame = traceback.extract_tb(raised.value.__traceback__)[-1]
    assert (frame.name, frame.line) == ("pick", "return x[index]")


def test_constants_keep_their_types_and_bits(tmp_path):
    constants = (1, 1.0, True, -0.0, float("inf"), 2**70, 1 - 2j, np.float32(0.1), b"\0", range(3))

    day = np.datetime64("2020-01-02")

    def constant(x):
        return x, constants, {np.dtype("i2"): day}, slice(1, None), ...

    assert repr(reloaded(constant, tmp_path, 1.5)(1.5)) == repr(constant(1.5))


def test_names_and_defaults(tmp_path):
    def scale(x, by, shift=1.0, *, power=2, finish=np.tanh):
        return finish(x * by + shift) ** power

    x = np.arange(3.0)
    loaded = reloaded(scale, tmp_path, VECTOR, by=VECTOR)
    for result in (loaded(x, x), loaded(by=x, x=x), loaded(x, x, 1.0, power=2, finish=np.tanh)):
        assert_same(result, scale(x, x))
    for args, kwargs in [((x,), {}), ((x, x, 1.0, 2), {}), ((x, x), {"x": x}), ((x, x), {"y": 1})]:
        with pytest.raises(TypeError):
            loaded(*args, **kwargs)


def test_variable_arguments_keep_the_form_of_the_traced_call(tmp_path):
    def total(first, *rest, **named):
        return first + sum(rest) + named["last"]

    x = np.arange(3.0)
    assert_same(reloaded(total, tmp_path, x, x, x, last=x)(x, x, 2 * x, last=-x), 3 * x)


@pytest.mark.parametrize("other", [3, 2.0, True, np.int64(2), "2", None, np.ones(2)])
def test_a_fixed_value_cannot_be_contradicted(tmp_path, other):
    loaded = reloaded(lambda x, n: x**n, tmp_path, VECTOR, 2)
    assert_same(loaded(np.full(2, 3.0), 2), np.full(2, 9.0))
    assert_same(loaded(np.full(2, 3.0)), np.full(2, 9.0))
    with pytest.raises(StagingError, match=r"test_round_trip.py:\d+: .*`n` is .* fixed at 2"):
        loaded(np.ones(2), other)


def test_a_default_that_contradicts_the_trace_is_refused(tmp_path):
    loaded = reloaded(lambda x, by=0.0: x * by, tmp_path, VECTOR, -0.0)
    with pytest.raises(StagingError, match=r"fixed at -0\.0"):
        loaded(np.ones(2))


def test_nested_arguments(tmp_path):
    def layers(x, params):
        for weight, bias in params["layers"]:
            x = x @ weight + bias
        return x * params.get("gain", 1.0) + sum(params["offsets"])

    def params(count=2, **more):
        return {"layers": [(np.eye(2) * 3, np.ones(2))] * count, "offsets": [0.5] * 40, **more}

    def distinct(**options):
        return pickle.loads(pickle.dumps(params(**options)))

    loaded = reloaded(layers, tmp_path, np.ones(2), params())
    assert_same_outcomes(layers, loaded, (np.arange(2.0), distinct(offsets=[2.0] * 40, unread=1)))
    for wrong, reason in [
        (params(3), r"len\(params\['layers'\]\)` is 3"),
        (params(gain=2.0), r"params\['gain'\]` is there"),
        (params(offsets=[1] * 40), "not a list of floats"),
        ({}, r"params\['layers'\]` is missing"),
        ([], "of type list, not dict"),
    ]:
        with pytest.raises(StagingError, match=reason):
            loaded(np.ones(2), wrong)


def test_records_go_in_and_come_out_without_their_classes(tmp_path):
    @dataclasses.dataclass
    class Box:
        x: np.ndarray

    def spread(box, bounds):
        box.x = box.x - bounds.low
        return Box(box.x / bounds.high), Pair(box.x.min(), box.x.max())

    x, bounds = np.array([1.0, 5.0]), Pair(np.float64(1), np.float64(2))
    loaded = reloaded(spread, tmp_path, Box(x), bounds)
    for box in (Box(x), types.SimpleNamespace(x=x)):
        scaled, extent = loaded(box, tuple(bounds))
        assert_same((box.x, scaled.x), (np.array([0.0, 4.0]), np.array([0.0, 2.0])))
        assert extent == (0, 4) and extent.high == 4 and extent._fields == Pair._fields
    with pytest.raises(StagingError, match="of type Swapped, not Pair"):
        loaded(Box(x), collections.namedtuple("Swapped", "high low")(*bounds))


def test_containers_that_are_written_must_stay_apart(tmp_path):
    def move(source, target):
        target["x"] = source["x"] + 1
        return source["x"]

    loaded = reloaded(move, tmp_path, {"x": np.ones(2)}, {"x": np.ones(2)})
    assert_same_outcomes(move, loaded, ({"x": np.ones(2)}, {"x": np.zeros(2)}))
    both = {"x": np.ones(2)}
    with pytest.raises(StagingError, match="one object"):
        loaded(both, both)


def test_other_layouts_are_copied_only_where_that_cannot_show(tmp_path):
    def add(source, target):
        target += source
        return source.sum(0)

    grid = np.arange(9.0).reshape(3, 3)
    loaded = reloaded(add, tmp_path, grid, grid.copy())
    frozen = np.broadcast_to(grid[0], (3, 3))
    assert_same_outcomes(add, loaded, (grid.T, grid), (frozen, grid), (grid[::-1], grid))
    for source, target in [(grid.copy(), grid.T), (grid.T, grid)]:
        with pytest.raises(StagingError, match="would not share its memory"):
            loaded(source, target)
    for wrong in (grid.astype("f4"), grid[:2], grid[0], 1.0, [[0.0] * 3] * 3):
        with pytest.raises(StagingError, match=r"`source` is .*, not float64\[3,3\]"):
            loaded(wrong, grid.copy())


def test_draws_use_the_stream_that_the_plain_function_would(tmp_path):
    def noisy(x, rng):
        own = np.random.default_rng(3).random()
        return x + rng.normal(size=len(x)) + np.random.rand() + random.random() + own

    loaded = reloaded(noisy, tmp_path, VECTOR, np.random.default_rng())
    results = []
    for each in (noisy, loaded):
        np.random.seed(1)
        random.seed(2)
        results.append(each(np.zeros(3), np.random.default_rng(0)))
    assert_same(*results)


def test_a_partial_binds_what_no_file_can_hold(tmp_path):
    def apply(x, step):
        return step(x)

    bound = functools.partial(apply, step=lambda x: x + 1)
    loaded = reloaded(bound, tmp_path, VECTOR)
    assert_same(loaded(np.zeros(2)), np.ones(2))
    with pytest.raises(StagingError, match="`step`"):
        loaded(np.zeros(2), step=np.exp)
