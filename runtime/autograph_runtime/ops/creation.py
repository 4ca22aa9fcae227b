"""Ops that make new arrays from sizes, items or other arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.nodes import AlwaysRaises, Effects, Kernel, Node, Op, Value
from autograph_runtime.graph.types import TensorType, Type, array_type, c_order, laid_out
from autograph_runtime.ops.inference import (
    known_ints,
    known_sizes,
    may_not_fit,
    order_kept,
)


def _new_array(node: Node, sizes: Sequence[Value]) -> TensorType:
    order = node.attrs.get("order") or c_order(len(sizes))
    if tuple(sorted(order)) != c_order(len(sizes)):
        raise TypeError("the order must be a permutation")
    return laid_out(array_type(node.attrs["dtype"], known_sizes(sizes)), order)


def _allocator(node: Node, allocate: Kernel) -> Kernel:
    dtype, order = node.attrs["dtype"], node.attrs.get("order")
    if not order or order == c_order(len(order)):
        return lambda *sizes: allocate(sizes, dtype)

    def permuted(*sizes: int) -> Any:
        return allocate([sizes[axis] for axis in order], dtype).transpose(np.argsort(order))

    return permuted


def _may_be_negative(sizes: Sequence[Value]) -> bool:
    return not all(size.node and size.node.op.name in ("constant", "size") for size in sizes)


class Empty(Op):
    """`empty(*sizes)` of `dtype`. `order`, if given, lists the axes from the outermost in."""

    def infer(self, node: Node) -> Sequence[Type]:
        return [_new_array(node, node.inputs)]

    def kernel(self, node: Node) -> Kernel:
        return _allocator(node, np.empty)

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=_may_be_negative(node.inputs))


class Full(Op):
    """`full(item, *sizes)`: like `empty`, and filled with a scalar of the array's own `dtype`."""

    def infer(self, node: Node) -> Sequence[Type]:
        item = node.inputs[0].tensor
        if item.ndim or item.dtype != node.attrs["dtype"]:
            raise TypeError("the item must be a scalar of the array's dtype")
        return [_new_array(node, node.inputs[1:])]

    def kernel(self, node: Node) -> Kernel:
        item = node.inputs[0]
        if item.is_constant and not any(np.asarray(item.constant).tobytes()):
            zeros = _allocator(node, np.zeros)
            return lambda _, *sizes: zeros(*sizes)
        empty = _allocator(node, np.empty)

        def full(item: Any, *sizes: int) -> Any:
            array = empty(*sizes)
            array.fill(item)
            return array

        return full

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=_may_be_negative(node.inputs[1:]))


class Arange(Op):
    """`arange(start, stop, step)` of ints, as int64."""

    def infer(self, node: Node) -> Sequence[Type]:
        start, stop, step = known_ints(node.inputs)
        if start is None or stop is None or not step:
            return [array_type(np.int64, [None])]
        return [array_type(np.int64, [len(range(start, stop, step))])]

    def kernel(self, node: Node) -> Kernel:
        return lambda start, stop, step: np.arange(start, stop, step, dtype=np.int64)

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=not node.inputs[2].constant)


def _common_size(sizes: Sequence[int | None], message: str) -> int | None:
    known = {size for size in sizes if size is not None}
    if len(known) > 1:
        raise AlwaysRaises(ValueError(message))
    return known.pop() if known else None


def _may_differ(node: Node, skipped_axis: int | None = None) -> bool:
    shapes = [value.tensor.shape for value in dict.fromkeys(node.inputs)]
    unknown = {axis for shape in shapes for axis, size in enumerate(shape) if size is None}
    return len(shapes) > 1 and bool(unknown - {skipped_axis})


class Stack(Op):
    """`np.array([*items], dtype)`: items of one shape, along a new first axis, in C order."""

    def infer(self, node: Node) -> Sequence[Type]:
        message = "setting an array element with a sequence. The items have unlike shapes."
        shapes = [value.tensor.shape for value in node.inputs]
        _common_size([len(shape) for shape in shapes], message)
        item_shape = [_common_size(sizes, message) for sizes in zip(*shapes, strict=True)]
        return [array_type(node.attrs["dtype"], [len(shapes), *item_shape])]

    def kernel(self, node: Node) -> Kernel:
        dtype = node.attrs["dtype"]
        return lambda *items: np.array(items, dtype)

    def effects(self, node: Node) -> Effects:
        unfit = any(may_not_fit(item, node.attrs["dtype"]) for item in node.inputs)
        return Effects(may_raise=unfit or _may_differ(node))


class Concatenate(Op):
    """`np.concatenate(arrays, axis)` of arrays with one dtype and rank."""

    def infer(self, node: Node) -> Sequence[Type]:
        operands = [value.tensor for value in node.inputs]
        axis, first = node.attrs["axis"], operands[0]
        if any(t.dtype != first.dtype for t in operands) or not 0 <= axis < first.ndim:
            raise TypeError("the arrays must have one dtype, and the axis")
        message = (
            "all the input array dimensions except for the concatenation axis must match exactly"
        )
        shape = [
            (None if None in sizes else sum(sizes))
            if place == axis
            else _common_size(sizes, message)
            for place, sizes in enumerate(zip(*(t.shape for t in operands), strict=True))
        ]
        order = order_kept(self.kernel(node), operands, first.ndim)
        has_thin_part = any(t.shape[axis] == 1 for t in operands)
        is_plain = first.ndim == 2 and all(t.size for t in operands)
        if sum(size != 1 for size in shape) > 1 and has_thin_part and not is_plain:
            order = order if all(t.c_ordered for t in operands) else None
        return [laid_out(array_type(first.dtype.newbyteorder("="), shape), order)]

    def kernel(self, node: Node) -> Kernel:
        axis = node.attrs["axis"]
        return lambda *arrays: np.concatenate(arrays, axis)

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=_may_differ(node, node.attrs["axis"]))


empty = Empty("empty")
full = Full("full")
arange = Arange("arange")
stack = Stack("stack")
concatenate = Concatenate("concatenate")
