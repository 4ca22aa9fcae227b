"""`gather` and `scatter`."""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import guesses
from autograph_runtime.backends.native.loops.arithmetic import larger, smaller
from autograph_runtime.backends.native.operations.selection import Selection
from autograph_runtime.backends.native.operations.traversal import (
    copy_items,
    each_index,
    is_closed,
    item_as,
    native_array,
    stretched,
    subarray,
)
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import Array, Scalar, add, multiply
from autograph_runtime.graph.nodes import Node


@lowers(ops.gather)
def _gather(context: Context, node: Node) -> None:
    builder, array = context.builder, native_array(context, node.inputs[0])
    selection = Selection(context, array, node.attrs["index"], node.inputs[1:])
    result = selection.picked_first(guesses.allocate(context, node.output, selection.shape))
    with selection.parts(checked=True) as (part, place):
        copy_items(context, part, subarray(builder, result, place))


@lowers(ops.scatter)
def _scatter(context: Context, node: Node) -> None:
    builder, array = context.builder, native_array(context, node.inputs[0])
    ufunc, dtype = node.attrs.get("ufunc"), array.dtype
    if ufunc and not (is_closed(ufunc, dtype) and np.can_cast(node.inputs[1].tensor.dtype, dtype)):
        raise Decline(f"there is no native {ufunc.__name__}.at for these dtypes")
    if not _is_in_c_order(node):
        raise Decline("which of two writes to one item comes last depends on the layout")
    context.fall_back_unless(array.writeable)
    selection = Selection(context, array, node.attrs["index"], node.inputs[2:])
    for picker in selection.pickers:
        context.fall_back_unless(_are_apart(builder, array, picker))
    source_item = _source(context, node, selection, array)
    selection.check_bounds()
    with (
        selection.parts(checked=False) as (part, place),
        each_index(context, part.shape) as indices,
    ):
        item = source_item([*place, *indices])
        if ufunc:
            item = scalars.apply(builder, ufunc, dtype, part.load(builder, indices), item)
        part.store(builder, item, indices)


def _is_in_c_order(node: Node) -> bool:
    """Whether NumPy is sure to visit the picked items in C order."""
    source, *operands = (value.tensor for value in node.inputs[1:])
    grids = [each for each in operands if each.ndim > 1 and each.dtype.kind != "b"]
    follows_source = bool(grids) and not node.attrs.get("ufunc")
    return all(grid.c_ordered for grid in grids) and (source.c_ordered or not follows_source)


def _source(
    context: Context, node: Node, selection: Selection, array: Array
) -> Callable[[Sequence[ir.Value]], Scalar]:
    """The item to write, by its picked and then its kept indices."""
    value = node.inputs[1]
    if not value.tensor.ndim:
        item = scalars.stored_item(context, value, array.dtype)
        return lambda _: item
    source = native_array(context, value)
    context.fall_back_unless(_are_apart(context.builder, array, source))
    source = selection.picked_first(stretched(context, source, selection.shape))
    return lambda indices: item_as(context, source, indices, array.dtype)


def _are_apart(builder: ir.IRBuilder, first: Array, second: Array) -> ir.Value:
    (low, high), (other_low, other_high) = _bounds(builder, first), _bounds(builder, second)
    before = builder.icmp_unsigned("<=", high, other_low)
    return builder.or_(before, builder.icmp_unsigned("<=", other_high, low))


def _bounds(builder: ir.IRBuilder, array: Array) -> tuple[ir.Value, ir.Value]:
    """The range of addresses that an array's items lie in."""
    low = builder.ptrtoint(array.data, I64)
    high = add(builder, low, array.dtype.itemsize)
    for size, stride in zip(array.shape, array.strides, strict=True):
        reach = multiply(builder, add(builder, size, -1), stride)
        low = add(builder, low, smaller(builder, reach, 0))
        high = add(builder, high, larger(builder, reach, 0))
    return low, high
