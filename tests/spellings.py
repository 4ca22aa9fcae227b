"""Runs one line of NumPy plainly and decorated, and compares all that can be seen of the two.

Each line is run at several sizes, so the first trace has known sizes and the next has unknown ones,
which then turn out to be 1 and 0. Run this file for the shares of the whole sweep.
"""

import ast
import copy
import functools
import importlib.util
import itertools
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import autograph
from autograph_runtime.ops import Reach

SIZES = ((4, 3, 2), (5, 4, 1), (3, 5, 2), (1, 1, 0), (0, 2, 1))
_HEADER = """
import cmath
import math
import numpy as np
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
"""
_FOLDER = tempfile.TemporaryDirectory()
_NUMBERS = itertools.count()


def _read_only(array):
    array.flags.writeable = False
    return array


@functools.cache
def _makers(rows, columns, k):
    """What each name in a spelling holds."""
    data = np.random.default_rng(rows)
    v, w = data.uniform(0.1, 0.9, (2, rows))
    A, B = data.uniform(0.1, 0.9, (2, rows, columns))
    i, j = data.integers(0, max(rows, 1), (2, rows))
    return {
        **{"v": v.copy, "w": w.copy, "A": A.copy, "B": B.copy, "i": i.copy, "j": j.copy},
        "f": lambda: v.astype("f4"),
        "h": lambda: v.astype("f2"),
        "b": lambda: v > 0.4,
        "M": lambda: A > 0.4,
        "I": lambda: (A * rows).astype(int),
        "u": lambda: (j + 1).astype(np.uint8),
        "z": lambda: v + 1j * w,
        "c": lambda: (w - 1j).astype("c8"),
        "k": lambda: k,
        "t": lambda: 1 / (rows + 2),
        "n": lambda: np.int64(k),
        "s": lambda: np.float64(0.3 + rows / 17),
        "o": lambda: np.array(0.25 + rows),
        "S": lambda: A @ A.T + np.eye(rows),
        "T": lambda: np.stack([A, B]),
        "F": lambda: A.copy("F"),
        "X": lambda: np.repeat(B, 2, axis=1)[:, ::2],
        "R": lambda: B.copy()[::-1],
        "E": lambda: v.astype(v.dtype.newbyteorder()),
        "D": lambda: _read_only(v.copy()),
        "N": lambda: np.where(np.arange(rows) == 1, np.nan, v),
        "P": lambda: np.array(list(zip(i, w, strict=True)), [("n", "i8"), ("x", "f8")]),
        "W": lambda: np.datetime64("2024-02-27") + i,
        "U": lambda: np.array(["a", "bc", "", "d", "a"])[:rows],
        "rng": lambda: np.random.default_rng(1),
        "old": lambda: np.random.RandomState(1),
        "std": lambda: random.Random(1),
    }


def arguments(names, sizes=SIZES[0]):
    return [_makers(*sizes)[name]() for name in names]


def listed():
    """Each spelling in the sweep, and whether its result may be opaque."""
    for line in (Path(__file__).parent / "numpy_api" / "spellings.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            for spelling in line.removeprefix("host: ").split(" | "):
                yield spelling, line.startswith("host: ")


def ufunc_spelling(name):
    ufunc = getattr(np, name)
    takes_floats = any(loop.startswith("d") for loop in ufunc.types)
    operands = {"ldexp": "vi", "isnat": "W"}.get(name) or ("vw" if takes_floats else "ij")
    return f"np.{name}({', '.join(operands[: ufunc.nin])})"


def as_function(spelling, parameters=None):
    """A function, in a file of its own, that returns the value of the last statement."""
    statements = ast.parse(spelling).body
    if parameters is None:
        used = {node.id for node in ast.walk(ast.parse(spelling)) if isinstance(node, ast.Name)}
        parameters = [name for name in _makers(*SIZES[0]) if name in used]
    lines = [ast.unparse(statement) for statement in statements]
    if isinstance(statements[-1], ast.Expr):
        lines[-1] = f"return {lines[-1]}"
    path = Path(_FOLDER.name, f"spelling_{next(_NUMBERS)}.py")
    path.write_text(
        f"{_HEADER}\ndef spelled({', '.join(parameters)}):\n    " + "\n    ".join(lines)
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.spelled, parameters


def _outcome(function, args):
    try:
        return function(*args)
    except autograph.AutographError:
        raise
    except Exception as error:
        return type(error)


def _layout(array):
    """The long axes by falling stride, and what else can be seen of the memory."""
    if not array.size:
        return array.flags.writeable
    long_axes = [axis for axis in range(array.ndim) if array.shape[axis] > 1]
    order = sorted(long_axes, key=lambda axis: -abs(array.strides[axis]))
    return order, array.flags.c_contiguous, array.flags.f_contiguous, array.flags.writeable


def _assert_same(got, expected, got_args, expected_args):
    assert type(got) is type(expected), f"{got!r} is not {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            _assert_same(*pair, got_args, expected_args)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        _assert_same_items(np.asarray(got), np.asarray(expected))
    elif isinstance(expected, np.random.Generator | np.random.RandomState | random.Random):
        assert copy.deepcopy(got).random() == copy.deepcopy(expected).random(), "another stream"
    else:
        assert got == expected, f"{got!r} is not {expected!r}"
    if isinstance(expected, np.ndarray):
        assert _layout(got) == _layout(expected), f"{_layout(got)} is not {_layout(expected)}"
        for ours, theirs in zip(got_args, expected_args, strict=True):
            if isinstance(theirs, np.ndarray):
                shares = np.shares_memory(expected, theirs)
                assert np.shares_memory(got, ours) == shares, f"shares memory: expected {shares}"


def _assert_same_items(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), f"{got!r}, {expected!r}"
    if got.tobytes() == expected.tobytes():
        return
    if expected.dtype.kind in "fc":
        tolerance = 16 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, expected)


def assert_same_call(plain, decorated, make_args):
    expected_args, got_args = make_args(), make_args()
    with warnings.catch_warnings(action="ignore"):
        expected, got = _outcome(plain, expected_args), _outcome(decorated, got_args)
        _assert_same([got, *got_args], [expected, *expected_args], got_args, expected_args)
    return expected


def has_opaque_step(graph):
    return any(node.attrs.get("reach") is Reach.ANYTHING for node in graph.walk())


def check(spelling, backend="numpy"):
    """Compare the calls at every size. Returns whether a trace that returned had an opaque step."""
    plain, names = as_function(spelling)
    decorated = autograph.function(plain, backend=backend)
    opaque = False
    for place, sizes in enumerate(SIZES if names else SIZES[:1]):
        make_args = functools.partial(arguments, names, sizes)
        try:
            expected = assert_same_call(plain, decorated, make_args)
        except AssertionError as error:
            error.add_note(f"`{spelling}` at sizes {sizes}")
            raise
        if place < 2 and not (isinstance(expected, type) and issubclass(expected, Exception)):
            graph = decorated.get_concrete_function(*make_args()).graph
            opaque |= has_opaque_step(graph)
    return opaque


def _report(backend):
    tally = Counter()
    for spelling, _ in listed():
        try:
            verdict = "opaque" if check(spelling, backend) else "staged"
        except autograph.AutographError:
            verdict = "refused"
        except AssertionError:
            verdict = "different"
        tally[verdict] += 1
        if verdict in ("refused", "different"):
            print(f"{verdict}: {spelling}")
    for verdict in ("staged", "opaque", "refused", "different"):
        print(f"{verdict:10}{tally[verdict]:5} {tally[verdict] / tally.total():7.1%}")


if __name__ == "__main__":
    _report(*sys.argv[1:] or ["native"])
