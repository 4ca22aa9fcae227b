"""Measures what surrounds the computation: calls, imports, compiling, memory and growth.

    python benchmarks/costs.py [SECTION ...]

Whatever depends on the state of a process is measured in a fresh one. Run nothing else meanwhile.
"""

import functools
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from statistics import median

import numpy as np

from race import contender, timed
from workloads import WORKLOADS


def decorate(fn):
    """The import waits until here, so that `first_call` can time it."""
    return contender("autograph", None, fn)


def in_fresh_process(function, *args, **environment):
    code = f"import costs, json; print(json.dumps(costs.{function.__name__}(*{args!r})))"
    options = {"cwd": Path(__file__).parent, "env": os.environ | environment}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], **options))


def interleaved(*calls, number, rounds=15):
    """The best time per call of each."""
    for call in calls:
        call()
    times = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(rounds)]
    return np.min(times, axis=0)


def add(a, b):
    return a + b


def call():
    import numba

    a, b = np.ones((2, 2, 2))
    ours, theirs = decorate(add), numba.njit(add)
    times = interleaved(lambda: ours(a, b), lambda: theirs(a, b), lambda: add(a, b), number=20_000)
    print(
        "Adding two 2x2 arrays: autograph {:.2f} us, Numba {:.2f}, NumPy {:.2f}".format(
            *times * 1e6
        )
    )


def imports():
    code = "from time import perf_counter as now; a = now(); import numpy; b = now(); "
    code += "import autograph; print(b - a, now() - b)"
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(9)]
    times = np.median(np.array(runs, float), axis=0) * 1e3
    print("Import: NumPy {:.0f} ms, then autograph {:.0f} ms".format(*times))


def two_sorts(a, b):
    return np.sort(a), np.sort(b)


def sorts():
    a, b = np.random.default_rng(0).random((2, 4_000_000))
    compiled = decorate(two_sorts)
    ours, plain = interleaved(lambda: compiled(a, b), lambda: two_sorts(a, b), number=1)
    print(f"Two independent sorts: {plain / ours:.2f}x NumPy")


def first_call_extra(name, who):
    """The time to import the contender, and what its first call takes beyond its second."""
    _, plain, make_args = WORKLOADS[name]
    start = time.perf_counter()
    fn = contender(who, name, plain)
    imported = time.perf_counter() - start
    first, second = (timed(fn, make_args())[0] for _ in range(2))
    return first - second, imported + first - second


def first_call():
    times = {"empty cache": [], "warm cache": [], "JAX port": []}
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as cache:
            for found, who in zip(times.values(), ("autograph", "autograph", "jax"), strict=True):
                found.append(
                    in_fresh_process(first_call_extra, name, who, AUTOGRAPH_CACHE_DIR=cache)
                )
    for label, found in times.items():
        alone, in_all = np.median(found, axis=0)
        print(f"First call, median, {label}: {alone:.2f} s, or {in_all:.2f} s with the import")


def resident(field):
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def compiled_but_not_run(plain, args):
    """A run would leave buffers resting, and those would hide what the next one needs."""
    fn = decorate(plain)
    executable = fn.get_concrete_function(*args)._executable
    executable._variant("native", executable.graph.disjoint_inputs)
    return fn


def peak_growth(name, compiled):
    """How far two calls raise the resident size, in MiB."""
    _, plain, make_args = WORKLOADS[name]
    calls = [make_args(), make_args()]
    fn = compiled_but_not_run(plain, calls[0]) if compiled else plain
    np.ones((999, 999)) @ np.ones((999, 999))  # BLAS has buffers of its own.
    before = resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    for args in calls:
        fn(*args)
    return resident("VmHWM") - before


def drift(calls, trips):
    @decorate
    def churn(x, trips):
        for _ in range(trips):
            x = np.concatenate((x[1:], x[:1])) + 1
        return x

    x = np.ones(500)
    churn(x, 1), churn(x, 2)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(calls):
        churn(x, trips)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def memory():
    # With a fixed threshold, freed arrays go back to the system, so the warm-up hides nothing.
    eager_free = {"MALLOC_MMAP_THRESHOLD_": "65536"}
    for name, (family, *_) in WORKLOADS.items():
        if family in ("fused", "blas"):
            ours, plain = (
                in_fresh_process(peak_growth, name, flag, **eager_free) for flag in (True, False)
            )
            print(f"Peak memory of {name}: {ours:.1f} MiB, NumPy {plain:.1f}")
    for calls, trips in ((1, 10**6), (10**6, 1)):
        grown = in_fresh_process(drift, calls, trips)
        print(f"Growth over {calls} calls of {trips} trips: {grown:.1f} MiB")


def trace_time(body):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "generated.py"
        path.write_text(f"def f(x, n):\n    total = 0\n{body}    return total\n")
        spec = importlib.util.spec_from_file_location("generated", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        start = time.process_time()
        decorate(module.f).get_concrete_function(np.ones(4), np.int64(2))
        return time.process_time() - start


def long_body(lines):
    return "    if x[1] > total:\n        total += x[0]\n    for v in x:\n        total -= v\n" * (
        lines // 4
    )


def nested(header, depth):
    levels = [f"{'    ' * k}{header}\n{'    ' * (k + 1)}total += 1\n" for k in range(1, depth + 1)]
    return "".join(levels) + f"{'    ' * (depth + 1)}total += x[0]\n"


def growth():
    trace_time(long_body(4))
    pairs = {
        "200 and 2,000 lines": (long_body(200), long_body(2000)),
        "8 and 16 nested loops": [nested("for _ in range(n):", depth) for depth in (8, 16)],
        "8 and 16 nested branches": [nested("if x[0] > total:", depth) for depth in (8, 16)],
    }
    for label, bodies in pairs.items():
        small, large = (median(trace_time(body) for _ in range(3)) for body in bodies)
        print(f"Converting and tracing {label}: {small:.2f} s and {large:.2f} s")


def smoothed(x):
    return np.tanh(x[1:] + x[:-1]).sum()


def records(x):
    found = [0.0]
    for value in x:
        if value > found[-1] / 2:
            found.append(float(value))
    return np.array(found)


def scaling():
    inputs = [np.random.default_rng(0).random(size) for size in (5 * 10**6, 5 * 10**7)]
    for fn in map(decorate, (smoothed, records)):
        small, large = interleaved(*(functools.partial(fn, x) for x in inputs), number=1)
        print(f"Ten times the input of {fn.__name__}: {large / small:.1f} times as long")


SECTIONS = {
    each.__name__: each for each in (call, imports, sorts, first_call, memory, growth, scaling)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - SECTIONS.keys():
        sys.exit(f"unknown: {', '.join(unknown)}. Choose from {', '.join(SECTIONS)}.")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
