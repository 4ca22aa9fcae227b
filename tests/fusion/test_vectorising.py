import re

import numpy as np
import pytest

from autograph_runtime.backends import native
from autograph_runtime.backends.native import engine, host
from fused_runs import fused_graph


def arithmetic(a):
    return a * a + a


def largest(a):
    return (a * a).max()


def total(a):
    return (a * a).sum()


def softmax(a):
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def stencil(a):
    a[1:-1, 1:-1] = a[2:, 1:-1] * a[1:-1, :-2]


def phase(a):
    return np.exp(1j * a)


def rectify(a):
    a[a < 0] = 0


def column_peaks(a):
    return a.max(axis=0)


def inner_total(a):
    return (a * a[0]).sum()


def logic(a):
    return a & ~a[::-1]


@pytest.mark.parametrize("any_size", [False, True], ids=["known", "unknown"])
@pytest.mark.parametrize(
    ("function", "dtype", "instruction"),
    [
        (arithmetic, "float32", r"fmul <\d+ x float>"),
        (arithmetic, "complex128", r"fmul <\d+ x double>"),
        (arithmetic, "int8", r"mul <\d+ x i8>"),
        (logic, "bool", r"icmp \w+ <\d+ x i8>"),
        (largest, "float64", r"llvm\.maximum\.v\d+f64"),
        (total, "float64", r"fadd reassoc <\d+ x double>"),
        (inner_total, "float32", r"fadd reassoc <\d+ x double>"),
        (softmax, "float32", r"fdiv <\d+ x float>"),
        (stencil, "float64", r"fmul <\d+ x double>"),
        (phase, "float64", r"fmul <\d+ x double>"),
    ],
)
def test_inner_loops_use_vectors(function, dtype, instruction, any_size):
    graph = fused_graph(function, np.ones((20, 500), dtype), any_size=any_size)
    program = native.program_of(native.compile_graph(graph))
    assert re.search(instruction, program.llvm_ir(optimized=True))


@pytest.mark.skipif("avx512f" in host.features(), reason="its masked stores are fast")
@pytest.mark.parametrize("function", [rectify, column_peaks])
def test_updates_store_whole_vectors(function):
    program = native.program_of(native.compile_graph(fused_graph(function, np.ones((20, 500)))))
    assert "maskmov" not in engine.assembly(program.llvm_ir())


def test_small_arrays_need_neither_the_pool_nor_a_loop():
    program = native.program_of(native.compile_graph(fused_graph(softmax, np.ones((3, 3)))))
    assert "parallel_for" not in program.llvm_ir() and "llvm.loop" not in program.llvm_ir()
