"""Reductions and scans. Axes are given as non-negative numbers."""

import functools
from collections.abc import Sequence

import numpy as np

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.types import Shape, TensorType, Type, c_order
from autograph_runtime.ops.inference import asking_numpy, computed, order_kept, stand_in


def _reduced_shape(source: TensorType, axes: Sequence[int], keepdims: bool) -> Shape:
    if not set(axes) <= set(range(source.ndim)):
        raise TypeError("no such axis")
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    return tuple(size for axis, size in enumerate(source.shape) if axis not in axes)


def _like_operand(node: Node, shape: Shape) -> list[Type]:
    source, kernel = node.inputs[0].tensor, node.op.kernel(node)
    with asking_numpy():
        dtype = kernel(stand_in(source)).dtype
    return [computed(dtype, shape, order_kept(kernel, [source], len(shape)))]


def _may_be_empty(node: Node, axes: Sequence[int]) -> bool:
    return not all(node.inputs[0].tensor.shape[axis] for axis in axes)


class Reduce(Op):
    """`ufunc.reduce(array, axes, dtype, keepdims=keepdims)`. `dtype` may be None."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        return _like_operand(
            node, _reduced_shape(source, node.attrs["axes"], node.attrs["keepdims"])
        )

    def kernel(self, node: Node) -> Kernel:
        attrs = node.attrs
        return functools.partial(
            attrs["ufunc"].reduce,
            axis=attrs["axes"],
            dtype=attrs["dtype"],
            keepdims=attrs["keepdims"],
        )

    def effects(self, node: Node) -> Effects:
        ufunc = node.attrs["ufunc"]
        needs_item = ufunc.identity is None and _may_be_empty(node, node.attrs["axes"])
        return Effects(may_raise=needs_item or ufunc is np.power)


class ArgReduce(Op):
    """`array.argmax(axis, keepdims=keepdims)`, or `argmin`."""

    def infer(self, node: Node) -> Sequence[Type]:
        shape = _reduced_shape(node.inputs[0].tensor, [node.attrs["axis"]], node.attrs["keepdims"])
        return [computed(np.dtype(np.intp), shape, c_order(len(shape)))]

    def kernel(self, node: Node) -> Kernel:
        method = getattr(np.ndarray, self.name)
        return functools.partial(method, axis=node.attrs["axis"], keepdims=node.attrs["keepdims"])

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=_may_be_empty(node, [node.attrs["axis"]]))


class Accumulate(Op):
    """`ufunc.accumulate(array, axis, dtype)`."""

    def infer(self, node: Node) -> Sequence[Type]:
        return _like_operand(node, node.inputs[0].tensor.shape)

    def kernel(self, node: Node) -> Kernel:
        attrs = node.attrs
        return functools.partial(
            attrs["ufunc"].accumulate, axis=attrs["axis"], dtype=attrs["dtype"]
        )

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=node.attrs["ufunc"] is np.power)


reduce = Reduce("reduce")
argmax = ArgReduce("argmax")
argmin = ArgReduce("argmin")
accumulate = Accumulate("accumulate")
