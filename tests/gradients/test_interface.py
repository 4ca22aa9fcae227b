"""Arguments and results, effects, custom derivatives and refusals."""

import collections
import dataclasses
import inspect
import json
import pickle
import types

import numpy as np
import pytest

import autograph
from autograph import ArraySpec, StagingError, custom_vjp, grad, py_function, value_and_grad
from finite_differences import assert_gradient, assert_second_order, numerical_gradient
from parity import assert_same

X = np.array([0.5, -1.0, 2.0])
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    bias: float | None

    def __call__(self, x):
        return self.weights * x + (0 if self.bias is None else self.bias)


def cube(x):
    return (x**3).sum()


def refusal_of(fn, *args, line):
    """The message of the refusal, which must quote the line of `fn` that has this text."""
    with pytest.raises(StagingError) as caught:
        grad(fn)(*args)
    lines, first = inspect.getsourcelines(fn)
    number = first + next(place for place, text in enumerate(lines) if line in text)
    assert f"test_interface.py:{number}:" in str(caught.value)
    return str(caught.value)


def test_gradients_have_the_structure_and_dtypes_of_their_arguments():
    def f(model):
        hidden = model["layers"][1](model["layers"][0](X))
        return hidden.sum() * model["pair"].left + model["pair"].right[0]

    def model(first, bias, second, left, right):
        layers = [Layer(first, bias), Layer(second, None)]
        return {"layers": layers, "pair": Pair(left, (right, np.zeros(())))}

    single = np.float32
    got = grad(f)(model(np.ones(3, single), 0.0, np.ones(3), single(2), 1.0))
    assert_same(got, model(single(2 * X), 6.0, 2 * X, single(X.sum()), 1.0))


def test_argnums_keywords_and_aux():
    def f(x, scale, y, *, power):
        product = x * y
        return scale * (product**power).sum(), {"product": product}

    got = value_and_grad(f, (2, 0), has_aux=True)(X, 2, X + 1, power=1)
    assert_same(got, ((2 * (X * (X + 1)).sum(), {"product": X * (X + 1)}), (2 * X, 2 * X + 2)))


def test_gradients_are_the_callers_own_arrays():
    first, second = grad(lambda x, y: ((x + y) ** 2).sum(), (0, 1))(X, X)
    first += 1
    assert_same(second, 4 * X)
    grad(np.sum)(X)[0] = 5


def test_the_same_array_under_another_name_is_a_constant():
    assert_same(grad(lambda x, y: (x * y * X).sum())(X, X), X * X)


def test_an_argument_is_never_folded_into_a_constant():
    def f(x):
        return np.linspace(0.0, x, 3).sum() + np.full(2, x).sum() + x**2

    assert [grad(f)(x) for x in (1.0, 2.0)] == [5.5, 7.5]


def test_any_layout():
    grid = np.arange(24.0).reshape(4, 6) / 10
    for x in (grid.T, grid[::2, ::-3], np.broadcast_to(X, (2, 3))):
        assert_same(np.ascontiguousarray(grad(cube)(x)), np.ascontiguousarray(3 * x**2))


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_training_loop_is_one_graph(backend):
    def loss(params, x):
        return ((params["w"] * x + params["b"] - 3 * x - 1) ** 2).mean()

    def train(params, steps):
        for _ in range(steps):
            slopes = autograph.grad(loss)(params, X)
            params = {name: value - 0.2 * slopes[name] for name, value in params.items()}
        return params

    compiled = autograph.function(train, backend=backend)
    start = {"w": np.float64(0), "b": np.float64(0)}
    assert_same(compiled(start, 200), {"w": np.float64(3), "b": np.float64(1)}, 1e-9)
    names = {node.op.name for node in compiled.get_concrete_function(start, 200).graph.walk()}
    assert "for" in names and "call" not in names


def layered(layers, x):
    for i in range(len(layers)):
        scale, shift = layers[i]
        x = np.tanh(scale * x + shift)
    return x.sum()


def layered_slopes(layers):
    """The gradient of `layered`, with the layers in two arrays."""

    def stacked(scales, shifts):
        return layered(list(zip(scales, shifts, strict=True)), X)

    arrays = tuple(map(np.array, zip(*layers, strict=True)))
    scales, shifts = (numerical_gradient(stacked, arrays, place) for place in (0, 1))
    return list(zip(scales, shifts.tolist(), strict=True))


def test_a_list_argument_may_be_indexed_by_a_counter():
    layers = [(X, 0.1), (X / 2, 0.2), (-X, 0.3)]
    assert_same(grad(layered)(layers, X), layered_slopes(layers), 1e-6)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_list_argument_may_have_a_length_that_only_the_run_knows(backend):
    def build(x):
        layers = []
        while x.max() > 0.3:
            layers.append((x, float(x[0])))
            x = x / 2
        return layers

    compiled = autograph.function(lambda x: grad(layered)(build(x), X), backend=backend)
    for x in (X, X * 3):
        assert_same(compiled(x), layered_slopes(build(x)), 1e-6)


def test_a_namespace_is_a_structure_too():
    gradient = grad(lambda p: cube(p.x) * p.scale)(types.SimpleNamespace(x=X, scale=2.0))
    assert type(gradient) is types.SimpleNamespace
    assert_same(vars(gradient), {"x": 6 * X**2, "scale": float(cube(X))})


def test_a_lognormal_draw_varies_with_its_parameters():
    def f(x):
        return np.random.default_rng(0).lognormal(x, x * x).sum()

    def seeded(x, rng):
        return rng.lognormal(x, x * x).sum()

    gradient = grad(seeded)(X, np.random.default_rng(0))
    np.testing.assert_allclose(gradient, numerical_gradient(f, (X,), 0), rtol=1e-6)


def test_methods_and_eager_mode():
    class Model:
        scale = 2.0

        @autograph.function
        def loss(self, x):
            return self.scale * cube(x)

    model = Model()
    gradient = grad(model.loss)
    autograph.run_functions_eagerly(True)
    try:
        assert_same(gradient(X), 6 * X**2)
    finally:
        autograph.run_functions_eagerly(False)
    model.scale = 1.0
    assert_same(gradient(X), 3 * X**2)


def test_effects_and_draws_happen_once(capsys):
    counts, seen = np.zeros(1), []

    def f(x, rng):
        total = 0.0
        for _ in range(2):
            counts[0] += 1
            total += (x * rng.random(3)).sum() + rng.normal(x[0], x[2]) + rng.uniform(x[1], 1)
            print(round(total))
        seen.append(total)
        return total

    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    value, gradient = value_and_grad(f)(X, rng)
    assert (counts[0], seen, capsys.readouterr().out.count("\n")) == (2, [value], 2)
    want = np.zeros(3)
    for _ in range(2):
        want += twin.random(3)
        want += [1, 0, twin.normal()]
        want[1] += 1 - twin.random()
    assert_same(gradient, want)
    assert rng.random() == twin.random()


def test_arrays_that_are_rewound_end_as_the_function_left_them():
    def f(x):
        work = x.copy()
        for i in range(3):
            work[i] = work @ work / 4
        return work.sum(), work

    (_, work), _ = value_and_grad(f, has_aux=True)(X)
    assert_same(work, f(X)[1])


def test_a_gradient_can_be_saved(tmp_path):
    def f(x):
        while x.sum() < 9:
            x = x * x + 1
        return x.sum()

    autograph.save(grad(f).get_concrete_function(X), tmp_path / "gradient")
    assert_same(autograph.load(tmp_path / "gradient")(X / 2), grad(f)(X / 2))


def test_a_gradient_can_be_pickled():
    assert_same(pickle.loads(pickle.dumps(value_and_grad(cube)))(X), (cube(X), 3 * X**2))


def test_custom_vjp_replaces_the_derivative():
    clipped = custom_vjp(lambda x, limit: x, lambda g, out, x, limit: (g.clip(-limit, limit), None))

    def f(x):
        for _ in range(2):
            x = clipped(x, 3) * 2
        return (x * X).sum()

    assert clipped(X, 3) is X
    assert_same(grad(f)(X), np.array([2.0, -3, 3]))


def test_custom_vjp_around_python_with_structures():
    def parts(pair):
        return {"sine": np.sin(pair[0]) * pair[1], "count": 3}

    spec = {"sine": ArraySpec((3,), float), "count": ArraySpec((), int)}
    opaque = custom_vjp(
        py_function(parts, spec),
        lambda g, out, pair: (
            (g["sine"] * np.cos(pair[0]) * pair[1], g["sine"] @ np.sin(pair[0])),
        ),
    )

    def f(x, scale):
        for _ in range(2):
            result = opaque((x, scale))
            x = result["sine"] * result["count"]
        return x.sum()

    assert_gradient(f, X, 0.7)
    assert_second_order(f, X, 0.7, backends=["numpy"])


def test_custom_vjp_refuses_what_it_cannot_account_for():
    def closure(x):
        scaled = custom_vjp(lambda y: y * x, lambda g, out, y: g)
        return scaled(x).sum()

    def wrong_shape(x):
        return custom_vjp(np.sum, lambda g, out, y: g)(x)

    def wrong_count(x):
        return custom_vjp(np.dot, lambda g, out, y, z: (g * z,))(x, x)

    assert "other than by arguments" in refusal_of(closure, X, line="return scaled")
    assert "shape" in refusal_of(wrong_shape, X, line="custom_vjp")
    assert "for each argument" in refusal_of(wrong_count, X, line="custom_vjp")


def test_bad_arguments_and_results():
    def vector(x):
        return np.sin(x)

    def changes_dict(params):
        params["x"] = X
        return 1.0

    assert "float64[3], from `sin`" in refusal_of(vector, X, line="return")
    assert "int64[3]" in refusal_of(cube, np.arange(3), line="def")
    assert "`args[0]['n']` is int" in refusal_of(cube, {"n": 2}, line="def")
    assert "changes a list, dict" in refusal_of(changes_dict, {"x": X.copy()}, line="def")
    with pytest.raises(StagingError, match="has_aux"):
        value_and_grad(cube, has_aux=True)(X)
    with pytest.raises(TypeError, match="argnums is 1"):
        grad(cube, 1)(X)
    with pytest.raises(TypeError, match="argnums must be"):
        grad(cube, "x")
    with pytest.raises(TypeError, match="needs a callable"):
        grad(X)


def test_no_derivative_is_never_a_silent_zero():
    stash = collections.deque()
    fetch = py_function(stash.pop, ArraySpec((3,), float))

    def no_rule(x):
        return np.i0(x).sum()

    def wrong_option(x):
        return np.pad(x, 1, "maximum").sum()

    def through_text(x):
        text = json.dumps(float(x[0]))
        return float(text) + x[1]

    def through_python_state(x):
        stash.append(x * 2)
        return fetch().sum()

    def through_write(x):
        y = np.ones(3)
        np.multiply.at(y, [0, 1, 1], x)
        return y.sum()

    def rounds_in_place(x):
        return np.round(x, 1, x).sum()

    def reads_one_triangle(x):
        return np.linalg.pinv(np.diag(x), hermitian=True).sum()

    def through_records(x):
        records = np.zeros(3, [("mass", float)])
        records["mass"] = x
        return records["mass"].sum() + x.sum()

    def through_method(x):
        text = x.tobytes()
        return np.frombuffer(text).sum()

    assert "getitem" in refusal_of(through_records, X, line="return")
    assert "`tobytes`" in refusal_of(through_method, X, line="tobytes")
    assert "`np.round`" in refusal_of(rounds_in_place, X.copy(), line="np.round")
    assert "`np.linalg.pinv`" in refusal_of(reads_one_triangle, X, line="pinv")
    assert "`np.i0`" in refusal_of(no_rule, X, line="i0")
    assert "'maximum'" in refusal_of(wrong_option, X, line="pad")
    assert "`dumps`" in refusal_of(through_text, X, line="dumps")
    assert "Python runs it" in refusal_of(through_python_state, X, line="fetch")
    assert "`multiply.at`" in refusal_of(through_write, X, line="multiply")


def test_what_is_off_the_path_needs_no_derivative():
    log = []
    record = py_function(lambda y: log.append(y.max()))

    def f(x):
        y = x * np.i0(X)
        record(y)
        return y.sum() if np.i0(x).sum() > 0 else 0.0

    assert_same(grad(f)(X), np.i0(X))
    assert len(log) == 1


def test_python_may_not_change_an_array_on_the_path():
    clear = py_function(lambda y: y.fill(0))

    def f(x):
        y = x * 2
        clear(y)
        return y.sum()

    clear_first = py_function(lambda arrays: arrays[0].fill(0))

    def through_list(x):
        y = x * 2
        clear_first([y])
        return y.sum()

    assert "Python changed an array" in refusal_of(f, X, line="clear(y)")
    assert "Python changed an array" in refusal_of(through_list, X, line="clear_first([y])")


def test_a_written_argument_may_not_overlap_another():
    def f(x, y):
        x[0] = x[1] * y[0]
        return (x * y).sum()

    gradient, x = grad(f), X.copy()
    gradient(x, X)
    with pytest.raises(StagingError, match="another name"):
        gradient(x, x[::-1][::-1])


def test_a_broadcast_that_sees_later_writes_is_refused():
    def f(x):
        y = x * 1
        wide = np.broadcast_to(y, (2, 3))
        y[0] = x[1]
        return wide.sum()

    assert "`broadcast_to` may share" in refusal_of(f, X, line="broadcast_to")
