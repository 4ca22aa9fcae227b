"""Matrix products: inline if tiny, then by `product_kernels` or `tiled_product`, else by BLAS.

Throughout, a vector is a matrix with one row or one column.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import numpy_loops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.loops import guesses
from autograph_runtime.backends.native.loops.arithmetic import all_of, divide_up, holds, smaller
from autograph_runtime.backends.native.loops.contractions import emit_sum_of_products
from autograph_runtime.backends.native.operations import product_kernels, tiled_product
from autograph_runtime.backends.native.operations.traversal import (
    axes_of,
    broadcast_shape,
    copy_items,
    each_index,
    either,
    native_array,
    stretched,
    subarray,
)
from autograph_runtime.backends.native.operations.vectors import Vectors, multiply_add
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.symbols import I1, I8
from autograph_runtime.backends.native.values import (
    Array,
    Index,
    add,
    i64,
    known,
    multiply,
    product,
)
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import array_type, laid_out
from autograph_runtime.ops.subscripts import spell_out

_TINY = 8
"""The longest axis of a product that is written out."""
_NARROW = 16
"""The most items of a right operand that stay in registers, however many rows the left one has."""
_LONGEST_DOT = 2**14
_LARGEST_BY_COLUMNS = 2**13
"""Items. From about here, BLAS's threads and blocking make up for its slow start."""
_LARGEST_SERIAL = 2**18
_CHUNK_ITEMS = 2**14


@lowers(ops.matmul)
def _matmul_of_integers(context: Context, node: Node) -> None:
    """BLAS has no integers, and NumPy's own loop takes one item at a time."""
    ranks = [value.tensor.ndim for value in node.inputs]
    if node.output.tensor.dtype.kind not in "iu":
        raise Decline("the items are not integers")
    left, rows = ("j", "") if ranks[0] == 1 else ("...ij", "i")
    right, columns = ("j", "") if ranks[1] == 1 else ("...jk", "k")
    subscripts = spell_out(f"{left},{right}->...{rows}{columns}", ranks)
    first, second = (context.array(value).shape for value in node.inputs)
    context.require(holds(context.builder, first[-1], "==", second[-min(ranks[1], 2)]))
    assert subscripts is not None
    emit_sum_of_products(context, subscripts)


@lowers(ops.matmul)
def _matmul(context: Context, node: Node) -> None:
    builder, output = context.builder, node.output
    left, right = (_operand(context, value, output.tensor.dtype) for value in node.inputs)
    is_row, is_column = len(left.shape) == 1, len(right.shape) == 1
    left = _with_axis(left, 0) if is_row else left
    right = _with_axis(right, 1) if is_column else right
    context.require(holds(builder, left.shape[-1], "==", right.shape[-2]))
    inner = left.shape[-1] if known(right.shape[-2]) is None else right.shape[-2]
    batch = broadcast_shape(builder, [left.shape[:-2], right.shape[:-2]])
    is_one_product = len(right.shape) == 2 and node.inputs[0].tensor.c_contiguous
    left = _stretched(context, left, batch, left.shape[-2], inner)
    right = _stretched(context, right, batch, inner, right.shape[-1])

    if output.tensor.is_array:
        core = [left.shape[-2]] * (not is_row) + [right.shape[-1]] * (not is_column)
        result = guesses.allocate(context, output, [*batch, *core])
    else:
        result = context.temporary(array_type(output.tensor.dtype, ()))
    out = _with_axis(result, len(batch)) if is_row else result
    out = _with_axis(out, len(batch) + 1) if is_column else out

    if batch and is_one_product and output.tensor.c_contiguous:
        whole = subarray(builder, right, [0] * len(batch))
        left, right, out = _all_rows(builder, left), whole, _all_rows(builder, out)
    multiply_stacks(context, left, right, out)
    if not output.tensor.is_array:
        context.bind(output, result.load(builder))


def multiply_stacks(context: Context, left: Array, right: Array, out: Array) -> None:
    """All three have one dtype and one batch shape, and `out` has contiguous rows."""
    either(
        context.builder,
        tiled_product.suits(context.builder, left, right, out),
        lambda: tiled_product.multiply_stacks(context, left, right, out),
        lambda: _multiply_each(context, left, right, out),
    )


def _operand(context: Context, value: Value, dtype: DType) -> Array:
    array = native_array(context, value)
    if array.dtype == dtype:
        return array
    order = value.tensor.order or tuple(range(value.tensor.ndim))
    copy = context.temporary(laid_out(array_type(dtype, value.tensor.shape), order), array.shape)
    copy_items(context, array, copy, order)
    return copy


def _with_axis(array: Array, axis: int) -> Array:
    shape, strides = list(array.shape), list(array.strides)
    shape.insert(axis, i64(1))
    strides.insert(axis, i64(0))
    return replace(array, shape=tuple(shape), strides=tuple(strides))


def _stretched(context: Context, array: Array, batch: list[ir.Value], *core: ir.Value) -> Array:
    matrices = replace(array, shape=(*array.shape[:-2], *core))
    return stretched(context, matrices, [*batch, *core])


def _all_rows(builder: ir.IRBuilder, stack: Array) -> Array:
    """The matrices of a C-contiguous stack, one under another."""
    width, itemsize = stack.shape[-1], i64(stack.dtype.itemsize)
    shape = product(builder, stack.shape[:-1]), width
    return replace(stack, shape=shape, strides=(multiply(builder, width, itemsize), itemsize))


def _multiply_each(context: Context, *stacks: Array) -> None:
    with each_index(context, stacks[0].shape[:-2]) as indices:
        _multiply(context, *(subarray(context.builder, stack, indices) for stack in stacks))


def _multiply(context: Context, left: Array, right: Array, out: Array) -> None:
    if out.dtype.kind != "f":
        return _call_numpy(context, left, right, out)
    height, inner, width = map(known, (*left.shape, right.shape[1]))
    if width == 1 and height != 1 and _is_tiny(height) and _is_tiny(inner):
        return _write_out(context, *_transposed(left, right, out))
    is_narrow = (inner or 0) * (width or 0) <= _NARROW
    if _is_tiny(inner) and _is_tiny(width) and (_is_tiny(height) or is_narrow):
        return _write_out(context, left, right, out)
    if height == 1 and width == 1:
        return _dot(context, left, right, out)
    if width == 1:
        return _times_vector(context, left, right, out)
    if height == 1:
        return _times_vector(context, *_transposed(left, right, out))
    return _call_numpy(context, left, right, out)


def _is_tiny(size: int | None) -> bool:
    return size is not None and 1 <= size <= _TINY


def _transposed(left: Array, right: Array, out: Array) -> tuple[Array, Array, Array]:
    return axes_of(right, (1, 0)), axes_of(left, (1, 0)), axes_of(out, (1, 0))


def _write_out(context: Context, left: Array, right: Array, out: Array) -> None:
    """Each row of the result is a vector: a sum of the right operand's rows."""
    builder = context.builder
    inner, width = (known(size) or 0 for size in right.shape)
    vectors = Vectors(builder, out.dtype, width)

    def row_of_right(row: int) -> Real:
        if known(right.strides[1]) == out.dtype.itemsize:
            return vectors.load(right.address(builder, [row]))
        return vectors.pack([right.load(builder, [row, column]) for column in range(width)])

    rows = [row_of_right(row) for row in range(inner)]
    with each_index(context, out.shape[:1]) as (index,):
        total = vectors.zero
        for column, row in enumerate(rows):
            total = multiply_add(vectors.spread(left.load(builder, [index, column])), row, total)
        vectors.store(total, out.address(builder, [index]))


def _are_contiguous(builder: ir.IRBuilder, dtype: DType, *strides: ir.Value) -> ir.Value:
    return all_of(builder, (holds(builder, stride, "==", dtype.itemsize) for stride in strides))


def _dot(context: Context, left: Array, right: Array, out: Array) -> None:
    builder, dtype, length = context.builder, out.dtype, left.shape[1]
    left_stride, right_stride = left.strides[1], right.strides[0]

    def contiguous() -> None:
        product_kernels.call(
            builder, product_kernels.dot, dtype, length, left.data, right.data, out.data
        )

    def strided() -> None:
        operands = left.data, left_stride, right.data, right_stride
        product_kernels.call(
            builder, product_kernels.strided_dot, dtype, length, *operands, out.data
        )

    is_dense = _are_contiguous(builder, dtype, left_stride, right_stride)
    either(
        builder,
        holds(builder, length, "<=", _LONGEST_DOT),
        lambda: either(builder, is_dense, contiguous, strided),
        lambda: _call_numpy(context, left, right, out),
    )


def _times_vector(context: Context, matrix: Array, column: Array, out: Array) -> None:
    builder, dtype, size = context.builder, out.dtype, matrix.size(context.builder)
    (row_stride, column_stride), stride = matrix.strides, column.strides[0]

    def by_numpy() -> None:
        _call_numpy(context, matrix, column, out)

    def by_columns() -> None:
        operands = *matrix.shape, matrix.data, column_stride, column.data, stride, out.data
        product_kernels.call(builder, product_kernels.by_columns, dtype, *operands)

    def by_rows() -> None:
        either(
            builder,
            holds(builder, size, "<=", _LARGEST_SERIAL),
            lambda: _by_rows(builder, matrix, column, out, 0, matrix.shape[0]),
            lambda: _by_rows_in_parallel(context, matrix, column, out),
        )

    if known(row_stride) == dtype.itemsize and known(matrix.shape[1]) != 1:
        either(builder, holds(builder, size, "<=", _LARGEST_BY_COLUMNS), by_columns, by_numpy)
    else:
        either(builder, _are_contiguous(builder, dtype, column_stride, stride), by_rows, by_numpy)


def _by_rows(
    builder: ir.IRBuilder, matrix: Array, column: Array, out: Array, top: Index, height: Index
) -> None:
    rows = height, matrix.shape[1], matrix.address(builder, [top]), matrix.strides[0]
    operands = *rows, column.data, out.address(builder, [top])
    product_kernels.call(builder, product_kernels.by_rows, out.dtype, *operands)


def _by_rows_in_parallel(context: Context, matrix: Array, column: Array, out: Array) -> None:
    """Every other run goes backwards, to start with the rows that are still in the cache."""
    builder, group = context.builder, product_kernels.ROWS_AT_ONCE
    band = multiply(builder, divide_up(builder, _CHUNK_ITEMS // group, matrix.shape[1]), group)
    count = divide_up(builder, matrix.shape[0], band)

    def run_chunk(shared: Any, chunk: ir.Value, _: ir.Value) -> None:
        builder = context.builder
        matrix, column, out, band, count, is_backwards = shared
        mirrored = builder.sub(add(builder, count, -1), chunk)
        top = multiply(builder, builder.select(is_backwards, mirrored, chunk), band)
        height = smaller(builder, builder.sub(matrix.shape[0], top), band)
        _by_rows(builder, matrix, column, out, top, height)

    context.parallel_for(count, (matrix, column, out, band, count, _toggle(builder)), run_chunk)


def _toggle(builder: ir.IRBuilder) -> ir.Value:
    """An i1 that changes each time this code runs."""
    state = ir.GlobalVariable(builder.module, I8, builder.module.get_unique_name("toggle"))
    state.linkage, state.initializer = "internal", I8(0)
    return builder.trunc(builder.atomic_rmw("xor", state, I8(1), "monotonic"), I1)


def _call_numpy(context: Context, left: Array, right: Array, out: Array) -> None:
    loop = numpy_loops.find(np.matmul, [out.dtype] * 3)
    if loop is None:
        raise Decline(f"NumPy's matmul loop for {out.dtype} was not found")
    loop.emit_call(
        context.builder,
        [left.data, right.data, out.data],
        [1, *left.shape, right.shape[1]],
        [0, 0, 0, *left.strides, *right.strides, *out.strides],
    )
