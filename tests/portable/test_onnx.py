"""Exported models pass ONNX's full checker, and give NumPy's answers in ONNX Runtime or fail."""

import collections
import math
import sys

import numpy as np
import pytest

import autograph
from autograph import ArraySpec
from onnx_runs import MODEL_FAILS, assert_exports, assert_model_matches, exported, run, session_of
from parity import assert_same
from portable_programs import CHECKED, DIFFERENTIABLE, IN_PLACE, line_of, sample
from small_workloads import SMALL_ARGS
from workloads import WORKLOADS

REFUSED = {"mandelbrot": "cannot compute with complex128", "hmc": "cannot draw from"}


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name not in REFUSED])
def test_workload(name):
    args = SMALL_ARGS[name]()
    is_single = getattr(args[0], "dtype", None) == np.float32
    assert_exports(WORKLOADS[name][1], *args, rtol=1e-4 if is_single else 1e-9)


@pytest.mark.parametrize("name", REFUSED)
def test_workload_is_refused_with_its_line(name):
    with pytest.raises(autograph.AutographError, match=rf"workloads.py:\d+: ONNX {REFUSED[name]}"):
        exported(WORKLOADS[name][1], *SMALL_ARGS[name]())


@pytest.mark.parametrize("fn", IN_PLACE)
def test_in_place_code(fn):
    assert_exports(fn, sample())


@pytest.mark.parametrize("fn", DIFFERENTIABLE)
def test_gradient(fn):
    gradient = autograph.grad(fn)
    session = session_of(gradient.get_concrete_function(sample()))
    assert_same(run(session, fn, [sample()])["output"], gradient(sample()), 1e-10)


@pytest.mark.parametrize(("fn", "good", "bad"), CHECKED)
def test_model_fails_where_python_raises(fn, good, bad):
    session = exported(fn, sample(), ArraySpec((), np.int64))
    assert_model_matches(session, fn, (sample(), np.int64(good)))
    with pytest.raises(MODEL_FAILS, match=f"portable_programs.py:{line_of(fn)} "):
        run(session, fn, (sample(), np.int64(bad)))


def test_int_overflow_fails_instead_of_wrapping():
    def power(n):
        total = 1
        for _ in range(n):
            total *= 3
        return total

    session = exported(power, ArraySpec((), np.int64))
    assert run(session, power, [39])["output"] == 3**39
    with pytest.raises(MODEL_FAILS):
        run(session, power, [40])


def test_names_and_dynamic_axes():
    Scores = collections.namedtuple("Scores", "best rest")

    def score(x, params, count, scale=2.0):
        count += 1
        y = x @ params["w"] * scale
        return {"all": y, "top": Scores(y.max(), 3)}

    params = {"w": np.ones((3, 2))}
    session = exported(score, ArraySpec((None, 3), float), params, np.zeros(1, int))
    inputs = {each.name: each.shape for each in session.get_inputs()}
    assert inputs == {"x": ["x_0", 3], "count": [1], "params['w']": [3, 2]}
    names = [each.name for each in session.get_outputs()]
    assert names == ["output_all", "output_top_best", "output_top_rest", "updated_count"]
    for rows in (0, 1, 5):
        assert_model_matches(session, score, (np.ones((rows, 3)), params, np.zeros(1, int)))


class Filter:
    def __init__(self):
        self.weights, self.total, self.last = np.arange(3.0), np.zeros(3), np.zeros(3)

    @autograph.function
    def step(self, x):
        self.total += x * self.weights
        change, self.last = x - self.last, x * 1
        return change


def test_captured_state_is_embedded_and_can_be_fed_back():
    plain, session = Filter(), session_of(Filter().step.get_concrete_function(np.ones(3)))
    names, state = [each.name for each in session.get_outputs()], {}
    for x in sample()[:, :3].copy():
        outputs = dict(zip(names, session.run(None, {"x": x, **state}), strict=True))
        assert_same(outputs.pop("output"), plain.step.python_function(x))
        state = {name.removeprefix("updated_"): value for name, value in outputs.items()}
        assert_same(state, {"self.last": plain.last, "self.total": plain.total})


def test_loaded_function_exports(tmp_path):
    def smooth(x):
        return np.sqrt(x * x + 1)

    concrete = autograph.function(smooth).get_concrete_function(sample())
    autograph.save(concrete, tmp_path / "smooth.agf")
    assert_model_matches(session_of(autograph.load(tmp_path / "smooth.agf")), smooth, (sample(),))


def test_refusal_lists_every_line_and_keeps_the_old_file(tmp_path):
    def troubled(x, rng):
        print(x.sum())  # prints
        spectrum = np.fft.fft(x)  # transforms
        noise = rng.normal()  # draws
        return spectrum, noise + math.gamma(x[0, 0])  # has no operator

    path = tmp_path / "model.onnx"
    path.write_text("old")
    concrete = autograph.function(troubled).get_concrete_function(sample(), np.random.default_rng())
    with pytest.raises(autograph.AutographError) as refusal:
        autograph.export_onnx(concrete, path)
    for mark in ("# prints", "# transforms", "# draws", "# has no"):
        assert f"test_onnx.py:{line_of(troubled, mark)}: ONNX" in str(refusal.value)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_results_that_onnx_cannot_hold_are_refused():
    def sometimes(x):
        return x if x[0, 0] > 0 else None

    with pytest.raises(autograph.AutographError, match="depends on the path"):
        exported(sometimes, sample())
    with pytest.raises(autograph.AutographError, match="returns no array"):
        exported(lambda x: None, sample())


def test_bad_arguments(tmp_path, monkeypatch):
    function = autograph.function(lambda x: x + 1)
    with pytest.raises(TypeError, match="get_concrete_function"):
        autograph.export_onnx(function, tmp_path / "model.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(autograph.AutographError, match="pip install onnx"):
        autograph.export_onnx(function.get_concrete_function(sample()), tmp_path / "model.onnx")


def test_captured_arrays_that_share_written_memory_are_refused():
    weights = np.ones((2, 2))
    tied = weights.T

    def decay(x):
        weights[...] *= 0.9
        return x @ tied

    with pytest.raises(autograph.AutographError, match="`weights` is written and shares memory"):
        exported(decay, np.ones(2))
