"""`autograph convert`."""

import os
import runpy
import subprocess
import sys

import pytest
from click.testing import CliRunner

from autograph.cli import main

PROGRAM = '''\
"""A module."""
from __future__ import annotations

ag = "taken"
sign = lambda x: 1 if x > 0 else -1

class Base:
    def size(self):
        return 1

class Shape(Base):
    __sides = [n for n in range(3)]

    def size(self):
        for side in self.__sides:
            if side > 1:
                return super().size() + side

def größe(grid, /, *rest, scale=1e999):
    match grid:
        case [first, *_] if first:
            text = f"{first!r:>{len(rest) + 4}} {'é' if rest else ag}"
    try:
        table = {**{1: 2}, (3, 4): grid[::2], 5: [*(grid or rest)]}
    except* ValueError:
        raise
    assert table, "empty"
    return text, table, (-1) ** 2, (1).real, """two
lines"""

print(sign(2), Shape().size(), größe([1, 2, 3], 4))
'''


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM, encoding="utf-8")
    return path


def convert(target):
    return CliRunner().invoke(main, ["convert", str(target)])


def test_output_runs_like_the_original_and_converts_again(program, capsys):
    runpy.run_path(program)
    expected = capsys.readouterr().out
    for _ in range(2):
        result = convert(program)
        assert "for_stmt" in result.stdout
        program.write_bytes(result.stdout_bytes)
        assert runpy.run_path(program)["__doc__"] == "A module."
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    ("name", "start"),
    [("größe", "def größe(grid, /"), ("Shape.size", "def size(self)"), ("sign", "lambda x: ag_.")],
)
def test_one_function(program, name, start):
    result = convert(f"{program}:{name}")
    assert result.stdout.startswith(start)
    assert "print" not in result.stdout


def test_the_file_is_not_run(tmp_path):
    path = tmp_path / "effect.py"
    path.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    assert convert(path).exit_code == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        PROGRAM.replace("\n", "\r\n").encode(),
        PROGRAM.encode("utf-8-sig"),
        PROGRAM.replace("    ", "\t").encode(),
        ("# coding: latin-1\n" + PROGRAM).encode("latin-1"),
    ],
    ids=["crlf", "bom", "tabs", "coding line"],
)
def test_file_forms(program, content):
    expected = convert(program).stdout
    program.write_bytes(content)
    assert convert(program).stdout == expected


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        (b"", "x", "does not exist"),
        (b"def f(): pass\nclass A:\n  def g(s): pass", ":h", "no function 'h'. It has: f, A.g."),
        (b"", ":h", "It defines no functions."),
        (b"x = 1\ndef f(:\n", "", "bad.py:2: "),
        (b"def f():\n    break\n", "", "bad.py:2: 'break' outside loop"),
        (b"\n\nx = '\xe9'\n", "", "cannot read"),
        (b"x = 1\0", "", "null bytes"),
    ],
)
def test_bad_input_gives_one_message(tmp_path, content, suffix, message):
    path = tmp_path / "bad.py"
    path.write_bytes(content)
    result = convert(f"{path}{suffix}")
    assert isinstance(result.exception, SystemExit)
    assert result.exit_code != 0
    assert message in result.stderr
    assert result.stdout == ""


def test_colour_only_on_a_terminal(program):
    pty = pytest.importorskip("pty")
    command = [sys.executable, "-m", "autograph", "convert", f"{program}:sign"]
    assert b"\x1b[" not in subprocess.check_output(command)
    reader, terminal = pty.openpty()
    subprocess.run(command, stdout=terminal, check=True)
    shown = os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
    assert b"\x1b[" in shown
