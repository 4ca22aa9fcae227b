"""Writes to an array that may overlap what the loop reads.

NumPy acts as if all were read first. Whether a write can go straight to its target is tested at run
time. If not, the same loop writes each chunk's rows to a buffer. Rows that no other chunk reads are
copied over at once, while they are in cache. Only those at the chunk's two edges, as many as the
stencil is wide, wait for all chunks to finish. Where the overlap is no stencil's, all rows wait.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from llvmlite import ir

from autograph_runtime.backends.native import pool
from autograph_runtime.backends.native.loops import arithmetic, hints, overlap, terms
from autograph_runtime.backends.native.loops.chunks import Chunks
from autograph_runtime.backends.native.loops.frame import Frame
from autograph_runtime.backends.native.loops.nest import Nest
from autograph_runtime.backends.native.loops.schedule import Schedule
from autograph_runtime.backends.native.loops.space import Space, Stream, packed_strides
from autograph_runtime.backends.native.symbols import I1, I64, POINTER, VOID, declare_function
from autograph_runtime.backends.native.values import (
    FALSE,
    Index,
    add,
    advance,
    known,
    multiply,
    product,
)
from autograph_runtime.passes.fuse.iteration import Reference

_SOURCE = "source"


def take_snapshot(space: Space, place: Reference) -> None:
    """Make the loops read a copy of an array, taken now."""
    original, builder = space.streams[place], space.builder
    strides, length = packed_strides(
        builder, space.extents, original.strides, original.dtype.itemsize
    )
    space.streams[place] = Stream(original.dtype, space.context.scratch(length), strides)
    frame = Frame(space.extents, {_SOURCE: original, place: space.streams[place]}, {})
    Nest(builder, _copying(space, place), frame, {}).emit()


def _copying(space: Space, place: Reference) -> Schedule:
    return Schedule(terms.copy(space, _SOURCE, place), space.rolled_among(place.loops))


class Detour(NamedTuple):
    """A row is one step of the outermost loop."""

    copy: Schedule
    extents: dict[int, ir.Value]
    chunks: Chunks
    target: Stream
    is_direct: ir.Value
    edge: ir.Value
    """How many rows wait at each end of a chunk."""
    waiting: Stream
    """Each chunk's rows that wait, one chunk after another. Then a buffer for each thread."""

    @classmethod
    def plan(
        cls, space: Space, chunks: Chunks, place: Reference, others: Sequence[Stream]
    ) -> "Detour":
        builder, extents, target = space.builder, space.extents, space.streams[place]
        outermost = space.rolled[0]
        harmless = [overlap.is_harmless(builder, extents, target, other) for other in others]
        is_direct = arithmetic.all_of(builder, harmless)

        def widest_reach() -> list[Index]:
            edge: Index = 0
            for other, is_harmless in zip(others, harmless, strict=True):
                rows = overlap.reach(builder, extents, outermost, target, other)
                rows = arithmetic.choose(builder, is_harmless, 0, rows)
                edge = arithmetic.larger(builder, edge, rows)
            return [arithmetic.smaller(builder, edge, chunks.step)]

        is_shared = arithmetic.holds(builder, 1, "<", chunks.total)
        may_band = arithmetic.all_of(builder, [is_shared, builder.not_(is_direct)])
        (edge,) = arithmetic.lazily(builder, may_band, widest_reach, [chunks.step])

        inner = target.strides.keys() - {outermost}
        strides, row_bytes = packed_strides(builder, extents, inner, target.dtype.itemsize)
        waiting = Stream(target.dtype, target.data, strides | {outermost: row_bytes})
        detour = cls(_copying(space, place), extents, chunks, target, is_direct, edge, waiting)
        threads = pool.emit_thread_count(builder) if chunks.is_split else 0
        buffers = arithmetic.choose(builder, detour._is_banded(builder), threads, 0)
        rows = detour._buffer_row(builder, buffers)
        length = arithmetic.choose(builder, is_direct, 0, multiply(builder, rows, row_bytes))
        return detour._replace(waiting=waiting._replace(data=space.context.scratch(length)))

    def stream(self, builder: ir.IRBuilder, chunk: Index, worker: Index) -> Stream:
        """Where the loop writes a chunk."""
        buffer = self._buffer(builder, chunk, worker)
        strides = {
            loop: arithmetic.choose(builder, self.is_direct, self.target.strides[loop], stride)
            for loop, stride in buffer.strides.items()
        }
        data = builder.select(self.is_direct, self.target.data, buffer.data)
        return Stream(buffer.dtype, data, strides)

    def leave_chunk(self, builder: ir.IRBuilder, chunk: Index, worker: Index) -> None:
        """Write a finished chunk's inner rows, and put those at its edges aside."""
        is_banded = self._is_banded(builder)
        if known(is_banded) == 0:
            return
        with builder.if_then(is_banded):
            buffer = self._buffer(builder, chunk, worker)
            edges = self._edges(builder, chunk)
            self._copy(builder, buffer, edges[0][1], edges[1][0])
            row_bytes = buffer.strides[self.copy.loops[0]]
            memcpy = declare_function(
                builder.module, "llvm.memcpy.p0.p0.i64", VOID, [POINTER, POINTER, I64, I1]
            )
            for start, stop, row in edges:
                source = advance(builder, buffer.data, multiply(builder, start, row_bytes))
                aside = advance(builder, self.waiting.data, multiply(builder, row, row_bytes))
                length = multiply(builder, arithmetic.subtract(builder, stop, start), row_bytes)
                builder.call(memcpy, [aside, source, length, FALSE])

    def finish_chunk(self, builder: ir.IRBuilder, chunk: Index) -> None:
        """Write the rows that have waited."""
        edges = self._edges(builder, chunk)
        if known(self._is_banded(builder)) == 0:
            start, stop = self.chunks.bounds(builder, chunk)
            self._copy(builder, self._shifted(builder, start, start), start, stop)
            return
        with hints.counted(builder, 0, len(edges)) as side:
            is_first = arithmetic.holds(builder, side, "==", 0)
            start, stop, row = (
                arithmetic.choose(builder, is_first, *pair) for pair in zip(*edges, strict=True)
            )
            self._copy(builder, self._shifted(builder, start, row), start, stop)

    def _is_banded(self, builder: ir.IRBuilder) -> ir.Value:
        """Whether a chunk has inner rows."""
        if not self.chunks.is_split:
            return FALSE
        return arithmetic.holds(builder, multiply(builder, self.edge, 2), "<", self.chunks.step)

    def _waiting_row(self, builder: ir.IRBuilder, chunk: Index) -> ir.Value:
        both_edges = multiply(builder, self.edge, 2)
        rows = arithmetic.choose(builder, self._is_banded(builder), both_edges, self.chunks.step)
        return multiply(builder, chunk, rows)

    def _buffer_row(self, builder: ir.IRBuilder, worker: Index) -> ir.Value:
        after_waiting = self._waiting_row(builder, self.chunks.total)
        return add(builder, after_waiting, multiply(builder, worker, self.chunks.step))

    def _buffer(self, builder: ir.IRBuilder, chunk: Index, worker: Index) -> Stream:
        own, aside = self._buffer_row(builder, worker), self._waiting_row(builder, chunk)
        row = arithmetic.choose(builder, self._is_banded(builder), own, aside)
        return self._shifted(builder, self.chunks.bounds(builder, chunk)[0], row)

    def _edges(self, builder: ir.IRBuilder, chunk: Index) -> list[tuple[ir.Value, ...]]:
        """For each end of a chunk, the range of rows that wait, and where they do."""
        start, stop = self.chunks.bounds(builder, chunk)
        low = arithmetic.smaller(builder, add(builder, start, self.edge), stop)
        high = arithmetic.larger(builder, arithmetic.subtract(builder, stop, self.edge), low)
        row = self._waiting_row(builder, chunk)
        skipped = arithmetic.subtract(builder, low, start)
        return [(start, low, row), (high, stop, add(builder, row, skipped))]

    def _shifted(self, builder: ir.IRBuilder, start: Index, row: Index) -> Stream:
        """The scratch memory, such that step `start` of the outermost loop comes to its `row`."""
        row_bytes = self.waiting.strides[self.copy.loops[0]]
        offset = product(builder, [arithmetic.subtract(builder, row, start), row_bytes])
        return self.waiting._replace(data=advance(builder, self.waiting.data, offset))

    def _copy(self, builder: ir.IRBuilder, source: Stream, start: Index, stop: Index) -> None:
        streams: dict[Hashable, Stream] = {_SOURCE: source, self.copy.stores[0].place: self.target}
        Nest(builder, self.copy, Frame(self.extents, streams, {}), {}).emit((start, stop))
