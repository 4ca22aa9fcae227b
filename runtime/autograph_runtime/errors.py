"""The errors by which autograph declines a program, as opposed to the program's own errors."""

import linecache
from typing import Self


class AutographError(Exception):
    """autograph cannot keep its promise for this code. The message names a line and a remedy."""

    @classmethod
    def at(cls, filename: str, line: int, problem: str, remedy: str) -> Self:
        """An error that quotes the user's line, says what is wrong and says what to do."""
        source = linecache.getline(filename, line).strip()
        quoted = [f"    {source}"] if source else []
        return cls("\n".join([f"{filename}:{line}: {problem}", *quoted, remedy]))


class ConversionError(AutographError):
    """A function's source cannot be found or rewritten."""


class StagingError(AutographError):
    """A function does something that a graph cannot express."""
