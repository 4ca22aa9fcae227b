"""Subscripts. A write finds its places by applying its subscript to an array of positions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.onnx.lowering import RULES, OnnxLowering
from autograph_runtime.backends.onnx.tensors import BOOL, INT64, Tensor, arange, clamp, where
from autograph_runtime.backends.portable.arrays import assigned, computes_in_place
from autograph_runtime.backends.portable.integers import INT_MAX
from autograph_runtime.backends.portable.lowering import Unsupported, is_known
from autograph_runtime.backends.portable.ufuncs import item_of
from autograph_runtime.graph.nodes import Node
from autograph_runtime.ops.indexing import subscript

_COMBINING = {None: "none", np.add: "add", np.subtract: "add", np.multiply: "mul"}


def _sliced(lowering: OnnxLowering, array: Tensor, part: slice, axis: int) -> Tensor:
    start, stop, step = map(lowering.integer, (part.start, part.stop, part.step))
    if start is None and stop is None and step is None:
        return array
    step = 1 if step is None else step
    lowering.require(step != 0)
    if is_known(step) and step > 0:
        bounds = 0 if start is None else start, INT_MAX if stop is None else stop, axis, step
        sizes = [None if place == axis else size for place, size in enumerate(array.sizes)]
        return array.op("Slice", *(lowering.writer.vector([n]) for n in bounds)).sized(sizes)

    # Going backwards, ONNX clamps the bounds otherwise than Python.
    size, backwards = lowering.array(array.size(axis), INT64), lowering.array(step, INT64) < 0
    low, high = -backwards.astype(INT64), size - backwards.astype(INT64)

    def clamped(bound: Any) -> Any:
        bound = lowering.array(bound, INT64)
        return clamp(where(bound < 0, bound + size, bound), low, high)

    first = where(backwards, high, low) if start is None else clamped(start)
    last = where(backwards, low, high) if stop is None else clamped(stop)
    return array.take(arange(lowering.writer, first, last, step), axis)


def _viewed(lowering: OnnxLowering, array: Tensor, key: Sequence[Any]) -> Tensor:
    axis = 0
    for part in key:
        if part is None:
            array = array.new_axis(axis)
        elif isinstance(part, slice):
            array = _sliced(lowering, array, part, axis)
        else:
            array = array.take(lowering.index(part, array.size(axis)), axis)
            continue
        axis += 1
    return array


def _gathered(lowering: OnnxLowering, array: Tensor, key: Sequence[Any]) -> Tensor:
    """The indexed axes move to the front and become one, from which a single `Gather` picks."""
    picks: dict[int, Tensor] = {}
    axis = 0
    for part in key:
        if part is None or isinstance(part, slice):
            array = array.new_axis(axis) if part is None else _sliced(lowering, array, part, axis)
            axis += 1
            continue
        for indices in _indices(lowering, array, axis, lowering.array(part)):
            picks[axis] = indices
            axis += 1
    first, *others = picks
    places = picks[first]
    for axis in others:
        places = places * array.size(axis) + picks[axis]
    kept = [axis for axis in range(array.ndim) if axis not in picks]
    sizes = [math.prod(array.size(axis) for axis in picks), *(array.size(axis) for axis in kept)]
    picked = array.transpose([*picks, *kept]).reshape(sizes).take(places)
    if list(picks) != list(range(first, first + len(picks))):
        return picked
    axes, count = list(range(picked.ndim)), places.ndim
    return picked.transpose(axes[count : count + first] + axes[:count] + axes[count + first :])


def _indices(lowering: OnnxLowering, array: Tensor, axis: int, part: Tensor) -> list[Tensor]:
    """The indices for each axis that one array of a subscript covers."""
    if part.dtype != BOOL:
        return [lowering.index(part.astype(INT64), array.size(axis))]
    for offset in range(part.ndim):
        lowering.require(part.size(offset) == array.size(axis + offset))
    found = part.op("NonZero", dtype=INT64, ndim=2)
    return [found.take(offset) for offset in range(part.ndim)]


@RULES.add("view", "gather")
def _read(lowering: OnnxLowering, node: Node, array: Any, *operands: Any) -> Tensor:
    pick = _viewed if node.op is ops.view else _gathered
    return pick(lowering, lowering.array(array), subscript(node.attrs["index"], operands))


def _coordinates(lowering: OnnxLowering, array: Tensor, indices: Sequence[Any]) -> Tensor:
    checked = [lowering.index(index, array.size(axis)) for axis, index in enumerate(indices)]
    return lowering.writer.vector(checked).new_axis(0)


@RULES.add("load")
def _load(lowering: OnnxLowering, node: Node, operand: Any, *indices: Any) -> Tensor:
    array = lowering.array(operand)
    if len(indices) < 2:
        return _viewed(lowering, array, indices)
    item: Tensor = array.op("GatherND", _coordinates(lowering, array, indices)).reshape([])
    return item


@RULES.add("updating.store")
def _store(lowering: OnnxLowering, node: Node, operand: Any, source: Any, *indices: Any) -> Any:
    array = lowering.array(operand)
    item = item_of(lowering, node.inputs[1], source, array.dtype)
    if not indices:
        return item
    return array.op("ScatterND", _coordinates(lowering, array, indices), item.reshape([1]))


@RULES.add("updating.scatter")
def _scatter(lowering: OnnxLowering, node: Node, operand: Any, source: Any, *operands: Any) -> Any:
    array, index, ufunc = lowering.array(operand), node.attrs["index"], node.attrs.get("ufunc")
    sizes = array.shape
    positions = arange(lowering.writer, 0, math.prod(sizes), 1).reshape(sizes)
    pick = _gathered if "array" in index else _viewed
    places = pick(lowering, positions, subscript(index, operands))
    items = assigned(lowering, node.inputs[1], source, array.dtype, places.shape)
    flat = array.reshape([-1])
    if ufunc is not None:
        if ufunc not in _COMBINING or not computes_in_place(node):
            raise Unsupported(f"has no {ufunc.__name__}.at for these operands")
        flat, items = flat.widened(), (-items if ufunc is np.subtract else items).widened()
    updates = places.reshape([-1]), items.reshape([-1])
    written = flat.op("ScatterElements", *updates, reduction=_COMBINING[ufunc])
    return written.astype(array.dtype).reshape(sizes)
