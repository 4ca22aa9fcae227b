"""Functions that make arrays, and copies of arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.trace.core.emit import emit, natively
from autograph.trace.core.values import Staged, is_array, is_number
from autograph.trace.numpy.arrays import (
    array_of,
    as_array,
    as_dtype,
    as_operand,
    cast,
    copied,
    counting,
    is_known,
    is_numeric,
    is_sequence,
    tensor_of,
    ufunc,
)
from autograph.trace.numpy.indexing import pick, put
from autograph.trace.numpy.registry import RULES, Decline, decline_unless, rule
from autograph.trace.numpy.sizes import (
    as_flag,
    as_shape,
    as_size,
    is_constant,
    larger,
    minus,
    never_negative,
    shape_of,
    size_of,
    smaller,
)
from autograph_runtime import ops
from autograph_runtime.graph.types import FLOAT, INT, Order, TensorType, c_order, scalar_type

_REAL_ENDS = (INT, FLOAT, scalar_type(np.int64), scalar_type(np.float64))


def _named_order(order: Any, ndim: int) -> Order:
    decline_unless(isinstance(order, str) and order in ("C", "F"))
    return c_order(ndim) if order == "C" else c_order(ndim)[::-1]


def _filled(item: Any, sizes: Sequence[Any], dtype: np.dtype[Any], order: Order) -> Any:
    """A new array that holds `item` throughout, or if that is None, anything."""
    attrs: dict[str, Any] = {"dtype": dtype}
    if order != c_order(len(sizes)):
        attrs["order"] = order
    if item is None:
        return emit(ops.empty, *sizes, **attrs)
    if is_known(item) and not is_sequence(item):
        decline_unless(is_numeric(item))
        with np.errstate(all="ignore"):
            return emit(ops.full, natively(np.full, (), item, dtype)[()], *sizes, **attrs)
    item = as_operand(item)
    source = tensor_of(item)
    rounds = dtype.kind == "f" and source.dtype.kind != "c"
    decline_unless(rounds or np.can_cast(source.dtype, dtype))
    if not source.is_array:
        return emit(ops.full, cast(item, dtype), *sizes, **attrs)
    array = emit(ops.empty, *sizes, **attrs)
    emit(ops.assign, array, item)
    return array


def _new(item: Any, /, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    sizes = as_shape(shape)
    return _filled(item, sizes, as_dtype(dtype), _named_order(order, len(sizes)))


def new_like(
    item: Any, a: Any, /, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    model = as_array(a)
    source = model.tensor
    sizes = shape_of(model) if shape is None else as_shape(shape)
    if not (isinstance(order, str) and order == "K"):
        axes = _named_order(order, len(sizes))
    elif source.c_contiguous or len(sizes) < 2:
        axes = c_order(len(sizes))
    elif shape is None and source.order is not None:
        axes = source.order
    else:
        raise Decline
    return _filled(item, sizes, as_dtype(dtype, source.dtype), axes)


for _plain, _like, _item in (
    (np.empty, np.empty_like, None),
    (np.zeros, np.zeros_like, 0),
    (np.ones, np.ones_like, 1),
):
    RULES[_plain] = functools.partial(_new, _item)
    RULES[_like] = functools.partial(new_like, _item)


@rule(np.ndarray)
def _ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Any:
    return _new(None, shape, dtype, "C" if order is None else order)


@rule(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    item = as_operand(fill_value)
    if dtype is None:
        dtype = np.array(item).dtype if is_known(item) else item.tensor.dtype
    return _new(item, shape, dtype, order)


@rule(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    return new_like(as_operand(fill_value), a, dtype, order, shape=shape)


@rule(np.ndarray.fill)
def _fill(a: Any, value: Any, /) -> None:
    decline_unless(is_numeric(value) and not is_array(value))
    put(as_array(a), ..., value)


@rule(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    decline_unless(is_array(a) and a.tensor.ndim == 2 and is_numeric(val) and not is_array(val))
    decline_unless(a.tensor.dtype.kind == "f" or is_constant(val, 0) or is_constant(val, 1))
    put(as_array(a), (counting(smaller(*shape_of(a))),) * 2, val)


@rule(np.copyto)
def _copyto(dst: Any, src: Any) -> None:
    decline_unless(is_array(dst) and is_array(src))
    decline_unless(np.can_cast(src.tensor.dtype, dst.tensor.dtype, "same_kind"))
    put(as_array(dst), ..., as_array(src))


@rule(np.arange)
def _arange(*bounds: Any, dtype: Any = None) -> Any:
    decline_unless(1 <= len(bounds) <= 3)
    decline_unless(all(np.can_cast(tensor_of(bound).dtype, np.int64) for bound in bounds))
    dtype = as_dtype(dtype, np.int64)
    sizes = [as_size(bound) for bound in bounds]
    # A step of 0 raises another error if any bound is NumPy's.
    has_sure_step = len(bounds) < 3 or (isinstance(bounds[2], int | np.integer) and bounds[2] != 0)
    decline_unless(bool(has_sure_step) or all(map(is_number, bounds)))
    start, stop, step = [0, *sizes, 1] if len(sizes) == 1 else [*sizes, 1][:3]
    # NumPy steps in the dtype itself, which is exact only while the items are.
    decline_unless(dtype == np.int64 or (dtype == np.float64 and len(sizes) == 1))
    return cast(emit(ops.arange, start, stop, step), dtype)


@rule(np.linspace)
def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    decline_unless(all(tensor_of(end) in _REAL_ENDS for end in (start, stop)))
    count, closed = _checked_size(num), as_flag(endpoint)
    first, last = cast(start, float), cast(stop, float)
    span = ufunc(np.subtract, last, first)
    gaps = larger(minus(count, int(closed)), 1)
    step, places = ufunc(np.divide, span, gaps), counting(count)
    # A step that underflows to zero is applied in two parts.
    in_parts = ufunc(np.multiply, ufunc(np.divide, places, gaps), span)
    offsets = emit(ops.where, ufunc(np.equal, step, 0), in_parts, ufunc(np.multiply, places, step))
    points = ufunc(np.add, offsets, first)
    return emit(ops.where, ufunc(np.equal, places, gaps), last, points) if closed else points


def _checked_size(size: Any) -> Any:
    size = as_size(size)
    if not never_negative(size):
        emit(ops.empty, size, 0, dtype=np.dtype(bool))
    return size


def _against_diagonal(test: np.ufunc, rows: Any, columns: Any, k: Any) -> Any:
    """`test(row, column - k)` for each item of a matrix."""
    shifted = counting(columns)
    if not is_constant(k, 0):
        shifted = ufunc(np.subtract, shifted, as_size(k))
    return ufunc(test, pick(counting(rows), (slice(None), None)), shifted)


@rule(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    rows = _checked_size(N)
    columns = rows if M is None else _checked_size(M)
    return cast(_against_diagonal(np.equal, rows, columns, k), as_dtype(dtype))


@rule(np.identity)
def _identity(n: Any, dtype: Any = None) -> Any:
    return _eye(n, dtype=dtype)


@rule(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    rows, columns = as_size(N), as_size(N if M is None else M)
    return cast(_against_diagonal(np.greater_equal, rows, columns, k), as_dtype(dtype))


def _triangle(m: Any, k: Any) -> tuple[Any, Staged, Any]:
    matrix = as_array(m)
    decline_unless(matrix.tensor.ndim >= 2)
    mask = _tri(size_of(matrix, -2), size_of(matrix, -1), k, bool)
    return mask, matrix, matrix.tensor.dtype.type(0)


@rule(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    return emit(ops.where, *_triangle(m, k))


@rule(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    mask, matrix, zero = _triangle(m, minus(as_size(k), 1))
    return emit(ops.where, mask, zero, matrix)


def _copy(array: Any, dtype: Any, order: Any) -> Staged:
    decline_unless(isinstance(order, str) and order in ("C", "F", "K"))
    return copied(array, dtype if dtype is None else as_dtype(dtype), order)


def _has_layout(source: TensorType, order: Any) -> bool:
    """Whether an array is sure to have the order that is asked for. Declines if it only may."""
    if order is None or (isinstance(order, str) and order == "K"):
        return True
    wanted = _named_order(order, source.ndim)
    decline_unless(source.contiguous)
    if source.order == wanted or source.ndim < 2:
        return True
    decline_unless({None, 0, 1}.isdisjoint(source.shape))
    return False


@rule(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    if not is_array(a):
        return _array(a, dtype, order=order or "K")
    source = as_array(a).tensor
    if (dtype is None or as_dtype(dtype) == source.dtype) and _has_layout(source, order):
        return a
    return _copy(a, dtype, order or "K")


@rule(np.array)
def _array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K") -> Any:
    if copy is None and is_array(object):
        return asarray(object, dtype, order)
    decline_unless(copy is True)
    if is_array(object):
        return _copy(as_array(object), dtype, order)
    array = array_of(object, dtype if dtype is None else as_dtype(dtype))
    return array if isinstance(order, str) and order in ("K", "C") else _copy(array, None, order)


@rule(np.fromiter)
def _fromiter(iter: Any, dtype: Any) -> Any:
    items = as_array(iter) if is_array(iter) else array_of(iter, as_dtype(dtype))
    decline_unless(items.tensor.ndim == 1 and items.tensor.dtype == as_dtype(dtype))
    return copied(items) if items is iter else items


@rule(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    decline_unless(is_sequence(a) or tensor_of(a).ndim)
    return asarray(a, dtype, "C")


@rule(np.copy)
def _copy_function(a: Any, order: Any = "K") -> Any:
    return _array(a, order=order)


@rule(np.ndarray.copy)
def _copy_method(a: Any, /, order: Any = "C") -> Any:
    return _copy(as_array(a), None, order)


@rule(np.generic.copy)
def _copy_scalar(a: Any, /) -> Any:
    return as_operand(a)


@rule(np.ndarray.astype)
def _astype(a: Any, /, dtype: Any, order: Any = "K", *, copy: Any = True) -> Any:
    if as_flag(copy):
        return _copy(as_array(a), as_dtype(dtype), order)
    return asarray(as_array(a), as_dtype(dtype), order)


@rule(np.astype)
def _astype_function(x: Any, dtype: Any, /, *, copy: Any = True) -> Any:
    decline_unless(is_array(x))
    return _astype(x, dtype, copy=copy)


@rule(np.generic.astype)
def _astype_scalar(a: Any, /, dtype: Any) -> Any:
    return cast(as_operand(a), as_dtype(dtype))
