"""Lists, as a length and a buffer with room to spare. All items must have one shape."""

import functools
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_runtime.backends.portable import integers
from autograph_runtime.backends.portable.lowering import Array, Fails, Unsupported, is_known
from autograph_runtime.backends.xla.in_place import read_in_turn
from autograph_runtime.backends.xla.lowering import RULES, Stack, Status, XlaLowering
from autograph_runtime.graph.nodes import Node


def with_capacity(items: Array, capacity: int) -> Array:
    missing = capacity - len(items)
    return jnp.pad(items, [(0, missing)] + [(0, 0)] * (items.ndim - 1)) if missing > 0 else items


def _row(items: Array, place: Any) -> Array:
    return lax.dynamic_index_in_dim(items, place, keepdims=False, allow_negative_indices=False)


def _moved(lowering: XlaLowering, length: Any, change: int) -> Any:
    old = lowering.integer(length)
    if lowering.active is not None:
        return integers.bounded(old + lowering.active.astype(np.int64) * change, 0)
    return old + change if is_known(old) else integers.sum_of(old + change, length, change)


def _stored(lowering: XlaLowering, stack: Stack, place: Any, item: Any) -> Stack:
    """`stack.most` already counts the item. A placeholder takes a place but is not stored."""
    if item is None:
        return stack
    items, item = stack.items, lowering.array(item)
    if items is None:
        items = jnp.zeros((lowering.choices.room, *item.shape), item.dtype)
    if item.shape != items.shape[1:]:
        raise Unsupported("cannot list arrays of different shapes", "Pad them to one shape.")
    if stack.pinned:
        lowering.stop_unless(place < len(items), Status.LIST_FULL)
    elif stack.most > len(items):
        items = with_capacity(items, max(int(stack.most), 2 * len(items)))
    item = lowering.if_active(item, _row(items, place))
    items = lax.dynamic_update_index_in_dim(items, item, place, 0, allow_negative_indices=False)
    return replace(stack, items=items)


def _place(lowering: XlaLowering, stack: Stack, index: Any) -> Any:
    length = lowering.integer(stack.length)
    if is_known(index) and is_known(length):
        lowering.require(-length <= index < length)
    return lowering.index(index, length)


@RULES.add("list_new")
def _new(lowering: XlaLowering, node: Node, *given: Any) -> Stack:
    stack = Stack(None, 0, 0)
    with lowering.under(None):
        for item in given:
            stack = _append(lowering, node, stack, item)
    return stack


@RULES.add("updating.list_append")
def _append(lowering: XlaLowering, node: Node, stack: Stack, item: Any) -> Stack:
    longer = replace(stack, length=_moved(lowering, stack.length, 1), most=stack.most + 1)
    return _stored(lowering, longer, lowering.integer(stack.length), item)


@RULES.add("list_length")
def _length(lowering: XlaLowering, node: Node, stack: Stack) -> Any:
    return stack.length


@RULES.add("list_get")
def _get(lowering: XlaLowering, node: Node, stack: Stack, index: Any) -> Array | None:
    place = _place(lowering, stack, index)
    if stack.items is not None:
        read = functools.partial(_row, place=place)
        in_turn = node.inputs[0] in lowering.updated and not is_known(place)
        return read_in_turn(read, stack.items, place) if in_turn else read(stack.items)
    element = node.outputs[0].tensor
    return jnp.zeros(element.shape, element.dtype) if element.is_static else None


@RULES.add("updating.list_pop")
def _pop(lowering: XlaLowering, node: Node, stack: Stack, index: Any) -> list[Any]:
    item, items = _get(lowering, node, stack, index), stack.items
    if items is not None and not (is_known(index) and index == -1):
        rows = jnp.arange(len(items))
        behind = lowering.if_active(rows >= _place(lowering, stack, index), False)
        items = items.at[rows + behind].get(mode="clip")
    return [item, replace(stack, items=items, length=_moved(lowering, stack.length, -1))]


@RULES.add("updating.list_set")
def _set(lowering: XlaLowering, node: Node, stack: Stack, index: Any, item: Any) -> Stack:
    return _stored(lowering, stack, _place(lowering, stack, index), item)


@RULES.add("list_stack")
def _stack(lowering: XlaLowering, node: Node, stack: Stack) -> Any:
    """If the length is not known, the array can only be returned."""
    element, dtype = node.output.tensor, node.attrs["dtype"]
    items = stack.items
    if items is None:
        if element.ndim > 1:
            raise Fails
        items = jnp.zeros(1, dtype)
    if not np.can_cast(items.dtype, dtype, "safe") and dtype.kind not in "bfc":
        raise Unsupported(f"cannot check that these items fit {dtype}", "Use .astype on the array.")
    items = lowering.array(items, dtype)
    return items[: stack.length] if is_known(stack.length) else replace(stack, items=items)
