"""Runs a schedule: directly if it is small, else in chunks on the thread pool.

Chunks depend on the sizes alone, and their partial totals are combined in order, so results do not
depend on the number of threads.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import pool
from autograph_runtime.backends.native.loops import arithmetic, hints
from autograph_runtime.backends.native.loops.combiners import Combiner
from autograph_runtime.backends.native.loops.nest import Frame, Nest, Scope
from autograph_runtime.backends.native.loops.schedule import Schedule
from autograph_runtime.backends.native.loops.space import Space, Stream, packed_strides
from autograph_runtime.backends.native.loops.terms import Given, Program, Reduction, Term
from autograph_runtime.backends.native.symbols import I8, stack_slot
from autograph_runtime.backends.native.values import (
    Index,
    add,
    advance,
    known,
    load_item,
    multiply,
    product,
    store_item,
)

_CHUNK_COST = 150_000
"""A few microseconds of work."""
_MAX_CHUNKS = 256
_ROWS_PER_PARTIAL = 32
"""Keeps the chunks' own arrays of totals small beside the array that is reduced."""
_MAX_PARTIAL_ARRAYS = 32
_STACK_ROW_BYTES = 16384
_CACHE_LINE = 64


class _Destination(NamedTuple):
    """A contiguous output in which reductions add up."""

    combiner: Combiner
    size: ir.Value
    data: ir.Value
    partials: ir.Value | None
    """Where each chunk has a copy of its own, if chunks add to the same items."""


class _Shared(NamedTuple):
    frame: Frame
    destinations: dict[Hashable, _Destination]
    rows: dict[Term, ir.Value]
    """For each saved term that is too long for the stack, a row for each thread."""
    step: ir.Value


class Launch:
    """Making one allocates its scratch memory, so `emit` may then be called inside a branch."""

    def __init__(self, space: Space, program: Program) -> None:
        self.space, self.context = space, space.context
        self.schedule = schedule = Schedule(program, space.rolled)
        self._saved = [term for sweep in schedule.sweeps for term in sweep.saved]
        self._chunks, self._step = self._chunking()
        self._in_memory = {
            store.term: store
            for store in schedule.stores
            if isinstance(store.term, Reduction)
            and (schedule.is_scattered(store.term) or self._spans_chunks(store.term))
        }
        self._destinations: dict[Hashable, _Destination] = {}
        for reduction, store in self._in_memory.items():
            if store.stream not in self._destinations:
                self._destinations[store.stream] = self._destination(reduction, store.stream)
        self._rows: dict[Term, ir.Value] = {}
        for term in self._saved:
            length = self._row_layout(space.extents, term)[1]
            if (known(length) or _STACK_ROW_BYTES + 1) > _STACK_ROW_BYTES:
                threads = pool.emit_thread_count(self.builder) if self._is_split else 1
                self._rows[term] = self.context.scratch(multiply(self.builder, length, threads))

    @property
    def builder(self) -> ir.IRBuilder:
        return self.context.builder

    @property
    def _is_split(self) -> bool:
        return known(self._chunks) != 1

    def emit(self, streams: dict[Hashable, Stream]) -> None:
        given: Scope = {term: term.item for term in self.schedule.terms if isinstance(term, Given)}
        frame = Frame(self.space.extents, streams, given)
        shared = _Shared(frame, self._destinations, self._rows, self._step)
        for destination in self._destinations.values():
            self._fill(destination, destination.data)
        if self._is_split:
            self.context.parallel_for(self._chunks, shared, self._emit_chunk)
        else:
            self._emit_chunk(shared, 0, 0)
        for destination in self._destinations.values():
            if destination.partials is not None:
                self._gather(destination)

    def _chunking(self) -> tuple[ir.Value, ir.Value]:
        """How many chunks there are, and how many steps of the outermost loop each one takes."""
        builder, schedule = self.builder, self.schedule
        one = product(builder, [])
        if not schedule.can_split:
            return one, one
        extents = [self.space.extents[loop] for loop in schedule.loops]
        work = product(builder, [*extents, schedule.cost])
        wanted = arithmetic.divide(builder, work, _CHUNK_COST)
        limit: Index = _MAX_CHUNKS
        if any(schedule.loops[0] in r.reduced and r.loops for r in schedule.reductions):
            limit = arithmetic.divide(builder, extents[0], _ROWS_PER_PARTIAL)
            limit = arithmetic.smaller(builder, limit, _MAX_PARTIAL_ARRAYS)
        wanted = arithmetic.larger(builder, arithmetic.smaller(builder, wanted, limit), 1)
        # An even number of chunks suits more pools than an odd one.
        wanted = arithmetic.larger(
            builder, multiply(builder, arithmetic.divide(builder, wanted, 2), 2), 1
        )
        multiple = _CACHE_LINE if len(extents) == 1 else 1
        units = arithmetic.divide_up(builder, extents[0], multiply(builder, wanted, multiple))
        step = multiply(builder, arithmetic.larger(builder, units, 1), multiple)
        return arithmetic.divide_up(builder, extents[0], step), step

    def _spans_chunks(self, reduction: Reduction) -> bool:
        return self._is_split and self.schedule.loops[0] in reduction.reduced

    def _destination(self, reduction: Reduction, place: Hashable) -> _Destination:
        array = next(array for key, array in self.space.arrays.items() if key == place)
        size, partials = array.size(self.builder), None
        if self._spans_chunks(reduction):
            room = self._chunks if reduction.loops else known(self._chunks) or _MAX_CHUNKS
            length = product(self.builder, [room, size, array.dtype.itemsize])
            partials = self.context.scratch(length)
        return _Destination(reduction.combiner, size, array.data, partials)

    def _row_layout(
        self, extents: dict[int, ir.Value], term: Term
    ) -> tuple[dict[int, ir.Value], ir.Value]:
        loops = term.loops.intersection(self.schedule.loops[self.schedule.row_depth :])
        strides, length = packed_strides(self.builder, extents, loops, term.dtype.itemsize)
        lines = arithmetic.divide_up(self.builder, length, _CACHE_LINE)
        return strides, multiply(self.builder, lines, _CACHE_LINE)

    def _emit_chunk(self, shared: _Shared, chunk: Index, worker: Index) -> None:
        builder, extents = self.builder, shared.frame.extents
        streams = dict(shared.frame.streams)
        for place, destination in shared.destinations.items():
            if destination.partials is not None:
                streams[place] = streams[place]._replace(data=self._partial(destination, chunk))
                self._fill(destination, streams[place].data)
        for term in self._saved:
            strides, length = self._row_layout(extents, term)
            if term in shared.rows:
                row = advance(builder, shared.rows[term], multiply(builder, worker, length))
            else:
                row = stack_slot(builder, I8, known(length) or 0)
                row.align = _CACHE_LINE
            streams[term] = Stream(term.dtype, row, strides)
        share = None
        if self._is_split:
            start = multiply(builder, chunk, shared.step)
            end = add(builder, start, shared.step)
            share = start, arithmetic.smaller(builder, end, extents[self.schedule.loops[0]])
        frame = shared.frame._replace(streams=streams)
        Nest(builder, self.schedule, frame, self._in_memory).emit(share)

    def _partial(self, destination: _Destination, chunk: Index) -> ir.Value:
        offset = product(
            self.builder, [chunk, destination.size, destination.combiner.dtype.itemsize]
        )
        return advance(self.builder, destination.partials, offset)

    def _item(self, data: ir.Value, index: ir.Value, dtype: np.dtype[np.generic]) -> ir.Value:
        return advance(self.builder, data, multiply(self.builder, index, dtype.itemsize))

    def _fill(self, destination: _Destination, data: ir.Value) -> None:
        combiner = destination.combiner
        with hints.counted(self.builder, 0, destination.size) as index:
            address = self._item(data, index, combiner.dtype)
            store_item(self.builder, combiner.identity(), address, combiner.dtype)

    def _gather(self, destination: _Destination) -> None:
        builder, combiner = self.builder, destination.combiner
        with hints.counted(builder, 0, self._chunks) as chunk:
            partial = self._partial(destination, chunk)
            with hints.counted(builder, 0, destination.size, independent=True) as index:
                addresses = [
                    self._item(d, index, combiner.dtype) for d in (destination.data, partial)
                ]
                items = [load_item(builder, address, combiner.dtype) for address in addresses]
                store_item(builder, combiner.combine(builder, *items), addresses[0], combiner.dtype)
