"""The commands that import FILE:NAME, and `convert --side-by-side`."""

import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from autograph import ArraySpec
from autograph.cli import main
from autograph.cli.arguments import parse_argument
from debugged import HOSTILE_FILE, HOSTILE_PROGRAM, needs_dot, row

COMMANDS = ["graph", "explain", "profile", "verify", "report"]
CALL = ["solver.py:step", "--arg", "float32[3,4]", "--arg", "0.5"]
PROGRAM = """\
import numpy as np
import autograph
from neighbour import LIMIT

print("importing")

def step(x, rate):
    unused = x - 1
    if x.sum() > LIMIT:
        x = x * rate
    return x

@autograph.function(input_signature=[autograph.ArraySpec((2,), "int32")])
def declared(counts):
    return counts + 1

def unstable(x):
    return x, np.random.default_rng().random()

def fails(x):
    return x[int(x[0]) + 99]

def refused(x):
    return x.sum(int(x[0]))

if __name__ == "__main__":
    raise SystemExit("it was run as a script")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "solver.py").write_text(PROGRAM)
    (tmp_path / "neighbour.py").write_text("LIMIT = -100\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return tmp_path


def output(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def complaint(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code != 0
    assert result.stdout == ""
    assert sum(line.startswith("Error: ") for line in result.stderr.splitlines()) == 1
    assert "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("float32[3,?]", ArraySpec((3, None), "float32")),
        ("int64[ ]", ArraySpec((), "int64")),
        ("bool", ArraySpec((), bool)),
        ("-2.5", -2.5),
        ("True", True),
        ("'float32'", "float32"),
        ("(1, {'a': None})", (1, {"a": None})),
    ],
)
def test_forms_of_arg(text, value):
    assert parse_argument(text) == value


def test_graph_as_text():
    traced = output("graph", "solver.py:step", "--arg", "float32[3,?]", "--arg", "-2")
    assert traced.startswith("graph step(%x: float32[3,?]):")
    assert "subtract(" in traced
    optimized = output("graph", *CALL, "--optimized")
    assert "fused(" in optimized and "subtract(" not in optimized
    assert output("graph", "solver.py:declared").startswith("graph declared(%counts: int32[2])")


def test_graph_as_code():
    marked = "solver.py:10: x = x * rate"
    assert f"; fused at {marked}" in output("graph", *CALL, "--format", "llvm")
    assert "target triple" in output("graph", *CALL, "--format", "llvm", "--optimized")
    assert marked in output("graph", *CALL, "--format", "asm")
    assert "subgraph cluster_" in output("graph", *CALL, "--format", "dot")


@needs_dot
@pytest.mark.parametrize("options", [[], ["--optimized"]])
def test_graph_as_svg_with_any_names(folder, options):
    (folder / HOSTILE_FILE).write_text(HOSTILE_PROGRAM)
    text = output(
        "graph", f"{HOSTILE_FILE}:größe", "--arg", "float[3]", "--format", "svg", *options
    )
    picture = ElementTree.fromstring(text)
    assert not any(element.tag.endswith("script") for element in picture.iter())
    assert "<script>" in "".join(picture.itertext()).replace("\n", "")


def test_explain_and_profile(folder):
    np.save(folder / "grid.npy", np.ones((2, 2), np.float32))
    call = ["solver.py:step", "--arg", "grid.npy", "--arg", "2"]
    explained = output("explain", *call)
    assert explained.startswith("step(x: float32[2,2])")
    assert row(explained, "unused = x - 1") == "staged; optimised away"
    assert "%" in row(output("profile", *call), "x = x * rate")


def test_verify_tells_by_its_exit_status():
    assert output("verify", *CALL).startswith("step agrees with plain Python")
    result = CliRunner().invoke(main, ["verify", "solver.py:unstable", "--arg", "float[9]"])
    assert result.exit_code == 1
    assert result.stdout.startswith("unstable differs: result[1] is ")


@needs_dot
def test_report(folder):
    assert output("report", *CALL) == "Wrote step.html\n"
    assert (folder / "step.html").read_text(encoding="utf-8").count("<svg") == 2
    assert "Could not open" in complaint("report", *CALL, "-o", "missing/step.html")


def test_report_loses_nothing(folder, monkeypatch):
    assert "would overwrite solver.py" in complaint("report", *CALL, "-o", "solver.py")
    (folder / "step.html").write_text("kept")
    monkeypatch.setenv("PATH", "")
    assert "apt install graphviz" in complaint("report", *CALL)
    assert (folder / "step.html").read_text() == "kept"


def test_side_by_side(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    lines = output("convert", "solver.py:step", "--side-by-side").splitlines()
    rows = [[" ".join(half.split()) for half in line.split("|")] for line in lines]
    assert rows[0] == ["7 def step(x, rate):"] * 2
    assert ["9 if x.sum() > LIMIT:", "9 def if_body():"] in rows
    assert ["10 x = x * rate"] * 2 in rows
    assert ["", "9 ag.if_stmt(ag.call(x.sum)() > LIMIT, if_body)"] in rows
    whole = output("convert", "solver.py", "--side-by-side").splitlines()
    assert max(map(len, whole)) <= 100
    numbers = [int(line[:4]) for line in whole if line[:4].strip()]
    assert numbers == list(range(1, PROGRAM.count("\n") + 1))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_warns_of_the_import_and_has_an_example(command):
    text = " ".join(output(command, "--help").split())
    assert "This imports FILE" in text
    assert f"Example: autograph {command} solver.py:step --arg" in text


@pytest.mark.parametrize("command", COMMANDS)
def test_wrong_number_of_arguments(command):
    assert "step(x, rate) cannot be called with 1 --arg" in complaint(command, *CALL[:3])
    assert "with 3 --arg" in complaint(command, *CALL, "--arg", "1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("float32[3", "it is not a type such as"),
        ("float32[-1]", "whole number"),
        ("float32[3,,4]", "whole number"),
        ("flaot32[3]", "flaot32 is not a numeric dtype"),
        ("object[3]", "not a numeric dtype"),
        ("open('made', 'w')", "it is not a type such as"),
        ("(" * 5000, "it is not a type such as"),
        ("", "it is not a type such as"),
        ("missing.npy", "No such file"),
        ("text.npy", "cannot read the array"),
        ("pickled.npy", "allow_pickle"),
        ("float32[?]", "needs a size for each ?"),
        ("float32[99999,99999,99999]", "at most 2 GiB"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_arg(folder, text, message):
    (folder / "text.npy").write_text("1 2 3")
    np.save(folder / "pickled.npy", np.array([None]))
    assert message in complaint("profile", "solver.py:fails", "--arg", text)
    assert not (folder / "made").exists()


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("x = 1\nimport missing_module", ":f", "cannot import bad.py: bad.py:2: ModuleNotFound"),
        ("def f(:", ":f", "cannot import bad.py: SyntaxError"),
        ("raise SystemExit(0)", ":f", "cannot import bad.py: bad.py:1: SystemExit"),
        ("def g(): pass", ":f", "has no function 'f'. It has: g."),
        ("f = 3", ":f", "f is not a function"),
        ("def f(): pass", "", "name a function too"),
    ],
)
def test_bad_file(folder, content, name, message):
    (folder / "bad.py").write_text(content)
    assert message in complaint("graph", f"bad.py{name}")


def test_errors_and_refusals_of_the_function():
    failed = complaint("profile", "solver.py:fails", "--arg", "float[3]")
    assert "solver.py:21: IndexError: index 99 is out of bounds" in failed
    assert "solver.py:24: Python needs" in complaint(
        "graph", "solver.py:refused", "--arg", "float[3]"
    )
