"""Reductions, scans and the statistics that are built from them."""

import functools
import operator
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.arrays import (
    as_array,
    as_dtype,
    as_operand,
    cast,
    in_line,
    tensor_of,
    ufunc,
    with_axes,
)
from autograph.trace.numpy.elementwise import isclose
from autograph.trace.numpy.grids import along_axis
from autograph.trace.numpy.indexing import along, parse, pick
from autograph.trace.numpy.numbers import truth
from autograph.trace.numpy.registry import RULES, apply_rule, decline_unless, rule
from autograph.trace.numpy.sizes import (
    as_axes,
    as_axis,
    as_flag,
    as_size,
    is_constant,
    larger,
    minus,
    product,
    python_op,
    require,
    shape_of,
    size_of,
)
from autograph_runtime import ops

_EXACT_IN_FLOAT32 = 2**24


def reduce(
    function: np.ufunc,
    /,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: Any = False,
) -> Any:
    array = as_array(a)
    decline_unless(not isinstance(axis, list))
    return emit(
        ops.reduce,
        array,
        ufunc=function,
        axes=tuple(sorted(as_axes(axis, array.tensor.ndim))),
        dtype=None if dtype is None else as_dtype(dtype),
        keepdims=as_flag(keepdims),
    )


def _select(
    function: np.ufunc, /, a: Any, axis: Any = None, out: None = None, keepdims: Any = False
) -> Any:
    return reduce(function, a, axis, bool, keepdims=keepdims)


def _extreme(
    function: np.ufunc,
    /,
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: Any = False,
    initial: Any = None,
) -> Any:
    if initial is None:
        return reduce(function, a, axis, keepdims=keepdims)
    array = with_axes(a)
    dtype, given = array.tensor.dtype, tensor_of(initial)
    fits = np.can_cast(given.dtype, dtype) or (dtype.kind == "f" and given.dtype.kind in "if")
    decline_unless(fits and not given.is_array and array.tensor.c_ordered and dtype.isnative)
    decline_unless(not isinstance(axis, list))
    start, axes = cast(initial, dtype), as_axes(axis, array.tensor.ndim)

    def of_no_items() -> Any:
        sizes = [1 if n in axes else size for n, size in enumerate(shape_of(array))]
        kept = [size for n, size in enumerate(sizes) if n not in axes or as_flag(keepdims)]
        return emit(ops.full, start, *kept, dtype=dtype) if kept else start

    return branch(
        python_op(operator.gt, _count(array, axes), 0),
        lambda: ufunc(function, start, reduce(function, array, axes, keepdims=keepdims)),
        of_no_items,
    )


def _locate(
    op: Any, /, a: Any, axis: Any = None, out: None = None, *, keepdims: Any = False
) -> Any:
    array, keepdims = with_axes(a), as_flag(keepdims)
    if axis is None:
        decline_unless(not keepdims)
        array, axis = in_line(array), 0
    return emit(op, array, axis=as_axis(axis, array.tensor.ndim), keepdims=keepdims)


def _scan(
    function: np.ufunc, /, a: Any, axis: Any = None, dtype: Any = None, out: None = None
) -> Any:
    array = with_axes(a)
    if axis is None:
        array, axis = in_line(array), 0
    axis, dtype = as_axis(axis, array.tensor.ndim), None if dtype is None else as_dtype(dtype)
    return emit(ops.accumulate, array, ufunc=function, axis=axis, dtype=dtype)


_NAMED: list[tuple[str, Any, Any]] = [
    ("sum", reduce, np.add),
    ("prod", reduce, np.multiply),
    ("max", _extreme, np.maximum),
    ("min", _extreme, np.minimum),
    ("any", _select, np.logical_or),
    ("all", _select, np.logical_and),
    ("argmax", _locate, ops.argmax),
    ("argmin", _locate, ops.argmin),
    ("cumsum", _scan, np.add),
    ("cumprod", _scan, np.multiply),
]
for _name, _family, _what in _NAMED:
    for _namespace in (np, np.ndarray, np.generic):
        RULES[getattr(_namespace, _name)] = functools.partial(_family, _what)
RULES[np.amax], RULES[np.amin] = RULES[np.max], RULES[np.min]


def _ufunc_reduce(
    function: np.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: Any = False,
) -> Any:
    return reduce(function, array, axis, dtype, keepdims=keepdims)


def _ufunc_accumulate(
    function: np.ufunc, /, array: Any, axis: Any = 0, dtype: Any = None, out: None = None
) -> Any:
    decline_unless(axis is not None)
    return _scan(function, array, axis, dtype)


def _ufunc_outer(function: np.ufunc, first: Any, second: Any, /) -> Any:
    first, second = with_axes(first), with_axes(second)
    return ufunc(function, pick(first, (..., *[None] * second.tensor.ndim)), second)


def _ufunc_at(function: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    decline_unless(is_array(a))
    subscript = parse(as_array(a), indices)
    decline_unless(subscript.is_advanced)
    index = tuple(subscript.index)
    emit(ops.scatter, a, as_operand(b), *subscript.operands, index=index, ufunc=function)


UFUNC_METHOD_RULES: dict[str, Any] = {
    "reduce": _ufunc_reduce,
    "accumulate": _ufunc_accumulate,
    "outer": _ufunc_outer,
    "at": _ufunc_at,
}
"""For ufuncs of two operands and one result. Each takes the ufunc first."""


def _count(array: Staged, axis: Any) -> Any:
    return product(size_of(array, each) for each in as_axes(axis, array.tensor.ndim))


def _average(array: Staged, axis: Any, keepdims: Any, count: Any) -> Any:
    """The sum divided by `count`, which NumPy does in double precision."""
    source = array.tensor.dtype
    decline_unless(source != np.float16)
    total = reduce(np.add, array, axis, float if source.kind in "biu" else None, None, keepdims)
    dtype = total.tensor.dtype
    # Rounding twice is harmless for a quotient of two float32 numbers.
    small = type(count) is int and count <= _EXACT_IN_FLOAT32
    if np.can_cast(np.int64, dtype) or (dtype.kind == "f" and small):
        return ufunc(np.divide, total, count)
    return cast(ufunc(np.divide, total, cast(count, np.intp)), dtype)


@rule(np.mean, np.ndarray.mean, np.generic.mean)
def mean(
    a: Any, axis: Any = None, dtype: None = None, out: None = None, keepdims: Any = False
) -> Any:
    array = as_array(a)
    return _average(array, axis, keepdims, _count(array, axis))


@rule(np.average)
def _weighted(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    array = with_axes(a)
    if weights is None:
        decline_unless(array.tensor.size)  # NumPy divides the sizes too, which may raise.
        return mean(array, axis, keepdims=keepdims)
    scales = with_axes(weights)
    decline_unless(scales.tensor.dtype == array.tensor.dtype and array.tensor.dtype.kind == "f")
    if scales.tensor.shape != array.tensor.shape or not array.tensor.is_static:
        scales = _lined_up(scales, array, axis)
    total = reduce(np.add, scales, axis, keepdims=keepdims)
    usable = truth(_select(np.logical_and, ufunc(np.not_equal, total, 0)))
    require(usable, ZeroDivisionError("Weights sum to zero, can't be normalized"))
    weighted = reduce(np.add, ufunc(np.multiply, array, scales), axis, keepdims=keepdims)
    return ufunc(np.divide, weighted, total)


def _lined_up(weights: Staged, array: Staged, axis: Any) -> Any:
    """A vector of weights, along the one axis that is averaged."""
    ndim, axes = array.tensor.ndim, as_axes(axis, array.tensor.ndim)
    decline_unless(weights.tensor.ndim == len(axes) == 1)
    error: Exception = ValueError(
        "Shape of weights must be consistent with shape of a along specified axis."
    )
    if axis is None:
        error = TypeError("Axis must be specified when shapes of a and weights differ.")
    require(python_op(operator.eq, size_of(weights, 0), size_of(array, axes[0])), error)
    return along_axis(weights, axes[0], ndim)


@rule(np.var, np.ndarray.var)
def _var(
    a: Any,
    axis: Any = None,
    dtype: None = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    array = with_axes(a)
    decline_unless(array.tensor.dtype.kind != "c")
    count = _count(array, axis)
    freedom = count if is_constant(ddof, 0) else larger(minus(count, as_size(ddof)), 0)
    deviation = ufunc(np.subtract, array, _average(array, axis, True, count))
    return _average(ufunc(np.multiply, deviation, deviation), axis, keepdims, freedom)


@rule(np.std, np.ndarray.std)
def _std(*args: Any, **kwargs: Any) -> Any:
    return ufunc(np.sqrt, apply_rule(_var, args, kwargs))


@rule(np.ptp)
def _ptp(a: Any, axis: Any = None, out: None = None, keepdims: Any = False) -> Any:
    array = as_array(a)
    ends = (reduce(end, array, axis, keepdims=keepdims) for end in (np.maximum, np.minimum))
    return ufunc(np.subtract, *ends)


@rule(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = reduce(np.add, cast(with_axes(a), bool), axis, np.intp, None, keepdims)
    if axis is not None or as_flag(keepdims):
        return count
    # This is a Python int in some releases and a NumPy scalar in others.
    wanted = tensor_of(np.count_nonzero([]))
    return count if count.type == wanted else emit(ops.convert, count, type=wanted)


@rule(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    array = with_axes(a)
    decline_unless(type(n) is int and 0 < n <= 8)
    axis = as_axis(axis, array.tensor.ndim)
    difference = np.not_equal if array.tensor.dtype.kind == "b" else np.subtract
    for _ in range(n):
        later, earlier = along(array, axis, slice(1, None)), along(array, axis, slice(-1))
        array = ufunc(difference, later, earlier)
    return array


@rule(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08) -> Any:
    return truth(_select(np.logical_and, isclose(a, b, rtol, atol)))


@rule(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> Any:
    first, second = with_axes(a1), with_axes(a2)
    if first.tensor.ndim != second.tensor.ndim:
        return False
    same_shape: Any = True
    for sizes in zip(shape_of(first), shape_of(second), strict=True):
        same_size = python_op(operator.eq, *sizes)
        if same_size is False:
            return False
        same_shape = python_op(operator.and_, same_shape, same_size)

    def same_items() -> Any:
        return truth(_select(np.logical_and, ufunc(np.equal, first, second)))

    return branch(same_shape, same_items, lambda: False)
