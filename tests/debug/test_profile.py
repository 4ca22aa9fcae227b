"""`Function.profile`. These check which line gets the time, by margins of many times over."""

import math
import re
import time

import numpy as np
import pytest

import autograph
from autograph_runtime.backends.native.pool import thread_count
from debugged import row
from parity import BACKENDS


def share(listing, source):
    return int(re.search(r"(\d+)%", row(listing, source))[1])


def wait(seconds):
    time.sleep(seconds)


def sleepy(x):
    y = x * 2
    for i in range(3):
        y[i] += 1
        if i == 1:
            wait(0.15)
    return y


@pytest.mark.parametrize("backend", BACKENDS)
def test_time_goes_to_its_line_and_to_the_caller(backend):
    listing = autograph.function(sleepy, backend=backend).profile(np.ones(3))
    assert share(listing, "time.sleep(seconds)") == share(listing, "wait(0.15)") > 50
    assert share(listing, "y = x * 2") < 50
    number, unit = row(listing, "wait(0.15)").split()[:2]
    assert float(number) * {"ms": 1e-3, "s": 1}[unit] >= 0.149


def scalar_work(x):
    total, count = 0.0, 0
    for i in range(len(x)):
        count += i % 2
        total += math.sin(math.exp(math.cos(math.tan(math.atan(math.sinh(x[i]))))))
    return total, count


def test_lines_of_a_native_loop_are_told_apart():
    listing = autograph.function(scalar_work).profile(np.linspace(0, 9, 50_000))
    assert share(listing, "total += math.sin(") > share(listing, "count += i % 2")


def test_a_fused_loop_says_that_its_shares_are_estimates():
    def softplus(x):
        shifted = x + 1
        return np.log1p(np.exp(shifted))

    listing = autograph.function(softplus).profile(np.ones(1000))
    assert "estimated share of lines" in row(listing, "shifted = x + 1")
    assert share(listing, "return np.log1p(") > share(listing, "shifted = x + 1")


@pytest.mark.skipif(thread_count() == 1, reason="it is about threads")
def test_work_on_several_threads():
    def threaded(a, b, out):
        first = np.sort(a)
        second = np.sort(b)
        for i in range(len(out)):
            gap = first[i] - second[i]
            out[i] = math.atan(math.sin(gap))
        print("done")

    a, out = np.linspace(1, 0, 2**17), np.ones(2**17)
    compiled = autograph.function(threaded)
    assert "threaded when large, with lines" in row(compiled.explain(a, a + 0, out), "second =")
    listing = compiled.profile(a, a + 0, out)
    assert "estimated share" in row(listing, "second = np.sort(b)")
    assert "timed on one thread" in row(listing, "for i in")
    assert not out.any()


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_has_the_effects_of_one_call(backend, capsys):
    captured = np.zeros(3)

    def writes(x):
        x += 1
        captured[:] += x

    def talks(rng):
        print(rng.random())

    x, rng = np.zeros(3), np.random.default_rng(0)
    autograph.function(writes, backend=backend).profile(x)
    assert x.tolist() == captured.tolist() == [1, 1, 1]
    assert "by one run" in autograph.function(talks, backend=backend).profile(rng)
    assert capsys.readouterr().out == f"{np.random.default_rng(0).random()}\n"


def test_an_error_comes_after_the_writes_before_it():
    def fails(x, i):
        x[0] += 1
        return x[i[0]]

    x = np.zeros(3)
    with pytest.raises(IndexError, match="index 7"):
        autograph.function(fails).profile(x, np.array([7]))
    assert x[0] == 1


def test_inputs_that_native_code_declines():
    unaligned = np.zeros(25, np.uint8)[1:].view(float)
    assert "on NumPy kernels" in autograph.function(scalar_work).profile(unaligned)


def test_an_int_that_outgrows_native_code():
    def power(x):
        result = 1
        for _ in x:
            result *= 3
        return result

    assert "beyond 64 bits" in autograph.function(power).profile(np.ones(90))


def test_under_errstate_it_times_the_graph_as_traced():
    with np.errstate(all="raise"):
        listing = autograph.function(scalar_work).profile(np.ones(3))
    assert "unoptimised" in listing
    assert "%" in row(listing, "count += i % 2")


def test_a_spec_is_refused():
    with pytest.raises(TypeError, match="needs values"):
        autograph.function(scalar_work).profile(autograph.ArraySpec((3,), float))
