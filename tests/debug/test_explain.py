"""`Function.explain`."""

import numpy as np
import pytest

import autograph
from autograph import ArraySpec
from debugged import row

LAYERS = (np.sin, np.cos)


def squash(v):
    return np.tanh(v)


def program(x, verbose=False):
    scale = 3
    if verbose:
        print("start")
    for weight in (0.1, 0.2):
        x = x + weight
    for k in range(2):
        x = LAYERS[k](x)
    y = squash(x)
    norm = (y * scale).sum()
    middle = np.median(x)
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        if total > 9:
            break
    unused = norm * 2  # noqa: F841 (the optimiser drops it)
    print(total)
    if not verbose:
        return norm + middle
    return None


@pytest.fixture(scope="module")
def explained():
    return autograph.function(program).explain(ArraySpec((10**6,), float))


@pytest.mark.parametrize(
    ("source", "remark"),
    [
        ("scale = 3", "run while tracing"),
        ("if verbose:", "branch decided while tracing"),
        ('print("start")', "not reached in this trace"),
        ("return None", "not reached in this trace"),
        ("for weight in (0.1, 0.2):", "loop unrolled: it runs over Python objects"),
        ("for k in range(2):", "loop unrolled: Python needs a value from it at test_explain.py:24"),
        ("y = squash(x)", "`squash` inlined"),
        ("middle = np.median(x)", "staged; NumPy kernel for `np.median`: it has no lowering"),
        ("total += x[i]", "staged; native"),
        ("if total > 9:", "branch staged; native"),
        ("break", "staged; needs no code"),
        ("print(total)", "staged; Python calls `print` at run time"),
    ],
)
def test_what_becomes_of_a_line(explained, source, remark):
    assert row(explained, source) == remark


def test_fusion_threads_and_dead_code(explained):
    fused = row(explained, "norm = (y * scale).sum()")
    assert fused.startswith("staged; native, fused loop over lines 14, ")
    assert fused.endswith(", threaded")
    assert row(explained, "return np.tanh(v)") == fused
    assert row(explained, "for i in range(len(x)):").startswith("loop staged; native, one thread: ")
    assert row(explained, "unused = norm * 2").endswith("staged; optimised away")


@pytest.mark.parametrize(
    ("size", "backend", "remark"),
    [
        (10, "native", "native, fused loop, one thread: too little work"),
        (None, "native", "native, fused loop, threaded when large"),
        (10, "numpy", "NumPy kernel"),
    ],
)
def test_sizes_and_back_ends(size, backend, remark):
    text = autograph.function(squash, backend=backend).explain(ArraySpec((size,), float))
    assert row(text, "return np.tanh(v)") == f"staged; {remark}"


def test_work_that_left_its_loop():
    def shifted_total(x):
        total = 0.0
        for value in x:
            shift = np.sin(x[0])
            total += value + shift
        return total

    text = autograph.function(shifted_total).explain(np.ones(9))
    assert row(text, "shift = np.sin(x[0])") == "staged; native moved out of its loop"
    assert row(text, "total += value + shift") == "staged; native"


def test_errstate_is_taken_into_account():
    with np.errstate(all="raise"):
        text = autograph.function(squash).explain(np.ones(3))
    assert "unoptimised on NumPy kernels, since np.errstate" in text
    assert row(text, "return np.tanh(v)") == "staged; NumPy kernel"


def test_retraces_and_pins():
    @autograph.function(backend="numpy")
    def total(x, axis):
        return x.sum(axis)

    total(np.ones((2, 2)), 0)
    assert total.explain(np.ones((2, 2)), 0).endswith("It has been traced once.")
    total(np.ones((2, 2), np.float32), 0)
    text = total.explain(np.ones((2, 2), np.float32), 1)
    assert text.split("\n")[-2:] == [
        "Trace 2 was made because `x` is float32[2,2], not float64[2,2].",
        "Trace 3 was made because `axis` changed.",
    ]
    assert "Python needs `axis` here" in row(text, "return x.sum(axis)")


def test_a_method_is_not_run(capsys):
    class Counter:
        calls = 0

        @autograph.function
        def bump(self, x):
            self.calls += 1
            print(x)

    counter = Counter()
    text = counter.bump.explain(x=np.ones(2))
    assert "Python calls `print`" in row(text, "print(x)")
    assert (counter.calls, capsys.readouterr().out) == (0, "")
    assert repr(text) == text
