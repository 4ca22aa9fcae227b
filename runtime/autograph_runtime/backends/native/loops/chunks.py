"""Cuts the outermost loop into chunks for the thread pool.

Chunks depend on the sizes alone, and their partial totals are combined in order, so results do not
depend on the number of threads.
"""

from collections.abc import Mapping
from typing import NamedTuple

from llvmlite import ir

from autograph_runtime.backends.native.loops import arithmetic
from autograph_runtime.backends.native.loops.schedule import Schedule
from autograph_runtime.backends.native.values import Index, add, i64, known, multiply, product

MAX_CHUNKS = 256
_CHUNK_COST = 150_000
"""A few microseconds of work."""
_ROWS_WORTH_A_BUFFER = 24
"""Keeps the memory that each chunk has for itself small beside the rows that it works on."""
_MAX_BUFFERS = 64
_ALIGNED_ITEMS = 64


class Chunks(NamedTuple):
    total: ir.Value
    """How many there are."""
    step: ir.Value
    """How many steps of the loop each one takes, except perhaps the last."""
    length: ir.Value
    """That of the whole loop."""

    @property
    def is_split(self) -> bool:
        return known(self.total) != 1

    def bounds(self, builder: ir.IRBuilder, chunk: Index) -> tuple[ir.Value, ir.Value]:
        start = multiply(builder, chunk, self.step)
        return start, arithmetic.smaller(builder, add(builder, start, self.step), self.length)


def cut(
    builder: ir.IRBuilder,
    schedule: Schedule,
    extents: Mapping[int, ir.Value],
    is_buffered: bool,
    least_step: int,
) -> Chunks:
    """`is_buffered` says that the chunks may write through buffers of their own."""
    length = extents[schedule.loops[0]] if schedule.loops else i64(1)
    if not schedule.can_split:
        return Chunks(i64(1), length, length)
    work = product(builder, [*(extents[loop] for loop in schedule.loops), schedule.cost])
    has_partials = any(schedule.loops[0] in r.reduced and r.loops for r in schedule.reductions)

    def count_and_step() -> list[ir.Value]:
        limit: Index = MAX_CHUNKS
        if has_partials or is_buffered:
            limit = arithmetic.divide(builder, length, _ROWS_WORTH_A_BUFFER)
            limit = arithmetic.smaller(builder, limit, _MAX_BUFFERS)
            limit = arithmetic.larger(builder, limit, 1 if has_partials else 2)
        wanted = arithmetic.smaller(builder, arithmetic.divide(builder, work, _CHUNK_COST), limit)
        # An even number of chunks suits more pools than an odd one.
        wanted = multiply(builder, arithmetic.divide(builder, wanted, 2), 2)
        multiple = _ALIGNED_ITEMS if len(schedule.loops) == 1 else least_step
        round_ = multiply(builder, arithmetic.larger(builder, wanted, 1), multiple)
        step = multiply(builder, arithmetic.divide_up(builder, length, round_), multiple)
        return [arithmetic.divide_up(builder, length, step), step]

    is_large = arithmetic.holds(builder, 2 * _CHUNK_COST, "<=", work)
    total, step = arithmetic.lazily(builder, is_large, count_and_step, [1, length])
    return Chunks(total, step, length)
