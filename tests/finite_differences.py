"""Checks gradients against central differences of the plain function, which is the oracle."""

import importlib.util
import warnings

import numpy as np

import autograph
from parity import BACKENDS, assert_same, clone

STEP = 1e-6


def function_from(source, folder, name):
    """The function `f` of this source. The tracer needs it to be in a file."""
    path = folder / f"{name}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def moved(args, directions, distance):
    args = list(clone(args))
    for place, direction in directions.items():
        args[place] += distance * direction
    return args


def slope(fn, args, directions):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ahead, behind = (fn(*moved(args, directions, step)) for step in (STEP, -STEP))
    return (ahead - behind) / (2 * STEP)


def numerical_gradient(fn, args, place):
    gradient = np.zeros(np.shape(args[place]))
    for index in np.ndindex(gradient.shape):
        unit = np.zeros(gradient.shape)
        unit[index] = 1
        gradient[index] = slope(fn, args, {place: unit if unit.ndim else 1.0})
    return gradient


def float_places(args):
    return tuple(place for place, arg in enumerate(args) if np.asarray(arg).dtype.kind == "f")


def assert_close(got, want, message=""):
    assert np.all(np.isfinite(got)), message
    scale = max(1.0, np.abs(want).max(initial=0))
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6 * scale, err_msg=message)


def assert_gradient_calls(fn, *calls, backends=BACKENDS):
    """For each call: the plain function's value and writes, and its slope by every float."""
    places = float_places(calls[0])
    for backend in backends:
        compiled = autograph.value_and_grad(autograph.function(fn, backend=backend), places)
        for args in calls:
            plain, given = clone(args), clone(args)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                want, (value, gradients) = fn(*plain), compiled(*given)
            np.testing.assert_allclose(value, want, rtol=1e-10, atol=1e-12)
            assert_same(given, plain, 1e-10, f"[{backend}] arguments")
            for place, gradient in zip(places, gradients, strict=True):
                assert type(gradient) is type(args[place])
                assert np.shape(gradient) == np.shape(args[place])
                wanted = numerical_gradient(fn, args, place)
                assert_close(gradient, wanted, f"[{backend}] argument {place}")
    return compiled


def assert_gradient(fn, *args, backends=BACKENDS):
    return assert_gradient_calls(fn, args, backends=backends)


def assert_second_order(fn, *args, backends=BACKENDS):
    """A Hessian-vector product agrees with the slope of the gradient along that vector."""
    places, rng = float_places(args), np.random.default_rng(0)
    vector = tuple(rng.normal(size=np.shape(args[place]) or None) for place in places)
    gradient = autograph.grad(fn, places)

    def along_vector(*args):
        total = 0.0
        for part, direction in zip(gradient(*args), vector, strict=True):
            total += np.sum(part * direction)
        return total

    first = autograph.function(gradient, backend="numpy")
    directions = dict(zip(places, vector, strict=True))
    want = slope(lambda *at: np.concatenate(first(*at), axis=None), args, directions)
    for backend in backends:
        product = autograph.grad(autograph.function(along_vector, backend=backend), places)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert_close(np.concatenate(product(*clone(args)), axis=None), want, f"[{backend}]")
