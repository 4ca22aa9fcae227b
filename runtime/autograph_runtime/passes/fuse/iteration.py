"""The axes that one node iterates over, and how those of its operands and results follow them.

A view that only permutes axes, or adds or drops those of size 1, is seen through. Any other view
is an array in its own right, whose strides already hold the index function.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import Order, TensorType, c_order
from autograph_runtime.ops.fused import rotate

Loops: TypeAlias = tuple[int | None, ...]
"""The loop that runs along each axis. An axis of size 1 has none."""
Fusable: TypeAlias = Callable[[Node], bool]

ARG_REDUCTIONS = (ops.argmax, ops.argmin)
REDUCTIONS = (ops.reduce, *ARG_REDUCTIONS)


class Reference(NamedTuple):
    base: Value
    loops: Loops
    shifts: tuple[tuple[int, int], ...] = ()
    """The loops along which it is rotated, each with the step at which its first item comes."""


def blocks_of(graph: Graph) -> list[Block]:
    return [graph.body, *(block for node in graph.walk() for block in node.blocks)]


def is_itemwise(node: Node) -> bool:
    """Whether each item of the results comes from the same item of the broadcast operands."""
    return isinstance(node.op, ops.Elementwise) or node.op in (ops.where, ops.astype)


def can_iterate(node: Node) -> bool:
    """Whether a node is a loop over arrays."""
    if not (
        is_itemwise(node) or node.op in (ops.full, ops.arange, ops.assign, rotate, *REDUCTIONS)
    ):
        return False
    if any(setting != "ignore" for _, setting in node.errstate):
        return False
    if not all(isinstance(value.type, TensorType) for value in node.inputs):
        return False
    space = iterated(node)
    if node.op is not ops.assign or not space.is_array:
        return space.is_array
    surplus = node.inputs[1].tensor.shape[: -space.ndim or None]
    return not surplus or (set(surplus) == {1} and not node.attrs.get("out"))


def likely_order(node: Node) -> Order | None:
    """The order of the array that a node iterates over, by its type or else by `layouts`."""
    order, guess = iterated(node).order, node.attrs.get("guess")
    if order is None and guess:
        order = (guess.inputs if _iterates_input(node) else guess.outputs)[0]
    return order


def axis_order(node: Node) -> Order:
    """The axes that a node iterates over, from the longest stride to the shortest if known."""
    space = iterated(node)
    source: Node | None = node
    while source and can_iterate(source):
        if order := likely_order(source):
            return order
        operands = [value for value in source.inputs if value.tensor.ndim == space.ndim]
        for operand in operands:
            if operand.tensor.order:
                return operand.tensor.order
        makers = (value.node for value in operands if value.node and is_itemwise(value.node))
        source = next(makers, None)
    return c_order(space.ndim)


def iterated(node: Node) -> TensorType:
    """The array for each of whose items the node takes one step."""
    return (node.inputs if _iterates_input(node) else node.outputs)[0].tensor


def _iterates_input(node: Node) -> bool:
    return node.op is ops.assign or node.op in REDUCTIONS


def reduced_axes(node: Node) -> Sequence[int]:
    if node.op is ops.reduce:
        return tuple(node.attrs["axes"])
    return [node.attrs["axis"]] if node.op in ARG_REDUCTIONS else []


def reduced_loops(node: Node, loops: Loops) -> frozenset[int]:
    return loop_set([loops[axis] for axis in reduced_axes(node)])


def loop_set(loops: Sequence[int | None]) -> frozenset[int]:
    return frozenset(loop for loop in loops if loop is not None)


def output_loops(node: Node, loops: Loops) -> Loops:
    axes = reduced_axes(node)
    if node.attrs.get("keepdims"):
        return tuple(None if axis in axes else loop for axis, loop in enumerate(loops))
    return tuple(loop for axis, loop in enumerate(loops) if axis not in axes)


def is_order_sensitive(node: Node) -> bool:
    """Whether a reduction is a product of floats, which must take its items in order."""
    return node.attrs.get("ufunc") is np.multiply and node.output.tensor.dtype.kind in "fc"


def source_axes(node: Node | None) -> list[int | None] | None:
    """For a view that can be seen through, the operand's axis behind each of its own."""
    if node is None:
        return None
    if node.op is ops.transpose:
        return list(node.attrs["axes"])
    if node.op is ops.view and set(node.attrs["index"]) <= {"new", ops.Slice()}:
        axes = iter(range(node.inputs[0].tensor.ndim))
        return [None if entry == "new" else next(axes) for entry in node.attrs["index"]]
    if node.op is ops.reshape and node.inputs[0].tensor.is_array and not node.effects.may_raise:
        source, result = node.inputs[0].tensor.shape, node.output.tensor.shape
        if [size for size in source if size != 1] == [size for size in result if size != 1]:
            axes = (axis for axis, size in enumerate(source) if size != 1)
            return [None if size == 1 else next(axes) for size in result]
    return None


def reference(operand: Value, loops: Loops) -> Reference:
    """What is behind an operand of a node that iterates with `loops`."""
    shape = operand.tensor.shape
    padded = (None,) * len(shape) + loops
    along = list(padded[len(padded) - len(shape) :])
    while operand.node and (axes := source_axes(operand.node)) is not None:
        by_axis = dict(zip(axes, along, strict=True))
        operand = operand.node.inputs[0]
        along = [by_axis.get(axis) for axis in range(operand.tensor.ndim)]
    pairs = zip(operand.tensor.shape, along, strict=True)
    return Reference(operand, tuple(None if size == 1 else loop for size, loop in pairs))


def operand_references(node: Node, loops: Loops) -> list[Reference]:
    references = [reference(operand, loops) for operand in node.inputs]
    if node.op is rotate:
        pairs = zip(loops, node.attrs["shifts"], strict=True)
        shifts = tuple((loop, shift) for loop, shift in pairs if loop is not None and shift)
        return [references[0]._replace(shifts=shifts)]
    return references


def base_of(value: Value) -> Value:
    while value.node and source_axes(value.node) is not None:
        value = value.node.inputs[0]
    return value
