"""Fits the rates of a predator-prey model to noisy counts, through an adaptive solver.

The solver is a `while` loop whose trips depend on the rates, and it writes its results in place.
SciPy's optimiser gets the value and the gradient from one call.
"""

import itertools

import numpy as np
from scipy.optimize import minimize

import autograph

TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])
START = np.array([1.0, 1.0])
TIMES = np.linspace(0, 6, 31)


def growth(state, rates):
    prey, predators = state
    births, hunting, deaths, feeding = rates
    return np.array([prey * (births - hunting * predators), predators * (feeding * prey - deaths)])


def solve(rates, tolerance=1e-7):
    """The Bogacki-Shampine method, with the step size set by its estimate of the error."""
    path = np.empty((len(TIMES), 2))
    path[0] = state = START
    time, wanted = TIMES[0], 0.01
    for stop in range(1, len(TIMES)):
        while time < TIMES[stop] - 1e-12:
            step = min(wanted, TIMES[stop] - time)
            k1 = growth(state, rates)
            k2 = growth(state + step / 2 * k1, rates)
            k3 = growth(state + step * 3 / 4 * k2, rates)
            proposal = state + step * (2 * k1 + 3 * k2 + 4 * k3) / 9
            k4 = growth(proposal, rates)
            error = np.abs(step * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72).max() / tolerance
            if error <= 1:
                state, time = proposal, time + step
            wanted = step * min(4.0, max(0.2, 0.9 * (error + 1e-9) ** (-1 / 3)))
        path[stop] = state
    return path


def misfit(rates, counts):
    return np.mean((np.log(solve(rates)) - np.log(counts)) ** 2)


def main():
    noise = np.random.default_rng(0).normal(0, 0.02, (len(TIMES), 2))
    counts = solve(TRUE_RATES) * np.exp(noise)
    iterations = itertools.count(1)

    def report(intermediate_result):
        rates = np.array2string(intermediate_result.x, precision=3, floatmode="fixed")
        print(f"iteration {next(iterations):2}  misfit {intermediate_result.fun:.6f}  {rates}")

    fit = minimize(
        autograph.value_and_grad(misfit),
        np.array([1.2, 0.8, 2.5, 1.3]),
        args=(counts,),
        jac=True,
        bounds=[(0.5, 5)] * 4,
        callback=report,
    )
    print(f"fitted {fit.x.round(3)}, true {TRUE_RATES}")
    return fit.x


if __name__ == "__main__":
    main()
