"""The source of a function is found wherever users keep it, and never mistaken."""

import doctest
import linecache
import os.path
import subprocess
import sys
from pathlib import Path

import pytest

from autograph.convert import to_code
from autograph.operators import to_graph
from autograph_runtime.errors import ConversionError

CLEAN = "def größe(x):\n    if x:\n        return 'é'\n    return 'no'\n"


@pytest.mark.parametrize(
    "source",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("    ", "\t").encode(),
        ("# coding: latin-1\n" + CLEAN).encode("latin-1"),
        ("\f\n" + CLEAN).rstrip().encode(),
    ],
    ids=["crlf", "bom", "tabs", "coding line", "form feed"],
)
def test_file_forms(source, load_module):
    function = load_module(source).größe
    assert to_graph(function)(1) == "é"
    assert to_code(function) == to_code(load_module(CLEAN).größe)


def test_lambdas_that_share_a_line():
    first, second, third = lambda: 1, lambda: 2, lambda x=(lambda: 3): lambda: x() and 4
    functions = [first, second, third.__defaults__[0], third()]
    assert [to_graph(function)() for function in functions] == [1, 2, 3, 4]
    assert to_graph(third)()() == 4


def test_function_with_rewritten_asserts():
    def checked(values):
        assert len(values) > -1 and values[0] in (1, 2), "bad"
        for value in values:
            assert value < 2 * 3
        return [value for value in values if value in {1, 2}]

    assert to_graph(checked)([1, 3]) == [1]
    with pytest.raises(AssertionError, match="bad"):
        to_graph(checked)([5])


def test_decorated_function_with_postponed_annotations(load_module):
    module = load_module(
        "from __future__ import annotations\n"
        "@(lambda f: f)\n"
        "def outer(x: Missing):\n"
        "    def inner(y: a or b): pass\n"
        "    return inner.__annotations__\n"
    )
    assert to_graph(module.outer)(1) == {"y": "a or b"}


def test_frozen_module():
    assert to_graph(os.path.splitext)("a.b") == ("a", ".b")


def test_doctest():
    text = ">>> def f(x):\n...     return x or 2\n>>> to_graph(f)(0)\n2\n"
    test = doctest.DocTestParser().get_doctest(text, {"to_graph": to_graph}, "example", None, 0)
    assert tuple(doctest.DocTestRunner(verbose=False).run(test)) == (0, 2)


def test_ipython_cell(tmp_path):
    cell = (
        "%xmode Plain\nimport math\nfrom autograph.operators import to_graph\n"
        "def root(x):\n    return x and math.sqrt(x)\n"
        "print('got', to_graph(root)(9))\n"
    )
    script = f"import IPython; IPython.InteractiveShell().run_cell({cell!r}).raise_error()"
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "got 3.0" in output


@pytest.mark.parametrize(
    "edited",
    ["def f(x):\n    return x - 1\n", "def f(x):\n    return x + 1.0\n", "x = 1\n", "def f(:\n"],
)
def test_edited_file_is_refused(edited, load_module):
    module = load_module("def f(x):\n    return x + 1\n")
    Path(module.__file__).write_text(edited)
    with pytest.raises(ConversionError, match=r"module_0.py:1: .* no longer matches"):
        to_graph(module.f)


def test_reloaded_file_is_read_again(load_module):
    module = load_module("def f():\n    return 1\n")
    assert linecache.getline(module.__file__, 2) == "    return 1\n"
    Path(module.__file__).write_text("def f():\n    return 1000\n")
    module.__spec__.loader.exec_module(module)
    assert to_graph(module.f)() == 1000


def test_missing_source_is_refused():
    with pytest.raises(ConversionError, match=r"cannot be found\.\nDefine it in a file"):
        to_graph(eval("lambda: 1"))
