"""The corners in which ONNX's and XLA's own operators differ from NumPy's."""

import itertools
import warnings

import numpy as np
import pytest

import autograph
from onnx_runs import any_size, exported, run
from spellings import as_function

FLOATS = [0, 1, -1, 0.5, -0.3, 2.5, -7, 3, 1e-9, 1000, 1e18, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, -3, 7, 63, 64, 100, 2**31 + 5, 2**53 + 1, 2**63 - 1, -(2**63)]

ANY_NUMBER = """
    v + w | v - w | v * w | v // w | v % w | np.fmod(v, w) | -v | abs(v) | np.sign(v) | v < w
    v != w | np.maximum(v, w) | np.minimum(v, w) | np.fmax(v, w) | np.clip(v, w, 3) | v ** 3
    np.logical_xor(v, w) | np.where(v, v, w) | v.astype(bool) | v / 49
    A.max(0) | A.min(1) | A.argmax(0) | A.argmin(1) | A.any(0) | A.all(1) | A[:0].sum(0)
    A[:, :0].all(1) | A[:0].T @ A[:0] | np.sort(A, 1) | np.argsort(A, kind="stable")
"""
OF_INTEGERS = """
    v << w | v >> w | v & w | v ^ w | ~v | v ** (w & 127) | A.sum(0) | A.sum() | A.cumsum(1)
    A @ A | A.sum(1, dtype=A.dtype) | v.astype(np.int16) | v < 300 | v == -1
"""
OF_FLOATS = """
    np.exp(v) | np.expm1(v) | np.exp2(v) | np.log(v) | np.log1p(v) | np.log2(v) | np.log10(v)
    np.sqrt(v) | v ** 0.5 | v ** w | np.tanh(v) | np.sinh(v) | np.cosh(v) | np.arctan(v)
    np.arcsin(v) | np.arccos(v) | np.arctan2(v, w) | np.arcsinh(v) | np.arccosh(v) | np.arctanh(v)
    np.tan(v % 1) | np.hypot(v, w) | np.logaddexp(v, w) | np.rint(v) | np.trunc(v) | np.isfinite(v)
    np.heaviside(v, w) | np.round(v, 1) | np.floor(v * 49 / 49)
"""
OF_BOOLS = """
    v + w | v * w | v ^ w | ~v | v < w | v == w | np.maximum(v, w) | np.where(v, w, v) | abs(v)
    A.max(0) | A.sum(0) | A.argmin(1) | A @ A | A.cumsum(0) | np.sort(A, 0)
"""


def operands(dtype):
    """Every pair of awkward values."""
    awkward = np.array(FLOATS if np.dtype(dtype).kind == "f" else INTEGERS).astype(dtype)
    v, w = np.array(list(itertools.product(awkward, repeat=2))).T.copy()
    return v, w, np.where(np.eye(len(awkward), dtype=bool), awkward[::-1], awkward)


def through_onnx(fn, args):
    return run(exported(fn, *map(any_size, args)), fn, args).values()


def through_xla(fn, args):
    return autograph.function(fn, backend="xla")(*args)


CASES = [
    *itertools.product([through_onnx, through_xla], ["float64", "int64", "uint32", "bool"]),
    # ONNX computes these in another dtype, or with other kernels.
    *itertools.product([through_onnx], ["float32", "int8"]),
]


@pytest.mark.parametrize(("engine", "dtype"), CASES)
def test_awkward_values(engine, dtype):
    kind = np.dtype(dtype).kind
    text = OF_BOOLS if kind == "b" else ANY_NUMBER + (OF_FLOATS if kind == "f" else OF_INTEGERS)
    spellings = [each for line in text.strip().split("\n") for each in line.strip().split(" | ")]
    spellings = [each for each in spellings if each]
    fn, _ = as_function(", ".join(spellings), ["v", "w", "A"])
    with warnings.catch_warnings(action="ignore"):
        expected = fn(*operands(dtype))
    outcomes = zip(spellings, engine(fn, operands(dtype)), expected, strict=True)
    assert not [spelling for spelling, got, want in outcomes if not same(np.asarray(got), want)]


def test_constants_that_are_neutral_in_float32_are_kept():
    def nudge(v):
        return (v[0] * (1 + 1e-9) - 1) * 2, (v[0] / (1 - 1e-9) - 1) * 2, (v[1] - 1e-60) * 2

    v = np.array([1.0, 0.0])
    assert tuple(through_onnx(nudge, [v])) == nudge(v)


def same(got, want):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    return np.allclose(got, want, rtol=8 * np.finfo(want.dtype).eps, atol=0, equal_nan=True)
