"""The engine compiles what was written, binds names per module and survives threads and forks."""

import ctypes
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.engine import SupportLibrary, compile_module
from autograph_runtime.backends.native.symbols import (
    F64,
    I64,
    POINTER,
    declare_data,
    declare_function,
    stack_slot,
)

MULTIPLY_ADD = """
define void @multiply_add(ptr noalias %out, ptr %x, double %scale, double %shift, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %source = getelementptr double, ptr %x, i64 %i
  %value = load double, ptr %source
  %scaled = fmul double %value, %scale
  %shifted = fadd double %scaled, %shift
  %target = getelementptr double, ptr %out, i64 %i
  store double %shifted, ptr %target
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""


def begin(result, *parameters, module=None, name="main"):
    function = ir.Function(module or ir.Module(), ir.FunctionType(result, parameters), name)
    return ir.IRBuilder(function.append_basic_block())


def reader_of(array):
    builder = begin(F64)
    data = declare_data(builder.module, "data", array.ctypes.data, array)
    builder.ret(builder.load(builder.gep(data, [I64(2)], source_etype=F64), typ=F64))
    return compile_module(builder.module)


def test_loops_are_vectorised_and_never_contracted():
    code = compile_module(MULTIPLY_ADD)
    pointer, double = ctypes.c_void_p, ctypes.c_double
    run = code.function("multiply_add", None, pointer, pointer, double, double, ctypes.c_int64)
    x = np.random.default_rng(0).normal(size=1001)
    out = np.empty_like(x)
    run(out.ctypes.data, x.ctypes.data, 1 / 3, 0.1, x.size)
    np.testing.assert_array_equal(out, x * (1 / 3) + 0.1)
    assert " x double>" in code.optimized_ir()
    assert "multiply_add" in code.assembly()


def test_straight_code_is_vectorised():
    builder = begin(ir.VoidType(), POINTER)
    for index in range(host.vector_bytes() // 8):
        place = builder.gep(builder.function.args[0], [I64(index)], source_etype=F64)
        builder.store(builder.fmul(builder.load(place, typ=F64), F64(3.0)), place)
    builder.ret_void()
    assert " x double>" in compile_module(builder.module).optimized_ir()


def test_cached_code_is_bound_to_new_addresses():
    first, second = reader_of(np.full(3, 1.5)), reader_of(np.full(3, 2.5))
    assert second.from_cache
    assert first.function("main", ctypes.c_double)() == 1.5
    assert second.function("main", ctypes.c_double)() == 2.5


def test_owners_live_exactly_as_long_as_the_code():
    array = np.zeros(3)
    alive = weakref.ref(array)
    function = reader_of(array).function("main", ctypes.c_double)
    del array
    gc.collect()
    assert alive() is not None
    del function
    gc.collect()
    assert alive() is None


def test_process_symbols_need_no_address():
    builder = begin(POINTER)
    builder.ret(declare_data(builder.module, "PyFloat_Type"))
    assert compile_module(builder.module).function("main", ctypes.c_void_p)() == id(float)


def test_one_name_cannot_have_two_addresses():
    module = ir.Module()
    assert declare_data(module, "data", 8) is declare_data(module, "data", 8)
    with pytest.raises(ValueError, match="already bound"):
        declare_data(module, "data", 16)


def test_faulty_modules_raise(capfd):
    with pytest.raises(RuntimeError):
        compile_module("define i64 @main() { ret double 1.0 }")
    builder = begin(F64)
    builder.ret(builder.call(declare_function(builder.module, "defined_nowhere", F64, []), []))
    with pytest.raises(RuntimeError, match="materialize"):
        compile_module(builder.module)
    assert "defined_nowhere" in capfd.readouterr().err


def test_support_library_is_one_instance_for_all_callers():
    @SupportLibrary
    def counter(module):
        count = ir.GlobalVariable(module, I64, "count")
        count.initializer = I64(0)
        builder = begin(I64, module=module, name="advance")
        builder.store(builder.add(builder.load(count), I64(1)), count)
        builder.ret(builder.load(count))

    def call_once(_):
        builder = begin(I64)
        slot = stack_slot(builder, I64)
        builder.store(builder.call(counter.declare(builder.module, "advance"), []), slot)
        builder.ret(builder.load(slot, typ=I64))
        return compile_module(builder.module).function("main", ctypes.c_int64)

    with ThreadPoolExecutor(4) as threads:
        callers = list(threads.map(call_once, range(8)))
    assert [call() for call in callers] == list(range(1, 9))
    assert ctypes.c_int64.from_address(counter.code.address("count")).value == 8


FORK_WHILE_COMPILING = """
import ctypes, os, threading
from autograph_runtime.backends.native.engine import compile_module

def constant(value):
    code = compile_module(f"define i64 @main() {{ ret i64 {value} }}")
    return code.function("main", ctypes.c_int64)

inherited = constant(-1)
busy = threading.Thread(target=lambda: [constant(value) for value in range(40)])
busy.start()
for value in range(100, 105):
    if os.fork() == 0:
        os._exit(0 if (inherited(), constant(value)()) == (-1, value) else 1)
    assert os.wait()[1] == 0
busy.join()
"""


def test_a_child_forked_during_a_compile_can_compile():
    subprocess.run([sys.executable, "-c", FORK_WHILE_COMPILING], check=True, timeout=60)


def test_numba_shares_the_process():
    numba = pytest.importorskip("numba")
    before = reader_of(np.full(3, 1.0)).function("main", ctypes.c_double)
    assert numba.njit(lambda x: x + 1)(1) == 2
    after = reader_of(np.full(3, 2.0)).function("main", ctypes.c_double)
    assert (before(), after()) == (1.0, 2.0)
