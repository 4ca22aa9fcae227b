"""Writes that may overlap what the loop reads.

NumPy acts as if all were read first. Whether a write can go straight to its target is tested at run
time. If not, the same loop writes to a temporary, which is copied over afterwards.
"""

from collections.abc import Hashable, Iterator, Sequence

from llvmlite import ir

from autograph_runtime.backends.native.loops import arithmetic, terms
from autograph_runtime.backends.native.loops.launch import Launch
from autograph_runtime.backends.native.loops.space import Space, Stream, packed_strides
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import FALSE, Index, add, i64, known, multiply
from autograph_runtime.passes.fuse.iteration import Reference


class Detour:
    """The way to one target, by a temporary if need be."""

    def __init__(self, space: Space, target: Reference, others: Sequence[Reference]) -> None:
        self.space, self.target = space, target
        builder, final = space.builder, space.streams[target]
        tests = (_is_harmless(space, final, space.streams[other]) for other in others)
        self._is_direct = arithmetic.all_of(builder, tests)
        strides, length = packed_strides(
            builder, space.extents, final.strides, final.dtype.itemsize
        )
        scratch = space.context.scratch(arithmetic.choose(builder, self._is_direct, 0, length))
        self._temporary = Stream(final.dtype, scratch, strides)
        self.stream = Stream(
            final.dtype,
            builder.select(self._is_direct, final.data, scratch),
            {
                loop: arithmetic.choose(builder, self._is_direct, final.strides[loop], stride)
                for loop, stride in strides.items()
            },
        )
        """Where the loop writes."""

    def finish(self) -> None:
        streams: dict[Hashable, Stream] = {
            self: self._temporary,
            self.target: self.space.streams[self.target],
        }
        builder = self.space.builder
        copy = Launch(self.space, terms.copy(self.space, self, self.target))
        with builder.if_then(builder.not_(self._is_direct)):
            copy.emit(streams)


def detours(space: Space, overlaps: Sequence[tuple[int, int]]) -> Iterator[Detour]:
    """One for each target that may overlap an array that is read."""
    if not space.rolled:
        # Straight-line code reads everything before it writes anything.
        return
    params = space.block.params
    for target in space.targets:
        bases = {params[other] for written, other in overlaps if params[written] is target.base}
        others = [place for place in space.streams if place.base in bases and place != target]
        if others:
            yield Detour(space, target, others)


def _is_harmless(space: Space, written: Stream, read: Stream) -> ir.Value:
    """Whether the two share no memory, or each step writes just the item that it reads."""
    builder = space.builder
    addresses = [builder.ptrtoint(stream.data, I64) for stream in (read, written)]
    distance = builder.sub(*addresses)
    same = FALSE
    if written.strides.keys() == read.strides.keys() and written.dtype == read.dtype:
        pairs = [(distance, 0), *((step, read.strides[k]) for k, step in written.strides.items())]
        same = arithmetic.all_of(builder, (arithmetic.holds(builder, a, "==", b) for a, b in pairs))

    low, high = _span(space, written, None)
    read_low, read_high = _span(space, read, None)
    above = arithmetic.holds(builder, arithmetic.subtract(builder, high, read_low), "<=", distance)
    below = arithmetic.holds(builder, distance, "<=", arithmetic.subtract(builder, low, read_high))
    harmless = builder.or_(same, builder.or_(above, below))
    pitch = written.strides[min(written.strides)] if written.strides else None
    if pitch is None or known(pitch) == written.dtype.itemsize:
        return harmless
    return builder.or_(harmless, _use_other_columns(space, written, read, distance, pitch))


def _use_other_columns(
    space: Space, written: Stream, read: Stream, distance: ir.Value, pitch: ir.Value
) -> ir.Value:
    """Whether the two stay apart when memory is cut into rows of `pitch` bytes."""
    builder = space.builder
    pitch = arithmetic.larger(builder, pitch, 1)
    low, high = _span(space, written, pitch)
    read_low, read_high = _span(space, read, pitch)
    lead = add(builder, distance, arithmetic.subtract(builder, read_low, low))
    column = builder.srem(lead, pitch)
    is_negative = arithmetic.holds(builder, column, "<", 0)
    column = arithmetic.choose(builder, is_negative, add(builder, column, pitch), column)
    end = add(builder, column, arithmetic.subtract(builder, read_high, read_low))
    starts_after = arithmetic.holds(builder, arithmetic.subtract(builder, high, low), "<=", column)
    return builder.and_(starts_after, arithmetic.holds(builder, end, "<=", pitch))


def _span(space: Space, stream: Stream, pitch: Index | None) -> tuple[ir.Value, ir.Value]:
    """The range of byte offsets that a stream covers, leaving out steps of `pitch` bytes."""
    builder = space.builder
    low, high = i64(0), i64(stream.dtype.itemsize)
    for loop, stride in stream.strides.items():
        reach = multiply(builder, add(builder, space.extents[loop], -1), stride)
        if pitch is not None:
            is_row = arithmetic.holds(builder, stride, "==", pitch)
            reach = arithmetic.choose(builder, is_row, 0, reach)
        descends = arithmetic.holds(builder, stride, "<", 0)
        low = add(builder, low, arithmetic.choose(builder, descends, reach, 0))
        high = add(builder, high, arithmetic.choose(builder, descends, 0, reach))
    return low, high
