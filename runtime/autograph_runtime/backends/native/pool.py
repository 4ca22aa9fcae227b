"""The thread pool that native code calls, cheaply enough to do so on every trip of a loop.

    body = ir.Function(module, pool.BODY, "body")   # void (ptr context, i64 chunk, i64 worker)
    pool.emit_parallel_for(builder, body, context, chunk_count)

- `body` runs exactly once for each chunk in `range(chunk_count)`, in no particular order. When the
  call returns, all have finished and their writes are visible.
- `worker` is below `thread_count()`, and no two chunks of one call run with the same `worker` at
  once, so it can index scratch memory that belongs to that call. The caller is worker 0.
- The caller takes chunks too, and never waits for a worker that has not begun one. While the pool
  is in use, other callers and nested calls run their chunks themselves, in order, as worker 0.
- Results must not depend on the number of threads, so cut chunks by the size of the data alone,
  and combine partial results in chunk order. Each thread starts on a contiguous share of the
  chunks; taking one costs about 10 ns, so many small chunks are fine.
- A call costs about 2 microseconds while the workers are awake, as in a loop, and then pays from
  about 10 microseconds of work. They sleep after `SPIN_SECONDS` without any. Waking them costs the
  caller about 20 microseconds and they take up to 100 to arrive, so a lone call needs about 200.
- Workers have no Python thread state. A body that takes the GIL needs a caller that released it.
  A body cannot fail: it records trouble in its context, for the caller to raise.

Workers start at the first call that can use them. They end before a fork, after which parent and
child each start their own. The algorithm is in pool.ll.
"""

import ctypes
import functools
import os
import string
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llvmlite import ir

from autograph_runtime.backends.native import engine
from autograph_runtime.backends.native.symbols import (
    I64,
    POINTER,
    VOID,
    declare_data,
    declare_function,
)
from autograph_runtime.errors import AutographError

BODY = ir.FunctionType(VOID, [POINTER, I64, I64])
MAX_THREADS = 256
SPIN_SECONDS = 200e-6
STACK_BYTES = 8 * 2**20


@functools.cache
def thread_count() -> int:
    """How many threads share a job, the caller included. It is fixed at first use.

    That is `AUTOGRAPH_NUM_THREADS`, or else the number of CPUs that the process may run on.
    """
    setting = os.environ.get("AUTOGRAPH_NUM_THREADS", "").strip()
    if not setting:
        return min(_usable_cpus(), MAX_THREADS)
    if setting not in map(str, range(1, MAX_THREADS + 1)):
        raise AutographError(
            f"AUTOGRAPH_NUM_THREADS is {setting!r}. Set it to a whole number from 1 to "
            f"{MAX_THREADS}, or unset it to use every available CPU."
        )
    return int(setting)


@contextmanager
def paused() -> Iterator[None]:
    """In here every caller, on any thread, runs its own chunks. Pauses must not overlap."""
    flag = ctypes.c_int64.from_address(_code().address("paused"))
    flag.value = 1
    try:
        yield
    finally:
        flag.value = 0


def is_paused() -> bool:
    return bool(ctypes.c_int64.from_address(_code().address("paused")).value)


def emit_parallel_for(
    builder: ir.IRBuilder, body: ir.Value, context: ir.Value, chunk_count: ir.Value
) -> None:
    """Call `body`, a function of type `BODY`, for each of `chunk_count` (an i64) chunks."""
    parallel_for = declare_function(
        builder.module, "pool.parallel_for", VOID, [POINTER, POINTER, I64], parallel_for_address()
    )
    builder.call(parallel_for, [body, context, chunk_count])


def parallel_for_address() -> int:
    """Of `void (ptr body, ptr context, i64 chunk_count)`."""
    return _code().address("parallel_for")


def emit_thread_count(builder: ir.IRBuilder) -> ir.Value:
    """`thread_count()` as an i64 read at run time, so that cached code suits every count."""
    variable = declare_data(builder.module, "pool.thread_count", _code().address("thread_count"))
    return builder.load(variable, typ=I64)


def _usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@engine.once
def _code() -> engine.MachineCode:
    threads = thread_count()
    template = string.Template(Path(__file__).with_suffix(".ll").read_text())
    source = template.substitute(
        max_threads=MAX_THREADS,
        monotonic_clock=time.CLOCK_MONOTONIC,
        spin_nanoseconds=round(SPIN_SECONDS * 1e9),
        stack_bytes=STACK_BYTES,
    )
    code = engine.compile_module(source)
    ctypes.c_int64.from_address(code.address("thread_count")).value = threads
    reset = code.function("reset", None)
    reset()
    # Python warns about forking while any other thread exists, even an idle one.
    os.register_at_fork(before=code.function("stop_workers", None), after_in_child=reset)
    return code
