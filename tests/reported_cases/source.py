
"""Source that is hard to read or rewrite. The odd layout is deliberate: do not format it."""

import functools

import numpy as np

from reported_cases.helpers import floats


def case_source_odd_layout(jit):
    """Backslashes, a column-0 comment and a column-0 string do not disturb a nested def."""
    @jit
    def f(x):
        label = """ab
  cd\
ef"""
# a comment at the left margin
        if x.sum() > 0 and \
x[0] > 0:
            x = x + len(label)
        return x
    return f(floats(1, 2)), f(floats(-1, 2))


def case_source_two_lambdas_on_one_line(jit):
    """Two lambdas with one signature on one line each keep their own body."""
    f, g = jit(lambda x: x + 1 if x[0] > 0 else x), jit(lambda x: x * 5 if x[0] > 0 else -x)
    return f(floats(2)), g(floats(2)), f(floats(-2)), g(floats(-2))


def case_source_under_wraps_decorator(jit):
    """A functools.wraps decorator beneath the compiler is applied exactly once."""
    def plus_hundred(inner):
        @functools.wraps(inner)
        def outer(x):
            return inner(x) + 100.0
        return outer

    @jit
    @plus_hundred
    def f(x):
        if x.sum() < 0:
            x = -x
        return x
    return f(floats(1, 2)), f(floats(-3, -4))


def case_source_match_statement(jit):
    """A match on a Python value can hold data-dependent branches and a capture pattern."""
    @jit
    def f(x, mode):
        match mode:
            case 0:
                if x.max() > 1:
                    x = x / x.max()
            case amount:
                x = x + amount
        return x
    return f(floats(2, 4), 0), f(floats(0.5, 0.25), 0), f(floats(2, 4), 3)


def case_source_walrus_and_chained_comparison(jit):
    """A name bound by := inside a chained loop test has its last value after the loop."""
    @jit
    def f(x):
        while 1.0 < (size := np.abs(x).sum()) <= 100.0:
            x = x * 0.5
        return x, size
    return f(floats(6, 2)), f(floats(0.25, 0.25)), f(floats(500, 1))
