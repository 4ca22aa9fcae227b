"""Times one compute-bound job on one single-threaded Dask worker, and then on two.

The target is a speed-up of 1.7. Run it on a machine with two idle cores.
"""

import time

import numpy as np
from distributed import Client, LocalCluster

import autograph

TARGET = 1.7
RATES = np.linspace(3.6, 4.0, 2000)
STEPS = 400_000
REPEATS = 3


def lyapunov_exponents(rates, steps):
    """How fast nearby orbits of the logistic map part, for each growth rate."""
    exponents = np.empty_like(rates)
    for place, rate in enumerate(rates):
        x, total = 0.4, 0.0
        for _ in range(steps):
            x = rate * x * (1 - x)
            total += np.log(abs(rate * (1 - 2 * x)))
        exponents[place] = total / steps
    return exponents


def measure(workers):
    """The best time of the job once it is compiled, and its result."""
    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        job = autograph.distribute(lyapunov_exponents, client=client)
        job(RATES[:16], STEPS)
        times = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            result = job(RATES, STEPS)
            times.append(time.perf_counter() - start)
    return min(times), result


def main():
    (one, alone), (two, shared) = measure(1), measure(2)
    np.testing.assert_array_equal(shared, alone)
    print(f"one worker   {one:6.2f} s")
    print(f"two workers  {two:6.2f} s")
    print(f"speed-up     {one / two:6.2f}   (target {TARGET})")


if __name__ == "__main__":
    main()
