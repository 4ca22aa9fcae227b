"""`autograph export`, `run`, and `graph` on a saved file."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from autograph.cli import main

SOURCE = """
import numpy as np

def summary(x, scale, power=2):
    if scale < 0:
        raise ValueError("negative")
    return {"scaled": x**power * scale, "extent": (x.min(), x.max()), "nothing": None}

def double(x):
    return x * 2

def impure(x):
    return np.fromfile(x)
"""


def command(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "model.py").write_text(SOURCE)
    np.save("x.npy", np.arange(4.0))
    np.save("scale.npy", np.float64(3))
    types = "--arg", "float64[?]", "--arg", "float64"
    assert command("export", "model.py:summary", *types, "-o", "model.ag").exit_code == 0


def test_run_stores_the_arrays_by_path():
    result = command("run", "model.ag", "--arg", "x.npy", "--arg", "scale.npy", "-o", "out.npz")
    assert result.exit_code == 0
    with np.load("out.npz") as arrays:
        stored = {name: arrays[name].tolist() for name in arrays}
    assert stored == {"result.scaled": [0, 3, 12, 27], "result.extent.0": 0, "result.extent.1": 3}


def test_run_stores_the_arguments_that_are_written():
    Path("bump.py").write_text("def bump(step, x):\n    x += step\n")
    types = "--arg", "float64[?]"
    assert command("export", "bump.py:bump", *types, *types, "-o", "bump.ag").exit_code == 0
    command("run", "bump.ag", "--arg", "x.npy", "--arg", "x.npy", "-o", "out.npz")
    with np.load("out.npz") as arrays:
        assert {name: arrays[name].tolist() for name in arrays} == {"updated_x": [0, 2, 4, 6]}


def test_run_prints_without_an_output():
    assert (
        "array([0., 1., 4., 9.])"
        in command("run", "model.ag", "--arg", "x.npy", "--arg", "1").output
    )


def test_graph_shows_a_saved_file():
    assert (
        "graph summary(%x: float64[?], %scale: np.float64)" in command("graph", "model.ag").output
    )
    assert "fused" in command("graph", "model.ag", "--optimized").output


def test_the_extension_chooses_onnx():
    onnx = pytest.importorskip("onnx")
    assert (
        command("export", "model.py:double", "--arg", "float32[?]", "-o", "m.onnx").exit_code == 0
    )
    assert [each.name for each in onnx.load("m.onnx").graph.input] == ["x"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run model.ag --arg x.npy --arg -1.0 -o out", "model.py:6: ValueError: negative"),
        ("run model.ag --arg x.npy --arg 1.0 --arg 3 -o out", "`power` is 3, but was fixed at 2"),
        ("run model.ag --arg x.npy -o out", "missing the argument 'scale'"),
        ("run model.ag --arg x.npy --arg 1.0 -o model.ag", "choose another name"),
        ("run x.npy -o out", "is not an autograph file"),
        ("graph x.npy", "is not an autograph file"),
        ("graph model.ag --arg 1", "leave out --arg"),
        ("export model.py:impure --arg 'a' -o out", "model.py:13: this has a call of `fromfile`"),
        ("export model.py:double --arg 1 -o model.py", "choose another name"),
        ("export model.py:double --arg 1 -o absent/out", "No such file"),
    ],
)
def test_a_failure_is_one_message_and_changes_no_file(tmp_path, words, message):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}

    before, result = contents(), command(*words.split())
    assert result.exit_code != 0 and message in result.output
    assert contents() == before
