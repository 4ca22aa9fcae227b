"""Runs one line of NumPy plainly and decorated, and compares all that can be seen of the two.

Each line is run at several sizes, so the first trace has known sizes and the next has unknown ones,
which then turn out to be 1 and 0. Run this file for the shares of the whole sweep.
"""

import ast
import copy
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

SIZES = ((4, 3, 2), (5, 4, 1), (3, 5, 2), (1, 1, 0), (0, 2, 1))
_HEADER = """
import math
import numpy as np
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
"""
_FOLDER = tempfile.TemporaryDirectory()
_NUMBERS = itertools.count()


def arguments(rows, columns, k):
    """What each name in a spelling holds."""
    data = np.random.default_rng(rows)
    v, w = data.uniform(0.1, 0.9, (2, rows))
    A, B = data.uniform(0.1, 0.9, (2, rows, columns))
    i, j = data.integers(0, max(rows, 1), (2, rows))
    read_only = v.copy()
    read_only.flags.writeable = False
    records = np.zeros(rows, [("n", "i4"), ("x", "f8")])
    records["x"] = w
    return {
        **{
            "v": v.copy(),
            "w": w.copy(),
            "A": A.copy(),
            "B": B.copy(),
            "i": i.copy(),
            "j": j.copy(),
        },
        **{"b": v > 0.4, "M": A > 0.4, "I": (A * rows).astype(int), "u": (j + 1).astype(np.uint8)},
        **{"f": v.astype("f4"), "h": v.astype("f2"), "z": v + 1j * w, "c": (w - 1j).astype("c8")},
        **{"k": k, "t": 1 / (rows + 2), "n": np.int64(k), "s": np.float64(0.3 + rows / 17)},
        "o": np.array(0.25 + rows),
        "S": A @ A.T + np.eye(rows),
        "T": np.stack([A, B]),
        "F": np.asfortranarray(A),
        "X": np.repeat(B, 2, axis=1)[:, ::2],
        "R": B.copy()[::-1],
        "E": v.astype(v.dtype.newbyteorder()),
        "D": read_only,
        "N": np.where(np.arange(rows) == 1, np.nan, v),
        "P": records,
        "W": np.datetime64("2024-02-27") + i,
        "U": np.array(["a", "bc", "", "d", "a"])[:rows],
        "rng": np.random.default_rng(1),
        "old": np.random.RandomState(1),
        "std": random.Random(1),
    }


_NAMES = list(arguments(*SIZES[0]))


def listed():
    """Each spelling in the sweep, and whether its result may be opaque."""
    for line in (Path(__file__).parent / "numpy_api" / "spellings.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            for spelling in line.removeprefix("host: ").split(" | "):
                yield spelling, line.startswith("host: ")


def as_function(spelling, parameters=None):
    """A function, in a file of its own, that runs the statements and returns the last one's value."""
    statements = ast.parse(spelling).body
    if parameters is None:
        used = {node.id for node in ast.walk(ast.parse(spelling)) if isinstance(node, ast.Name)}
        parameters = [name for name in _NAMES if name in used]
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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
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
    if expected.dtype.kind in "fc":
        tolerance = 16 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, expected)


def assert_same_call(plain, decorated, make_args):
    expected_args, got_args = make_args(), make_args()
    expected, got = _outcome(plain, expected_args), _outcome(decorated, got_args)
    _assert_same([got, *got_args], [expected, *expected_args], got_args, expected_args)
    return expected


def check(spelling, backend="numpy"):
    """Compare the calls at every size. Returns the names of the ops in the traces that returned."""
    plain, names = as_function(spelling)
    decorated = autograph.function(plain, backend=backend)
    used = set()
    for place, sizes in enumerate(SIZES if names else SIZES[:1]):

        def make_args(sizes=sizes):
            values = arguments(*sizes)
            return [values[name] for name in names]

        try:
            expected = assert_same_call(plain, decorated, make_args)
        except AssertionError as error:
            error.add_note(f"`{spelling}` at sizes {sizes}")
            raise
        if place < 2 and not (isinstance(expected, type) and issubclass(expected, Exception)):
            graph = decorated.get_concrete_function(*make_args()).graph
            used |= {node.op.name for node in graph.walk()}
    return used


def _report(backend):
    tally = Counter()
    for spelling, _ in listed():
        try:
            verdict = "opaque" if "call" in check(spelling, backend) else "staged"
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
