"""Functions that build a new array from the items of others."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.context import trace
from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.arrays import (
    array_of,
    as_array,
    cast,
    copied,
    counting,
    element_of,
    in_line,
    is_numeric,
    is_staged_list,
    reshaped,
    tensor_of,
    with_axes,
)
from autograph.trace.numpy.creation import new_like
from autograph.trace.numpy.grids import along_axis
from autograph.trace.numpy.indexing import along, pick, put
from autograph.trace.numpy.registry import decline_unless, rule
from autograph.trace.numpy.shapes import atleast_1d, atleast_2d, diagonal, expand_dims
from autograph.trace.numpy.sizes import (
    as_axes,
    as_axis,
    as_size,
    as_sizes,
    is_constant,
    is_integer,
    larger,
    minus,
    product,
    python_op,
    shape_of,
    size_of,
    times,
)
from autograph_runtime import ops
from autograph_runtime.ops.inference import stand_in

_MOST_BLOCK_ITEMS = 2**14


def _arrays(items: Any) -> list[Staged]:
    decline_unless(isinstance(items, list | tuple) and items)
    return [as_array(item) for item in items]


@rule(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0) -> Any:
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
    return concatenate([expand_dims(part, axis) for part in parts], axis)


@rule(np.vstack)
def _vstack(tup: Any) -> Any:
    if is_staged_list(tup):
        decline_unless(element_of(tup).ndim == 1)
        return _stack_list(tup)
    return concatenate([atleast_2d(part) for part in _arrays(tup)])


@rule(np.hstack)
def _hstack(tup: Any) -> Any:
    parts = [atleast_1d(part) for part in _arrays(tup)]
    return concatenate(parts, 0 if parts[0].tensor.ndim == 1 else 1)


@rule(np.column_stack)
def column_stack(tup: Any) -> Any:
    parts = [with_axes(part) for part in _arrays(tup)]
    return concatenate([expand_dims(p, 1) if p.tensor.ndim == 1 else p for p in parts], 1)


@rule(np.dstack)
def _dstack(tup: Any) -> Any:
    parts = [atleast_2d(part) for part in _arrays(tup)]
    return concatenate([expand_dims(p, 2) if p.tensor.ndim == 2 else p for p in parts], 2)


@rule(np.block)
def _block(arrays: Any) -> Any:
    """A small matrix, from rows of blocks. NumPy lays a large one out by another rule."""
    decline_unless(isinstance(arrays, list) and arrays)
    decline_unless(all(isinstance(row, list) and row for row in arrays))
    blocks = [block for row in arrays for block in row]
    decline_unless(all(is_numeric(block) and tensor_of(block).ndim <= 2 for block in blocks))
    sizes = [tensor_of(block).size for block in blocks]
    decline_unless(None not in sizes and sum(filter(None, sizes)) <= _MOST_BLOCK_ITEMS)
    return concatenate([concatenate(list(map(atleast_2d, row)), 1) for row in arrays])


def row_of(items: Sequence[Any]) -> Any:
    """`np.r_[*items]`, of vectors and single numbers."""
    decline_unless(items and all(is_numeric(item) and tensor_of(item).ndim < 2 for item in items))
    dtype = np.result_type(*(stand_in(tensor_of(item)) for item in items))
    return concatenate([atleast_1d(cast(item, dtype)) for item in items])


@rule(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    parts = _arrays([arr, values])
    if axis is None:
        return concatenate([in_line(part) for part in parts])
    return concatenate(parts, axis)


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    array = with_axes(a)
    axes = as_axes(axis, array.tensor.ndim)
    shifts = as_sizes(shift)
    decline_unless(axes and len(shifts) == len(axes) and (axis is not None or len(axes) == 1))
    for each, distance in zip(axes, shifts, strict=True):
        array = _rolled(array, distance, each)
    return array


def _rolled(array: Staged, shift: Any, axis: int) -> Any:
    size = size_of(array, axis)
    moved = python_op(operator.mod, shift, larger(size, 1))
    if trace().open_gradients and array.tensor.c_ordered:
        return emit(ops.roll, array, moved, axis=axis)
    kept = minus(size, moved)
    result = new_like(None, array)
    before = [slice(None)] * axis
    put(result, (*before, slice(moved, None)), along(array, axis, slice(kept)))
    put(result, (*before, slice(moved)), along(array, axis, slice(kept, None)))
    return result


@rule(np.take, np.ndarray.take)
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    array = with_axes(a)
    decline_unless(array.tensor.size != 0)  # NumPy may then not check the indices.
    if axis is None:
        array, axis = in_line(array), 0
    # Unlike a subscript, `take` copies in C order, reads a mask as integers and rejects uint64.
    picks = indices if is_integer(indices) and not is_array(indices) else with_axes(indices)
    decline_unless(tensor_of(picks).dtype.kind == "i")
    axis, shape = as_axis(axis, array.tensor.ndim), shape_of(array)
    sizes = [*shape[:axis], *(shape_of(picks) if is_array(picks) else ()), *shape[axis + 1 :]]
    # NumPy checks the indices once for each place along the earlier axes, so perhaps never.
    return branch(
        python_op(operator.gt, product(shape[:axis]), 0),
        lambda: _taken(array, axis, picks),
        lambda: new_like(None, array, order="C", shape=sizes),
    )


def _taken(array: Staged, axis: int, picks: Any) -> Any:
    result = along(array, axis, picks)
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


@rule(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any) -> Any:
    decline_unless(is_array(arr) and is_array(indices) and indices.tensor.dtype.kind in "iu")
    ndim = with_axes(arr).tensor.ndim
    decline_unless(indices.tensor.ndim == ndim)
    axis = as_axis(axis, ndim)
    key = (
        indices if place == axis else along_axis(counting(size_of(arr, place)), place, ndim)
        for place in range(ndim)
    )
    return pick(arr, tuple(key))


@rule(np.ix_)
def _ix(*args: Any) -> Any:
    decline_unless(all(is_array(a) and a.tensor.ndim == 1 for a in args))
    decline_unless(all(a.tensor.dtype.kind in "iu" for a in args))
    return tuple(along_axis(vector, axis, len(args)) for axis, vector in enumerate(args))


def _spread(array: Any, sizes: Sequence[Any]) -> Any:
    """A new C-contiguous array of these sizes, with `array` broadcast over it."""
    result = new_like(None, array, order="C", shape=sizes)
    put(result, ..., array)
    return result


@rule(np.meshgrid)
def _meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    vectors = [in_line(array) for array in _arrays(xi)]
    decline_unless(isinstance(indexing, str) and indexing in ("xy", "ij"))
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    sizes = [size_of(vectors[axis], 0) for axis in axes]
    pairs = zip(vectors, axes, strict=True)
    return tuple(_spread(along_axis(vector, axis, len(axes)), sizes) for vector, axis in pairs)


@rule(np.repeat, np.ndarray.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    array = as_array(a)
    if axis is None:
        array, axis = in_line(array), 0
    axis, count = as_axis(axis, array.tensor.ndim), as_size(repeats)
    shape = shape_of(array)
    before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
    copies = _spread(expand_dims(array, axis + 1), [*before, size, count, *after])
    return reshaped(copies, [*before, times(size, count), *after])


@rule(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    array, counts = with_axes(A), as_sizes(reps)
    decline_unless(array.tensor.c_ordered and array.tensor.writeable)
    extra = len(counts) - array.tensor.ndim
    pairs = list(zip((1,) * -extra + counts, (1,) * extra + shape_of(array), strict=True))
    spaced = pick(array, (None, None) * extra + (None, slice(None)) * array.tensor.ndim)
    copies = _spread(spaced, [size for pair in pairs for size in pair])
    return reshaped(copies, [times(*pair) for pair in pairs])
