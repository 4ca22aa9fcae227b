"""Specialise first, generalise what changes: what each input was in a function's earlier traces.

Inputs are named by access path, such as `x`, `self.rate` or `layers[0]`.
"""

from collections.abc import Hashable
from typing import Any

from autograph_runtime.graph.nodes import Position
from autograph_runtime.graph.types import Shape

# A short string tends to pick a mode, which is worth a trace of its own.
_LONGEST_NAME = 16
_NAMES_BEFORE_GENERAL = 8


class History:
    def __init__(self) -> None:
        self._values: dict[str, set[str]] = {}
        self._shapes: dict[tuple[str, int], Shape] = {}
        self.trace_count = 0
        self.signature_paths: set[str] = set()
        self.rewritten: set[str] = set()
        """Numbers that the function itself changes, such as a count of its calls."""
        self.needed_at: dict[Hashable, Position] = {}
        """For a pinned path or the site of an unrolled loop, where Python needs its value."""
        self.on_device = False
        """The function runs on XLA, so a device array counts as an array."""
        self.errors_raise = False
        """The current call is under an `np.errstate` in which any arithmetic may raise."""

    def varies(self, path: str, value: Any) -> bool:
        """Record a number or string, and tell whether it should now be an input of the graph."""
        seen = self._values.setdefault(f"{type(value).__name__} {path}", set())
        is_name = isinstance(value, str | bytes) and len(value) <= _LONGEST_NAME
        limit = _NAMES_BEFORE_GENERAL if is_name else 1
        if len(seen) <= limit:
            seen.add(hex(value) if type(value) is int else repr(value))  # Long ints have no `repr`.
        return len(seen) > limit or path in self.signature_paths or path in self.rewritten

    def keeps_changing(self, path: str, keys: list[Any]) -> bool:
        """Record a container's keys, and tell whether too many traces have had other ones."""
        seen = self._values.setdefault(path, set())
        if len(seen) <= _NAMES_BEFORE_GENERAL:
            seen.add(repr([key if isinstance(key, str | int) else type(key) for key in keys]))
        return len(seen) > _NAMES_BEFORE_GENERAL

    @property
    def pins_are_costly(self) -> bool:
        """After this many traces, an input is pinned only if nothing else will do."""
        return self.trace_count >= _NAMES_BEFORE_GENERAL

    def general_shape(self, path: str, shape: Shape) -> Shape:
        """Record a shape, and return it with None for each size that has changed."""
        earlier = self._shapes.get((path, len(shape)), shape)
        general = tuple(a if a == b else None for a, b in zip(earlier, shape, strict=True))
        self._shapes[path, len(shape)] = general
        return general

    def declare(self, path: str, shape: Shape, *, fixed: bool = False) -> None:
        """Make unknown sizes general at once. If `fixed`, an input signature demands the rest."""
        self._shapes[path, len(shape)] = shape
        if fixed:
            self.signature_paths.add(path)
