"""Dot and matrix-vector products that start up faster than BLAS. Each is compiled at first use.

Sizes and strides are i64, and strides count bytes. `out` is contiguous and overlaps nothing.
"""

import functools
from collections.abc import Callable, Sequence

from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.engine import SupportLibrary
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.loops.arithmetic import holds, smaller
from autograph_runtime.backends.native.loops.hints import counted
from autograph_runtime.backends.native.operations.traversal import Variable
from autograph_runtime.backends.native.operations.vectors import Vectors, multiply_add
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.symbols import I64, POINTER, VOID
from autograph_runtime.backends.native.values import Index, add, advance, i64, load_item, multiply

Kernel = Callable[..., None]

_CHAINS = 4
"""Independent sums, which hide the latency of an addition."""
ROWS_AT_ONCE = 8


def call(builder: ir.IRBuilder, kernel: Kernel, dtype: DType, *arguments: Index) -> None:
    values = [i64(argument) for argument in arguments]
    parameters = tuple(POINTER if value.type.is_pointer else I64 for value in values)
    library = _library(kernel, dtype, parameters)
    builder.call(library.declare(builder.module, _symbol(kernel, dtype)), values)


def _symbol(kernel: Kernel, dtype: DType) -> str:
    return f"product.{kernel.__name__}.{dtype}"


@functools.cache
def _library(kernel: Kernel, dtype: DType, parameters: tuple[ir.Type, ...]) -> SupportLibrary:
    def define(module: ir.Module) -> None:
        function = ir.Function(module, ir.FunctionType(VOID, parameters), _symbol(kernel, dtype))
        builder = ir.IRBuilder(function.append_basic_block())
        kernel(Vectors(builder, dtype, host.vector_bytes() // dtype.itemsize), *function.args)
        builder.ret_void()

    return SupportLibrary(define)


class Sum(Variable):
    """A running sum of products."""

    def __init__(self, vectors: Vectors) -> None:
        super().__init__(vectors.builder, vectors.zero.value)

    @property
    def total(self) -> Real:
        return Real(self._builder, self.value)

    def add(self, x: Real, y: Real) -> None:
        self.value = multiply_add(x, y, self.total).value


def _at(builder: ir.IRBuilder, data: ir.Value, index: Index, stride: Index) -> ir.Value:
    return advance(builder, data, multiply(builder, index, stride))


def _sum_of_products(
    vectors: Vectors,
    length: ir.Value,
    step: int,
    factors: Callable[[ir.Value, bool], Sequence[Real]],
) -> Real:
    """`factors(index, is_near_end)` gives the pair to multiply at each step."""
    builder = vectors.builder
    sums = [Sum(vectors) for _ in range(_CHAINS)]
    whole = builder.and_(length, I64(-_CHAINS * step))
    with counted(builder, 0, whole, step=_CHAINS * step) as index:
        for chain, total in enumerate(sums):
            total.add(*factors(add(builder, index, chain * step), False))
    with counted(builder, whole, length, step=step) as index:
        sums[0].add(*factors(index, True))
    return (sums[0].total + sums[1].total) + (sums[2].total + sums[3].total)


def dot(vectors: Vectors, length: ir.Value, x: ir.Value, y: ir.Value, out: ir.Value) -> None:
    """Of contiguous vectors."""
    builder, itemsize = vectors.builder, vectors.dtype.itemsize

    def factors(index: ir.Value, is_near_end: bool) -> list[Real]:
        mask = vectors.first(builder.sub(length, index)) if is_near_end else None
        return [vectors.load(_at(builder, data, index, itemsize), mask) for data in (x, y)]

    total = vectors.totals([_sum_of_products(vectors, length, vectors.count, factors)])
    builder.store(vectors.lane(total, 0), out)


def strided_dot(
    vectors: Vectors,
    length: ir.Value,
    x: ir.Value,
    x_stride: ir.Value,
    y: ir.Value,
    y_stride: ir.Value,
    out: ir.Value,
) -> None:
    builder, single = vectors.builder, Vectors(vectors.builder, vectors.dtype, 1)

    def factors(index: ir.Value, _: bool) -> list[Real]:
        addresses = _at(builder, x, index, x_stride), _at(builder, y, index, y_stride)
        return [single.load(address) for address in addresses]

    single.store(_sum_of_products(single, length, 1, factors), out)


def by_rows(
    vectors: Vectors,
    height: ir.Value,
    width: ir.Value,
    matrix: ir.Value,
    row_stride: ir.Value,
    x: ir.Value,
    out: ir.Value,
) -> None:
    """`matrix @ x`, where each row is contiguous, and so is `x`."""
    builder, itemsize = vectors.builder, vectors.dtype.itemsize
    count = min(ROWS_AT_ONCE, vectors.count)
    whole, last = builder.and_(width, I64(-vectors.count)), add(builder, height, -1)
    with counted(builder, 0, height, step=count) as top:
        # Past the end the last row is repeated, and its sums are not stored.
        indices = [smaller(builder, add(builder, top, row), last) for row in range(count)]
        rows = [_at(builder, matrix, index, row_stride) for index in indices]
        sums = [Sum(vectors) for _ in rows]

        def add_products(column: ir.Value, mask: ir.Value | None) -> None:
            factor = vectors.load(_at(builder, x, column, itemsize), mask)
            for row, total in zip(rows, sums, strict=True):
                total.add(vectors.load(_at(builder, row, column, itemsize), mask), factor)

        with counted(builder, 0, whole, step=vectors.count) as column:
            add_products(column, None)
        with builder.if_then(holds(builder, whole, "<", width)):
            add_products(whole, vectors.first(builder.sub(width, whole)))
        stored = vectors.first(smaller(builder, builder.sub(height, top), count))
        totals = vectors.totals([each.total for each in sums])
        vectors.store(totals, _at(builder, out, top, itemsize), stored)


def by_columns(
    vectors: Vectors,
    height: ir.Value,
    width: ir.Value,
    matrix: ir.Value,
    column_stride: ir.Value,
    x: ir.Value,
    x_stride: ir.Value,
    out: ir.Value,
) -> None:
    """`matrix @ x`, where each column is contiguous."""
    builder, dtype = vectors.builder, vectors.dtype
    with counted(builder, 0, height, step=vectors.count) as top:
        mask = vectors.first(smaller(builder, builder.sub(height, top), vectors.count))
        band = _at(builder, matrix, top, dtype.itemsize)

        def factors(column: ir.Value, _: bool) -> list[Real]:
            weight = load_item(builder, _at(builder, x, column, x_stride), dtype)
            part = vectors.load(_at(builder, band, column, column_stride), mask)
            return [part, vectors.spread(weight)]

        total = _sum_of_products(vectors, width, 1, factors)
        vectors.store(total, _at(builder, out, top, dtype.itemsize), mask)
