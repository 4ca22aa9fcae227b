"""Compares a decorated function with the plain one, which is the oracle."""

import contextlib
import copy
import io
import warnings
from dataclasses import dataclass

import numpy as np

import autograph

BACKENDS = ("numpy", "native")
NUMBERS = (bool, int, float, complex)


@dataclass
class Outcome:
    result: object
    error: type | None
    args: tuple
    printed: str


def clone(value):
    """A deep copy that keeps each array's strides and whether it is writeable."""
    if type(value) in (tuple, list):
        return type(value)(map(clone, value))
    if type(value) is not np.ndarray or value.dtype.hasobject:
        return copy.deepcopy(value)
    extents = [stride * (size - 1) for stride, size in zip(value.strides, value.shape, strict=True)]
    offset = -sum(extent for extent in extents if extent < 0) if value.size else 0
    memory = np.zeros(sum(map(abs, extents)) + value.itemsize, np.uint8)
    twin = np.ndarray(value.shape, value.dtype, memory, offset, value.strides)
    twin[...] = value
    twin.flags.writeable = value.flags.writeable
    return twin


def outcome(fn, args, kwargs):
    args, printed = clone(args), io.StringIO()
    result = error = None
    with contextlib.redirect_stdout(printed), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = fn(*args, **clone(kwargs))
        except autograph.AutographError:
            raise
        except Exception as raised:
            error = type(raised)
    return Outcome(result, error, args, printed.getvalue())


def assert_same(got, want, rtol=None, where="result"):
    """Same structure, types and values. A Python number may have widened to a NumPy scalar."""
    if type(want) in NUMBERS:
        assert isinstance(got, (*NUMBERS, np.number, np.bool_)), f"{where}: {got!r} != {want!r}"
        if type(want) in (bool, int):
            assert got == want, f"{where}: {got!r} != {want!r}"
            return
    else:
        assert type(got) is type(want), f"{where}: {got!r} != {want!r}"
    if isinstance(want, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{where}: {got!r} != {want!r}"
    if isinstance(want, (np.ndarray, np.generic, *NUMBERS)):
        _assert_close(np.asarray(got), np.asarray(want), rtol, where)
    elif isinstance(want, tuple | list | dict):
        keys = list(want) if isinstance(want, dict) else range(len(want))
        assert len(got) == len(want) and (not isinstance(want, dict) or list(got) == keys), where
        for key in keys:
            assert_same(got[key], want[key], rtol, f"{where}[{key!r}]")
    elif isinstance(want, np.random.Generator):
        assert got.bit_generator.state == want.bit_generator.state, f"{where}: another stream"
    elif hasattr(want, "__dict__") and not callable(want):
        assert_same(vars(got), vars(want), rtol, where)
    elif not callable(want) and not hasattr(want, "__next__"):
        assert got == want, f"{where}: {got!r} != {want!r}"


def _assert_close(got, want, rtol, where):
    if want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want, err_msg=where)
        return
    rtol = rtol or {16: 4e-3, 32: 1e-5}.get(np.finfo(want.dtype).bits, 1e-12)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol * float(scale), err_msg=where)


def assert_matches_calls(fn, *calls, backends=BACKENDS, rtol=None, kwargs=None):
    """Each tuple of arguments in turn gives the same result, error, writes and output."""
    for backend in backends:
        compiled = autograph.function(fn, backend=backend)
        for args in calls:
            want, got = (outcome(each, args, kwargs or {}) for each in (fn, compiled))
            assert got.error is want.error, f"[{backend}] {got.error} instead of {want.error}"
            assert got.printed == want.printed
            assert_same(got.result, want.result, rtol, f"[{backend}] result")
            assert_same(got.args, want.args, rtol, f"[{backend}] arguments")
        assert compiled.trace_count
    return compiled


def assert_matches(fn, *args, backends=BACKENDS, rtol=None, **kwargs):
    return assert_matches_calls(fn, args, backends=backends, rtol=rtol, kwargs=kwargs)
