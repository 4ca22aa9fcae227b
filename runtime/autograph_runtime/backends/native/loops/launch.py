"""Runs a schedule with the memory that it needs: directly if it is small, else on the pool."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from llvmlite import ir

from autograph_runtime.backends.native import pool
from autograph_runtime.backends.native.loops import arithmetic, chunks
from autograph_runtime.backends.native.loops.detours import Detour
from autograph_runtime.backends.native.loops.frame import TILE_ROWS, Frame, Scope, Written
from autograph_runtime.backends.native.loops.nest import Nest
from autograph_runtime.backends.native.loops.schedule import Schedule
from autograph_runtime.backends.native.loops.space import Space, Stream, packed_strides
from autograph_runtime.backends.native.loops.terms import Given, Program, Reduction, Term
from autograph_runtime.backends.native.loops.totals import Totals
from autograph_runtime.backends.native.symbols import I8, stack_slot
from autograph_runtime.backends.native.values import Index, advance, known, multiply, product
from autograph_runtime.passes.fuse.iteration import Reference

_STACK_BYTES = 2**16
_CACHE_LINE = 64
_CROWDED_BLOCKS = 400
"""LLVM's time grows faster than a function does, so in a long one even small nests are calls."""
_Payload = TypeVar("_Payload")


class _Shared(NamedTuple):
    frame: Frame
    chunks: chunks.Chunks
    totals: dict[Reference, Totals]
    detours: dict[Reference, Detour]
    rows: dict[Term, ir.Value]
    """For each saved term that is not on the stack of a chunk, a row for each thread."""


class Launch:
    """`overlapping` gives, for each target that may overlap what is read, those streams."""

    def __init__(
        self, space: Space, program: Program, overlapping: Mapping[Reference, Sequence[Stream]]
    ) -> None:
        self.space, self.context = space, space.context
        self.schedule = schedule = Schedule(program, space.rolled)
        given: Scope = {term: term.item for term in schedule.terms if isinstance(term, Given)}
        frame = Frame(space.extents, dict(space.streams.items()), given)
        least_step = TILE_ROWS if frame.is_tiled(schedule) else 1
        self._chunks = chunks.cut(
            self.builder, schedule, space.extents, bool(overlapping), least_step
        )
        self._saved = [term for sweep in schedule.sweeps for term in sweep.saved]
        self._in_memory = {
            store.term: store
            for store in schedule.stores
            if isinstance(store.term, Reduction)
            and (schedule.is_scattered(store.term) or self._spans_chunks(store.term))
        }
        reductions = {store.place: reduction for reduction, store in self._in_memory.items()}
        self._shared = _Shared(
            frame,
            self._chunks,
            {place: self._totals(place, reduction) for place, reduction in reductions.items()},
            {
                place: Detour.plan(space, self._chunks, place, others)
                for place, others in overlapping.items()
            },
            {term: row for term in self._saved if (row := self._rows_of(term)) is not None},
        )

    @property
    def builder(self) -> ir.IRBuilder:
        return self.context.builder

    def emit(self) -> None:
        shared = self._shared
        for totals in shared.totals.values():
            totals.reset(self.builder, totals.data)
        self._for_each_chunk(shared, self._emit_chunk)
        for totals in shared.totals.values():
            if totals.partials is not None:
                totals.gather(self.builder, self._chunks.total)
        for detour in shared.detours.values():
            with self.builder.if_then(self.builder.not_(detour.is_direct)):
                self._for_each_chunk(detour, self._finish_chunk)

    def _for_each_chunk(
        self, shared: _Payload, body: Callable[[_Payload, Index, Index], None]
    ) -> None:
        is_crowded = len(self.builder.function.blocks) > _CROWDED_BLOCKS
        if self._chunks.is_split or (is_crowded and self.schedule.loops):
            self.context.parallel_for(self._chunks.total, shared, body)
        else:
            is_small = self.schedule.can_split or not self.schedule.loops
            why = "too little work" if is_small else "its steps must run in order"
            self.context.emitter.threading[self.context.node] = f"one thread: {why}"
            body(shared, 0, 0)

    def _spans_chunks(self, reduction: Reduction) -> bool:
        return self._chunks.is_split and self.schedule.loops[0] in reduction.reduced

    def _totals(self, place: Reference, reduction: Reduction) -> Totals:
        array, count = self.space.arrays[place], self._chunks.total
        size, partials = array.size(self.builder), None
        if self._spans_chunks(reduction):
            # Room for a fixed number of scalars can be on the stack.
            room = count if reduction.loops else known(count) or chunks.MAX_CHUNKS
            length = product(self.builder, [room, size, array.dtype.itemsize])
            partials = self.context.scratch(length)
        return Totals(reduction.combiner, size, array.data, partials)

    def _rows_of(self, term: Term) -> ir.Value | None:
        length = self._row_layout(self.space.extents, term)[1]
        if not self._chunks.is_split:
            return self.context.scratch(length)
        if 0 < (known(length) or 0) * len(self._saved) <= _STACK_BYTES:
            return None
        threads = pool.emit_thread_count(self.builder)
        return self.context.scratch(multiply(self.builder, length, threads))

    def _row_layout(
        self, extents: dict[int, ir.Value], term: Term
    ) -> tuple[dict[int, ir.Value], ir.Value]:
        loops = term.loops.intersection(self.schedule.loops[self.schedule.row_depth :])
        strides, length = packed_strides(self.builder, extents, loops, term.dtype.itemsize)
        lines = arithmetic.divide_up(self.builder, length, _CACHE_LINE)
        return strides, multiply(self.builder, lines, _CACHE_LINE)

    def _emit_chunk(self, shared: _Shared, chunk: Index, worker: Index) -> None:
        builder, streams = self.builder, dict(shared.frame.streams)
        destinations: dict[Reference, Stream] = {}
        for place, totals in shared.totals.items():
            if totals.partials is not None:
                destinations[place] = streams[place]._replace(data=totals.partial(builder, chunk))
                totals.reset(builder, destinations[place].data)
        for place, detour in shared.detours.items():
            destinations[place] = detour.stream(builder, chunk, worker)
        streams.update((Written(place), stream) for place, stream in destinations.items())
        for term in self._saved:
            strides, length = self._row_layout(shared.frame.extents, term)
            if term in shared.rows:
                row = advance(builder, shared.rows[term], multiply(builder, worker, length))
            else:
                row = stack_slot(builder, I8, known(length) or 0)
                row.align = _CACHE_LINE
            streams[term] = Stream(term.dtype, row, strides)
        frame = shared.frame._replace(streams=streams)
        share = shared.chunks.bounds(builder, chunk) if shared.chunks.is_split else None
        Nest(builder, self.schedule, frame, self._in_memory).emit(share)
        for detour in shared.detours.values():
            detour.leave_chunk(builder, chunk, worker)

    def _finish_chunk(self, detour: Detour, chunk: Index, _: Index) -> None:
        detour.finish_chunk(self.builder, chunk)
