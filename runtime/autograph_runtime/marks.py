"""The user's names and lines, as text that can stand in a comment of generated code."""

import linecache
import os

from autograph_runtime.graph.nodes import Position


def printable(text: str) -> str:
    """The text on one line, with escapes for its control characters."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def short_place(filename: str, line: int) -> str:
    return printable(f"{os.path.basename(filename)}:{line}")


def mark(position: Position) -> str:
    """Such as `solver.py:14: total += x[i]`."""
    source = linecache.getline(position.filename, position.line).strip()
    place = short_place(position.filename, position.line)
    return f"{place}: {printable(source)}" if source else place
