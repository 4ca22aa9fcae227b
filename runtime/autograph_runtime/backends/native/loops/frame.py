"""The IR values that a nest uses, and what their strides say about how to run it."""

from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from autograph_runtime.backends.native.loops.schedule import Schedule, Sweep
from autograph_runtime.backends.native.loops.space import Stream
from autograph_runtime.backends.native.loops.terms import Read, Store, Term
from autograph_runtime.backends.native.values import Scalar, i64, known

Scope: TypeAlias = dict[Term, Scalar]

TILE_ROWS = 16
TILE_COLUMNS = 512


class Written(NamedTuple):
    """The key of a stream that takes the writes to a place, while its reads stay where they are."""

    place: Hashable


class Frame(NamedTuple):
    """It is plain enough to be moved to another function."""

    extents: dict[int, ir.Value]
    streams: dict[Hashable, Stream]
    given: Scope

    def destination(self, store: Store) -> Hashable:
        diverted = Written(store.place)
        return diverted if diverted in self.streams else store.place

    def may_exceed(self, loop: int, length: int) -> bool:
        extent = known(self.extents[loop])
        return extent is None or extent > length

    def is_tiled(self, schedule: Schedule) -> bool:
        """Whether the innermost loop goes in short runs, because it crosses some array's rows."""
        if len(schedule.loops) < 2 or schedule.reductions:
            return False
        *_, outer, innermost = schedule.loops
        return self.may_exceed(innermost, 2 * TILE_COLUMNS) and any(
            known(stream.strides.get(outer, 0)) == stream.dtype.itemsize
            for stream in self.streams.values()
            if innermost in stream.strides
        )

    def guessed_dense(self, loop: int) -> dict[Hashable, Stream]:
        """The streams whose stride along a loop is unknown, as they are with adjacent items.

        That is worth a version of its own unless some other stream is known to skip items.
        """
        guessed = {}
        for key, stream in self.streams.items():
            itemsize = stream.dtype.itemsize
            stride = known(stream.strides.get(loop, itemsize))
            if stride is None:
                guessed[key] = stream._replace(strides=stream.strides | {loop: i64(itemsize)})
            elif stride != itemsize:
                return {}
        return guessed

    def gap(self, work: Sweep, loop: int) -> int | None:
        """The longest step of a loop through any array, in real numbers, if it is known."""
        gaps = [1]
        keys = [term.stream for term in work.terms if isinstance(term, Read)]
        for key in [*keys, *map(self.destination, work.stores)]:
            stream = self.streams[key]
            stride = known(stream.strides.get(loop, 0))
            if stride is None:
                return None
            gaps.append(abs(stride) // stream.dtype.alignment)
        return max(gaps)

    def wraps(self, loop: int) -> list[int]:
        """The steps of a loop at which a rotated array starts again."""
        rotations = (each for stream in self.streams.values() for each in stream.rotations)
        return sorted({shift for rotated, shift, _ in rotations if rotated == loop})
