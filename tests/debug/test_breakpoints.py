"""`breakpoint()` shows the variables that it would show in plain Python."""

import copy
import sys

import numpy as np
import pytest

import autograph
from debugged import run_python
from parity import BACKENDS, assert_same

SCALE = 2.0


@pytest.fixture
def stops(monkeypatch):
    seen = []

    def hook(*args, **kwargs):
        frame = sys._getframe(1)
        variables = {name: v for name, v in sorted(frame.f_locals.items()) if name != ".0"}
        assert frame.f_globals["SCALE"] == SCALE
        seen.append((frame.f_lineno, copy.deepcopy(variables), args, kwargs))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return seen


def on_the_path_taken(x):
    total = 0.0 * x[0]
    for i in range(len(x)):
        if x[i] > 0:
            unused_later = x[i] * SCALE  # noqa: F841 (only the debugger reads it)
        total += x[i]
        if i % 2:
            breakpoint()
    if total > 100:
        breakpoint()
    return total


def after_writes(x):
    kept, settings = [], {"rate": 0.5, "name": "run"}
    best = None
    for value in x:
        x[0] += value
        kept.append(value * settings["rate"])
        if value > 1:
            best = (value, x[:2])  # noqa: F841 (only the debugger reads it)
        breakpoint(header="here")


def look(row, factor):
    scaled = row * factor
    breakpoint()
    return scaled


def in_a_helper(x):
    for step in range(2):
        x = look(x, step + 1.0)


class Tally:
    def __init__(self):
        self.total = 0.0

    def add(self, value):
        self.total += value
        breakpoint()


def in_a_method(x):
    tally = Tally()
    for value in x:
        tally.add(value)


def in_a_generator(x):
    def halves(rows):
        for row in rows:
            half = row / 2
            breakpoint()
            yield half

    return sum(halves((x[0], x[1])))


def in_a_handler(x):
    steps = 0
    try:
        while steps < 9:
            x[0] = x[steps]
            steps += 1
    except IndexError:
        breakpoint()


def enclosing(offset):
    def with_a_free_variable(x):
        y = x + offset
        breakpoint()
        return y

    return with_a_free_variable


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "fn",
    [
        on_the_path_taken,
        after_writes,
        in_a_helper,
        enclosing(np.ones(4)),
        in_a_method,
        in_a_generator,
        in_a_handler,
    ],
)
def test_stops_are_those_of_plain_python(stops, fn, backend):
    x = np.array([-1.0, -2.0, 3.0, -4.0])
    fn(x.copy())
    wanted = stops.copy()
    stops.clear()
    compiled = autograph.function(fn, backend=backend)
    compiled.get_concrete_function(x)
    assert wanted and not stops
    for _ in range(2):
        compiled(x.copy())
    assert_same(stops, wanted * 2)


def test_what_only_a_trace_has_does_not_cause_a_refusal(stops):
    def doubled(x):
        def double(value):
            return value * factor

        pairs = zip(x, x, strict=True)
        factor = 1
        breakpoint()
        factor = 2
        return double(sum(a * b for a, b in pairs))

    assert autograph.function(doubled)(np.ones(3)) == 6
    ((_, variables, _, _),) = stops
    assert variables["factor"] == 1
    assert repr(variables["double"]) == repr(variables["pairs"]) == "<it exists only while tracing>"


def test_arrays_cannot_be_written_from_the_debugger(monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", lambda: sys._getframe(1).f_locals["row"].fill(0))
    with pytest.raises(ValueError, match="read-only"):
        autograph.function(look)(np.ones(3), 2.0)


def test_another_name_is_refused():
    stop = breakpoint
    with pytest.raises(autograph.StagingError, match=r"Write `breakpoint\(\)`"):
        autograph.function(lambda x: stop())(1)


SCRIPT = """\
import numpy as np
import autograph

def look(value, total):
    if value > 1:
        breakpoint()

@autograph.function
def add_up(x):
    total = 0.0
    for value in x:
        total += value
        look(value, total)
    return total

print("result", add_up(np.arange(4.0)))
"""


def test_real_pdb(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    show = "p float(value), float(total)\n"
    session = run_python(script, typed=f"{show}up\ncontinue\n{show}continue\n").split("(Pdb) ")
    assert session[0] == session[3] == f"> {script}(6)look()\n-> breakpoint()\n"
    assert (session[1], session[4]) == ("(2.0, 3.0)\n", "(3.0, 6.0)\n")
    assert session[2] == f"> {script}(13)add_up()\n-> look(value, total)\n"
    assert session[5] == "result 6.0\n"
