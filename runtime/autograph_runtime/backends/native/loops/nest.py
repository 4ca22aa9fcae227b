"""Emits the loops of a schedule, over one range of the outermost loop.

Each term is computed as far out as its loops allow. At any one depth, all reads come before all
writes, so an array may be updated in place.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

from llvmlite import ir

from autograph_runtime.backends.native.loops import arithmetic, hints
from autograph_runtime.backends.native.loops.arithmetic import choose
from autograph_runtime.backends.native.loops.frame import TILE_COLUMNS, Frame, Scope
from autograph_runtime.backends.native.loops.schedule import Schedule, Sweep
from autograph_runtime.backends.native.loops.space import Position, Stream
from autograph_runtime.backends.native.loops.terms import (
    Borrowed,
    Counter,
    Formula,
    Read,
    Reduction,
    Store,
    Term,
)
from autograph_runtime.backends.native.loops.totals import Total
from autograph_runtime.backends.native.symbols import I64, stack_slot
from autograph_runtime.backends.native.values import (
    Index,
    Scalar,
    add,
    i64,
    known,
    load_item,
    store_item,
)

_Range: TypeAlias = tuple[Index, Index]

_BLOCK = 2048
"""How many items are added up before they join a long sum."""


class Nest:
    """`in_memory` gives the reductions that add to what their destinations already hold."""

    def __init__(
        self,
        builder: ir.IRBuilder,
        schedule: Schedule,
        frame: Frame,
        in_memory: dict[Reduction, Store],
    ) -> None:
        self.builder, self.schedule, self.frame = builder, schedule, frame
        self.loops = schedule.loops
        self._in_memory = in_memory
        self._updated = {store.place for store in schedule.stores if store.in_place}
        self._indices: dict[int, Index] = {}
        self._starts: dict[int, Index] = {}
        self._totals: dict[Reduction, Total] = {}
        self._bounds: dict[int, _Range] = {loop: (0, frame.extents[loop]) for loop in self.loops}

    def emit(self, share: _Range | None = None) -> None:
        """`share` is the range of the outermost loop to run, if not all of it."""
        if share is not None:
            self._bounds[self.loops[0]] = share
        if self.frame.is_tiled(self.schedule):
            innermost = self.loops[-1]
            with self._blocks(*self._bounds[innermost], TILE_COLUMNS) as self._bounds[innermost]:
                self._everything()
        elif self.loops and (guessed := self.frame.guessed_dense(self.loops[-1])):
            self._in_two_versions(guessed)
        else:
            self._everything()

    def _in_two_versions(self, guessed: dict[Hashable, Stream]) -> None:
        general, loop = self.frame, self.loops[-1]
        dense = general._replace(streams=general.streams | guessed)
        tests = (
            arithmetic.holds(
                self.builder, general.streams[key].strides[loop], "==", guess.strides[loop]
            )
            for key, guess in guessed.items()
        )
        with self.builder.if_else(arithmetic.all_of(self.builder, tests)) as branches:
            for branch, self.frame in zip(branches, (dense, general), strict=True):
                with branch:
                    self._everything()

    def _everything(self) -> None:
        schedule = self.schedule
        whole = Sweep(schedule.reductions, schedule.stores, schedule.terms)
        self._level(0, whole, dict(self.frame.given))

    def _level(self, depth: int, work: Sweep, scope: Scope) -> None:
        """The code inside `depth` open loops."""
        if depth == len(self.loops):
            for term in work.restored:
                scope[term] = load_item(self.builder, self._address(term, {}), term.dtype)
            self._compute(depth, work.terms, scope)
            for term in work.saved:
                store_item(self.builder, scope[term], self._address(term, {}), term.dtype)
        else:
            self._compute(depth, work.terms, scope)
            for sweep in self.schedule.sweeps if depth == self.schedule.row_depth else [work]:
                self._sweep(depth, sweep, scope)
                self._compute(depth, work.terms, scope)
        for reduction in work.reductions:
            if reduction.item_depth == depth:
                self._take_item(reduction, scope)
        for store in work.stores:
            if len(store.loops) == depth and store.term not in self._in_memory:
                address = self._address(self.frame.destination(store), store.position)
                store_item(self.builder, scope[store.term], address, store.term.dtype)

    def _sweep(self, depth: int, sweep: Sweep, scope: Scope) -> None:
        """The loop at this depth, with the reductions that start and end with it."""
        own = [r for r in sweep.reductions if self.schedule.depth_of(r) == depth < r.item_depth]
        for reduction in own:
            is_long = any(self.frame.may_exceed(loop, _BLOCK) for loop in reduction.reduced)
            self._totals[reduction] = Total(self.builder, reduction.combiner, in_blocks=is_long)
        self._loop(depth, sweep, scope)
        for reduction in own:
            self._finish(reduction, self._totals[reduction].finish(), scope)

    def _loop(self, depth: int, work: Sweep, scope: Scope) -> None:
        loop = self.loops[depth]
        start, stop = self._bounds[loop]
        if depth + 1 < len(self.loops):
            tuning = hints.for_outer(self.frame.gap(work, loop))
            with hints.counted(self.builder, start, stop, tuning) as self._indices[loop]:
                self._level(depth + 1, work, dict(scope))
            return
        if work.stores and isinstance(work.stores[0].term, Borrowed):
            self._call_numpy(work.stores[0], scope, start, stop)
            return
        sums = [r for r in work.reductions if r.combiner.needs_blocks and loop in r.reduced]
        with ExitStack() as outer_loops:
            if wraps := self.frame.wraps(loop):
                start, stop = outer_loops.enter_context(self._stretches(start, stop, wraps))
            if sums and self.frame.may_exceed(loop, _BLOCK):
                start, stop = outer_loops.enter_context(self._blocks(start, stop, _BLOCK))
            self._run(work, scope, sums, start, stop)

    def _call_numpy(self, store: Store, scope: Scope, start: Index, stop: Index) -> None:
        assert isinstance(store.term, Borrowed)
        builder, loop = self.builder, self.loops[-1]
        self._indices[loop] = start

        def row_of(stream: Hashable) -> tuple[ir.Value, Index]:
            return self._address(stream, {}), self.frame.streams[stream].strides.get(loop, 0)

        def repeated(term: Term) -> tuple[ir.Value, Index]:
            slot = stack_slot(builder, I64)
            store_item(builder, scope[term], slot, term.dtype)
            return slot, 0

        operands = store.term.operands
        rows = [
            row_of(term.stream) if isinstance(term, Read) else repeated(term) for term in operands
        ]
        pointers, strides = zip(*rows, row_of(self.frame.destination(store)), strict=True)
        store.term.loop.emit_call(builder, pointers, [builder.sub(i64(stop), i64(start))], strides)

    @contextmanager
    def _blocks(self, start: Index, stop: Index, length: int) -> Iterator[_Range]:
        with hints.counted(self.builder, start, stop, step=length) as first:
            yield first, arithmetic.smaller(self.builder, add(self.builder, first, length), stop)

    @contextmanager
    def _stretches(self, start: Index, stop: Index, wraps: list[int]) -> Iterator[_Range]:
        """A loop over the parts of a range between `wraps`, in each of which items are adjacent."""
        builder = self.builder
        with hints.counted(builder, 0, len(wraps) + 1) as stretch:
            for number, wrap in enumerate(wraps):
                is_after = arithmetic.holds(builder, number, "<", stretch)
                start = choose(builder, is_after, arithmetic.larger(builder, start, wrap), start)
                stop = choose(builder, is_after, stop, arithmetic.smaller(builder, stop, wrap))
            self._starts[self.loops[-1]] = start
            yield start, stop

    def _run(
        self, work: Sweep, scope: Scope, sums: list[Reduction], start: Index, stop: Index
    ) -> None:
        """The innermost loop. Each of `sums` starts afresh, and joins its total afterwards."""
        loop = self.loops[-1]
        outer = {reduction: self._totals[reduction] for reduction in sums}
        self._totals |= {reduction: Total(self.builder, reduction.combiner) for reduction in sums}
        length = known(self.frame.extents[loop])
        tuning = hints.for_innermost(
            work, self.schedule.cost_of(work), length, self.frame.gap(work, loop)
        )
        with hints.counted(self.builder, start, stop, tuning, independent=True) as index:
            self._indices[loop] = index
            self._level(len(self.loops), work, dict(scope))
        for reduction, total in outer.items():
            total.add_block(self._totals[reduction].finish())
        self._totals |= outer

    def _compute(self, depth: int, terms: Iterable[Term], scope: Scope) -> None:
        """Compute those of `terms` that can be, at this point."""
        open_loops = frozenset(self.loops[:depth])
        for term in terms:
            if term in scope or not term.loops <= open_loops:
                continue
            if isinstance(term, Read):
                address = self._address(term.stream, term.position)
                is_updated = depth > 0 and term.stream in self._updated
                load = hints.load_to_replace if is_updated else load_item
                scope[term] = load(self.builder, address, term.dtype)
            elif isinstance(term, Counter):
                scope[term] = self._indices[min(term.loops)]
            elif isinstance(term, Formula) and all(o in scope for o in term.operands):
                vector = 0 < depth == len(self.loops)
                scope[term] = term.emit(self.builder, vector, *(scope[o] for o in term.operands))

    def _take_item(self, reduction: Reduction, scope: Scope) -> None:
        item = scope[reduction.operands[0]]
        if self.schedule.depth_of(reduction) < reduction.item_depth:
            self._totals[reduction].add(item)
        else:
            self._finish(reduction, item, scope)

    def _finish(self, reduction: Reduction, item: Scalar, scope: Scope) -> None:
        store = self._in_memory.get(reduction)
        if store is None:
            scope[reduction] = item
            return
        address = self._address(self.frame.destination(store), store.position)
        earlier = hints.load_to_replace(self.builder, address, reduction.dtype)
        total = reduction.combiner.combine(self.builder, earlier, item)
        store_item(self.builder, total, address, reduction.dtype)

    def _address(self, stream: Hashable, position: Position) -> ir.Value:
        indices = {**self._indices, **position}
        return self.frame.streams[stream].address(self.builder, indices, self._starts)
