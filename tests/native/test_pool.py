"""Every chunk runs exactly once, whatever the thread count and whoever else is calling."""

import ctypes
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite import ir

from autograph_runtime.backends.native import pool
from autograph_runtime.backends.native.engine import compile_module
from autograph_runtime.backends.native.symbols import I64, POINTER, VOID
from autograph_runtime.errors import AutographError

Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def build():
    """`run(body, context, count)`, and a native body that adds one to `context[chunk]`."""
    module = ir.Module()
    body = ir.Function(module, pool.BODY, "count_visit")
    builder = ir.IRBuilder(body.append_basic_block())
    place = builder.gep(body.args[0], [body.args[1]], source_etype=I64)
    builder.store(builder.add(builder.load(place, typ=I64), I64(1)), place)
    builder.ret_void()

    run = ir.Function(module, ir.FunctionType(I64, [POINTER, POINTER, I64]), "run")
    builder = ir.IRBuilder(run.append_basic_block())
    pool.emit_parallel_for(builder, *run.args)
    builder.ret(pool.emit_thread_count(builder))

    twice = ir.Function(module, ir.FunctionType(VOID, [POINTER, I64]), "twice")
    builder = ir.IRBuilder(twice.append_basic_block())
    pool.emit_parallel_for(builder, body, *twice.args)
    pool.emit_parallel_for(builder, body, *twice.args)
    builder.ret_void()

    code = compile_module(module)
    pointer, integer = ctypes.c_void_p, ctypes.c_int64
    return (
        code.function("run", integer, Body, pointer, integer),
        code.function("twice", None, pointer, integer),
    )


def check_each_chunk_runs_once(twice):
    for count in (-1, 0, 1, 2, 3, 7, 1000):
        visits = np.zeros(1001, np.int64)
        for _ in range(100):
            twice(visits.ctypes.data, count)
        np.testing.assert_array_equal(visits, 200 * (np.arange(1001) < count))


def check_all_threads_take_part(run):
    threads = pool.thread_count()
    everyone, workers = threading.Barrier(threads, timeout=20), []

    def meet(context, chunk, worker):
        everyone.wait()
        time.sleep(0.005 * worker)  # The caller finishes first, and has to sleep.
        workers.append(worker)

    assert run(Body(meet), None, threads) == threads
    assert sorted(workers) == list(range(threads))


def check_everything():
    run, twice = build()
    check_each_chunk_runs_once(twice)
    time.sleep(20 * pool.SPIN_SECONDS)
    check_all_threads_take_part(run)
    with ThreadPoolExecutor(3) as callers:
        list(callers.map(check_each_chunk_runs_once, [twice] * 3))
        for _ in range(2):
            during_fork = callers.submit(check_each_chunk_runs_once, twice)
            if os.fork() == 0:
                check_all_threads_take_part(run)
                os._exit(0)
            assert os.wait()[1] == 0
            during_fork.result()
    check_all_threads_take_part(run)


@pytest.mark.parametrize("threads", ["1", "2", "5"])
def test_concurrent_callers_sleep_and_fork(threads):
    environment = os.environ | {"AUTOGRAPH_NUM_THREADS": threads}
    subprocess.run([sys.executable, __file__], env=environment, check=True, timeout=120)


def test_nested_calls_run_in_order_on_their_caller():
    run, _ = build()
    inner_calls = [[] for _ in range(4)]

    def outer(context, chunk, worker):
        run(Body(lambda _, *call: inner_calls[chunk].append(call)), None, 3)

    run(Body(outer), None, 4)
    assert inner_calls == [[(0, 0), (1, 0), (2, 0)]] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has thread affinity")
def test_workers_leave_one_cpu_to_the_caller():
    run, _ = build()
    allowed = os.sched_getaffinity(0)
    if min(len(allowed), pool.thread_count()) < 2:
        pytest.skip("there is only one CPU or thread")
    both, cpus = threading.Barrier(2, timeout=20), {}

    def meet(context, chunk, worker):
        both.wait()
        cpus[worker > 0] = os.sched_getaffinity(0)

    run(Body(meet), None, 2)
    assert cpus[False] == allowed
    assert cpus[True] < allowed
    assert len(cpus[True]) == len(allowed) - 1


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "100000"])
def test_a_bad_thread_count_is_refused(monkeypatch, setting):
    monkeypatch.setenv("AUTOGRAPH_NUM_THREADS", setting)
    with pytest.raises(AutographError, match=f"AUTOGRAPH_NUM_THREADS is '{setting}'"):
        pool.thread_count.__wrapped__()


def test_the_default_follows_cpu_affinity(monkeypatch):
    monkeypatch.delenv("AUTOGRAPH_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 4, 9}, raising=False)
    assert pool.thread_count.__wrapped__() == 3


if __name__ == "__main__":
    check_everything()
