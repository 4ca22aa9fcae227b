"""Races unmodified programs under backend="xla" beside hand ports to JAX, and beside CuPy.

    python benchmarks/accelerator.py [--large] [--transfers] [NAME_OR_FAMILY ...]

It runs on JAX's default device. On a GPU it races the fused and blas families at larger sizes, and
CuPy joins in if it is installed. Arrays start and end on the device, unless --transfers is given.
A time is the median over rounds of the best call in a short burst. Run nothing else meanwhile.
"""

import argparse
import functools
import importlib
import importlib.util
import time
from statistics import geometric_mean, median

import jax
import numpy as np

import autograph
import workloads
from ports.with_jax import PORTS
from race import BURST_SECONDS, ROUNDS, check, print_row, timed


def _tiled(*repeats):
    """Makes the leading arguments larger, each by np.tile."""

    def enlarge(args):
        return (*map(np.tile, args, repeats), *args[len(repeats) :])

    return enlarge


def _more_bodies(args):
    positions, velocities, masses, *rest = _tiled((8, 1), (8, 1), 8)(args)
    return np.random.default_rng(0).normal(size=positions.shape), velocities, masses / 8, *rest


def _larger_system(args):
    matrix, vector = args
    return np.kron(np.eye(4), matrix), np.tile(vector, 4)


LARGER = {
    "black_scholes": _tiled(*[16] * 5),
    "heat_steady_state": _tiled((5, 5), (5, 5)),
    "norm_gelu_softmax": _tiled((8, 1, 1), (8, 1, 1)),
    "nbody": _more_bodies,
    "train_mlp": lambda args: (*_tiled((16, 1), 16)(args[:-1]), 16 * args[-1]),
    "conjugate_gradient": _larger_system,
    "kmeans": _tiled((16, 1)),
    "attention_block": _tiled((4, 4, 1)),
}


def moved(args, move):
    return jax.tree.map(lambda leaf: move(leaf) if isinstance(leaf, np.ndarray) else leaf, args)


def on_jax(fn, args, transfers):
    if transfers:
        return lambda: jax.device_get(fn(*args))
    args = moved(args, jax.device_put)
    return lambda: jax.block_until_ready(fn(*args))


def on_cupy(name, args, transfers):
    """The workload itself, from a copy of its module in which `np` is CuPy."""
    cupy = importlib.import_module("cupy")
    module = importlib.util.module_from_spec(workloads.__spec__)
    workloads.__spec__.loader.exec_module(module)
    module.np = cupy
    resident = None if transfers else moved(args, cupy.asarray)

    def run():
        result = getattr(module, name)(*(resident or moved(args, cupy.asarray)))
        cupy.cuda.Device().synchronize()
        return jax.tree.map(cupy.asnumpy, result) if transfers else result

    return run


def race(contenders):
    """The contenders take turns, so that drift in the machine's speed hits all alike."""
    rounds = {who: [] for who in contenders}
    for _ in range(ROUNDS):
        for who, run in contenders.items():
            times, deadline = [], time.perf_counter() + BURST_SECONDS
            while time.perf_counter() < deadline:
                times.append(timed(run, ())[0])
            rounds[who].append(min(times))
    return {who: median(times) for who, times in rounds.items()}


def measure(name, large, transfers, with_cupy):
    _, plain, make_args = workloads.WORKLOADS[name]
    args = LARGER[name](make_args()) if large and name in LARGER else make_args()
    make = functools.partial(on_jax, args=args, transfers=transfers)
    contenders = {
        "autograph": make(autograph.function(plain, backend="xla")),
        "jax": make(PORTS[name]),
    }
    if with_cupy and name in LARGER:
        contenders["cupy"] = on_cupy(name, args, transfers)
    results = {who: run() for who, run in contenders.items()}
    check(jax.device_get(results["autograph"]), jax.device_get(results["jax"]))
    return race(contenders)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="programs or families")
    parser.add_argument("--large", action="store_true", help="use the GPU's sizes on any device")
    parser.add_argument("--transfers", action="store_true", help="pass and return NumPy arrays")
    options = parser.parse_args()
    families = {name: row[0] for name, row in workloads.WORKLOADS.items()}
    if unknown := set(options.names) - {*families, *families.values()}:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(families)}.")
    device = jax.devices()[0]
    on_gpu = device.platform == "gpu"
    with_cupy = on_gpu and importlib.util.find_spec("cupy") is not None
    chosen = set(options.names or (LARGER if on_gpu else families))

    print(f"Device: {device.device_kind}, JAX {jax.__version__}\n")
    rivals = ["autograph", "jax", *["cupy"] * with_cupy]
    print_row("Program", *(f"{who} ms" for who in rivals), "time against the port")
    print_row(*["-"] * (len(rivals) + 2))
    ratios = []
    for name in (name for name, family in families.items() if {name, family} & chosen):
        try:
            times = measure(name, options.large or on_gpu, options.transfers, with_cupy)
        except autograph.AutographError as refusal:
            reason = str(refusal).splitlines()[0].partition(": ")[2]
            print_row(name, *[""] * len(rivals), f"refused: {reason}")
            continue
        ratios.append(times["autograph"] / times["jax"])
        cells = (f"{times[who] * 1e3:.3g}" if who in times else "" for who in rivals)
        print_row(name, *cells, f"{ratios[-1]:.2f}x")
    if ratios:
        print(f"\n{len(ratios)} ran, in {geometric_mean(ratios):.2f}x the time of the ports.")


if __name__ == "__main__":
    main()
