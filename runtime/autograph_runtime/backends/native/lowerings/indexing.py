"""Basic indexing. Every index is checked, and a bad one goes to the kernel for NumPy's error."""

import operator
from dataclasses import replace

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.ranges import Range
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.values import (
    Array,
    add,
    advance,
    i64,
    is_native,
    known,
    multiply,
    refined_shape,
)
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.ops.indexing import subscript

_LARGEST = 2**63 - 1


def checked_index(context: Context, value: Value, size: ir.Value) -> ir.Value:
    """An index in `range(size)`, counted from the end if the value is negative."""
    builder, bounds = context.builder, context.emitter.ranges.of(value)
    index = _saturated(context, value)
    if _is_remainder_by(context, value, size):
        return index
    limit = known(size)
    is_proven = limit is not None and bounds.within(Range(-limit, limit - 1))
    if bounds.high < 0:
        index = add(builder, index, size)
    elif bounds.low < 0 and is_proven:
        is_negative = builder.icmp_signed("<", index, i64(0))
        index = builder.select(is_negative, builder.add(index, size), index)
    elif bounds.low < 0:
        return _rarely_negative(context, index, size)
    if not is_proven:
        context.require(builder.icmp_unsigned("<", index, size))
    return index


def _is_remainder_by(context: Context, value: Value, size: ir.Value) -> bool:
    node = value.node
    if node is None or node.op is not ops.NUMBER_OPS[operator.mod]:
        return False
    return context.emitter.values.get(node.inputs[1]) is size


def _rarely_negative(context: Context, index: ir.Value, size: ir.Value) -> ir.Value:
    """One predicted branch serves as both tests, and the access need not wait for it."""
    builder, before = context.builder, context.builder.block
    with context.emitter.unless(builder.icmp_unsigned("<", index, size)) as following:
        wrapped = builder.add(index, size)
        context.require(builder.icmp_unsigned("<", wrapped, size))
        detour = builder.block
        builder.branch(following)
    merged = builder.phi(index.type)
    merged.add_incoming(index, before)
    merged.add_incoming(wrapped, detour)
    return merged


def _saturated(context: Context, value: Value) -> ir.Value:
    """No axis is so long that a wider constant would index it differently."""
    if value.is_constant:
        return i64(max(-_LARGEST, min(value.constant, _LARGEST)))
    return context.scalar(value)


def _item_indices(context: Context, array: Array, indices: list[Value]) -> list[ir.Value]:
    if not is_native(array.dtype):
        raise Decline(f"native code does not compute with {array.dtype}")
    in_bounds = context.emitter.ranges.in_bounds
    return [
        context.scalar(index)
        if (index, context.node.inputs[0], axis) in in_bounds
        else checked_index(context, index, array.shape[axis])
        for axis, index in enumerate(indices)
    ]


@lowers(ops.load)
def _load(context: Context, node: Node) -> None:
    array = context.array(node.inputs[0])
    indices = _item_indices(context, array, node.inputs[1:])
    with context.emitter.scopes.accessing(node.inputs[0]):
        context.bind(node.output, array.load(context.builder, indices))


@lowers(ops.store)
def _store(context: Context, node: Node) -> None:
    array = context.array(node.inputs[0])
    indices = _item_indices(context, array, node.inputs[2:])
    context.require(array.writeable)
    item = scalars.stored_item(context, node.inputs[1], array.dtype)
    with context.emitter.scopes.accessing(node.inputs[0]):
        array.store(context.builder, item, indices)


@lowers(ops.view)
def _view(context: Context, node: Node) -> None:
    builder, base = context.builder, context.array(node.inputs[0])
    axes = zip(base.shape, base.strides, strict=True)
    offset, shape, strides = i64(0), [], []
    for part in subscript(node.attrs["index"], node.inputs[1:]):
        if part is None:
            shape.append(i64(1))
            strides.append(i64(0))
            continue
        size, stride = next(axes)
        if isinstance(part, slice):
            start, length, step = sliced(context, part, size)
            shape.append(length)
            strides.append(multiply(builder, stride, step))
        else:
            start = checked_index(context, part, size)
        offset = add(builder, offset, multiply(builder, start, stride))
    data = advance(builder, base.data, offset)
    sizes = refined_shape(node.output.tensor, shape)
    context.bind_view(replace(base, data=data, shape=sizes, strides=tuple(strides)))


def sliced(context: Context, part: slice, size: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The first index, the length and the step. As in NumPy, an empty slice is `0:0:1`."""
    builder = context.builder
    bounds = [value and _saturated(context, value) for value in (part.start, part.stop, part.step)]
    start, stop, step = bounds[0], bounds[1], bounds[2] or i64(1)
    if start is None and stop is None and known(step) == 1:
        return i64(0), size, step
    fixed = [None if bound is None else known(bound) for bound in bounds]
    if known(size) is not None and fixed.count(None) == bounds.count(None) and known(step):
        indices = range(known(size) or 0)[slice(*fixed)] or range(0)
        return i64(indices.start), i64(len(indices)), i64(indices.step)
    if known(step) == 1:
        first = i64(0) if start is None else clamped(builder, start, size, i64(0), size)
        last = size if stop is None else clamped(builder, stop, size, i64(0), size)
        return first, _maximum(builder, builder.sub(last, first), i64(0)), step

    context.require(builder.icmp_signed("!=", step, i64(0)))
    descends = builder.icmp_signed("<", step, i64(0))
    lowest = builder.sext(descends, size.type)
    highest = builder.add(size, lowest)
    first, last = builder.select(descends, highest, lowest), builder.select(descends, lowest, size)
    if start is not None:
        first = clamped(builder, start, size, lowest, highest)
    if stop is not None:
        last = clamped(builder, stop, size, lowest, highest)
    span = builder.select(descends, builder.sub(first, last), builder.sub(last, first))
    pace = builder.select(descends, builder.neg(step), step)
    length = builder.add(builder.udiv(builder.sub(span, i64(1)), pace), i64(1))
    has_items = builder.icmp_signed(">", span, i64(0))
    return (
        builder.select(has_items, first, i64(0)),
        builder.select(has_items, length, i64(0)),
        builder.select(has_items, step, i64(1)) if known(step) is None else step,
    )


def clamped(
    builder: ir.IRBuilder, bound: ir.Value, size: ir.Value, lowest: ir.Value, highest: ir.Value
) -> ir.Value:
    """A slice's bound as an index from `lowest` to `highest`."""
    fixed = known(bound)
    if fixed is not None and fixed >= 0:
        return _minimum(builder, bound, highest)
    from_end = _maximum(builder, builder.add(bound, size), lowest)
    if fixed is not None:
        return from_end
    is_negative = builder.icmp_signed("<", bound, i64(0))
    return builder.select(is_negative, from_end, _minimum(builder, bound, highest))


def _minimum(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", first, second), first, second)


def _maximum(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed(">", first, second), first, second)
