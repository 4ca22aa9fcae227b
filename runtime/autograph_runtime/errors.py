"""The errors by which autograph declines a program, as opposed to the program's own errors."""

import linecache
from typing import Self

_INDENT = "    "


class AutographError(Exception):
    """autograph cannot keep its promise for this code. The message names a line and a remedy."""

    @classmethod
    def at(
        cls,
        filename: str,
        line: int,
        problem: str,
        remedy: str,
        columns: tuple[int, int] | None = None,
    ) -> Self:
        """An error that quotes the user's line, says what is wrong and says what to do."""
        quoted = quote(filename, line, columns)
        return cls("\n".join([f"{filename}:{line}: {problem}", *quoted, remedy]))


class ConversionError(AutographError):
    """A function's source cannot be found or rewritten."""


class StagingError(AutographError):
    """A function does something that a graph cannot express."""


class IntegerTooWide(StagingError):
    """A Python int has outgrown the 64 bits that native code has for it."""


def quote(filename: str, line: int, columns: tuple[int, int] | None = None) -> list[str]:
    """The source line, if there is one, over a marker. Columns count bytes, as Python's do."""
    text = linecache.getline(filename, line).rstrip()
    source = text.lstrip()
    if not source:
        return []
    start, end = (
        len(text.encode()[:column].decode(errors="ignore")) for column in columns or (0, 0)
    )
    margin = len(text) - len(source)
    if end <= max(start, margin):
        start, end = margin, len(text)
    start = max(start, margin)
    return [_INDENT + source, _INDENT + " " * (start - margin) + "^" * (end - start)]
