"""The ops that make, reshape and reduce arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.backends.portable.integers import bounded, facts
from autograph_runtime.backends.portable.lowering import (
    SHARED_RULES,
    Array,
    Lowering,
    Size,
    Unsupported,
    is_known,
)
from autograph_runtime.backends.portable.ufuncs import ON_BOOLS, item_of
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.ops.inference import stand_in

_LONGEST_AXIS = 2**48
_REDUCTIONS = (np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or)


def broadcast(lowering: Lowering, array: Array, sizes: Sequence[Size]) -> Array:
    """Stretch an array as assignment does, which also drops leading axes of size 1."""
    own = lowering.shape(array)
    extra = max(len(own) - len(sizes), 0)
    for size in own[:extra]:
        lowering.require(size == 1)
    for size, room in zip(reversed(own), reversed(sizes), strict=False):
        if not (is_known(size) and size == 1):
            lowering.require((size == 1) | (size == room))
    return lowering.expand(lowering.reshape(array, own[extra:]) if extra else array, sizes)


def assigned(
    lowering: Lowering, value: Value, source: Any, dtype: np.dtype[Any], sizes: Sequence[Size]
) -> Array:
    """What `target[...] = source` leaves in a target of this dtype and shape."""
    return broadcast(lowering, item_of(lowering, value, source, dtype), sizes)


def computes_in_place(scatter: Node) -> bool:
    """Whether `ufunc.at` works in the array's own dtype, so that its operand can be cast first."""
    array, source = (value.tensor for value in scatter.inputs[:2])
    return array.dtype.kind != "b" and np.result_type(array.dtype, stand_in(source)) == array.dtype


def require_items(lowering: Lowering, array: Array, axes: Sequence[int]) -> None:
    for axis in axes:
        lowering.require(lowering.size(array, axis) > 0)


def combining(node: Node) -> np.ufunc:
    """The ufunc of a reduction or a scan, as the engines know it."""
    ufunc: np.ufunc = node.attrs["ufunc"]
    if node.output.tensor.dtype.kind == "b":
        ufunc = ON_BOOLS.get(ufunc, ufunc)
    if ufunc not in _REDUCTIONS:
        raise Unsupported(f"has no {ufunc.__name__}.{node.op.name}")
    return ufunc


def _sizes(lowering: Lowering, numbers: Sequence[Any]) -> list[Size]:
    for number in numbers:
        if facts(number).low < 0:
            lowering.require(lowering.integer(number) >= 0)
    return [lowering.integer(number) for number in numbers]


def _require_alike(lowering: Lowering, arrays: Sequence[Array], but_for: int | None = None) -> None:
    for array in arrays[1:]:
        for axis in range(array.ndim):
            if axis != but_for:
                lowering.require(lowering.size(array, axis) == lowering.size(arrays[0], axis))


@SHARED_RULES.add("size")
def _size(lowering: Lowering, node: Node, array: Any) -> Any:
    size = lowering.size(lowering.array(array), node.attrs["axis"])
    return size if is_known(size) else bounded(size, 0, _LONGEST_AXIS)


@SHARED_RULES.add("empty")
def _empty(lowering: Lowering, node: Node, *sizes: Any) -> Array:
    return _full(lowering, node, 0, *sizes)


@SHARED_RULES.add("full")
def _full(lowering: Lowering, node: Node, item: Any, *sizes: Any) -> Array:
    return lowering.expand(lowering.array(item, node.attrs["dtype"]), _sizes(lowering, sizes))


@SHARED_RULES.add("reshape")
def _reshape(lowering: Lowering, node: Node, array: Any, *sizes: Any) -> Array:
    if any(is_known(size) and size < 0 for size in sizes):
        # Beside a size of 0, any size would do for the one that is left open.
        for size in (size for size in sizes if facts(size).low <= 0 <= facts(size).high):
            lowering.require(lowering.integer(size) != 0)
    return lowering.reshape(lowering.array(array), [lowering.integer(size) for size in sizes])


@SHARED_RULES.add("broadcast_to")
def _broadcast_to(lowering: Lowering, node: Node, array: Any, *sizes: Any) -> Array:
    lowering.require(node.inputs[0].tensor.ndim <= len(sizes))
    return broadcast(lowering, lowering.array(array), _sizes(lowering, sizes))


@SHARED_RULES.add("updating.assign")
def _assign(lowering: Lowering, node: Node, target: Any, source: Any) -> Array:
    array = lowering.array(target)
    return assigned(lowering, node.inputs[1], source, array.dtype, lowering.shape(array))


@SHARED_RULES.add("stack")
def _stack(lowering: Lowering, node: Node, *items: Any) -> Array:
    dtype = node.attrs["dtype"]
    arrays = [item_of(lowering, *pair, dtype) for pair in zip(node.inputs, items, strict=True)]
    if not arrays:
        return lowering.array(np.empty(0, dtype))
    _require_alike(lowering, arrays)
    rows = [lowering.reshape(array, [1, *lowering.shape(array)]) for array in arrays]
    return lowering.concatenate(rows, 0)


@SHARED_RULES.add("concatenate")
def _concatenate(lowering: Lowering, node: Node, *operands: Any) -> Array:
    arrays = [lowering.array(operand) for operand in operands]
    _require_alike(lowering, arrays, but_for=node.attrs["axis"])
    return lowering.concatenate(arrays, node.attrs["axis"])


@SHARED_RULES.add("reduce")
def _reduce(lowering: Lowering, node: Node, operand: Any) -> Array:
    array, axes = lowering.array(operand, node.output.tensor.dtype), node.attrs["axes"]
    if node.attrs["ufunc"].identity is None:
        require_items(lowering, array, axes)
    return lowering.reduce(combining(node), array, axes, node.attrs["keepdims"]) if axes else array
