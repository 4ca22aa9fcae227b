"""Products of middling size, cut into chunks for the thread pool.

BLAS has threads of its own, which spin between calls. A loop that alternates between it and fused
code has both pools fighting for the cores, and BLAS does not spread a batch over them at all. So
this takes the products that are too big for one core and too short to make that fight negligible.

Every item of the result is summed in the same order, however the work is cut.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.loops.arithmetic import (
    all_of,
    choose,
    divide,
    divide_up,
    holds,
    smaller,
)
from autograph_runtime.backends.native.loops.hints import counted
from autograph_runtime.backends.native.operations import product_kernels
from autograph_runtime.backends.native.operations.product_kernels import Sum
from autograph_runtime.backends.native.operations.vectors import Vectors, prefetch
from autograph_runtime.backends.native.symbols import stack_slot
from autograph_runtime.backends.native.values import (
    FALSE,
    Array,
    Index,
    add,
    advance,
    i64,
    known,
    multiply,
    product,
)

_LEAST_WORK = 2**18
"""Multiplications in a whole batch. Below this, BLAS stays on one thread."""
_LEAST_PARALLEL_WORK = 2**20
_BLAS_SMALL_WORK = 10**6
"""With AVX-512, OpenBLAS multiplies rows by rows up to here on one thread, and pads nothing."""
_LITTLE_WORK = 2**22
"""Up to here, lanes that are wasted on padding cost less than waking BLAS's threads."""
_MOST_WORK = 2**28
_CACHED_BYTES = 2**22
"""With more work in one product and a larger right operand, BLAS's deeper blocking wins."""
_TILE_ROWS = 6
_BAND_ROWS = 32 * _TILE_ROWS
_PANEL_DEPTH = 256
_PANEL_ALIGNMENT = 64
_SQUARE = 8


def _panel_width(out: Array) -> int:
    """Whole vectors, as many as fit the registers and waste the fewest lanes."""
    lanes, width = host.vector_bytes() // out.dtype.itemsize, known(out.shape[-1])
    counts = (4, 3, 2) if host.vector_bytes() == 64 else (2,)
    if width is None:
        return counts[0] * lanes
    return lanes if width <= lanes else min((n * lanes for n in counts), key=lambda w: -width % w)


def _panels_in_task() -> int:
    """Narrow panels take turns with the same rows, which so come from the nearest cache."""
    return 1 if host.vector_bytes() == 64 else 4


def _has_rows(stack: Array) -> bool:
    return known(stack.strides[-1]) == stack.dtype.itemsize


def suits(builder: ir.IRBuilder, left: Array, right: Array, out: Array) -> ir.Value:
    """Whether these stacks of matrices are best multiplied here. `out` has contiguous rows."""
    if out.dtype.kind != "f" or host.vector_bytes() < 32 or not host.has_fma():
        return FALSE
    height, inner, width = *left.shape[-2:], right.shape[-1]
    work = product(builder, [height, inner, width])
    total = product(builder, [work, *out.shape[:-2]])
    right_bytes = product(builder, [inner, width, out.dtype.itemsize])
    right_as_work = multiply(builder, right_bytes, _MOST_WORK // _CACHED_BYTES)
    padded = multiply(builder, divide_up(builder, width, _panel_width(out)), _panel_width(out))
    eighths_allowed = choose(builder, holds(builder, total, "<=", _LITTLE_WORK), 14, 9)
    if host.vector_bytes() == 64 and _has_rows(left) and _has_rows(right):
        is_small = holds(builder, total, "<=", _BLAS_SMALL_WORK)
        eighths_allowed = choose(builder, is_small, 9, eighths_allowed)
    tests = [
        holds(
            builder, multiply(builder, padded, 8), "<=", multiply(builder, width, eighths_allowed)
        ),
        holds(builder, 4 * _TILE_ROWS, "<=", height),
        holds(builder, _LEAST_WORK, "<", total),
        holds(builder, smaller(builder, work, right_as_work), "<=", _MOST_WORK),
    ]
    unit_steps = [holds(builder, stride, "==", out.dtype.itemsize) for stride in right.strides[-2:]]
    if 1 not in map(known, unit_steps):
        tests.append(builder.or_(*unit_steps))
    verdict = all_of(builder, tests)
    if known(verdict) == 0:
        return verdict
    # BLAS computes only half of `a @ a.T`.
    return builder.and_(verdict, builder.icmp_unsigned("!=", left.data, right.data))


def multiply_stacks(context: Context, left: Array, right: Array, out: Array) -> None:
    """A task is one band of rows by a few panels of columns, of one matrix."""
    builder, panel_width = context.builder, _panel_width(out)
    task_width = panel_width * _panels_in_task()
    bands = divide_up(builder, out.shape[-2], _BAND_ROWS)
    tiles_in_band = divide_up(builder, out.shape[-2], multiply(builder, bands, _TILE_ROWS))
    band_height = multiply(builder, tiles_in_band, _TILE_ROWS)
    counts = [*out.shape[:-2], bands, divide_up(builder, out.shape[-1], task_width)]
    tasks = product(builder, counts)
    work = multiply(builder, out.size(builder), left.shape[-1])
    is_serial = holds(builder, work, "<", _LEAST_PARALLEL_WORK)

    def run_chunk(shared: Any, chunk: ir.Value, _: ir.Value) -> None:
        builder = context.builder
        left, right, out, counts, band_height, tasks_in_chunk = shared
        with counted(builder, chunk, add(builder, chunk, tasks_in_chunk)) as task:
            *batch, band, group = _unravel(builder, task, counts)
            top, start = multiply(builder, band, band_height), multiply(builder, group, task_width)
            product_kernels.call(
                builder,
                _panel_kernel(panel_width),
                out.dtype,
                smaller(builder, builder.sub(out.shape[-2], top), band_height),
                left.shape[-1],
                smaller(builder, builder.sub(out.shape[-1], start), task_width),
                *(left.address(builder, [*batch, top, 0]), *left.strides[-2:]),
                *(right.address(builder, [*batch, 0, start]), *right.strides[-2:]),
                *(out.address(builder, [*batch, top, start]), out.strides[-2]),
            )

    shared = left, right, out, counts, band_height, choose(builder, is_serial, tasks, 1)
    context.parallel_for(choose(builder, is_serial, 1, tasks), shared, run_chunk)


def _unravel(builder: ir.IRBuilder, index: ir.Value, counts: Sequence[Index]) -> list[ir.Value]:
    indices: list[ir.Value] = []
    for count in reversed(counts):
        outer = divide(builder, index, count)
        indices.insert(0, builder.sub(index, multiply(builder, outer, count)))
        index = outer
    return indices


@functools.cache
def _panel_kernel(panel_width: int) -> product_kernels.Kernel:
    def kernel(vectors: Vectors, *arguments: ir.Value) -> None:
        _one_task(vectors, panel_width, *arguments)

    kernel.__name__ = f"panel_of_{panel_width}"
    return kernel


def _one_task(vectors: Vectors, panel_width: int, *arguments: ir.Value) -> None:
    """Rows of the left operand times a few columns of the right one, copied side by side first."""
    builder, dtype = vectors.builder, vectors.dtype
    height, inner, width, *rest = arguments
    left = Array(dtype, rest[0], (height, inner), (rest[1], rest[2]))
    right = Array(dtype, rest[3], (inner, width), (rest[4], rest[5]))
    out = Array(dtype, rest[6], (height, width), (rest[7], i64(dtype.itemsize)))
    row_vectors = _panels_in_task() * panel_width // vectors.count
    scratch = stack_slot(builder, vectors.type, _PANEL_DEPTH * row_vectors)
    scratch.align = _PANEL_ALIGNMENT

    @contextmanager
    def each_panel(matrix: Array) -> Iterator[tuple[_Panel, Array]]:
        with counted(builder, 0, width, step=panel_width) as start:
            data = advance(
                builder, scratch, multiply(builder, start, _PANEL_DEPTH * dtype.itemsize)
            )
            used = smaller(builder, builder.sub(width, start), panel_width)
            first, shape = matrix.address(builder, [0, start]), (matrix.shape[0], used)
            yield _Panel(vectors, data, panel_width, used), replace(matrix, data=first, shape=shape)

    with counted(builder, 0, inner, step=_PANEL_DEPTH) as front:
        depth = smaller(builder, builder.sub(inner, front), _PANEL_DEPTH)
        rows = replace(right, data=right.address(builder, [front]), shape=(depth, width))
        with each_panel(rows) as (panel, columns):
            panel.fill(columns)
        slab = replace(left, data=left.address(builder, [0, front]), shape=(height, depth))
        with (
            counted(builder, 0, height, step=_TILE_ROWS) as top,
            each_panel(out) as (panel, columns),
        ):
            _tile(panel, slab, columns, top, is_continued=holds(builder, 0, "<", front))


class _Panel:
    """Part of the right operand, with each row in a few whole vectors."""

    def __init__(self, vectors: Vectors, data: ir.Value, room: int, width: ir.Value) -> None:
        self.vectors, builder, dtype = vectors, vectors.builder, vectors.dtype
        self.starts = range(0, room, vectors.count)
        """The first column of each vector."""
        self.masks = [vectors.first(add(builder, width, -start)) for start in self.starts]
        strides = i64(room * dtype.itemsize), i64(dtype.itemsize)
        self._items = Array(dtype, data, (i64(_PANEL_DEPTH), width), strides)

    def row(self, index: ir.Value) -> list[Real]:
        builder = self.vectors.builder
        return [self.vectors.load(self._items.address(builder, [index, at])) for at in self.starts]

    def fill(self, source: Array) -> None:
        """One of the source's axes is contiguous."""
        vectors, builder = self.vectors, self.vectors.builder
        has_rows = holds(builder, source.strides[1], "==", vectors.dtype.itemsize)
        with builder.if_else(has_rows) as (by_rows, by_columns):
            with by_rows, counted(builder, 0, source.shape[0]) as row:
                for start, mask in zip(self.starts, self.masks, strict=True):
                    vector = vectors.load(source.address(builder, [row, start]), mask)
                    vectors.store(vector, self._items.address(builder, [row, start]))
            with by_columns:
                self._fill_by_squares(source)

    def _fill_by_squares(self, source: Array) -> None:
        builder, (depth, width) = self.vectors.builder, source.shape
        square = Vectors(builder, source.dtype, min(_SQUARE, self.vectors.count))
        last, lanes = add(builder, width, -1), range(square.count)
        with (
            counted(builder, 0, self.starts.stop, step=square.count) as start,
            counted(builder, 0, depth, step=square.count) as top,
        ):
            mask = square.first(builder.sub(depth, top))
            columns = [smaller(builder, add(builder, start, lane), last) for lane in lanes]
            loaded = [square.load(source.address(builder, [top, each]), mask) for each in columns]
            for lane, row in enumerate(square.transposed(loaded)):
                square.store(row, self._items.address(builder, [add(builder, top, lane), start]))


def _tile(panel: _Panel, left: Array, out: Array, top: ir.Value, is_continued: ir.Value) -> None:
    vectors, builder = panel.vectors, panel.vectors.builder
    # Past the end the last row is repeated, and gives the same sums again.
    last = add(builder, left.shape[0], -1)
    rows = [smaller(builder, add(builder, top, row), last) for row in range(_TILE_ROWS)]
    sums = [[Sum(vectors) for _ in panel.starts] for _ in rows]
    targets = [
        (total, out.address(builder, [row, start]), mask)
        for row, totals in zip(rows, sums, strict=True)
        for total, start, mask in zip(totals, panel.starts, panel.masks, strict=True)
    ]
    with builder.if_then(is_continued):
        for total, address, mask in targets:
            total.value = vectors.load(address, mask).value
    with counted(builder, 0, left.shape[1]) as step:
        if host.vector_bytes() == 64:  # A narrower tile has too few products to hide this behind.
            _prefetch_next_tile(builder, left, top, step)
        factors = panel.row(step)
        for row, totals in zip(rows, sums, strict=True):
            weight = vectors.spread(left.load(builder, [row, step]))
            for factor, total in zip(factors, totals, strict=True):
                total.add(weight, factor)
    for each, address, mask in targets:
        vectors.store(each.total, address, mask)


def _prefetch_next_tile(builder: ir.IRBuilder, left: Array, top: ir.Value, step: ir.Value) -> None:
    """One cache line a step: of each row in turn if rows are contiguous, else of this column."""
    has_rows = holds(builder, left.strides[1], "==", left.dtype.itemsize)
    turn = builder.and_(step, choose(builder, has_rows, _SQUARE - 1, 0))
    row = add(
        builder, add(builder, top, choose(builder, has_rows, _TILE_ROWS, 2 * _TILE_ROWS)), turn
    )
    prefetch(builder, left.address(builder, [row, builder.sub(step, turn)]))
