"""to_code, to_graph and the marks on functions."""

import functools
import gc
import json
import sys
import types
import weakref

import numpy as np
import pytest

from autograph.convert import is_library, original, to_code
from autograph.operators import do_not_convert, is_unconverted, to_graph
from autograph_runtime.errors import ConversionError


def collatz(n):
    steps = 0
    while n != 1:
        if n % 2 == 0:  # noqa: SIM108
            n = n // 2
        else:
            n = 3 * n + 1
        steps += 1
    return steps


def lines_of(function):
    return [line for line in to_code(function).splitlines() if line]


def test_collatz_reads_well():
    assert lines_of(collatz) == [
        "def collatz(n):",
        "    steps = 0",
        "    def loop_body():",
        "        nonlocal steps",
        "        def if_body():",
        "            nonlocal n",
        "            n = n // 2",
        "        def else_body():",
        "            nonlocal n",
        "            n = 3 * n + 1",
        "        ag.if_stmt(n % 2 == 0, if_body, else_body)",
        "        steps += 1",
        "    ag.while_stmt(lambda: n != 1, loop_body)",
        "    return steps",
    ]


def test_early_return_needs_no_flag():
    def clip(x):
        if x < 0:
            return 0
        return x

    assert "returned" not in to_code(clip)


def test_generated_names_avoid_the_users():
    def clashing(ag, if_body):
        for item, emit in ag:
            if item:
                return if_body, [emit for _ in ag]

    assert to_graph(clashing)([(1, 2)], 3) == (3, [2])


def test_result_shares_globals_cells_and_defaults():
    count = 0

    def bump(log=[], *, step=2):  # noqa: B006
        """Counts."""
        nonlocal count
        if step:
            count += step
        log.append(count)
        return log

    converted = to_graph(bump)
    assert converted() is bump()
    assert count == 4
    assert converted.__globals__ is globals()
    assert (converted.__name__, converted.__doc__) == ("bump", "Counts.")
    assert original(converted) is bump
    assert original(bump) is bump
    assert to_code(converted) == to_code(bump)


def test_value_bound_in_a_branch_lives_until_the_function_ends():
    def holding(flag):
        if flag:
            resource = set()
            reference = weakref.ref(resource)
        return reference() is not None

    assert to_graph(holding)(True)


def test_methods_and_function_objects():
    class Scaler:
        factor = 3

        def scale(self, x):
            return x and x * self.factor

    scaler = Scaler()
    assert to_graph(scaler.scale)(2) == 6
    assert original(to_graph(scaler.scale)) == scaler.scale
    assert to_graph(types.SimpleNamespace(python_function=collatz))(27) == 111


def test_recursive_conversion():
    def helper(flag):
        if flag:
            return sys._getframe().f_code.co_name

    def caller(callee):
        return callee(True)

    assert to_graph(caller)(helper) == "if_body"
    assert to_graph(caller, recursive=False)(helper) == "helper"
    assert to_graph(caller)(do_not_convert(helper)) == "helper"


def test_wrapper_is_converted_and_not_what_it_wraps():
    @functools.wraps(collatz)
    def wrapper(n):
        return -collatz(n)

    assert to_graph(wrapper)(27) == -111


def test_do_not_convert_leaves_its_argument_unmarked():
    marked = do_not_convert(collatz)
    assert (is_unconverted(marked), is_unconverted(collatz)) == (True, False)
    assert marked(27) == 111
    assert is_unconverted(types.MethodType(marked, 27))
    assert do_not_convert(functools.partial(collatz, 27))() == 111


@pytest.mark.parametrize("fn", [len, json.dumps, np.sum, np.add, np.ndarray.sum, to_graph, dict])
def test_libraries(fn):
    assert is_library(fn)


def test_user_code_is_no_library():
    disguised = functools.wraps(json.dumps)(lambda: None)
    assert not any(map(is_library, [collatz, disguised, pytest.approx, pytest.MonkeyPatch]))


def test_what_is_not_a_function_is_refused():
    with pytest.raises(ConversionError, match="has no Python source"):
        to_graph(len)


def test_private_name_in_two_spellings_is_refused():
    class Box:
        def read(self):
            __size = 1
            return _Box__size  # noqa: F821

    with pytest.raises(ConversionError, match="`__size` and `_Box__size` are one variable"):
        to_graph(Box.read)


def test_caches_do_not_keep_a_function_alive(load_module):
    module = load_module("def identity(x):\n    return x\n")
    to_graph(module.identity)
    code = weakref.ref(module.identity.__code__)
    del module
    gc.collect()
    gc.collect()
    assert code() is None


def test_text_too_deep_for_python_is_refused(load_module):
    chain = "".join(f"    elif x == {n}: print({n})\n" for n in range(120))
    module = load_module(f"def pick(x):\n    if x is None: pass\n{chain}")
    with pytest.raises(ConversionError, match="indented more than 99 levels"):
        to_code(module.pick)
