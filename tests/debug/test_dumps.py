"""`AUTOGRAPH_DUMP`."""

import ast
import runpy

import llvmlite.binding as llvm
import numpy as np
import pytest

import autograph
from autograph_runtime.dumps import Dump
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block
from debugged import HOSTILE, HOSTILE_FILE, HOSTILE_PROGRAM, run_python


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_DUMP", str(tmp_path / "dump"))
    return tmp_path / "dump"


def square(value):
    return value * value


def energy(x):
    total = 0.0
    for value in x:
        total += square(value)
    return total


def test_every_stage_is_written_and_marked(folder):
    compiled = autograph.function(energy)
    assert compiled(np.arange(4.0)) == 14
    texts = {path.name: path.read_text() for path in (folder / "energy.1").iterdir()}
    place = f"test_dumps.py:{square.__code__.co_firstlineno + 1}"
    concrete = compiled.get_concrete_function(np.arange(4.0))
    assert texts.pop("traced.txt").strip() == str(concrete.graph)
    assert texts.pop("optimized.txt").strip() == str(concrete.optimized_graph)
    assert "def enter(" in texts.pop("guards.py")
    assert "ag.for_stmt(" in texts["converted.py"]
    assert f"# {place}" in texts.pop("converted.py")
    assert f"# {place}: return value * value" in texts.pop("numpy_backend.py")
    assert f"; multiply at {place}: return value * value" in texts.pop("native.ll")
    assert "fmul" in texts.pop("native_optimized.ll")
    assert f"{place}: return value * value" in texts.pop("native.s")
    assert not texts

    compiled(np.arange(4, dtype=np.float32))
    assert "float32" in (folder / "energy.2" / "traced.txt").read_text()


SCRIPT = """\
import numpy as np
import autograph

@autograph.function(backend="numpy")
def energy(x):
    total = 0.0
    for value in x:
        total += value * value
    return total

print("result", energy(np.arange(2.0, 4.0)))
"""


def test_real_pdb_steps_through_the_generated_file(folder, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    run_python(script)
    generated = folder / "energy.1" / "numpy_backend.py"
    lines = generated.read_text().split("\n")
    number = next(n for n, line in enumerate(lines, start=1) if "multiply" in line)
    typed = (
        f"break {generated}:{number}\ncontinue\np float(value_1)\nnext\nclear 1\ncontinue\nquit\n"
    )
    session = run_python("-m", "pdb", script, typed=typed).split("(Pdb) ")
    assert session[2] == f"> {generated}({number})run()\n-> {lines[number - 1].strip()}\n"
    assert session[2].endswith("# script.py:8: total += value * value\n")
    assert session[3] == "2.0\n"
    assert session[4].startswith(f"> {generated}({number + 1})run()")
    assert "result 13.0" in session[6]


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_the_users_text_stays_in_comments(folder, tmp_path, backend):
    source = tmp_path / HOSTILE_FILE
    source.write_text(HOSTILE_PROGRAM)
    fn = runpy.run_path(str(source))["größe"]
    result, _ = autograph.function(fn, backend=backend)(np.arange(3.0))
    assert result.tolist() == [0, 1, 2]
    (written,) = folder.iterdir()
    for name in ("numpy_backend.py", "guards.py"):
        nodes = list(ast.walk(ast.parse((written / name).read_bytes())))
        assert not any(isinstance(getattr(node, "value", None), str) for node in nodes)
        assert not any(getattr(node, "id", None) == "SystemExit" for node in nodes)
    converted = ast.parse((written / "converted.py").read_bytes())
    assert ast.dump(converted) == ast.dump(ast.parse(autograph.to_code(fn)))
    assert repr(HOSTILE) in ast.dump(converted)
    if backend == "native":
        llvm.parse_assembly((written / "native.ll").read_text()).verify()
        for name in ("native.s", "native_optimized.ll"):
            assert "\nraise SystemExit" not in (written / name).read_text()


def test_a_function_name_cannot_leave_the_folder(folder):
    assert Dump.begin(Graph("../../escaped", Block())).folder == folder / "escaped.1"


def test_a_folder_that_cannot_be_written(folder):
    folder.write_text("kept")
    with pytest.raises(autograph.AutographError, match="Set AUTOGRAPH_DUMP to a folder"):
        autograph.function(energy)(np.ones(2))
    assert folder.read_text() == "kept"
