"""Records what a staged block changes, so that the changes can be undone and then merged.

Whatever may be written is touched first. Objects made inside a block need no undoing, so every
mutable object that the trace makes is recorded with the time of its birth.
"""

import types
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from autograph.trace.core.decisions import Site
from autograph.trace.core.values import UNBOUND


@dataclass(eq=False)
class Birth:
    """A mutable object that the traced code made."""

    made: Any
    time: int
    sites: frozenset[Site]
    """Where it was made: several places, if it merges the objects of several paths."""
    copied: bool = False
    """The run has its own copy, which a change made while tracing would miss."""
    given_away: bool = False
    """Host calls can change that copy, so this object may be out of date."""


class Location:
    """Somewhere that holds one value. There is one `Location` object for each such place."""

    name: str
    key: Hashable
    """The same for the like location in another pass over the same code."""
    time: int

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError


class Cell(Location):
    """A variable. Converted code reads and writes the cell directly."""

    def __init__(self, cell: types.CellType, name: str, site: Site, time: int) -> None:
        self.cell, self.name, self.key, self.time = cell, name, (site, name), time

    def get(self) -> Any:
        try:
            return self.cell.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        if value is UNBOUND:
            del self.cell.cell_contents
        else:
            self.cell.cell_contents = value


@dataclass
class Frame:
    start: int
    before: dict[Location, Any] = field(default_factory=dict)
    shadowed: dict[Hashable, Location | None] = field(default_factory=dict)
    """For each location born in the block, the one that had its key before."""


class Journal:
    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.births: dict[int, Birth] = {}
        self.locations: dict[Hashable, Location] = {}
        """By the identity of what holds them."""
        self.latest: dict[Hashable, Location | None] = {}
        """By `Location.key`, leaving out those that ended with their block."""
        self._clock = 0

    def tick(self) -> int:
        self._clock += 1
        return self._clock

    def add(self, identity: Hashable, location: Location) -> None:
        if self.frames and not self.is_older_than_block(location.time):
            self.frames[-1].shadowed.setdefault(location.key, self.latest.get(location.key))
        self.locations[identity] = self.latest[location.key] = location

    def record_birth(self, made: Any, sites: frozenset[Site]) -> Birth:
        birth = self.births[id(made)] = Birth(made, self.tick(), sites)
        return birth

    def birth_of(self, value: Any) -> Birth | None:
        return self.births.get(id(value))

    def is_older_than_block(self, time: int) -> bool:
        return bool(self.frames) and time < self.frames[-1].start

    def touch(self, location: Location) -> None:
        if self.is_older_than_block(location.time) and location not in self.frames[-1].before:
            self.frames[-1].before[location] = location.get()

    def write(self, location: Location, value: Any) -> None:
        self.touch(location)
        location.set(value)

    def begin(self) -> Frame:
        self.frames.append(Frame(self.tick()))
        return self.frames[-1]

    def undo(self) -> dict[Location, Any]:
        """End the innermost frame, and return the values that it had left behind."""
        changes, frame = {}, self.frames.pop()
        self.latest |= frame.shadowed
        for location, old in frame.before.items():
            new = location.get()
            if new is not old:
                changes[location] = new
                location.set(old)
        return changes
