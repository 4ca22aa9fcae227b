# ruff: noqa: F811 (the programs are spelled as users spell them)
"""Captured state, effects and random streams."""

import contextlib
import io
import random

import numpy as np

from reported_cases.helpers import floats, ints

GAIN = 2.0
TABLE = np.array([1.0, 2.0, 3.0])
SEEN = []


# ---- stale: captured state and cache keys ------------------------------------------------


def case_stale_global_rebound(jit):
    """A module global rebound between calls is read afresh."""
    global GAIN
    GAIN = 2.0

    @jit
    def f(x):
        return x * GAIN

    first = f(floats(1, 2))
    GAIN = 5.0
    return first, f(floats(1, 2))


def case_stale_global_array_edited(jit):
    """A global array edited in place is read afresh, also where it decides a branch."""
    TABLE[:] = (1.0, 2.0, 3.0)

    @jit
    def f(x):
        if TABLE.sum() > 0:
            return x + TABLE * 2.0
        return x - 1.0

    seen = [f(floats(1, 1, 1))]
    TABLE[0] = 40.0
    seen.append(f(floats(1, 1, 1)))
    TABLE[0] = -40.0
    seen.append(f(floats(1, 1, 1)))
    return seen


def case_stale_attribute_of_argument(jit):
    """Attributes of an object argument, changed between calls, are read afresh."""

    class Settings:
        pass

    settings = Settings()
    settings.rate, settings.bias = 0.5, floats(1, 1)

    @jit
    def f(cfg, x):
        return x * cfg.rate + cfg.bias

    seen = [f(settings, floats(2, 4))]
    settings.rate = 3.0
    seen.append(f(settings, floats(2, 4)))
    settings.bias[1] = -9.0
    seen.append(f(settings, floats(2, 4)))
    return seen


def case_stale_helper_redefined(jit):
    """Redefining a called helper (a re-run notebook cell) takes effect at the next call."""

    def helper(x):
        return x + 1.0

    @jit
    def f(x):
        return helper(x) * 2.0

    first = f(floats(1, 2))

    def helper(x):
        return x - 50.0

    return first, f(floats(1, 2))


def case_stale_sibling_closures(jit):
    """Closures that share one code object do not share captured values or defaults."""

    def make(step, start):
        @jit
        def f(x, offset=start):
            if x[0] > 0:
                x = x + step
            return x + offset

        return f

    f, g = make(1.0, 10.0), make(2.0, 20.0)
    return f(floats(1)), g(floats(1)), f(floats(-1)), g(floats(-1))


# ---- effect: Python side effects ---------------------------------------------------------


def case_effect_print_in_loop(jit):
    """print runs once per trip, on every call, in order, showing real values."""

    @jit
    def f(n):
        print("begin")
        k = n[0]
        while k > 0:
            print("left", k)
            k = k - 1
        return k

    out = io.StringIO()
    with contextlib.redirect_stdout(out):
        results = f(ints(2)), f(ints(0)), f(ints(1))
    return results, out.getvalue()


def case_effect_hidden_in_helper(jit):
    """A nonlocal changed by a helper inside a data-dependent loop counts every trip."""

    @jit
    def f(x):
        trips = 0

        def tick():
            nonlocal trips
            trips += 1

        while x.sum() > 1.0:
            x = x * 0.5
            tick()
        return x, trips

    return f(floats(8, 8)), f(floats(0.25, 0.25))


def case_effect_only_in_taken_branch(jit):
    """Appending a constant to a local list happens only in the branch that is taken."""

    @jit
    def f(x):
        marks = [0.0]
        if x.sum() > 0:
            marks.append(1.0)
        else:
            marks.append(20.0)
        return x + sum(marks)

    return f(floats(1, 2)), f(floats(-1, -2))


def case_may_refuse_effect_append_to_global_list(jit):
    """Values appended to a global list are real numbers, one for each trip of each call."""
    SEEN.clear()

    @jit
    def f(x):
        while x[0] > 1.0:
            x = x / 2.0
            SEEN.append(x[0])
        return x

    results = f(floats(8)), f(floats(1)), f(floats(3))
    return results, len(SEEN), list(SEEN)


# ---- rng: random streams -----------------------------------------------------------------


def case_rng_global_numpy_stream(jit):
    """np.random follows the caller's seed, draws anew each call and advances the stream."""

    @jit
    def f(x):
        return x + np.random.standard_normal(2)

    saved = np.random.get_state()
    try:
        np.random.seed(11)
        seen = [f(floats(0, 0)), f(floats(0, 0)), np.random.random()]
        np.random.seed(11)
        return seen, f(floats(0, 0))
    finally:
        np.random.set_state(saved)


def case_may_refuse_rng_stdlib(jit):
    """random.random() is not frozen into the graph as a constant."""

    @jit
    def f(x):
        return x + random.random()

    saved = random.getstate()
    try:
        random.seed(3)
        return f(floats(0)), f(floats(0)), random.random()
    finally:
        random.setstate(saved)
