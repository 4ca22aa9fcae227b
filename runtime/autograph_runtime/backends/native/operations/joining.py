"""Arrays made of other arrays or of items: `stack`, `list_stack` and `concatenate`."""

import functools
from dataclasses import replace

from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import guesses
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.operations.traversal import (
    converts_silently,
    copy_items,
    native_array,
    same_sizes,
    subarray,
)
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.values import Array, add, advance, multiply
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import TensorType
from autograph_runtime.ops.lists import element_type


@lowers(ops.stack)
def _stack(context: Context, node: Node) -> None:
    builder = context.builder
    if node.output.tensor.ndim == 1:
        dtype = node.output.tensor.dtype
        items = [scalars.stored_item(context, value, dtype) for value in node.inputs]
        result = context.allocate(node.output)
        for place, item in enumerate(items):
            result.store(builder, item, [place])
        return
    parts = [native_array(context, value) for value in node.inputs]
    for part in parts[1:]:
        context.require(same_sizes(builder, part.shape, parts[0].shape))
    result = context.allocate(node.output, [len(parts), *parts[0].shape])
    for place, part in enumerate(parts):
        copy_items(context, part, subarray(builder, result, [place]))


@lowers(ops.list_stack)
def _list_stack(context: Context, node: Node) -> None:
    builder, (items,), dtype = context.builder, node.inputs, node.output.tensor.dtype
    element = element_type(items)
    if not isinstance(element, TensorType) or not converts_silently(element.dtype, dtype):
        raise Decline(f"native code does not convert {element} to {dtype}")
    length, shape = context.list_length(items), ()
    if element.ndim:
        context.fall_back_unless(holds(builder, 0, "<", length))
        first = context.list_item(items, 0)
        assert isinstance(first, Array)
        shape = first.shape
    result = context.allocate(node.output, [length, *shape])
    with context.loop(length) as index:
        item = context.list_item(items, index)
        if isinstance(item, Array):
            context.require(same_sizes(builder, item.shape, shape))
            copy_items(context, item, subarray(builder, result, [index]))
        else:
            converted = scalars.assigned(builder, item, element, dtype)
            if converted.unusual is not None:
                context.fall_back_unless(builder.not_(converted.unusual))
            result.store(builder, converted.value, [index])


@lowers(ops.concatenate)
def _concatenate(context: Context, node: Node) -> None:
    builder, axis = context.builder, node.attrs["axis"]
    parts = [native_array(context, value) for value in node.inputs]
    others = [[*part.shape[:axis], *part.shape[axis + 1 :]] for part in parts]
    for sizes in others[1:]:
        context.require(same_sizes(builder, sizes, others[0]))
    shape = list(parts[0].shape)
    shape[axis] = functools.reduce(functools.partial(add, builder), (p.shape[axis] for p in parts))
    result = guesses.allocate(context, node.output, shape)
    data = result.data
    for part in parts:
        target = replace(result, data=data, shape=part.shape)
        copy_items(context, part, target, guesses.order_of(context, node.output))
        data = advance(builder, data, multiply(builder, part.shape[axis], result.strides[axis]))
