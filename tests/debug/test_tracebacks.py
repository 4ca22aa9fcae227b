"""An error has the type, message and frames that it has in plain Python."""

import logging
import traceback

import numpy as np
import pytest

import autograph
from debugged import source_of
from parity import BACKENDS


def pick(x, i):
    return 1 + x[i] * 2


def past_the_end(x, n):
    total = 0.0
    for i in range(n):
        total += pick(x, i)
    return total


def through_handlers(x, n):
    try:
        return past_the_end(x, n)
    except KeyError:
        return 0.0
    finally:
        x[0] = 2


def combine(x, y):
    return np.exp(x) + y


def shapes_clash(x, n):
    return combine(x, np.ones(n)).sum()


def shapes_clash_at_run_time(x, n):
    return combine(x[x > 0], np.ones(n)).sum()


def check(value):
    if value > 0:
        raise ValueError(f"{value} is too large")


def raises(x, n):
    for value in x:
        check(value * n)


def in_a_comprehension(x, n):
    return [pick(x, i) for i in (0, n)]


def divides(x, n):
    return n // (int(x[0]) - 1)


def singular(x, n):
    return np.linalg.inv(np.outer(x, x))


def misspelled(x, n):
    return combine(x, x).summ()


def over_several_lines(x, n):
    return combine(
        x,
        pick(x, n),
    )


def under_errstate(x, n):
    with np.errstate(divide="raise"):
        return n / (x - 1)


def on_the_host(value):
    return {}[value]


def calls_the_host(x, n):
    return autograph.py_function(on_the_host)(n)


def failure(fn, *args):
    with pytest.raises(Exception) as caught:
        fn(*args)
    return caught.value, traceback.extract_tb(caught.tb)[1:]


def own_lines(frames):
    mine = (frame for frame in frames if frame.filename == __file__)
    # Before Python 3.12 a comprehension has a frame, on the line of its function's.
    return list(dict.fromkeys(source_of(frame) for frame in mine))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "fn",
    [
        *(past_the_end, through_handlers, shapes_clash, shapes_clash_at_run_time, raises),
        *(
            in_a_comprehension,
            divides,
            singular,
            misspelled,
            over_several_lines,
            calls_the_host,
            under_errstate,
        ),
    ],
)
def test_error_is_as_in_plain_python(fn, backend):
    wanted, wanted_frames = failure(fn, np.ones(3), 5)
    error, frames = failure(autograph.function(fn, backend=backend), np.ones(3), 5)
    assert (type(error), str(error)) == (type(wanted), str(wanted))
    assert [source_of(f) for f in frames if f.filename == __file__] == own_lines(wanted_frames)
    assert frames[0].name == fn.__name__
    assert all(frame.filename == __file__ or "/linalg/" in frame.filename for frame in frames)


@pytest.mark.parametrize("backend", BACKENDS)
def test_sizes_in_messages_are_those_of_the_call(backend):
    compiled = autograph.function(past_the_end, backend=backend)
    for size in (3, 4, 6):
        error, _ = failure(compiled, np.ones(size), 9)
        assert str(error) == f"index {size} is out of bounds for axis 0 with size {size}"


def adds_in_place(x):
    x += np.ones(7)


def reports(x):
    try:
        x[:] = np.ones(7)
    except ValueError as error:
        raise KeyError(str(error)) from None


@pytest.mark.parametrize(
    "fn",
    [
        *(adds_in_place, reports, lambda x: np.where(x > 0, x, np.ones(7))),
        *(lambda x: x.dot(np.ones(7)), lambda x: np.concatenate([x, np.ones((1, 7))])),
    ],
)
def test_an_error_that_types_foretell_has_the_sizes_of_the_call(fn):
    compiled = autograph.function(fn, backend="numpy")
    for rows in (2, 4, 5):
        x = np.ones((rows, 3))
        assert repr(failure(compiled, x)[0]) == repr(failure(fn, x)[0])
    assert compiled.trace_count == 2


def test_the_failing_expression_is_marked():
    _, wanted = failure(past_the_end, np.ones(3), 5)
    _, frames = failure(autograph.function(past_the_end), np.ones(3), 5)
    assert traceback.format_list(frames) == traceback.format_list(wanted)


class Model:
    @autograph.function
    def read(self, x, n):
        return past_the_end(x, n)


@pytest.mark.parametrize("concrete", [False, True])
def test_methods_and_concrete_functions_hide_their_frames(concrete):
    read = Model().read
    _, frames = failure(
        read.get_concrete_function(np.ones(3), 5) if concrete else read, np.ones(3), 5
    )
    assert [frame.name for frame in frames] == ["read", "past_the_end", "pick"]


def total_along(x, axis):
    return 1 + x.sum(axis=axis) * 2


def refused(x):
    größe = int(x[0, 0] > 0)
    y = x * 2
    return total_along(y, größe)


@pytest.mark.parametrize("fn", [past_the_end, refused])
def test_full_traceback_shows_the_compiler(monkeypatch, fn):
    monkeypatch.setenv("AUTOGRAPH_FULL_TRACEBACK", "1")
    args = (np.ones(3), 5) if fn is past_the_end else (np.ones((2, 2)),)
    _, frames = failure(autograph.function(fn), *args)
    assert {"__call__", fn.__name__} <= {frame.name for frame in frames}


def test_a_fault_of_the_compiler_keeps_its_frames(monkeypatch):
    monkeypatch.setattr("autograph_runtime.passes.optimize", None)
    error, _ = failure(autograph.function(combine), np.ones(3), np.ones(3))
    assert traceback.extract_tb(error.__cause__.__traceback__)[-1].filename.endswith(
        "executable.py"
    )


@pytest.mark.parametrize("entry", ["__call__", "get_concrete_function", "explain"])
def test_refusal_names_the_variable_the_cause_and_the_remedy(entry):
    error, frames = failure(getattr(autograph.function(refused), entry), np.ones((2, 2)))
    line = total_along.__code__.co_firstlineno + 1
    assert str(error).split("\n") == [
        f"{__file__}:{line}: Python needs an axis (`größe`) while tracing, but it depends on the"
        " contents of `x`.",
        "    return 1 + x.sum(axis=axis) * 2",
        "               ^^^^^^^^^^^^^^^^",
        f"{__file__}:{line + 4}: this line makes it depend on data.",
        "    größe = int(x[0, 0] > 0)",
        "                ^^^^^^^",
        "Compute it from sizes and Python numbers, or move this into an autograph.py_function.",
    ]
    assert [frame.name for frame in frames] == ["refused", "total_along"]
    assert error.__cause__ is error.__context__ is None


def test_progress_and_decisions_are_logged(caplog):
    def middle(x):
        for _ in (1, 2):
            x = x + np.median(x)
        return x

    compiled = autograph.function(middle)
    with caplog.at_level(logging.DEBUG, "autograph"):
        compiled(np.ones(3))
        compiled(np.ones(3, np.float32))
    progress = "\n".join(r.message for r in caplog.records if r.levelno == logging.INFO)
    decisions = "\n".join(r.message for r in caplog.records if r.levelno == logging.DEBUG)
    assert all(text in progress for text in ("tracing", "compiled middle (native)", "float32[3]"))
    assert "loop unrolled" in decisions
    assert "np.median runs on its kernel" in decisions
