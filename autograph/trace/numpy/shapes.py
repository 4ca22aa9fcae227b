"""Functions that give another view of an array."""

import operator
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.concretize import concrete, concrete_if_possible
from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.arrays import (
    as_array,
    copied,
    is_numeric,
    reshaped,
    tensor_of,
    transposed,
    with_axes,
)
from autograph.trace.numpy.generic import sized_call
from autograph.trace.numpy.indexing import along, pick
from autograph.trace.numpy.registry import decline_unless, rule
from autograph.trace.numpy.sizes import (
    as_axes,
    as_axis,
    as_shape,
    as_size,
    as_sizes,
    is_integer,
    plus,
    python_op,
    require,
    shape_of,
    size_of,
    smaller,
    times,
)
from autograph_runtime import ops
from autograph_runtime.graph.types import NUMBER_TYPES

_MOST_LISTED_ITEMS = 16
_WHOLE = slice(None)
_REVERSED = slice(None, None, -1)


@rule(np.reshape)
def _reshape(a: Any, /, shape: Any) -> Any:
    sizes = as_shape(shape)
    decline_unless(sizes or is_array(a))
    return reshaped(as_array(a), sizes)


@rule(np.ndarray.reshape)
def _reshape_method(a: Any, first: Any, /, *sizes: Any) -> Any:
    return _reshape(a, (first, *sizes) if sizes else first)


@rule(np.ndarray.flatten)
def flatten(a: Any, /) -> Any:
    return reshaped(copied(as_array(a), order="C"), [-1])


@rule(np.ravel, np.ndarray.ravel)
def _ravel(a: Any) -> Any:
    array = as_array(a)
    source = array.tensor
    if source.c_contiguous:
        return reshaped(array, [-1])
    # Any other array is copied, unless it turns out to be C-contiguous after all.
    decline_unless(source.contiguous and source.is_static and source.size)
    return flatten(array)


@rule(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    array = with_axes(a)
    ndim = array.tensor.ndim
    order = range(ndim)[::-1] if axes is None else as_axes(axes, ndim)
    decline_unless(len(order) == ndim)
    return transposed(array, order)


@rule(np.ndarray.transpose)
def _transpose_method(a: Any, /, *axes: Any) -> Any:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@rule(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    array = with_axes(a)
    order = list(range(array.tensor.ndim))
    first, second = as_axis(axis1, len(order)), as_axis(axis2, len(order))
    order[first], order[second] = second, first
    return transposed(array, order)


@rule(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return swapaxes(x, -1, -2)


@rule(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    array = with_axes(a)
    decline_unless(source is not None and destination is not None)
    moved, places = as_axes(source, array.tensor.ndim), as_axes(destination, array.tensor.ndim)
    decline_unless(len(moved) == len(places))
    order = [axis for axis in range(array.tensor.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return transposed(array, order)


@rule(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    array = as_array(a)
    decline_unless(axis is not None)
    ndim = array.tensor.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    added = as_axes(axis, ndim)
    return pick(array, (*(None if place in added else _WHOLE for place in range(ndim)), ...))


@rule(np.squeeze, np.ndarray.squeeze)
def _squeeze(a: Any, axis: Any = None) -> Any:
    array = with_axes(a)
    decline_unless(not isinstance(axis, list))
    if axis is None:
        return _without_short_axes(array, 0)
    dropped = as_axes(axis, array.tensor.ndim)
    for place in dropped:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        require(python_op(operator.eq, size_of(array, place), 1), ValueError(message))
    return pick(array, (*(0 if n in dropped else _WHOLE for n in range(array.tensor.ndim)), ...))


def _without_short_axes(array: Staged, axis: int) -> Any:
    if axis == array.tensor.ndim:
        return array
    return branch(
        python_op(operator.eq, size_of(array, axis), 1),
        lambda: _without_short_axes(pick(array, (*[_WHOLE] * axis, 0, ...)), axis),
        lambda: _without_short_axes(array, axis + 1),
    )


@rule(np.atleast_1d)
def atleast_1d(a: Any, /) -> Any:
    array = as_array(a)
    return array if array.tensor.ndim else pick(array, None)


@rule(np.atleast_2d)
def atleast_2d(a: Any, /) -> Any:
    array = as_array(a)
    return array if array.tensor.ndim > 1 else pick(array, (None,) * (2 - array.tensor.ndim))


@rule(np.broadcast_to)
def _broadcast_to(array: Any, shape: Any) -> Any:
    source, sizes = as_array(array), as_sizes(shape)
    decline_unless(source.tensor.ndim <= len(sizes))
    return emit(ops.broadcast_to, source, *sizes)


@rule(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    array = with_axes(m)
    flipped = as_axes(axis, array.tensor.ndim)
    return pick(
        array, tuple(_REVERSED if n in flipped else _WHOLE for n in range(array.tensor.ndim))
    )


@rule(np.flipud)
def _flipud(m: Any) -> Any:
    return _flip(m, 0)


@rule(np.fliplr)
def _fliplr(m: Any) -> Any:
    return _flip(m, 1)


@rule(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Any) -> Any:
    """Every (columns + 1)th item of a block. Only a broadcast makes that view read-only."""
    matrix = with_axes(a)
    decline_unless(matrix.tensor.ndim == 2 and matrix.tensor.c_contiguous)
    length, step = smaller(*shape_of(matrix)), plus(size_of(matrix, 1), 1)
    line = pick(reshaped(matrix, [-1]), slice(0, times(length, step), step))
    return emit(ops.broadcast_to, line, length)


@rule(np.lib.stride_tricks.sliding_window_view)
def _windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    """NumPy makes the view. What this adds is its sizes, by which loops over it are unrolled."""
    array, widths = with_axes(x), as_sizes(window_shape)
    axes = as_axes(axis, array.tensor.ndim)
    decline_unless(len(axes) == len(widths))
    known = [width if type(width) is int else None for width in widths]
    shape = list(array.tensor.shape)
    for each, width in zip(axes, known, strict=True):
        size = shape[each]
        shape[each] = None if size is None or width is None else size - width + 1
    decline_unless(all(size is None or size > 0 for size in [*shape, *known]))
    return sized_call(
        (*shape, *known), np.lib.stride_tricks.sliding_window_view, array, widths, axis=axes
    )


def _pieces(array: Staged, axis: int, cuts: Any) -> list[Any]:
    edges = [None, *cuts, None]
    return [along(array, axis, slice(*edges[n : n + 2])) for n in range(len(cuts) + 1)]


@rule(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    array = with_axes(ary)
    axis = as_axis(axis, array.tensor.ndim)
    has_cuts = is_array(indices_or_sections) and indices_or_sections.tensor.ndim == 1
    if has_cuts and isinstance(concrete_if_possible(size_of(indices_or_sections, 0)), Staged):
        return NotImplemented  # The number of pieces depends on the data.
    if not is_integer(indices_or_sections):
        return _pieces(array, axis, as_sizes(indices_or_sections))
    count = _piece_count(indices_or_sections)
    each = python_op(operator.floordiv, size_of(array, axis), count)
    extra = python_op(operator.mod, size_of(array, axis), count)
    return _pieces(array, axis, [plus(times(n, each), smaller(n, extra)) for n in range(1, count)])


def _piece_count(sections: Any) -> int:
    count: int = concrete(as_size(sections), "the number of pieces")
    decline_unless(count > 0)
    return count


@rule(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    array = with_axes(ary)
    axis = as_axis(axis, array.tensor.ndim)
    if not is_integer(indices_or_sections):
        return _array_split(array, indices_or_sections, axis)
    count, size = _piece_count(indices_or_sections), size_of(array, axis)
    even = python_op(operator.eq, python_op(operator.mod, size, count), 0)
    require(even, ValueError("array split does not result in an equal division"))
    each = python_op(operator.floordiv, size, count)
    return _pieces(array, axis, [times(n, each) for n in range(1, count)])


@rule(np.ndarray.item, np.generic.item)
def item(a: Any, /) -> Any:
    decline_unless(is_numeric(a) and tensor_of(a).size == 1)
    source = tensor_of(a)
    decline_unless(source.dtype.char not in "gG")  # Python has no number that holds these.
    value = emit(ops.load, a, *[0] * source.ndim) if source.is_array else a
    return emit(ops.convert, value, type=NUMBER_TYPES[type(source.dtype.type(0).item())])


@rule(np.ndarray.tolist, np.generic.tolist)
def _tolist(a: Any, /) -> Any:
    source = tensor_of(a)
    if not source.ndim:
        return item(a)
    decline_unless(is_numeric(a) and 0 < (source.size or 0) <= _MOST_LISTED_ITEMS)
    return [_tolist(pick(a, place)) for place in range(size_of(a, 0))]


@rule(np.hsplit)
def _hsplit(ary: Any, indices_or_sections: Any) -> Any:
    array = with_axes(ary)
    return _split(array, indices_or_sections, min(array.tensor.ndim - 1, 1))


@rule(np.vsplit)
def _vsplit(ary: Any, indices_or_sections: Any) -> Any:
    array = with_axes(ary)
    decline_unless(array.tensor.ndim > 1)
    return _split(array, indices_or_sections)


@rule(np.dsplit)
def _dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split(ary, indices_or_sections, 2)


@rule(np.unstack)
def _unstack(x: Any, /, *, axis: Any = 0) -> Any:
    decline_unless(is_array(x))
    axis = as_axis(axis, with_axes(x).tensor.ndim)
    count = concrete(size_of(x, axis), "the number of pieces")
    return tuple(along(x, axis, place) for place in range(count))
