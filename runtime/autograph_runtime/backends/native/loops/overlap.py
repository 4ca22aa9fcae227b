"""Run-time tests of how the memory that a loop writes lies to the memory that it reads."""

from collections.abc import Mapping
from typing import TypeAlias

from llvmlite import ir

from autograph_runtime.backends.native.loops import arithmetic
from autograph_runtime.backends.native.loops.arithmetic import choose, holds, subtract
from autograph_runtime.backends.native.loops.space import Stream
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import FALSE, add, i64, known, multiply

Extents: TypeAlias = Mapping[int, ir.Value]


def is_harmless(builder: ir.IRBuilder, extents: Extents, written: Stream, read: Stream) -> ir.Value:
    """Whether the two share no memory, or each step writes just the item that it reads."""
    distance = distance_of(builder, written, read)
    same = FALSE
    alike = written.strides.keys() == read.strides.keys() and written.dtype == read.dtype
    if alike and not read.rotations:
        pairs = [(distance, 0), *((step, read.strides[k]) for k, step in written.strides.items())]
        same = arithmetic.all_of(builder, (holds(builder, a, "==", b) for a, b in pairs))
    low, high = _span(builder, extents, written)
    read_low, read_high = _span(builder, extents, read)
    above = holds(builder, subtract(builder, high, read_low), "<=", distance)
    below = holds(builder, distance, "<=", subtract(builder, low, read_high))
    harmless = builder.or_(same, builder.or_(above, below))
    pitch = written.strides[min(written.strides)]
    if known(pitch) == written.dtype.itemsize:
        return harmless
    return builder.or_(harmless, _use_other_columns(builder, extents, written, read, pitch))


def reach(
    builder: ir.IRBuilder, extents: Extents, loop: int, written: Stream, read: Stream
) -> ir.Value:
    """At most how many steps of `loop` lie between the write of an item and a read of it."""
    if loop not in read.strides or any(rotated == loop for rotated, *_ in read.rotations):
        return extents[loop]
    pitch, distance = written.strides[loop], distance_of(builder, written, read)
    one_step = {**extents, loop: i64(1)}
    low, high = _span(builder, one_step, written)
    read_low, read_high = (add(builder, distance, end) for end in _span(builder, one_step, read))
    ahead, behind = subtract(builder, high, read_low), subtract(builder, read_high, low)
    farthest = add(builder, arithmetic.larger(builder, ahead, behind), -1)
    steps = arithmetic.divide(builder, farthest, arithmetic.larger(builder, pitch, 1))
    in_step = [holds(builder, 0, "<", pitch), holds(builder, pitch, "==", read.strides[loop])]
    return choose(builder, arithmetic.all_of(builder, in_step), steps, extents[loop])


def _use_other_columns(
    builder: ir.IRBuilder, extents: Extents, written: Stream, read: Stream, pitch: ir.Value
) -> ir.Value:
    """Whether the two stay apart when memory is cut into rows of `pitch` bytes."""
    pitch = arithmetic.larger(builder, pitch, 1)
    low, high = _span(builder, extents, written, pitch)
    read_low, read_high = _span(builder, extents, read, pitch)
    lead = add(builder, distance_of(builder, written, read), subtract(builder, read_low, low))
    column = builder.srem(lead, pitch)
    column = choose(builder, holds(builder, column, "<", 0), add(builder, column, pitch), column)
    end = add(builder, column, subtract(builder, read_high, read_low))
    starts_after = holds(builder, subtract(builder, high, low), "<=", column)
    return builder.and_(starts_after, holds(builder, end, "<=", pitch))


def distance_of(builder: ir.IRBuilder, written: Stream, read: Stream) -> ir.Value:
    return builder.sub(*(builder.ptrtoint(stream.data, I64) for stream in (read, written)))


def _span(
    builder: ir.IRBuilder, extents: Extents, stream: Stream, pitch: ir.Value | None = None
) -> tuple[ir.Value, ir.Value]:
    """The range of byte offsets that a stream covers, leaving out steps of `pitch` bytes."""
    low, high = i64(0), i64(stream.dtype.itemsize)
    for loop, stride in stream.strides.items():
        travel = multiply(builder, add(builder, extents[loop], -1), stride)
        if pitch is not None:
            travel = choose(builder, holds(builder, stride, "==", pitch), 0, travel)
        descends = holds(builder, stride, "<", 0)
        low = add(builder, low, choose(builder, descends, travel, 0))
        high = add(builder, high, choose(builder, descends, 0, travel))
    return low, high
