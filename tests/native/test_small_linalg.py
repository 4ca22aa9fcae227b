"""Inline linear algebra is as accurate as NumPy's, and fails for exactly the same matrices."""

import ctypes
import functools

import numpy as np
import pytest
from llvmlite import ir

from autograph_runtime.backends.native import small_linalg
from autograph_runtime.backends.native.engine import compile_module
from autograph_runtime.backends.native.symbols import F32, F64, I1, I8, I64, POINTER

NAMES = ["inv", "solve", "det", "cholesky"]
COLUMNS = 2


@functools.cache
def compile_emitter(name, size, dtype):
    element = F32 if dtype == np.float32 else F64
    function = ir.Function(ir.Module(), ir.FunctionType(I8, [POINTER] * 3), "main")
    builder = ir.IRBuilder(function.append_basic_block())

    def place(pointer, index):
        return builder.gep(pointer, [I64(index)], source_etype=element)

    def load(pointer, width):
        flat = [builder.load(place(pointer, index), typ=element) for index in range(size * width)]
        return [flat[row * width : (row + 1) * width] for row in range(size)]

    operands = [load(function.args[0], size), load(function.args[1], COLUMNS)]
    result = getattr(small_linalg, f"emit_{name}")(builder, *operands[: 1 + (name == "solve")])
    rows, failed = ([[result]], I1(0)) if name == "det" else result
    for index, entry in enumerate(entry for row in rows for entry in row):
        builder.store(entry, place(function.args[2], index))
    builder.ret(builder.zext(failed, I8))
    return compile_module(function.module).function("main", ctypes.c_bool, *[ctypes.c_void_p] * 3)


@np.errstate(all="ignore")
def assert_matches_numpy(name, matrix, right):
    out = np.empty({"solve": right.shape, "det": ()}.get(name, matrix.shape), matrix.dtype)
    main = compile_emitter(name, len(matrix), matrix.dtype.type)
    failed = main(matrix.ctypes.data, right.ctypes.data, out.ctypes.data)
    try:
        expected = getattr(np.linalg, name)(*[matrix, right][: 1 + (name == "solve")])
    except np.linalg.LinAlgError:
        assert failed, matrix
        return
    assert not failed, matrix

    tolerance = 0
    if np.isfinite(matrix).all() and np.isfinite(expected).all():
        condition = min(np.linalg.cond(matrix.astype(float)), 1e12)
        # NumPy's determinant goes through a logarithm, which costs it bits.
        lost = abs(np.log(abs(expected) + 1e-308)) if name == "det" else 0
        relative = 4 * np.finfo(matrix.dtype).eps + 2.0**-50 * (condition + lost)
        tolerance = float(relative * abs(expected).max())
    np.testing.assert_allclose(out, expected, rtol=0, atol=tolerance, err_msg=str(matrix))


def matrices(size, rng):
    """Ordinary, badly scaled, exactly singular, nearly singular and non-finite matrices."""
    for _ in range(25):
        ordinary = rng.normal(size=(size, size))
        yield ordinary
        yield ordinary * 10.0 ** rng.integers(-170, 170)
        yield ordinary * 10.0 ** rng.integers(-8, 8, size)
        yield rng.integers(-1, 2, (size, size)).astype(float)
        thin = rng.integers(-9, 10, (size, size - 1)).astype(float)
        yield thin @ rng.integers(-9, 10, thin.T.shape)
        yield thin / 10 @ rng.normal(size=thin.T.shape)
        yield np.where(rng.random((size, size)) < 0.1, rng.choice([np.nan, np.inf]), ordinary)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("size", "dtype"), [*((size, np.float64) for size in (1, 2, 3, 4, 8)), (3, np.float32)]
)
@np.errstate(all="ignore")
def test_results_and_failures_match_numpy(name, size, dtype):
    assert small_linalg.supports(name, size)
    rng = np.random.default_rng(size)
    for matrix in matrices(size, rng):
        if name == "cholesky":
            matrix = matrix @ matrix.T - rng.choice([0, 0, 1]) * np.eye(size)
        right = rng.normal(size=(size, COLUMNS))
        right[-1, -1] = rng.choice([1, 2, 3, np.inf])
        assert_matches_numpy(name, matrix.astype(dtype), right.astype(dtype))


def test_cholesky_ignores_the_upper_triangle():
    assert_matches_numpy("cholesky", np.array([[4, np.nan], [2, 5]]), np.zeros((2, COLUMNS)))


@pytest.mark.parametrize("name", NAMES)
def test_ordinary_matrices_are_answered_inline(name, monkeypatch):
    def always_fail(builder, name, operands, shaped_like):
        return [[F64(np.nan)] * len(row) for row in shaped_like], I1(1)

    monkeypatch.setattr(small_linalg, "_call_lapack", always_fail)
    rng = np.random.default_rng(0)
    for _ in range(50):
        matrix = rng.normal(size=(6, 6))
        matrix = matrix @ matrix.T + np.eye(6) if name == "cholesky" else matrix
        assert_matches_numpy(name, matrix, rng.normal(size=(6, COLUMNS)))


def test_other_sizes_and_functions_are_declined():
    assert not small_linalg.supports("inv", 0)
    assert not small_linalg.supports("inv", small_linalg.MAX_SIZE + 1)
    assert not small_linalg.supports("eig", 2)
