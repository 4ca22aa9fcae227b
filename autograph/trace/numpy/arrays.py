"""Turns arguments into staged arrays, and one dtype into another."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograph.trace.core.context import trace
from autograph.trace.core.emit import emit, natively, type_in_trace
from autograph.trace.core.values import Staged, Symbolic, is_array, is_number, is_tensor
from autograph.trace.numpy.registry import Decline, decline_unless
from autograph_runtime import ops
from autograph_runtime.graph.template import leaves
from autograph_runtime.graph.types import ListType, TensorType, scalar_type

NUMERIC = "biufc"


def is_numeric(value: Any) -> bool:
    """Whether the value is a number, or a scalar or array of numbers."""
    type_ = type_in_trace(value)
    return isinstance(type_, TensorType) and type_.dtype.kind in NUMERIC


def is_staged_list(value: Any) -> bool:
    return isinstance(value, Staged) and isinstance(value.type, ListType)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or is_staged_list(value)


def is_known(tree: Any) -> bool:
    return not any(isinstance(leaf, Symbolic) for leaf in leaves(tree))


def tensor_of(value: Any) -> TensorType:
    type_ = type_in_trace(value)
    if not isinstance(type_, TensorType):
        raise Decline
    return type_


def element_of(items: Staged) -> TensorType:
    if not (isinstance(items.type, ListType) and isinstance(items.type.element, TensorType)):
        raise Decline
    return items.type.element


def as_dtype(dtype: Any, default: Any = float) -> np.dtype[Any]:
    decline_unless(is_known(dtype))
    result: np.dtype[Any] = natively(np.dtype, default if dtype is None else dtype)
    decline_unless(result.kind in NUMERIC and result.isnative)
    return result


def copied(value: Any, dtype: Any = None, order: str = "K") -> Staged:
    """A new array with the items of an array or scalar."""
    dtype = tensor_of(value).dtype if dtype is None else np.dtype(dtype)
    result: Staged = emit(ops.astype, value, dtype=dtype, order=order)
    return result


def array_of(items: Any, dtype: Any = None) -> Staged:
    """`np.array(items, dtype)`. A staged list of arrays must not be empty."""
    if is_tensor(items):
        decline_unless(is_numeric(items))
        return copied(items, dtype)
    array: Staged = _stacked(items, _discovered_dtype(items) if dtype is None else as_dtype(dtype))
    return array


def _discovered_dtype(items: Any) -> np.dtype[Any]:
    if is_known(items):
        return as_dtype(natively(np.array, items).dtype)
    if is_staged_list(items):
        return element_of(items).dtype
    if isinstance(items, list | tuple):
        dtypes = (_discovered_dtype(item) for item in items if leaves(item))
        return as_dtype(functools.reduce(np.promote_types, dtypes))
    return as_dtype(tensor_of(items).dtype.newbyteorder("="))


def _stacked(items: Any, dtype: np.dtype[Any]) -> Any:
    if is_known(items):
        return copied(natively(np.array, items, dtype))
    if is_staged_list(items):
        element = element_of(items)
        decline_unless(element.dtype.kind in NUMERIC and (items.nonempty or not element.ndim))
        return emit(ops.list_stack, items, dtype=dtype)
    decline_unless(isinstance(items, list | tuple))
    rows = [item if is_numeric(item) else _stacked(item, dtype) for item in items]
    return emit(ops.stack, *rows, dtype=dtype)


def as_array(value: Any) -> Staged:
    """`np.asarray(value)`, for numbers."""
    if is_array(value):
        decline_unless(is_numeric(value))
        array: Staged = value
        return array
    return array_of(value)


def with_axes(value: Any) -> Staged:
    """Like `as_array`, for the functions that treat a scalar unlike an array with no axes."""
    array = as_array(value)
    decline_unless(array.tensor.ndim)
    return array


def as_operand(value: Any) -> Any:
    """An operand of a ufunc. A Python number stays one, and so stays weak in promotion."""
    return value if is_numeric(value) else array_of(value)


def as_strong(value: Any) -> Any:
    """Like `as_operand`, but a Python number counts as the NumPy scalar that holds it."""
    if not is_number(value):
        return as_operand(value)
    return cast(value, _discovered_dtype(value))


def cast(value: Any, dtype: Any) -> Any:
    """The same items in `dtype`, to be read only. What has no axes becomes a NumPy scalar."""
    source, dtype = tensor_of(value), np.dtype(dtype)
    if source.dtype == dtype and not is_number(value):
        return value
    if source.ndim:
        return copied(value, dtype)
    if (
        is_number(value)
        or np.can_cast(source.dtype, dtype)
        or source.dtype.kind == dtype.kind == "f"
    ):
        return emit(ops.convert, value, type=scalar_type(dtype))
    return emit(ops.load, copied(value, dtype))


def reshaped(array: Staged, sizes: Sequence[Any]) -> Staged:
    result: Staged = emit(ops.reshape, array, *sizes)
    return result


def in_line(array: Staged) -> Staged:
    """The items along one axis in C order, to be read only: it may be a view or a copy."""
    return array if array.tensor.ndim == 1 else reshaped(array, [-1])


def transposed(array: Staged, axes: Sequence[int]) -> Staged:
    result: Staged = emit(ops.transpose, array, axes=tuple(axes))
    return result


def counting(stop: Any, start: Any = 0) -> Staged:
    result: Staged = emit(ops.arange, start, stop, 1)
    return result


def ufunc(function: np.ufunc, *operands: Any) -> Any:
    return emit(ops.elementwise(function), *operands)


@contextmanager
def ignoring(*errors: str) -> Iterator[None]:
    """For the steps in which NumPy's own function mutes these floating-point errors."""
    builder = trace().builder
    outer = builder.errstate
    builder.errstate = tuple((dict(outer) | dict.fromkeys(errors, "ignore")).items())
    try:
        yield
    finally:
        builder.errstate = outer
