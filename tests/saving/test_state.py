"""What a function captures is in `.state`, and goes on changing there."""

import random

import numpy as np
import pytest

import autograph
from autograph import ArraySpec, AutographError, StagingError
from parity import assert_same
from saved_files import reloaded

X = np.linspace(-1, 1, 12).reshape(4, 3)


class Model:
    def __init__(self):
        self.w = np.ones(3)
        self.moments = {"first": np.zeros(3), "both": (np.zeros(3), np.ones(3))}
        self.best = np.float64(np.inf)
        self.steps = 0
        self.losses = []
        self.rng = np.random.default_rng(0)

    def step(self, x):
        gradient = x.T @ (x @ self.w) + self.rng.normal(size=3)
        old, older = self.moments["both"]
        self.moments = {"first": 0.9 * self.moments["first"] + gradient, "both": (gradient, old)}
        self.steps += 1
        self.w -= 0.1 * (self.moments["first"] + older) / self.steps
        self.loss = np.sum((x @ self.w) ** 2)
        if self.loss < self.best:
            self.best = self.loss
        self.losses.append(self.loss)
        return self.best

    compiled_step = autograph.function(step)


def test_training_resumes_after_each_save(tmp_path):
    plain, model = Model(), Model()
    concrete = model.compiled_step.get_concrete_function(X)
    assert_same(concrete(X), plain.step(X))
    saved = concrete
    for _ in range(2):
        autograph.save(saved, tmp_path / "model.ag")
        saved = autograph.load(tmp_path / "model.ag")
        for _ in range(2):
            assert_same(saved(X), plain.step(X))
    for name in ("w", "steps", "loss", "losses", "rng"):
        assert_same(saved.state[f"self.{name}"], getattr(plain, name))
    assert_same(saved.state["self.moments['both'][1]"], plain.moments["both"][1])
    assert model.steps == 1


def test_globals_and_cells_are_state(tmp_path):
    calls, total = 0, np.zeros(3)

    def accumulate(x):
        nonlocal calls, total
        calls += 1
        total = total + x @ X
        return total / calls

    loaded = reloaded(accumulate, tmp_path, np.ones(4))
    for x in np.eye(4)[:3]:
        assert_same(loaded(x), accumulate(x))
    assert_same(loaded.state, {"calls": 3, "total": total, "X": X})


def test_an_instance_is_called_self_however_it_is_wrapped(tmp_path):
    class Layer:
        def __init__(self):
            self.w = np.ones(2)

        def __call__(self, x):
            return x * self.w

    for fn in (Layer(), Layer().__call__):
        assert list(reloaded(fn, tmp_path, np.ones(2)).state) == ["self.w"]


def test_the_user_may_change_the_state(tmp_path):
    weights = np.ones(2)
    loaded = reloaded(lambda x: x * weights, tmp_path, np.ones(2))
    loaded.state["weights"][0] = 5
    assert_same(loaded(np.ones(2)), np.array([5.0, 1.0]))
    loaded.state["weights"] = np.zeros(2)
    assert_same(loaded(np.ones(2)), np.zeros(2))
    loaded.state["weights"] = np.zeros(3)
    with pytest.raises(StagingError, match=r"`weights` is float64\[3\], not float64\[2\]"):
        loaded(np.ones(2))
    del loaded.state["weights"]
    with pytest.raises(StagingError, match="`weights` is missing"):
        loaded(np.ones(2))


def test_one_name_in_two_closures(tmp_path):
    def layer(w):
        return lambda x: x * w

    first, second = layer(np.full(2, 2.0)), layer(np.full(2, 5.0))
    loaded = reloaded(lambda x: first(x) - second(x), tmp_path, np.ones(2))
    assert list(loaded.state) == ["w", "w#2"]
    assert_same(loaded(np.ones(2)), np.full(2, -3.0))


def test_layouts_and_identities_survive(tmp_path):
    turned = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)
    tied, frozen = turned, np.broadcast_to(np.arange(2, dtype=">i2"), (3, 4, 2))

    def bump(x):
        turned[0] += x
        return tied + frozen

    loaded = reloaded(bump, tmp_path, np.float64(1))
    assert loaded.state["turned"] is loaded.state["tied"]
    assert loaded.state["turned"].strides == turned.strides
    assert not loaded.state["frozen"].flags.writeable
    assert_same(loaded(np.float64(2)), bump(np.float64(2)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.Generator(np.random.MT19937(1)),
        lambda: np.random.Generator(np.random.Philox(1)),
        lambda: np.random.Generator(np.random.SFC64(1)),
        lambda: np.random.RandomState(1),
        lambda: random.Random(1),
    ],
)
def test_a_captured_stream_goes_on_where_it_was(tmp_path, make):
    stream = make()

    def draw():
        return stream.uniform(0.0, 2.0)

    draw()
    assert reloaded(draw, tmp_path).state["stream"].uniform(0.0, 2.0) == draw()


def test_a_trace_that_is_out_of_date_is_refused(tmp_path):
    rate = 0.5
    concrete = autograph.function(lambda x: x * rate).get_concrete_function(np.ones(2))
    rate = 0.25
    with pytest.raises(AutographError, match="out of date: `rate` changed"):
        autograph.save(concrete, tmp_path / "stale.ag")


def test_state_that_is_set_up_by_the_first_call(tmp_path):
    class Average:
        mean = None

        @autograph.function
        def __call__(self, x):
            self.mean = x * 1.0 if self.mean is None else (self.mean + x) / 2
            return self.mean

    average = Average()
    with pytest.raises(AutographError, match=r"(?s)changes `self.mean`.*call the function once"):
        reloaded(average.__call__, tmp_path, np.ones(2))
    average(np.full(2, 8.0))
    loaded = reloaded(average.__call__, tmp_path, np.ones(2))
    assert [loaded(np.zeros(2))[0] for _ in range(2)] == [4, 2]


def test_a_decorated_function_calls_a_loaded_one_in_a_loop(tmp_path):
    plain, step = Model(), reloaded(Model().compiled_step, tmp_path, X)

    def train(x, step):
        best = step(x)
        for _ in range(3):
            best = step(x * 1.0)
        return best

    compiled = autograph.function(train)
    for _ in range(2):
        assert_same(compiled(X, step), train(X, plain.step))
    assert compiled.trace_count == 1
    for name in ("w", "steps", "best", "losses"):
        assert_same(step.state[f"self.{name}"], getattr(plain, name))


def test_a_caller_of_a_loaded_function_can_be_saved_too(tmp_path):
    weights = np.arange(3.0)

    def inner(params, n):
        return {"y": params["x"] ** n @ weights, "parts": [params["x"][0, 1], None]}

    loaded = reloaded(inner, tmp_path, {"x": ArraySpec((None, 3), float)}, 2)

    def outer(x, inner=loaded):
        result = inner({"x": x.T}, n=2)
        result["parts"].append(1)
        return result["y"] + 1, result["parts"]

    assert_same(reloaded(outer, tmp_path, X.T.copy())(X.T.copy()), outer(X.T.copy(), inner))
    with pytest.raises(StagingError, match=r"test_state.py:\d+: .*fixed at 2"):
        autograph.function(lambda x: loaded({"x": x}, 3))(X)
    with pytest.raises(StagingError, match=r"is float32\[4,3\]"):
        autograph.function(lambda x: loaded({"x": x}, 2))(X.astype("f4"))


def _loss(w, x):
    total = 0.0
    for row in x:
        w = np.tanh(w * row) if row[0] > 0 else w + row
        total += np.sum(w**2)
    return total


def test_a_gradient_can_be_saved(tmp_path):
    w, rows = np.array([0.1, 0.2, 0.3]), ArraySpec((None, 3), float)
    loaded = reloaded(autograph.value_and_grad(_loss), tmp_path, w, rows)
    assert_same(loaded(w, X), autograph.value_and_grad(_loss)(w, X))


def test_a_loaded_function_can_be_differentiated(tmp_path):
    w = np.array([0.1, 0.2, 0.3])
    loaded = reloaded(lambda w: _loss(w, X), tmp_path, w)
    expected = autograph.grad(_loss)(w, X)
    assert_same(autograph.grad(loaded)(w), expected)
    assert_same(autograph.grad(lambda v: 2 * loaded(v))(w), 2 * expected)
