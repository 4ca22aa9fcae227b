"""Reductions with NumPy's answers for NaN, for no items and for large integers."""

from collections.abc import Sequence

import numpy as np

from autograph_runtime.backends.onnx.tensors import INT64, Tensor, where
from autograph_runtime.backends.portable.lowering import Unsupported


def reduce(ufunc: np.ufunc, array: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    """The result is reshaped here, since runtimes disagree on its shape if there are no items."""
    sizes = [
        1 if axis in axes else array.size(axis)
        for axis in range(array.ndim)
        if keepdims or axis not in axes
    ]
    return _reduced(ufunc, array, axes).reshape(sizes).astype(array.dtype)


def _reduced(ufunc: np.ufunc, array: Tensor, axes: Sequence[int]) -> Tensor:
    if ufunc is np.logical_or:
        return _any(array, axes)
    if ufunc is np.logical_and:
        return _any(~array, axes).op("Not")
    items = array.widened()
    if items.dtype == INT64:
        for axis in axes:
            array = _of_integers(ufunc, array, axis)
        return array
    if ufunc in (np.add, np.multiply):
        return _operator("ReduceSum" if ufunc is np.add else "ReduceProd", items, axes)
    extreme = _operator("ReduceMax" if ufunc is np.maximum else "ReduceMin", items, axes)
    return where(_any(np.isnan(items), axes), np.nan, extreme)


def _operator(name: str, array: Tensor, axes: Sequence[int]) -> Tensor:
    return array.op(name, array.writer.vector(axes), ndim=array.ndim)


def _any(array: Tensor, axes: Sequence[int]) -> Tensor:
    found: Tensor = _operator("ReduceSum", array.astype(np.float32), axes) > 0
    return found


def _of_integers(ufunc: np.ufunc, array: Tensor, axis: int) -> Tensor:
    """ONNX Runtime's own reductions of int64 are not exact."""
    vector = array.writer.vector
    if ufunc is np.add:
        sizes = [1 if place == axis else size for place, size in enumerate(array.shape)]
        items = array.widened()
        padded = items.op("Concat", items.like(0).expand(sizes), axis=axis)
        return padded.op("CumSum", axis).take(vector([-1]), axis)
    if ufunc is np.multiply:
        raise Unsupported("has no exact product of integers", "Multiply them in a loop.")
    places = arg_extreme("ArgMax" if ufunc is np.maximum else "ArgMin", array, axis)
    return array.op("GatherElements", places, axis=axis)


def arg_extreme(name: str, array: Tensor, axis: int) -> Tensor:
    """`ArgMax` or `ArgMin`, keeping the axis. As in NumPy, the first NaN wins."""
    items = array.comparable()
    places = items.op(name, dtype=INT64, axis=axis)
    if items.dtype == INT64:
        return places
    missing = np.isnan(items)
    first = missing.astype(np.float32).op("ArgMax", dtype=INT64, axis=axis)
    return where(_any(missing, [axis]), first, places)
