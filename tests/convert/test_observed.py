"""Observed code tells its observer and stager what `observer.py` and `stager.py` promise."""

import traceback
import types

import pytest

from autograph import operators
from autograph.convert import code_role, observed
from autograph_runtime.errors import ConversionError

SCALE = 2


def events(log, *kinds):
    return [event for event in log if event[0] in kinds]


def test_outer_names(record):
    total = 0

    def bump():
        nonlocal total
        total += abs(SCALE)

    log, _ = record(bump)
    loads = [("load", "total"), ("load", "abs"), ("load", "SCALE")]
    assert log == [*loads, ("operate", "iadd"), ("store", "total")]
    assert total == 2


def test_heap(record):
    def touch(box, items):
        box.size = items[0]
        box.size += 1
        del items[0]

    box, items = types.SimpleNamespace(), [1]
    log, _ = record(touch, box, items)
    touches = [("at", items), ("at", box), ("updating", box), ("at", items)]
    assert events(log, "at", "updating") == touches


def test_only_shared_variables_are_owned(record):
    def accumulate(values):
        total = 0
        for value in values:
            square = value * value
            total += square
        return total

    log, _ = record(accumulate, [3])
    assert events(log, "own", "watch") == [("own", "total"), ("watch", "total")]
    reads = [(name, value) for _, value, name in events(log, "read")]
    first = [("values", [3]), ("value", 3), ("value", 3)]
    assert reads == [*first, ("total", 0), ("square", 9), ("total", 9)]


def test_a_temporary_of_nested_branches_belongs_to_the_loop_body(record):
    def signs(values, out):
        for value in values:
            if value < 0:  # noqa: SIM108
                sign = -1
            else:
                sign = 1
            out.append(sign)

    log, _ = record(signs, [1, -1], [])
    assert events(log, "own") == [("own", "sign")] * 2


def test_containers_and_text(record):
    def build(pair, **options):
        first, *rest = pair
        return [*rest], {first}, {"key": 1, **options}, f"{first!r:3}"

    log, _ = record(build, (1, 2))
    assert [event for event in log if event[0] != "read"] == [
        ("new", {}),
        ("unpack", (None, "*")),
        ("new", [2]),
        ("extended", [2]),
        ("new_set", 1),
        ("keywords", {}),
        ("new_dict", ("key", 1)),
        ("formatted", 1, "r", "3"),
    ]


def test_raise_and_import(record):
    def failing():
        from math import pi

        try:
            try:
                raise KeyError from None
            except KeyError:
                raise
        except KeyError:
            return pi

    log, _ = record(failing)
    expected = [("imported", "math", 0, "pi"), ("raising", KeyError, None), ("reraising",)]
    assert events(log, "imported", "raising", "reraising", "unstaged") == expected


def test_control_flow_left_as_python(record):
    def plain(values):
        for value in values:
            try:
                if value and not value > 1:
                    pass
            finally:
                pass

    log, _ = record(plain, [1], control_flow=False)
    assert events(log, "iterate", "unstaged") == [("iterate", [1]), ("unstaged", "try")]
    assert events(log, "truth")[:2] == [("truth", 1), ("truth", False)]


def test_class_body_reads_an_outer_name_before_binding_it(record):
    def define():
        class Settings:
            SCALE = SCALE
            double = SCALE * 2

    log, _ = record(define)
    assert events(log, "load") == [("load", "SCALE")]


def test_calls_carry_the_users_line(record):
    def calling(values):
        for value in values:
            if value:
                abs(value)
        return [
            len(values)  # A line of its own.
            for _ in values
        ]

    _, calls = record(calling, [1])
    first = calling.__code__.co_firstlineno
    assert calls == [(abs, first + 3), (len, first + 5)]


def test_traceback_shows_the_users_lines():
    @lambda function: function
    @lambda function: function
    def dividing(values):
        for value in values:
            if value is not None:
                value = 1 / value

    with pytest.raises(ZeroDivisionError) as caught:
        operators.to_graph(dividing)([0])
    frames = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    lines = ["for value in values:", "if value is not None:", "value = 1 / value"]
    assert [frame.line for frame in frames[1:]] == lines


def test_code_roles():
    def outer(x):
        def inner():
            return x or 1

        if x:
            return lambda: inner

    def roles(code):
        nested = (roles(each) for each in code.co_consts if isinstance(each, types.CodeType))
        return {(code.co_name, code_role(code))}.union(*nested)

    assert roles(observed(outer, operators, None).__code__) == {
        ("outer", ("outer", False)),
        ("inner", ("inner", False)),
        ("if_body", ("outer", True)),
        ("else_body", ("outer", True)),
        ("<lambda>", ("outer", True)),
        ("<lambda>", ("inner", True)),
        ("<lambda>", ("<lambda>", False)),
    }
    assert code_role(outer.__code__) is None
    assert code_role(operators.to_graph(outer).__code__) is None


def test_code_is_compiled_once():
    def identity(x):
        return x

    assert observed(identity, operators, 1).__code__ is observed(identity, operators, 2).__code__


def test_async_is_refused():
    async def waiting():
        pass

    line = waiting.__code__.co_firstlineno
    with pytest.raises(ConversionError, match=rf"test_observed.py:{line}: `waiting` is async"):
        observed(waiting, operators, None)


def test_global_named_like_a_free_variable_is_refused():
    SCALE = 3

    def ambiguous():
        def inner():
            global SCALE
            return SCALE

        return SCALE + inner()

    with pytest.raises(ConversionError, match="`SCALE` is both a global and a variable"):
        observed(ambiguous, operators, None)


def test_match_that_stays_python_is_refused():
    def inspecting(x):
        match x:
            case 1:
                return locals()

    with pytest.raises(ConversionError, match="`match` cannot be traced"):
        observed(inspecting, operators, None)
