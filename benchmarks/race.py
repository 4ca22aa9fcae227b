"""Races unmodified programs under autograph beside NumPy and hand ports to Numba and JAX.

    python benchmarks/race.py [--kernels] [--no-peers] [--chart FILE.svg] [NAME_OR_FAMILY ...]

Each contender has a process of its own, and they take turns, so that drift in the machine's speed
hits all alike. A time is the median over rounds of the best call in a short burst. autograph
starts with an empty cache of machine code. Run nothing else meanwhile.
"""

import argparse
import importlib
import multiprocessing
import os
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import chart

ROUNDS, BURST_SECONDS = 5, 0.08
PEERS = ("numba", "jax")


@dataclass
class Run:
    first_call: float
    times: list[float] = field(default_factory=list)

    @property
    def time(self):
        return median(self.times)

    @property
    def compile_time(self):
        return max(self.first_call - self.time, 0)


def contender(who, name, plain):
    if who == "numpy":
        return plain
    if who == "autograph":
        return importlib.import_module("autograph").function(plain)
    port = importlib.import_module(f"ports.with_{who}").PORTS[name]
    if who == "numba":
        return port
    fetch = importlib.import_module("jax").device_get
    return lambda *args: fetch(port(*args))


def timed(fn, args):
    start = time.perf_counter()
    result = fn(*args)
    return time.perf_counter() - start, result


def check(got, want):
    for mine, theirs in zip(*(r if type(r) is tuple else [r] for r in (got, want)), strict=True):
        theirs = np.asarray(theirs)
        tolerance = 1e-3 if theirs.dtype == np.float32 else 1e-6
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) * tolerance
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=scale)


def serve(suite, name, who, pipe):
    _, plain, make_args = importlib.import_module(suite).WORKLOADS[name]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["AUTOGRAPH_CACHE_DIR"] = cache
        fn = contender(who, name, plain)
        seconds, result = timed(fn, make_args())
        if who == "autograph":
            check(result, plain(*make_args()))
        pipe.send(seconds)
        while pipe.recv():
            times, deadline = [], time.perf_counter() + BURST_SECONDS
            while time.perf_counter() < deadline:
                times.append(timed(fn, make_args())[0])
            pipe.send(min(times))


def race(suite, name, contenders):
    context = multiprocessing.get_context("spawn")
    runs, pipes, workers = {}, {}, []
    for who in contenders:
        pipes[who], far = context.Pipe()
        workers.append(context.Process(target=serve, args=(suite, name, who, far), daemon=True))
        workers[-1].start()
        far.close()
        runs[who] = Run(pipes[who].recv())
    for _ in range(ROUNDS):
        for who, pipe in pipes.items():
            time.sleep(0.1)  # The last contender's threads may still be spinning.
            pipe.send(True)
            runs[who].times.append(pipe.recv())
    for pipe, worker in zip(pipes.values(), workers, strict=True):
        pipe.send(False)
        worker.join()
    return runs


def speedup(runs, rivals):
    return min(runs[who].time for who in rivals) / runs["autograph"].time


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def summarize(results, families, rivals, label):
    by_family = {
        family: geometric_mean(
            speedup(results[n], rivals) for n in results if families[n] == family
        )
        for family in dict.fromkeys(families[name] for name in results)
    }
    overall = geometric_mean(speedup(runs, rivals) for runs in results.values())
    parts = ", ".join(f"{family} {ratio:.2f}x" for family, ratio in by_family.items())
    print(f"Against {label}: {overall:.2f}x ({parts}).")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="programs or families; by default all")
    parser.add_argument(
        "--kernels", action="store_true", help="race kernels.py, which has no ports"
    )
    parser.add_argument("--no-peers", action="store_true", help="leave out Numba and JAX")
    parser.add_argument("--chart", type=Path, help="also draw the results")
    options = parser.parse_args()
    suite = "kernels" if options.kernels else "workloads"
    peers = () if options.no_peers or options.kernels else PEERS
    families = {name: row[0] for name, row in importlib.import_module(suite).WORKLOADS.items()}
    if unknown := set(options.names) - {*families, *families.values()}:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(families)}.")

    contenders = ("autograph", "numpy", *peers)
    rivals = {"NumPy": ["numpy"]} | ({"the faster port": peers} if peers else {})
    columns = ["Program", *(f"{who} ms" for who in contenders), *(f"vs {who}" for who in rivals)]
    print_row(*columns)
    print_row(*["-"] * len(columns))
    results = {}
    for name, family in families.items():
        if not options.names or {name, family} & set(options.names):
            runs = results[name] = race(suite, name, contenders)
            ratios = (f"{speedup(runs, who):.2f}x" for who in rivals.values())
            print_row(name, *(f"{run.time * 1e3:.3g}" for run in runs.values()), *ratios)
    print()
    for label, who in rivals.items():
        summarize(results, families, who, label)
    for who in ("autograph", *peers):
        seconds = median(runs[who].compile_time for runs in results.values())
        print(f"Median compile time of {who}: {seconds:.2f} s.")
    if options.chart:
        gains = {
            name: {who: runs["numpy"].time / runs[who].time for who in ("autograph", *peers)}
            for name, runs in results.items()
        }
        options.chart.write_text(chart.bars(gains, "Speed relative to plain NumPy"))


if __name__ == "__main__":
    main()
