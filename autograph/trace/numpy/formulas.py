"""Functions that NumPy itself defines by a short formula over simpler ones."""

import operator
from typing import Any

import numpy as np

from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array, is_number
from autograph.trace.numpy.arrays import (
    as_array,
    as_operand,
    cast,
    is_numeric,
    reshaped,
    tensor_of,
    ufunc,
    with_axes,
)
from autograph.trace.numpy.creation import new_like
from autograph.trace.numpy.indexing import along, pick, put
from autograph.trace.numpy.operators import operate
from autograph.trace.numpy.reductions import reduce
from autograph.trace.numpy.registry import decline_unless, rule
from autograph.trace.numpy.sizes import (
    as_axes,
    as_axis,
    python_op,
    require,
    shape_of,
    size_of,
    times,
)
from autograph_runtime import ops

_MOST_COEFFICIENTS = 32


@rule(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    coefficients, points = with_axes(p), as_array(x)
    count = size_of(coefficients, 0)
    decline_unless(type(count) is int and 0 < count <= _MOST_COEFFICIENTS)
    total = new_like(0, points)
    for place in range(count):
        total = ufunc(np.add, ufunc(np.multiply, total, points), pick(coefficients, place))
    return total


@rule(np.kron)
def _kron(a: Any, b: Any) -> Any:
    left, right = with_axes(a), with_axes(b)
    ndim = left.tensor.ndim
    decline_unless(ndim == right.tensor.ndim and left.tensor.c_ordered and right.tensor.c_ordered)
    spaced = pick(left, (slice(None), None) * ndim), pick(right, (None, slice(None)) * ndim)
    sizes = list(map(times, shape_of(left), shape_of(right)))
    return reshaped(ufunc(np.multiply, *spaced), sizes)


@rule(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0, /, *, axis: Any = None) -> Any:
    values = with_axes(f)
    decline_unless(values.tensor.dtype == np.float64 and is_numeric(spacing))
    decline_unless(not tensor_of(spacing).ndim and tensor_of(spacing).dtype.kind in "if")
    slopes = tuple(_slope(values, each, spacing) for each in as_axes(axis, values.tensor.ndim))
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(values: Staged, axis: int, spacing: Any) -> Any:
    message = (
        "Shape of array too small to calculate a numerical gradient, "
        "at least (edge_order + 1) elements are required."
    )
    require(python_op(operator.ge, size_of(values, axis), 2), ValueError(message))
    slope = new_like(None, values)
    for place, after, before, distance in (
        (slice(1, -1), slice(2, None), slice(-2), operate("mul", 2.0, spacing)),
        (0, 1, 0, spacing),
        (-1, -1, -2, spacing),
    ):
        rise = ufunc(np.subtract, along(values, axis, after), along(values, axis, before))
        put(slope, (*[slice(None)] * axis, place), ufunc(np.divide, rise, distance))
    return slope


@rule(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = with_axes(y)
    axis = as_axis(axis, heights.tensor.ndim)
    widths = as_operand(dx)
    if x is not None:
        places = with_axes(x)
        decline_unless(places.tensor.ndim == 1 and axis == heights.tensor.ndim - 1)
        decline_unless(places.tensor.dtype.kind != "b")
        widths = ufunc(np.subtract, pick(places, slice(1, None)), pick(places, slice(-1)))
    decline_unless(tensor_of(widths).ndim <= heights.tensor.ndim)
    sides = ufunc(np.add, along(heights, axis, slice(1, None)), along(heights, axis, slice(-1)))
    return reduce(np.add, ufunc(np.divide, ufunc(np.multiply, widths, sides), 2.0), axis)


def _without_nan(a: Any, item: Any) -> Any:
    array = with_axes(a)
    decline_unless(array.tensor.dtype.kind == "f" and array.tensor.dtype.isnative)
    return emit(ops.where, ufunc(np.isnan, array), item, array)


@rule(np.nansum)
def _nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(np.add, _without_nan(a, 0.0), axis, keepdims=keepdims)


@rule(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    decline_unless(is_array(x) and is_number(nan) and tensor_of(nan).dtype.kind in "if")
    dtype = tensor_of(x).dtype
    decline_unless(dtype.kind == "f")
    limits = np.finfo(dtype)
    finite = ufunc(np.minimum, ufunc(np.maximum, with_axes(x), limits.min), limits.max)
    return _without_nan(finite, cast(nan, dtype))
