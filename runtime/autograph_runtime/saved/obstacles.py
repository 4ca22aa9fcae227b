"""Gathers all that keeps a function from being saved, so that one error can list it."""

from autograph_runtime.errors import AutographError
from autograph_runtime.graph.nodes import Position


class Obstacles:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, int], str] = {}

    def add(self, where: Position, problem: str, remedy: str) -> None:
        """Only a line's first problem is kept, since its others tend to follow from that."""
        if (line := (where.filename, where.line)) not in self._lines:
            self._lines[line] = str(AutographError.at(*line, problem, remedy, where.columns))

    def refuse_if_any(self, name: str, verdict: str = "cannot run without its source") -> None:
        if self._lines:
            entries = [self._lines[key] for key in sorted(self._lines)]
            raise AutographError("\n\n".join([f"`{name}` {verdict}.", *entries]))
