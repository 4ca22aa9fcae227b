"""The rules for array ops and lists that are particular to ONNX. A list is a sequence."""

import math
from typing import Any

import numpy as np

from autograph_runtime.backends.onnx.lowering import RULES, OnnxLowering
from autograph_runtime.backends.onnx.reductions import arg_extreme
from autograph_runtime.backends.onnx.tensors import INT64, Tensor, arange, clamp, where
from autograph_runtime.backends.portable.arrays import combining, require_items
from autograph_runtime.backends.portable.integers import bounded
from autograph_runtime.backends.portable.lowering import Unsupported
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import INT


@RULES.add("transpose")
def _transpose(lowering: OnnxLowering, node: Node, array: Any) -> Any:
    return lowering.array(array).transpose(node.attrs["axes"])


@RULES.add("arange")
def _arange(lowering: OnnxLowering, node: Node, *operands: Any) -> Tensor:
    start, stop, step = map(lowering.integer, operands)
    lowering.require(step != 0)
    return arange(lowering.writer, start, stop, step)


@RULES.add("argmax", "argmin")
def _arg_reduce(lowering: OnnxLowering, node: Node, operand: Any) -> Tensor:
    array, axis = lowering.array(operand), node.attrs["axis"]
    require_items(lowering, array, [axis])
    places = arg_extreme("ArgMax" if node.op.name == "argmax" else "ArgMin", array, axis)
    return places if node.attrs["keepdims"] else places.take(0, axis)


@RULES.add("accumulate")
def _accumulate(lowering: OnnxLowering, node: Node, operand: Any) -> Any:
    ufunc, axis = combining(node), node.attrs["axis"]
    array = lowering.array(operand, node.output.tensor.dtype)
    if ufunc is np.add:
        return array.widened().op("CumSum", lowering.array(axis, INT64)).astype(array.dtype)
    length = lowering.array(array.size(axis), INT64)
    places = arange(lowering.writer, 0, array.size(axis), 1)

    def double(_: Tensor, items: Tensor, reach: Tensor) -> list[Any]:
        """Each item covers the last `reach` of the array, and then twice as many."""
        behind = places >= reach
        earlier = items.take(where(behind, places - reach, 0), axis)
        behind = behind.reshape([array.size(axis), *[1] * (array.ndim - axis - 1)])
        items = where(behind, lowering.apply(ufunc, earlier, items), items)
        return [reach * 2 < length, items, reach * 2]

    types = [node.output.type, INT]
    return lowering.repeat(None, length > 1, [array, 1], types, double)[0]


@RULES.add("matmul")
def _matmul(lowering: OnnxLowering, node: Node, *operands: Any) -> Tensor:
    """Vectors become matrices first: ONNX Runtime mishandles a vector when sizes are 0."""
    dtype = node.output.tensor.dtype
    first, second = (lowering.array(operand, dtype).widened() for operand in operands)
    left = first.new_axis(0) if first.ndim == 1 else first
    right = second.new_axis(1) if second.ndim == 1 else second
    product: Tensor = left.op("MatMul", right)
    if second.ndim == 1:
        product = product.take(0, product.ndim - 1)
    if first.ndim == 1:
        product = product.take(0, product.ndim - min(second.ndim, 2))
    return product.astype(dtype)


def _changed(items: Tensor, op: str, *operands: Tensor) -> Tensor:
    output = items.writer.fresh(items.dtype, items.sizes, is_sequence=True)
    items.writer.node(op, [items, *operands], [output])
    return output


def _length(items: Tensor) -> Tensor:
    return items.op("SequenceLength", dtype=INT64, ndim=0)


def _place(lowering: OnnxLowering, items: Tensor, index: Any) -> Any:
    return lowering.array(lowering.index(index, _length(items)), INT64)


@RULES.add("list_new")
def _list_new(lowering: OnnxLowering, node: Node, *given: Any) -> Tensor:
    items = lowering.placeholder(node.output.type)
    for item in given:
        items = _append(lowering, node, items, item)
    return items


@RULES.add("updating.list_append")
def _append(lowering: OnnxLowering, node: Node, items: Tensor, item: Any) -> Tensor:
    return _changed(items, "SequenceInsert", lowering.array(item, items.dtype))


@RULES.add("list_length")
def _list_length(lowering: OnnxLowering, node: Node, items: Tensor) -> Any:
    return bounded(_length(items), 0, math.inf)


@RULES.add("list_get")
def _get(lowering: OnnxLowering, node: Node, items: Tensor, index: Any) -> Tensor:
    return items.op("SequenceAt", _place(lowering, items, index))


@RULES.add("updating.list_pop")
def _pop(lowering: OnnxLowering, node: Node, items: Tensor, index: Any) -> list[Tensor]:
    place = _place(lowering, items, index)
    return [items.op("SequenceAt", place), _changed(items, "SequenceErase", place)]


@RULES.add("updating.list_set")
def _set(lowering: OnnxLowering, node: Node, items: Tensor, index: Any, item: Any) -> Tensor:
    place = _place(lowering, items, index)
    rest = _changed(items, "SequenceErase", place)
    return _changed(rest, "SequenceInsert", lowering.array(item, items.dtype), place)


@RULES.add("updating.list_insert")
def _insert(lowering: OnnxLowering, node: Node, items: Tensor, index: Any, item: Any) -> Tensor:
    length, index = _length(items), lowering.array(index, INT64)
    place = clamp(where(index < 0, index + length, index), 0, length)
    return _changed(items, "SequenceInsert", lowering.array(item, items.dtype), place)


@RULES.add("list_stack")
def _list_stack(lowering: OnnxLowering, node: Node, items: Tensor) -> Tensor:
    dtype = node.attrs["dtype"]
    if not np.can_cast(items.dtype, dtype, "safe") and dtype.kind not in "bf":
        raise Unsupported(f"cannot check that these items fit {dtype}", "Use .astype on the array.")
    if items.ndim:
        stacked = items.op("ConcatFromSequence", ndim=items.ndim + 1, axis=0, new_axis=1)
        return stacked.astype(dtype)
    # An empty sequence cannot be joined, so one more item goes in and is cut off again.
    padded = _changed(items, "SequenceInsert", items.like(0))
    stacked = padded.op("ConcatFromSequence", ndim=1, axis=0, new_axis=1)
    vector = lowering.writer.vector
    return stacked.op("Slice", vector([0]), vector([-1])).astype(dtype)
