"""Gathers all that keeps a function from being saved, so that one error can list it."""

import linecache

from autograph_runtime.errors import AutographError
from autograph_runtime.graph.nodes import Position


class Obstacles:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, int], str] = {}

    def add(self, where: Position, problem: str, remedy: str) -> None:
        """Only a line's first problem is kept, since its others tend to follow from that."""
        source = linecache.getline(where.filename, where.line).strip()
        text = [f"{where}: {problem}", *([f"    {source}"] if source else []), remedy]
        self._lines.setdefault((where.filename, where.line), "\n".join(text))

    def refuse_if_any(self, name: str) -> None:
        if self._lines:
            entries = [self._lines[key] for key in sorted(self._lines)]
            raise AutographError(
                "\n\n".join([f"`{name}` cannot run without its source.", *entries])
            )
