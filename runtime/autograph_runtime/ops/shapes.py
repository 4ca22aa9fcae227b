"""Ops that read or rearrange an array's axes."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.types import (
    INT,
    Shape,
    TensorType,
    Type,
    array_type,
    c_order,
    laid_out,
    layout_of,
)
from autograph_runtime.ops.inference import asking_numpy, known_ints, known_sizes, phantom


class Size(Op):
    """`array.shape[axis]`."""

    def infer(self, node: Node) -> Sequence[Type]:
        if not 0 <= node.attrs["axis"] < node.inputs[0].tensor.ndim:
            raise TypeError("no such axis")
        return [INT]

    def kernel(self, node: Node) -> Kernel:
        axis = node.attrs["axis"]
        return len if axis == 0 else lambda array: array.shape[axis]

    def effects(self, node: Node) -> Effects:
        return Effects(reads_items=False)


class Transpose(Op):
    """`array.transpose(axes)`."""

    def infer(self, node: Node) -> Sequence[Type]:
        source, axes = node.inputs[0].tensor, node.attrs["axes"]
        if tuple(sorted(axes)) != c_order(source.ndim):
            raise TypeError("the axes must be a permutation")
        result = replace(source, shape=tuple(source.shape[axis] for axis in axes))
        order = source.order and tuple(axes.index(axis) for axis in source.order)
        return [laid_out(result, order, source.contiguous)]

    def kernel(self, node: Node) -> Kernel:
        return operator.methodcaller("transpose", node.attrs["axes"])

    def effects(self, node: Node) -> Effects:
        return Effects(views=(0,), reads_items=False)


class Roll(Op):
    """`np.roll(array, shift, axis)` of an array in C order, for a shift within the axis's size.

    A derivative sees one pure step in it. `simplify` then spells it as two assignments.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        known_ints(node.inputs[1:])
        if not source.c_ordered:
            raise TypeError("the array must be in C order")
        return [array_type(source.dtype, source.shape)]

    def kernel(self, node: Node) -> Kernel:
        axis = node.attrs["axis"]
        return lambda array, shift: np.roll(array, shift, axis)


class Reshape(Op):
    """`reshape(array, *sizes)` in C order: a view where the strides allow. One size may be -1."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        sizes = known_ints(node.inputs[1:])
        shape: Shape = tuple(None if size is None or size < 0 else size for size in sizes)
        if source.is_static and None not in sizes:
            with asking_numpy():
                shape = phantom(source).reshape(sizes).shape  # type: ignore[arg-type]
        result = replace(array_type(source.dtype, shape), writeable=source.writeable)
        if source.c_ordered:
            return [laid_out(result, result.order, source.contiguous)]
        if source.contiguous and source.is_static and result.is_static:
            return [reshaped_view(source, result) or replace(result, writeable=True)]
        return [laid_out(result, None, contiguous=False)]

    def kernel(self, node: Node) -> Kernel:
        return lambda array, *sizes: array.reshape(sizes)

    def effects(self, node: Node) -> Effects:
        source = node.inputs[0].tensor
        sizes = known_ints(node.inputs[1:])
        safe = sizes == [-1] or (source.is_static and None not in sizes)
        return Effects(views=(0,), reads_items=not source.c_contiguous, may_raise=not safe)


def reshaped_view(source: TensorType, result: TensorType) -> TensorType | None:
    """For known shapes and a contiguous source: the view's type, or None if NumPy copies."""
    shape, order = phantom(source).shape, source.order or ()
    strides = [math.prod(shape[a] for a in order[order.index(n) + 1 :]) for n in range(len(order))]
    # Nothing reads these items, and `copy=False` keeps NumPy from doing so.
    outline = as_strided(np.zeros(1, np.uint8), shape, strides)
    try:
        return laid_out(result, *layout_of(outline.reshape(phantom(result).shape, copy=False)))
    except ValueError:
        return None


class BroadcastTo(Op):
    """`broadcast_to(array, *sizes)`: a read-only view."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        result = replace(array_type(source.dtype, known_sizes(node.inputs[1:])), writeable=False)
        if source.is_static and result.is_static:
            with asking_numpy():
                np.broadcast_to(phantom(source), phantom(result).shape)
        return [laid_out(result, None, contiguous=False)]

    def kernel(self, node: Node) -> Kernel:
        return lambda array, *sizes: np.broadcast_to(array, sizes)

    def effects(self, node: Node) -> Effects:
        safe = node.inputs[0].tensor.is_static and node.output.tensor.is_static
        return Effects(views=(0,), reads_items=False, may_raise=not safe)


size = Size("size")
roll = Roll("roll")
transpose = Transpose("transpose")
reshape = Reshape("reshape")
broadcast_to = BroadcastTo("broadcast_to")
