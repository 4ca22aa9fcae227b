"""Exports a function, runs the model in ONNX Runtime and compares it with the plain function."""

import inspect
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

import autograph
from autograph_runtime.graph.template import leaves
from parity import assert_same, clone

MODEL_FAILS = (runtime_errors.Fail, runtime_errors.InvalidArgument, runtime_errors.RuntimeException)


def exported(fn, *args):
    """A session for the model, which has passed ONNX's full checker."""
    concrete = autograph.function(fn, backend="numpy").get_concrete_function(*args)
    return session_of(concrete)


def session_of(concrete):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        autograph.export_onnx(concrete, path)
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(path, options)


def _by_name(fn, args, name):
    return eval(name, dict(inspect.signature(fn).bind(*args).arguments))


def run(session, fn, args):
    """The outputs, by name."""
    names = [each.name for each in session.get_inputs()]
    feeds = {name: np.array(_by_name(fn, args, name), order="C") for name in names}
    outputs = session.run(None, feeds)
    return {each.name: value for each, value in zip(session.get_outputs(), outputs, strict=True)}


def assert_model_matches(session, fn, args, rtol=None):
    """The same results and writes, or else both fail."""
    after = clone(args)
    try:
        with warnings.catch_warnings(action="ignore"):
            result = fn(*after)
    except Exception as error:
        try:
            outputs = run(session, fn, args)
        except MODEL_FAILS:
            return
        raise AssertionError(f"{outputs} instead of {error!r}") from None
    outputs = run(session, fn, args)
    got = leaves([value for name, value in outputs.items() if name.startswith("output")])
    want = [np.asarray(leaf) for leaf in leaves(result) if leaf is not None]
    assert_same(got, want, rtol)
    for each in session.get_inputs():
        last = outputs.get(f"updated_{each.name}", _by_name(fn, args, each.name))
        assert_same(np.asarray(last), np.asarray(_by_name(fn, after, each.name)), rtol, each.name)


def assert_exports(fn, *args, rtol=None):
    """With the arguments' own sizes, and with any size."""
    assert_model_matches(exported(fn, *args), fn, args, rtol)
    assert_model_matches(exported(fn, *map(any_size, args)), fn, args, rtol)


def any_size(value):
    if type(value) is not np.ndarray or not value.ndim:
        return value
    return autograph.ArraySpec([None] * value.ndim, value.dtype)
