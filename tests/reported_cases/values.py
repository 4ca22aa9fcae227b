# ruff: noqa: SIM102, SIM108 (the programs are spelled as users spell them)
"""Types, bounds, aliasing, shapes and floating point."""

import numpy as np

from reported_cases.helpers import floats, ints, outcome

# ---- int: integer width and promotion ----------------------------------------------------


def case_may_refuse_int_python_bigint(jit):
    """A Python int that outgrows 64 bits in a data-dependent loop does not wrap."""

    @jit
    def f(n):
        power = 1
        for _ in range(n[0]):
            power = power * 7
        return power % 1000003

    return f(ints(0)), f(ints(5)), f(ints(40))


def case_int_uint64_with_literal(jit):
    """uint64 plus a Python literal stays uint64 and keeps all its bits."""

    @jit
    def f(x):
        return x[0] + 1

    return f(np.array([2**63 + 2], np.uint64)), f(np.array([4], np.uint64))


def case_int_floor_division_signs_and_zero(jit):
    """Integer // and % round towards minus infinity, and give 0 for a zero divisor."""

    @jit
    def f(a, b):
        return a // b, a % b

    with np.errstate(all="ignore"):
        return f(ints(7, -7, 7, -7), ints(2, 2, -2, -2)), f(ints(7, -7, 0, 1), ints(0, 0, 0, 1))


# ---- unify: types that differ between paths ----------------------------------------------


def case_unify_float32_with_literals(jit):
    """Python float literals do not widen float32 arrays in a branch."""

    @jit
    def f(x):
        if x.sum() > 0:
            return x * 0.1 + 1.0
        return x * 0.3

    return f(np.array([1, 2], np.float32)), f(np.array([-1, -2], np.float32))


def case_unify_zero_literal_accumulator(jit):
    """An accumulator that starts as the literal 0 takes on the float32 of what is added."""

    @jit
    def f(x):
        total = 0
        for v in x:
            if v > 0:
                total = total + v
        return total - x[0]

    return f(np.array([2**24, 1, 1, -5], np.float32)), f(np.array([0.5, -1, 2, 4], np.float32))


def case_may_refuse_unify_ranks(jit):
    """Branches that give different ranks are not broadcast to a common shape."""

    @jit
    def f(x):
        if x[0, 0] > 0:
            y = x.sum(axis=0)
        else:
            y = x * 2.0
        return y

    return f(np.ones((2, 2))), f(-np.ones((2, 2)))


def case_may_refuse_unify_none_or_value(jit):
    """A best-so-far that starts as None is tested afresh each trip and may stay None."""

    @jit
    def f(x):
        best = None
        for v in x:
            if v > 0:
                if best is None or v < best:
                    best = v
        return best

    return f(floats(3, 1, 2)), f(floats(-3, -1, -2))


# ---- bounds: bad indices (inputs are views of padded buffers, so a miss stays harmless) ---


def case_bounds_write_in_loop(jit):
    """A loop that writes past the end keeps its earlier writes, raises, and spills nothing."""

    @jit
    def f(x, n):
        for k in range(n[0]):
            x[k] = k + 1.0
        return n[0]

    seen = []
    for n in (0, 2, 6):
        buffer = np.zeros(12)
        seen.append((outcome(IndexError, f, buffer[:4], ints(n)), buffer))
    return seen


def case_bounds_index_array(jit):
    """One bad entry in an index array raises IndexError instead of being clamped."""

    @jit
    def f(x, picks):
        return x[picks]

    x = np.arange(20.0)[8:12]
    return [outcome(IndexError, f, x, p) for p in (ints(3, 0), ints(0, 6))]


# ---- alias: views and in-place changes ---------------------------------------------------


def case_alias_overlapping_operands(jit):
    """In-place work on overlapping views acts as if the right side were read first."""

    @jit
    def f(v, m):
        if v[0] > 0:
            v[1:] += v[:-1]
            m += m.T
        else:
            v[1:] = v[:-1]

    seen = []
    for first in (-1, 1):
        v, m = floats(first, 2, 3, 4), np.arange(9.0).reshape(3, 3)
        f(v, m)
        seen.append((v, m))
    return seen


def case_alias_same_array_passed_twice(jit):
    """A function first called with separate arrays is still right when both are one array."""

    @jit
    def f(src, dst):
        for k in range(1, len(src)):
            if src[k - 1] > 0:
                dst[k] = src[k - 1] + src[k]

    a, b, both = floats(1, 2, -9, 4), np.zeros(4), floats(1, 2, -9, 4)
    f(a, b)
    f(both, both)
    return a, b, both


def case_alias_results_fresh_or_shared(jit):
    """A newly built result is fresh on every call; a returned slice shares the argument."""

    @jit
    def f(x):
        return np.zeros(2), x[1:]

    x = floats(1, 2, 3)
    fresh, view = f(x)
    fresh[0], view[0] = 99.0, -7.0
    return f(x)[0], x


def case_alias_mutating_methods_and_out(jit):
    """sort(), fill() and a ufunc's out argument change the arrays they are given."""

    @jit
    def f(x, out):
        if x[0] > x[-1]:
            x.sort()
            np.multiply(x, 2.0, out)
        else:
            out.fill(-1.0)

    seen = []
    for x in (floats(3, 1, 2), floats(1, 5, 2)):
        out = np.zeros(3)
        f(x, out)
        seen.append((x, out))
    return seen


# ---- shape: sizes that depend on the data ------------------------------------------------


def case_shape_boolean_mask(jit):
    """A boolean mask may select a different number of items, or none, on each call."""

    @jit
    def f(x):
        kept = x[x > 0]
        if len(kept) == 0:
            return kept
        return kept - kept.mean()

    return f(floats(1, -2, 3)), f(floats(-1, -2, -3)), f(floats(1, 2, 6))


def case_shape_grows_in_loop(jit):
    """An array can grow in a data-dependent loop without any shape annotation."""

    @jit
    def f(x):
        while x[-1] < 20:
            x = np.concatenate((x, x[-1:] + x[-2:-1]))
        return x

    return f(floats(1, 2)), f(floats(1, 50))


def case_shape_slice_bounds_from_data(jit):
    """Slice bounds taken from data clip at the ends and may give an empty slice."""

    @jit
    def f(x, span):
        return x[span[0] : span[1]] * 2.0

    x = np.arange(5.0)
    return [f(x, ints(*span)) for span in ((1, 3), (3, 99), (4, 2), (-2, 5))]


def case_shape_changes_between_calls(jit):
    """One function serves inputs of different length, rank, layout and dtype."""

    @jit
    def f(x):
        if x.sum() > 0:
            return x.ravel() * x.shape[0]
        return x.ravel()

    m = np.arange(6.0).reshape(2, 3)
    return [
        f(x) for x in (floats(1, 2), floats(-1, -2, -3), floats(), m, m.T, m[:, ::-2], ints(1, 2))
    ]


# ---- float: floating-point results -------------------------------------------------------


def case_float_no_algebraic_shortcuts(jit):
    """Overflow and absorption are not simplified away as if the numbers were reals."""

    @jit
    def f(x):
        return np.log(np.exp(x)), np.sqrt(x * x), (x + 1e17) - 1e17

    with np.errstate(all="ignore"):
        return f(floats(0, 800, 1e200))


def case_float_nan_and_inf_in_branches(jit):
    """Scalar division by zero gives inf or NaN, and NaN fails both < and >=."""

    @jit
    def f(x):
        ratio = x[0] / x[1]
        if ratio < 1.0:
            y = x + 1.0
        elif ratio >= 1.0:
            y = x + 2.0
        else:
            y = x + 3.0
        return y

    with np.errstate(all="ignore"):
        return f(floats(1, 2)), f(floats(np.nan, 2)), f(floats(1, 0)), f(floats(0, 0))


# ---- api: NumPy coverage -----------------------------------------------------------------


def case_may_refuse_api_masked_array(jit):
    """An ndarray subclass is not treated as its raw data, even after a plain-array call."""

    @jit
    def f(x):
        return x.sum()

    return f(floats(1, 1000, 2)), f(np.ma.array(floats(1, 1000, 2), mask=[False, True, False]))
