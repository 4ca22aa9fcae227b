"""What the type rules share. They ask NumPy, with stand-in values, rather than restating it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograph_runtime.graph.nodes import AlwaysRaises, Value
from autograph_runtime.graph.types import (
    INT,
    Order,
    Shape,
    TensorType,
    array_type,
    c_order,
    laid_out,
    layout_of,
    scalar_type,
)


@contextmanager
def asking_numpy() -> Iterator[None]:
    """An error raised in here is one that the user's program would get."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        raise AlwaysRaises(error.with_traceback(None)) from None


def stand_in(type_: TensorType, shape: Sequence[int] | None = None) -> Any:
    """A value of ones in the type's order. By default no axis is longer than 2."""
    if not type_.is_array:
        return type_.python_type(1) if type_.dtype.kind in "biufc" else np.ones((), type_.dtype)[()]
    if shape is None:
        shape = [1 if size == 1 else 2 for size in type_.shape]
    order = type_.order or c_order(type_.ndim)
    block = np.ones([shape[axis] for axis in order], type_.dtype)
    return block.transpose(np.argsort(order)) if order else block


def phantom(type_: TensorType, unknown: int = 1) -> np.ndarray[Any, Any]:
    """A read-only array of the type's full shape that takes no memory."""
    shape = [unknown if size is None else size for size in type_.shape]
    return np.broadcast_to(np.zeros((), type_.dtype), shape)


def broadcast(*shapes: Shape) -> Shape:
    """The shape of a broadcast that succeeds."""
    with asking_numpy():
        known = np.broadcast_shapes(*([1 if n is None else n for n in shape] for shape in shapes))
    result: list[int | None] = list(known)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size is None and known[axis] == 1:
                result[axis] = None
    return tuple(result)


def may_clash(*shapes: Shape) -> bool:
    """Whether only the run can tell that these shapes broadcast."""
    for axis in range(1, max(map(len, shapes), default=0) + 1):
        sizes = [shape[-axis] for shape in shapes if len(shape) >= axis and shape[-axis] != 1]
        if len(sizes) > 1 and None in sizes:
            return True
    return False


def order_kept(
    function: Callable[..., Any], operands: Sequence[TensorType], ndim: int
) -> Order | None:
    """The order of a result that NumPy lays out like its operands."""
    if all(operand.c_ordered for operand in operands):
        return c_order(ndim)
    if any(operand.order is None for operand in operands):
        return None
    # An unknown size may be 1, which would leave the choice to another operand.
    arrays = [operand for operand in operands if operand.ndim]
    if len(arrays) > 1 and not all(operand.is_static for operand in arrays):
        return None
    with np.errstate(all="ignore"):
        return layout_of(np.asarray(function(*map(stand_in, operands))))[0]


def computed(dtype: np.dtype[Any], shape: Shape, order: Order | None) -> TensorType:
    """The type of a ufunc's result: a scalar if it has no axes."""
    return laid_out(array_type(dtype, shape), order) if shape else scalar_type(dtype)


def known_ints(values: Sequence[Value]) -> list[int | None]:
    """Sizes and indices are Python ints; this gives those that are constants."""
    for value in values:
        if value.type != INT:
            raise TypeError(f"expected an int, not {value.type}")
    return [value.constant for value in values]


def known_sizes(values: Sequence[Value]) -> Shape:
    sizes = known_ints(values)
    if any(size is not None and size < 0 for size in sizes):
        raise AlwaysRaises(ValueError("negative dimensions are not allowed"))
    return tuple(sizes)


def may_not_fit(value: Value, dtype: np.dtype[Any]) -> bool:
    """Whether NumPy may reject this value as an item of `dtype`, as it rejects 300 for uint8."""
    source = value.tensor
    if source.is_array:
        return source.dtype.kind not in "biufc" and source.dtype != dtype
    if np.can_cast(source.dtype, dtype):
        return False
    if not value.is_constant:
        return dtype.kind not in "bfc" or source.dtype.kind not in "biuf"
    try:
        with np.errstate(all="ignore"):
            np.empty(1, dtype)[0] = value.constant.real
    except (OverflowError, TypeError, ValueError):
        return True
    return source.dtype.kind == "c" and dtype.kind != "c"
