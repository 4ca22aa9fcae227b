"""The short ways from native code to Python give what the long ones do."""

import collections
import gc
import traceback
import weakref

import numpy as np
import pytest

import autograph
from autograph_runtime.graph.template import Construct, Operand, Rows, Select, caller, fill
from parity import assert_matches

Point = collections.namedtuple("Point", "x y")
FIRST, SECOND, TAG = map(Operand, range(3))
OPERANDS = ([1, 2], [3, 4], 1)


def echo(*args, **kwargs):
    return args, kwargs


@pytest.mark.parametrize(
    "template",
    [
        SECOND,
        "operands[0]",
        (),
        (1, (FIRST,), [SECOND, []]),
        {"key": FIRST},
        slice(TAG, None),
        Point(FIRST, [2]),
        Select(TAG, (None, [SECOND])),
        Rows((FIRST, SECOND), (SECOND, FIRST)),
        Construct(sum, (FIRST, TAG)),
        [[[[[[[TAG]]]]]]],
        [TAG] * 1000,
    ],
    ids=lambda template: repr(template)[:30],
)
def test_a_compiled_call_fills_its_templates(template):
    args, kwargs = (template, TAG), {"not a name)": template}
    assert caller(echo, args, kwargs)(*OPERANDS) == (fill(args, OPERANDS), fill(kwargs, OPERANDS))


def test_a_callee_cannot_change_the_template():
    call = caller(lambda pair: pair[1].append(0) or len(pair[1]), [(1, [])], {})
    assert [call(), call()] == [1, 1]


def catches(values):
    total = 0.0
    for value in values:
        try:
            if value > 6:
                raise KeyError(value)
            total += 1 / (int(value) % 2) + values[value]
        except ZeroDivisionError:
            total -= 1
        except (IndexError, KeyError):
            total *= 2
    return total


def test_errors_that_recur_are_caught_each_time():
    assert_matches(catches, np.array([0, 1, 9, 2, -99, 3, 8, -77, 4]))


def divide(value):
    return 1 // int(value)


def lets_one_through(values):
    total = 0
    for value in values:
        try:
            total += divide(value)
        except IndexError:
            total -= 1
    return total


def test_an_error_in_a_try_has_the_users_frames():
    compiled = autograph.function(lets_one_through)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError) as caught:
            compiled(np.array([1, 0]))
        lines = [frame.line for frame in traceback.extract_tb(caught.tb)]
        assert lines[-2:] == ["total += divide(value)", "return 1 // int(value)"]


def test_prepared_frames_keep_no_argument_alive():
    compiled, values = autograph.function(lets_one_through), np.array([1, 2])
    compiled(values)
    reference = weakref.ref(values)
    del values
    gc.collect()
    assert reference() is None
