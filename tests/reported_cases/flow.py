"""Unbound names, exceptions and control flow."""

import numpy as np

from reported_cases.helpers import floats, ints, outcome


class Negative(Exception):
    pass


# ---- unbound: names that a path never set ------------------------------------------------


def case_unbound_set_in_one_branch(jit):
    """A name set in one branch works on that path and raises on the other."""

    @jit
    def f(x):
        if x[0] > 0:
            y = x[0] * 2.0
        return y

    return [outcome(UnboundLocalError, f, x) for x in (floats(4), floats(-4))]


# ---- raise: exceptions -------------------------------------------------------------------


def case_raise_only_for_bad_data(jit):
    """A raise under a data test fires only for bad data, and later calls still work."""

    @jit
    def f(x):
        if x.min() < 0:
            raise Negative("negative input")
        return np.sqrt(x)

    return [outcome(Negative, f, x) for x in (floats(4, 9), floats(4, -9), floats(1, 16))]


def case_may_refuse_raise_caught_inside(jit):
    """try/except catches an error that depends on the data, and only when it occurs."""

    @jit
    def f(x):
        y = x
        try:
            if x.min() < 0:
                raise ValueError("negative")
            y = x * 2.0
        except Exception:
            y = x * 0.0
        return y

    return f(floats(1, 2)), f(floats(-1, 2))


def case_raise_follows_errstate(jit):
    """The caller's np.errstate decides whether division by zero gives inf or raises."""

    @jit
    def f(a, b):
        return a / b

    with np.errstate(divide="ignore"):
        quiet = f(floats(1, -1), floats(0, 0))
    with np.errstate(divide="raise"):
        return quiet, outcome(FloatingPointError, f, floats(1, -1), floats(0, 2))


# ---- flow: control-flow semantics --------------------------------------------------------


def case_flow_break_continue_in_python_loop(jit):
    """Data-dependent break and continue work in a loop over a plain tuple."""

    @jit
    def f(x):
        for step in (1.0, 2.0, 4.0, 8.0):
            if x[0] == step:
                continue
            x = x + step
            if x.sum() > 10:
                break
        return x

    return f(floats(1, 0)), f(floats(-50, 0)), f(floats(20, 0))


def case_flow_loop_else(jit):
    """A loop's else runs after exhaustion or zero trips, and not after break."""

    @jit
    def f(x, n):
        found = x[0] * 0.0
        for k in range(n[0]):
            if x[k] < 0:
                found = x[k]
                break
        else:
            found = found + 100.0
        return found

    return f(floats(1, -2, 3), ints(3)), f(floats(1, 2, 3), ints(3)), f(floats(-1, 2, 3), ints(0))


def case_flow_flag_tested_with_is(jit):
    """A Python bool carried through a data-dependent loop still satisfies `is False`."""

    @jit
    def f(x):
        inside = False
        runs = x[0] * 0.0
        for v in x:
            if v > 0:
                if inside is False:
                    runs = runs + 1.0
                inside = True
            else:
                inside = False
        return runs

    return f(floats(1, 1, -1, 1)), f(floats(-1, -1, -1, -1))


def case_flow_short_circuit(jit):
    """`and` does not evaluate a guarded index, and `or` returns an operand, not a bool."""

    @jit
    def f(x):
        k = 0
        while k < len(x) and x[k] > 0:
            k += 1
        return k, x[0] or x[1]

    return f(floats(3, 2, 1)), f(floats(3, -2, 1)), f(floats(0, 5, 1))
