"""Programs on exits, exceptions, unbound names and types that differ between paths."""

import cmath
import contextlib
import math

import numpy as np

from python_programs.registry import program

OPTIONS = {"scale": 2.0, "names": ("a", "b")}


class Tally:
    def __init__(self):
        self.entered = self.failed = 0

    def __enter__(self):
        self.entered += 1
        return self

    def __exit__(self, kind, error, traceback):
        if kind is not None:
            self.failed += 1
        return kind is IndexError


class TooLarge(ValueError):
    def __init__(self, value):
        super().__init__(f"{value} is too large")
        self.value = value


@program
def early_returns_of_unlike_types(x):
    if len(x) == 0:
        return None
    for i, v in enumerate(x):
        if v < -2:
            return "low", i
        if v > 4:
            return {"at": i, "value": v}
    return x.sum()


@program
def ints_beyond_64_bits(x):
    product = 1
    for v in x:
        product *= int(v) + 2**40
    return product


@program
def exceptions_as_objects(x):
    try:
        try:
            OPTIONS["missing"]
        except KeyError as error:
            error.add_note("noted")
            raise ValueError("outer")  # noqa: B904
    except ValueError as error:
        return error.__context__.__notes__


@program
def recursion_on_a_size(x):
    def pairwise(part):
        if len(part) <= 1:
            return part.sum()
        half = len(part) // 2
        return pairwise(part[:half]) + pairwise(part[half:])

    return pairwise(x)


@program
def exceptions_caught_at_run_time(x):
    total, errors = 0.0, []
    for i in range(5):
        try:
            total += 1
            total += 1 / float(x[i])
        except IndexError:
            errors.append("index")
            break
        except ZeroDivisionError as error:
            errors.append(type(error).__name__)
            continue
        else:
            total += 10
        finally:
            total += 100
    return total, errors


@program
def exceptions_with_state(x):
    try:
        for v in x:
            if v > 4:
                raise TooLarge(v)
    except TooLarge as error:
        return error.value, str(error)
    try:
        return OPTIONS["missing"]
    except KeyError:
        return "default"


@program
def exceptions_raised_again(x):
    try:
        try:
            x[0] += 1
            return math.sqrt(x[3])
        except ValueError as error:
            raise ArithmeticError("negative") from error
        except IndexError:
            x[:] = 0
            raise
    finally:
        print("left", len(x))


@program
def context_managers(x):
    tally, value = Tally(), -1.0
    for i in range(4):
        with tally:
            value = x[i]
    with contextlib.suppress(ZeroDivisionError):
        value = 1 / len(x)
    return tally.entered, tally.failed, value


@program
def assertions(x):
    assert len(x) > 0, f"empty: {x.shape}"
    assert x[0] > 0
    return x[0]


@program
def deletion_and_unbound_names(x):
    for v in x:
        last = v
    if last > 0:
        del last
    return last


@program
def python_numbers(x):
    n, t = len(x), float(x.sum())
    return (
        divmod(n - 3, 2),
        pow(n, 2, 5),
        2**n,
        2 ** (n - 2),
        round(t / 3, 2),
        n / 2,
        complex(t, n).conjugate(),
        math.hypot(t, n) + math.comb(n, 2) + math.fsum(x),
        cmath.exp(1j * t),
        n.bit_length(),
        t.is_integer(),
        sum(0.1 for _ in x),
        isinstance(n, int),
        type(t) is float,
        isinstance(x.sum(), float),
    )


@program
def tuples_compare_and_grow(x):
    best, path = (math.inf, -1), ()
    for i, v in enumerate(x):
        if (v, i) < best:
            best = (v, i)
            path += (i,)
    return best, path, x.shape == (4,), x.shape + (1,) * 2


@program
def rank_changes_in_loop(x):
    y = x.sum()
    for _ in range(len(x)):
        y = np.stack([y, y + 1])
    return y


@program
def swapped_buffers(x):
    old, new = x, x * 0
    for _ in range(3):
        new[:] = old + 1
        old, new = new, old
    return old is x, new is x, old


@program
def axes_from_counters(x):
    cube = np.ones((2, 3, len(x))) * x
    index = [slice(None)] * cube.ndim
    index[1] = 0
    return [cube.sum(axis=k).shape for k in range(cube.ndim)], cube[tuple(index)]


@program
def while_over_python_structure(x):
    pending, total = [(2, x)], 0.0
    while pending:
        depth, part = pending.pop()
        total += part.sum()
        if depth:
            pending += [(depth - 1, part[::2]), (depth - 1, part[1::2])]
    return total


@program
def imports_inside(x):
    import statistics
    from math import tau as turn

    return statistics.fmean([*x, turn])
