"""Functions that build a new array from the items of others."""

import operator
from typing import Any

import numpy as np

from autograph.trace.emit import emit
from autograph.trace.numpy.arrays import (
    array_of,
    as_array,
    cast,
    copied,
    counting,
    element_of,
    in_line,
    is_staged_list,
    tensor_of,
    with_axes,
)
from autograph.trace.numpy.creation import new_like
from autograph.trace.numpy.indexing import along, put
from autograph.trace.numpy.registry import decline_unless, rule
from autograph.trace.numpy.shapes import atleast_1d, atleast_2d, diagonal, expand_dims
from autograph.trace.numpy.sizes import (
    as_axis,
    as_size,
    is_constant,
    is_integer,
    larger,
    minus,
    python_op,
    size_of,
)
from autograph.trace.values import Staged, is_array
from autograph_runtime import ops


def _arrays(items: Any) -> list[Staged]:
    decline_unless(isinstance(items, list | tuple) and items)
    return [as_array(item) for item in items]


@rule(np.concatenate)
def _concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    parts = _arrays(arrays)
    ndim = parts[0].tensor.ndim
    decline_unless(all(part.tensor.ndim == ndim for part in parts))
    axis, dtype = as_axis(axis, ndim), np.result_type(*(part.tensor.dtype for part in parts))
    return emit(ops.concatenate, *(cast(part, dtype) for part in parts), axis=axis)


def _stack_list(items: Staged) -> Staged:
    element = element_of(items)
    decline_unless(items.nonempty and element.c_ordered and element.dtype.isnative)
    return array_of(items)


@rule(np.stack)
def _stack(arrays: Any, axis: Any = 0) -> Any:
    if is_staged_list(arrays):
        decline_unless(is_constant(axis, 0))
        return _stack_list(arrays)
    parts = _arrays(arrays)
    axis = as_axis(axis, parts[0].tensor.ndim + 1)
    decline_unless(all(part.tensor.ndim == parts[0].tensor.ndim for part in parts))
    if axis == 0 and all(part.tensor.c_ordered for part in parts):
        return emit(ops.stack, *parts, dtype=np.result_type(*(p.tensor.dtype for p in parts)))
    return _concatenate([expand_dims(part, axis) for part in parts], axis)


@rule(np.vstack)
def _vstack(tup: Any) -> Any:
    if is_staged_list(tup):
        decline_unless(element_of(tup).ndim == 1)
        return _stack_list(tup)
    return _concatenate([atleast_2d(part) for part in _arrays(tup)])


@rule(np.hstack)
def _hstack(tup: Any) -> Any:
    parts = [atleast_1d(part) for part in _arrays(tup)]
    return _concatenate(parts, 0 if parts[0].tensor.ndim == 1 else 1)


@rule(np.column_stack)
def _column_stack(tup: Any) -> Any:
    parts = [with_axes(part) for part in _arrays(tup)]
    return _concatenate([expand_dims(p, 1) if p.tensor.ndim == 1 else p for p in parts], 1)


@rule(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    parts = _arrays([arr, values])
    if axis is None:
        return _concatenate([in_line(part) for part in parts])
    return _concatenate(parts, axis)


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    array = with_axes(a)
    axis = as_axis(0 if axis is None and array.tensor.ndim == 1 else axis, array.tensor.ndim)
    size = size_of(array, axis)
    moved = python_op(operator.mod, as_size(shift), larger(size, 1))
    kept = minus(size, moved)
    result = new_like(None, array)
    before = [slice(None)] * axis
    put(result, (*before, slice(moved, None)), along(array, axis, slice(kept)))
    put(result, (*before, slice(moved)), along(array, axis, slice(kept, None)))
    return result


@rule(np.take, np.ndarray.take)
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    array = with_axes(a)
    if axis is None:
        array, axis = in_line(array), 0
    # Unlike a subscript, `take` copies in C order, reads a mask as integers and rejects uint64.
    picks = indices if is_integer(indices) and not is_array(indices) else with_axes(indices)
    decline_unless(tensor_of(picks).dtype.kind == "i")
    result = along(array, as_axis(axis, array.tensor.ndim), picks)
    is_new = not result.tensor.is_array or (is_array(picks) and result.tensor.c_contiguous)
    return result if is_new else copied(result, order="C")


@rule(np.diag)
def _diag(v: Any) -> Any:
    array = with_axes(v)
    if array.tensor.ndim != 1:
        return diagonal(array)
    size = size_of(array, 0)
    matrix = new_like(0, array, order="C", shape=(size, size))
    put(matrix, (counting(size),) * 2, array)
    return matrix
