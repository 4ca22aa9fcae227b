"""Loops called by pointer give the very bits that NumPy gives."""

import ctypes

import numpy as np
import pytest
import scipy.special
from llvmlite import ir

from autograph_runtime.backends.native import numpy_loops
from autograph_runtime.backends.native.engine import compile_module
from autograph_runtime.backends.native.symbols import I8, POINTER


def call(loop, operands, dimensions, strides, linalg=False):
    function = ir.Function(ir.Module(), ir.FunctionType(I8, [POINTER] * len(operands)), "main")
    builder = ir.IRBuilder(function.append_basic_block())
    emit = loop.emit_linalg_call if linalg else loop.emit_call
    failed = emit(builder, function.args, dimensions, strides)
    builder.ret(builder.zext(failed, I8) if linalg else I8(0))
    code = compile_module(function.module)
    main = code.function("main", ctypes.c_bool, *[ctypes.c_void_p] * len(operands))
    return main(*(operand.ctypes.data for operand in operands))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128, np.int64])
def test_matmul_of_strided_operands(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(0, 9, shape).astype(dtype) for shape in ((30, 20), (30, 50)))
    a, b, out = a.T, b[:, :40], np.empty((20, 40), dtype)
    loop = numpy_loops.find(np.matmul, [dtype] * 3)
    call(loop, [a, b, out], [1, 20, 30, 40], [0, 0, 0, *a.strides, *b.strides, *out.strides])
    np.testing.assert_array_equal(out, a @ b)

    vector, out = b[:, 0], np.empty(20, dtype)
    strides = [0, 0, 0, *a.strides, *vector.strides, 0, *out.strides, 0]
    call(loop, [a, vector, out], [1, 20, 30, 1], strides)
    np.testing.assert_array_equal(out, a @ vector)


@pytest.mark.parametrize("ufunc", [np.arcsinh, np.exp, scipy.special.erf, scipy.special.gammaln])
def test_elementwise_loops(ufunc):
    x, out = np.linspace(0.1, 9, 100), np.empty(100)
    call(numpy_loops.find(ufunc, "dd"), [x, out], [100], [8, 8])
    np.testing.assert_array_equal(out, ufunc(x))


def test_linalg_failure_is_reported_and_not_remembered():
    loop, out = numpy_loops.find_linalg("inv", "dd"), np.empty((2, 2))
    assert call(loop, [np.ones((2, 2)), out], [1, 2], [0, 0, 16, 8, 16, 8], linalg=True)
    matrix = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert not call(loop, [matrix, out], [1, 2], [0, 0, 16, 8, 16, 8], linalg=True)
    np.testing.assert_array_equal(out, np.linalg.inv(matrix))


def test_namesakes_share_a_module():
    function = ir.Function(ir.Module(), ir.FunctionType(I8, [POINTER]), "main")
    builder = ir.IRBuilder(function.append_basic_block())
    for ufunc in np.expm1, scipy.special.expm1, np.expm1:
        numpy_loops.find(ufunc, "dd").emit_call(builder, function.args * 2, [1], [8, 8])
    builder.ret(I8(0))
    x = np.array([0.3])
    compile_module(function.module).function("main", None, ctypes.c_void_p)(x.ctypes.data)
    assert x[0] == np.expm1(scipy.special.expm1(np.expm1(0.3)))


def test_missing_loops_are_none():
    assert numpy_loops.find(np.exp, "ll") is None
    assert numpy_loops.find(np.add, "OOO") is None
    assert numpy_loops.find(np.add, [np.dtype(float).newbyteorder()] * 3) is None
    assert numpy_loops.find_linalg("no_such_gufunc", "dd") is None


def test_a_miscounted_call_is_refused():
    with pytest.raises(ValueError, match=r"takes \(3, 4, 9\)"):
        call(numpy_loops.find(np.matmul, "ddd"), [np.eye(2)] * 3, [2, 2, 2], [8] * 9)
