"""Emits the loops of a schedule, over one range of the outermost loop.

Each term is computed as far out as its loops allow. At any one depth, all reads come before all
writes, so an array may be updated in place.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.loops import arithmetic, hints
from autograph_runtime.backends.native.loops.combiners import Combiner
from autograph_runtime.backends.native.loops.schedule import Schedule, Sweep
from autograph_runtime.backends.native.loops.space import Position, Stream
from autograph_runtime.backends.native.loops.terms import (
    Counter,
    Formula,
    Read,
    Reduction,
    Store,
    Term,
)
from autograph_runtime.backends.native.symbols import stack_slot
from autograph_runtime.backends.native.values import (
    Complex,
    Index,
    Scalar,
    add,
    i64,
    known,
    load_item,
    register_type,
    store_item,
)

Scope: TypeAlias = dict[Term, Scalar]

_BLOCK = 4096
"""How many items are added up before they join a long sum."""
TILE_ROWS = 16
_TILE_COLUMNS = 512


class Written(NamedTuple):
    """The key of a stream that takes the writes to a place, while its reads stay where they are."""

    place: Hashable


class Frame(NamedTuple):
    """All the IR values that a nest uses, so that it can move to another function."""

    extents: dict[int, ir.Value]
    streams: dict[Hashable, Stream]
    given: Scope


def is_tiled(schedule: Schedule, frame: Frame) -> bool:
    """Whether the innermost loop goes in short runs, because it crosses some array's rows."""
    if len(schedule.loops) < 2 or schedule.reductions:
        return False
    *outer, innermost = schedule.loops
    return (known(frame.extents[innermost]) or _BLOCK) > 2 * _TILE_COLUMNS and any(
        known(stream.strides.get(outer[-1], 0)) == stream.dtype.itemsize
        for stream in frame.streams.values()
        if innermost in stream.strides
    )


class Total:
    """A running reduction, in stack slots that LLVM turns into registers."""

    def __init__(self, builder: ir.IRBuilder, combiner: Combiner) -> None:
        self.builder, self.combiner = builder, combiner
        self._type = register_type(combiner.dtype)
        self._slots = [stack_slot(builder, self._type) for _ in _parts(combiner.identity())]
        self._set(combiner.identity())

    @property
    def item(self) -> Scalar:
        parts = [self.builder.load(slot, typ=self._type) for slot in self._slots]
        return Complex(*parts) if len(parts) == 2 else parts[0]

    def add(self, item: Scalar) -> None:
        self._set(self.combiner.accumulate(self.builder, self.item, item))

    def merge(self, other: "Total") -> None:
        self._set(self.combiner.combine(self.builder, self.item, other.item))

    def _set(self, item: Scalar) -> None:
        for slot, part in zip(self._slots, _parts(item), strict=True):
            self.builder.store(part, slot)


def _parts(item: Scalar) -> Sequence[ir.Value]:
    return item if isinstance(item, Complex) else [item]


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
        self._indices: dict[int, Index] = {}
        self._starts: dict[int, Index] = {}
        self._totals: dict[Reduction, Total] = {}
        self._bounds: dict[int, tuple[Index, Index]] = {
            loop: (0, frame.extents[loop]) for loop in self.loops
        }

    def emit(self, share: tuple[Index, Index] | None = None) -> None:
        """`share` is the range of the outermost loop to run, if not all of it."""
        if share is not None:
            self._bounds[self.loops[0]] = share
        schedule = self.schedule
        whole = Sweep(schedule.reductions, schedule.stores, schedule.terms)
        if is_tiled(schedule, self.frame):
            length = self.frame.extents[self.loops[-1]]
            with hints.counted(self.builder, 0, length, step=_TILE_COLUMNS) as first:
                last = add(self.builder, first, _TILE_COLUMNS)
                self._bounds[self.loops[-1]] = first, arithmetic.smaller(self.builder, last, length)
                self._level(0, whole, dict(self.frame.given))
            return
        guessed = self._guessed_dense()
        if not guessed:
            self._level(0, whole, dict(self.frame.given))
            return
        strides = [
            (self.frame.streams[key].strides[self.loops[-1]], stream.dtype.itemsize)
            for key, stream in guessed.items()
        ]
        tests = (arithmetic.holds(self.builder, stride, "==", size) for stride, size in strides)
        general = self.frame
        dense = general._replace(streams=general.streams | guessed)
        with self.builder.if_else(arithmetic.all_of(self.builder, tests)) as branches:
            for branch, self.frame in zip(branches, (dense, general), strict=True):
                with branch:
                    self._level(0, whole, dict(self.frame.given))

    def _guessed_dense(self) -> dict[Hashable, Stream]:
        """The streams whose innermost stride is unknown, as they are if their items are adjacent.

        That is worth a version of its own unless some other stream is known to skip items.
        """
        guessed = {}
        for key, stream in self.frame.streams.items():
            if self.loops and self.loops[-1] in stream.strides:
                stride, itemsize = known(stream.strides[self.loops[-1]]), stream.dtype.itemsize
                if stride is None:
                    strides = stream.strides | {self.loops[-1]: i64(itemsize)}
                    guessed[key] = stream._replace(strides=strides)
                elif stride != itemsize:
                    return {}
        return guessed

    def _level(self, depth: int, work: Sweep, scope: Scope) -> None:
        """The code inside `depth` open loops."""
        if depth == len(self.loops):
            for term in work.restored:
                scope[term] = load_item(self.builder, self._address(term, {}), term.dtype)
        self._compute(depth, work.terms, scope)
        if depth == len(self.loops):
            for term in work.saved:
                store_item(self.builder, scope[term], self._address(term, {}), term.dtype)
        else:
            for sweep in self.schedule.sweeps if depth == self.schedule.row_depth else [work]:
                starting = [
                    r for r in sweep.reductions if self.schedule.depth_of(r) == depth < r.item_depth
                ]
                for reduction in starting:
                    self._totals[reduction] = Total(self.builder, reduction.combiner.widened)
                self._loop(depth, sweep, scope)
                for reduction in starting:
                    total = self._totals[reduction]
                    item = self._cast(total.item, total.combiner, reduction.combiner)
                    self._finish(reduction, item, scope)
                self._compute(depth, work.terms, scope)
        for reduction in work.reductions:
            if reduction.item_depth == depth:
                self._take_item(reduction, scope)
        for store in work.stores:
            if len(store.loops) == depth and store.term not in self._in_memory:
                address = self._address(self._written(store), store.position)
                store_item(self.builder, scope[store.term], address, store.term.dtype)

    def _loop(self, depth: int, work: Sweep, scope: Scope) -> None:
        loop = self.loops[depth]
        start, stop = self._bounds[loop]
        if depth + 1 < len(self.loops):
            tuning = hints.for_outer(self._gap(work, loop))
            with hints.counted(self.builder, start, stop, tuning) as self._indices[loop]:
                self._level(depth + 1, work, dict(scope))
            return
        sums = [r for r in work.reductions if r.combiner.needs_blocks and loop in r.reduced]
        is_long = (known(self.frame.extents[loop]) or _BLOCK + 1) > _BLOCK
        with ExitStack() as outer_loops:
            if wraps := self._wraps():
                start, stop = outer_loops.enter_context(self._stretches(wraps, start, stop))
            if sums and is_long:
                start = outer_loops.enter_context(
                    hints.counted(self.builder, start, stop, step=_BLOCK)
                )
                stop = arithmetic.smaller(self.builder, add(self.builder, start, _BLOCK), stop)
            self._run(work, scope, sums, start, stop)

    def _wraps(self) -> list[int]:
        """The steps of the innermost loop at which a rotated array starts again."""
        rotations = (each for stream in self.frame.streams.values() for each in stream.rotations)
        return sorted({shift for loop, shift, _ in rotations if loop == self.loops[-1]})

    @contextmanager
    def _stretches(
        self, wraps: list[int], start: Index, stop: Index
    ) -> Iterator[tuple[Index, Index]]:
        """A loop over the parts of a range between `wraps`, in each of which items are adjacent."""
        builder = self.builder
        with hints.counted(builder, 0, len(wraps) + 1) as stretch:
            first, last = start, stop
            for number, wrap in enumerate(wraps):
                is_after = arithmetic.holds(builder, number, "<", stretch)
                first = arithmetic.larger(
                    builder, first, arithmetic.choose(builder, is_after, wrap, 0)
                )
                last = arithmetic.smaller(
                    builder, last, arithmetic.choose(builder, is_after, last, wrap)
                )
            self._starts[self.loops[-1]] = first
            yield first, last

    def _run(
        self, work: Sweep, scope: Scope, sums: list[Reduction], start: Index, stop: Index
    ) -> None:
        """The innermost loop. Each of `sums` starts afresh, and joins its total afterwards."""
        loop = self.loops[-1]
        outer = {reduction: self._totals[reduction] for reduction in sums}
        self._totals |= {reduction: Total(self.builder, reduction.combiner) for reduction in sums}
        length = known(self.frame.extents[loop])
        tuning = hints.for_innermost(
            work, self.schedule.cost_of(work), length, self._gap(work, loop)
        )
        with hints.counted(self.builder, start, stop, tuning, independent=True) as index:
            self._indices[loop] = index
            self._level(len(self.loops), work, dict(scope))
        for reduction, total in outer.items():
            total.merge(self._totals[reduction])
        self._totals |= outer

    def _gap(self, work: Sweep, loop: int) -> int | None:
        """The longest step of a loop through any array, in real numbers."""
        gaps = [1]
        keys = [term.stream for term in work.terms if isinstance(term, Read)]
        for key in [*keys, *map(self._written, work.stores)]:
            stream = self.frame.streams[key]
            stride = known(stream.strides.get(loop, 0))
            if stride is None:
                return None
            gaps.append(abs(stride) // stream.dtype.alignment)
        return max(gaps)

    def _compute(self, depth: int, terms: Iterable[Term], scope: Scope) -> None:
        """Compute those of `terms` that can be, at this point."""
        open_loops = frozenset(self.loops[:depth])
        for term in terms:
            if term in scope or not term.loops <= open_loops:
                continue
            if isinstance(term, Read):
                address = self._address(term.stream, term.position)
                scope[term] = load_item(self.builder, address, term.dtype)
            elif isinstance(term, Counter):
                scope[term] = self._indices[min(term.loops)]
            elif isinstance(term, Formula) and all(o in scope for o in term.operands):
                vector = 0 < depth == len(self.loops)
                scope[term] = term.emit(self.builder, vector, *(scope[o] for o in term.operands))

    def _take_item(self, reduction: Reduction, scope: Scope) -> None:
        item = scope[reduction.operands[0]]
        if self.schedule.depth_of(reduction) < reduction.item_depth:
            total = self._totals[reduction]
            total.add(self._cast(item, reduction.combiner, total.combiner))
        else:
            self._finish(reduction, item, scope)

    def _finish(self, reduction: Reduction, item: Scalar, scope: Scope) -> None:
        store = self._in_memory.get(reduction)
        if store is None:
            scope[reduction] = item
            return
        address = self._address(self._written(store), store.position)
        earlier = load_item(self.builder, address, reduction.dtype)
        total = reduction.combiner.combine(self.builder, earlier, item)
        store_item(self.builder, total, address, reduction.dtype)

    def _cast(self, item: Scalar, source: Combiner, target: Combiner) -> Scalar:
        return scalars.cast(self.builder, item, source.dtype, target.dtype)

    def _address(self, stream: Hashable, position: Position) -> ir.Value:
        return self.frame.streams[stream].address(
            self.builder, {**self._indices, **position}, self._starts
        )

    def _written(self, store: Store) -> Hashable:
        diverted = Written(store.place)
        return diverted if diverted in self.frame.streams else store.place
