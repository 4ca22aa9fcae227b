"""`Function.verify`."""

import logging
import sys
import threading
import types

import numpy as np
import pytest

import autograph
from autograph.debug.comparison import Comparison
from autograph.debug.copies import Copier
from autograph_runtime.ops import elementwise

CAPTURED = np.zeros(3)
HISTORY = []
RNG = np.random.default_rng(0)
calls = 0


class Model:
    def __init__(self):
        self.weights, self.steps, self.losses = np.ones(3), 0, []

    @autograph.function
    def step(self, x, rng):
        self.weights -= 0.1 * x * rng.normal(size=3) + CAPTURED
        self.steps += 1
        self.losses.append(self.weights.sum())
        x[0] = np.random.default_rng(1).random()
        print("step", self.steps)
        return x[1:]


def test_effects_on_arguments_happen_only_to_copies(capsys):
    model, x, rng = Model(), np.ones(3), np.random.default_rng(0)
    verdict = model.step.verify(x, rng=rng)
    assert verdict, verdict
    assert repr(verdict).startswith("Model.step agrees with plain Python")
    assert (model.weights.tolist(), model.steps, model.losses) == ([1, 1, 1], 0, [])
    assert (x.tolist(), rng.random()) == ([1, 1, 1], np.random.default_rng(0).random())
    assert capsys.readouterr().out == ""


def test_an_error_of_both_is_agreement():
    verdict = autograph.function(lambda x, i: x[i[0]]).verify(np.ones(3), np.array([5]))
    assert verdict
    assert "both raise IndexError (index 5 is out of bounds" in repr(verdict)


def scaled(x):
    return {"total": x.sum(), "items": x * 3}


def scales(x):
    x *= 3


def prints(x):
    print("first")
    print(x[0] * 3)


def checks(x):
    assert x[0] * 3 == 0


@pytest.mark.parametrize(
    ("fn", "difference"),
    [
        (
            scaled,
            "result['items'][0] is 0.0 in plain Python, but 3.0 compiled (3 of 3 items differ)",
        ),
        (scales, "after the call, x[0] is 0.0 in plain Python, but 3.0 compiled"),
        (prints, r"printed line 2 is '0.0\n' in plain Python, but '3.0\n' compiled"),
        (checks, "the outcome is a result in plain Python, but AssertionError"),
    ],
)
def test_a_miscompilation_is_found(fn, difference):
    compiled, x = autograph.function(fn, backend="numpy"), np.arange(3.0)
    for node in compiled.get_concrete_function(x).graph.walk():
        if node.op.name == "multiply":
            node.op = elementwise(np.add)
    verdict = compiled.verify(x)
    assert not verdict
    assert repr(verdict).startswith(f"{fn.__name__} differs: {difference}")


def writes_captured(x):
    CAPTURED[1:] += x[0]


def counts(x):
    global calls
    calls += 1


def appends(x):
    HISTORY.append(x[0])


def draws(x):
    return RNG.random()


def draws_globally(x):
    return np.random.rand()


def logs(x):
    logging.getLogger("test").warning("%s", x)


def prints_elsewhere(x):
    print(x, file=sys.stderr)


def calls_python(x):
    autograph.py_function(appends)(x)


@pytest.mark.parametrize(
    "fn",
    [writes_captured, counts, appends, draws, draws_globally, logs, prints_elsewhere, calls_python],
)
def test_an_effect_that_would_double_is_refused(fn, capsys):
    before = RNG.bit_generator.state
    with pytest.raises(autograph.StagingError, match="would happen twice") as refusal:
        autograph.function(fn).verify(np.ones(3))
    *_, (_, _, last_line) = fn.__code__.co_lines()
    assert str(refusal.value).startswith(f"{__file__}:{last_line}: ")
    assert (CAPTURED.any(), calls, HISTORY, RNG.bit_generator.state) == (False, 0, [], before)
    assert capsys.readouterr().err == ""


def test_a_module_is_shared_rather_than_copied():
    def stores(module):
        module.stored = 1

    assert autograph.function(lambda xp, x: xp.sin(x)).verify(np, np.ones(2))
    with pytest.raises(autograph.StagingError, match="would happen twice"):
        autograph.function(stores).verify(types.ModuleType("scratch"))


def test_an_argument_that_cannot_be_copied():
    with pytest.raises(autograph.StagingError, match="needs copies of the arguments"):
        autograph.function(lambda lock: 1).verify(threading.Lock())


def test_copies_keep_layout_and_overlap():
    grid = np.arange(24.0).reshape(4, 6)
    frozen = np.broadcast_to(np.arange(3), (2, 3))
    unaligned = np.zeros(25, np.uint8)[1:].view(float)
    arrays = [grid[::-1, ::2], grid.T, frozen, unaligned, np.array(1.0), np.zeros((0, 2))]
    copies = Copier().deep(types.SimpleNamespace(arrays=arrays)).arrays
    for array, twin in zip(arrays, copies, strict=True):
        assert np.array_equal(array, twin) and not np.shares_memory(array, twin)
        assert (twin.flags.writeable, twin.flags.aligned) == (
            array.flags.writeable,
            array.flags.aligned,
        )
        assert twin.strides == array.strides
    copies[0][0, 1] = -1
    assert copies[1][2, 3] == -1


@pytest.mark.parametrize(
    ("plain", "compiled", "difference"),
    [
        (0, np.float32(0), None),
        (np.array([np.nan, np.inf, 1e-30, 1]), np.array([np.nan, np.inf, 0, 1 + 1e-12]), None),
        (np.float32(1), np.float32(1.00001), None),
        (np.array(["NaT"], "M8[s]"), np.array(["NaT"], "M8[s]"), None),
        (2**70, 2**70 + 1, "r is 1180591620717411303424"),
        (1.0, 1.00001, "r is 1.0 in"),
        (np.array([1e6, 1e-3]), np.array([1e6, 2e-3]), "r[1] is 0.001"),
        (np.array([np.inf]), np.array([1e308]), "r[0] is inf"),
        (np.array([1.0]), np.array([np.nan]), "r[0] is 1.0"),
        (np.ones(2), np.ones(2, np.float32), "r.dtype is float64"),
        (np.ones(2), np.ones((1, 2)), "r.shape is (2,)"),
        (np.ones((2, 2)), np.ones((2, 2)).T, "the layout of r is C"),
        (np.float64(1), 1.0, "the type of r is float64"),
        ([1], (1,), "the type of r is list"),
        ([1], [1, 2], "the length of r is 1"),
        ({"a": 1}, {"b": 1}, "the next part of r is ['a']"),
        (types.SimpleNamespace(a=["x"]), types.SimpleNamespace(a=["y"]), "r.a[0] is 'x'"),
        (np.random.default_rng(0), np.random.default_rng(1), "r.bit_generator.state['state']"),
    ],
)
def test_what_counts_as_a_difference(plain, compiled, difference):
    found = next(Comparison().differences(plain, compiled, "r"), None)
    assert found is None if difference is None else found.startswith(difference)
