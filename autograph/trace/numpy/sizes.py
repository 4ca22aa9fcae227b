"""Sizes, indices and axes. A size is a plain int if it is known, and a staged int otherwise."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograph.trace.control.branches import branch
from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import fail, trace
from autograph.trace.core.emit import emit, natively, type_in_trace
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.registry import Decline, decline_unless
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import INT, TensorType
from autograph_runtime.ops.inference import stand_in

_KEEP_SIGN = ("py.mul", "py.floordiv", "py.lshift", "py.rshift", "py.pow")


def require(test: Any, error: Exception) -> None:
    """Raise `error` on the runs in which `test` is false."""
    branch(test, lambda: None, lambda: fail(error))


def python_op(function: Callable[..., Any], *numbers: Any) -> Any:
    """`function` of Python numbers, any of which may be staged."""
    if any(isinstance(number, Staged) for number in numbers):
        return emit(ops.NUMBER_OPS[function], *numbers)
    return natively(function, *numbers)


def is_constant(value: Any, constant: int) -> bool:
    return type(value) is int and value == constant


def plus(first: Any, second: Any) -> Any:
    if is_constant(first, 0):
        return second
    return first if is_constant(second, 0) else python_op(operator.add, first, second)


def minus(first: Any, second: Any) -> Any:
    return first if is_constant(second, 0) else python_op(operator.sub, first, second)


def times(first: Any, second: Any) -> Any:
    if is_constant(first, 1):
        return second
    return first if is_constant(second, 1) else python_op(operator.mul, first, second)


def product(sizes: Iterable[Any]) -> Any:
    return functools.reduce(times, sizes, 1)


def smaller(first: Any, second: Any) -> Any:
    return as_index(emit(ops.elementwise(np.minimum), first, second))


def larger(first: Any, second: Any) -> Any:
    return as_index(emit(ops.elementwise(np.maximum), first, second))


def size_of(array: Staged, axis: int) -> Any:
    known = array.tensor.shape[axis]
    if known is not None:
        return known
    return emit(ops.size, array, axis=axis % array.tensor.ndim)


def shape_of(array: Staged) -> tuple[Any, ...]:
    return tuple(size_of(array, axis) for axis in range(array.tensor.ndim))


def is_integer(value: Any) -> bool:
    """Whether the value is one integer: an int, a NumPy scalar or an array with no axes."""
    type_ = type_in_trace(value)
    return isinstance(type_, TensorType) and not type_.ndim and type_.dtype.kind in "iu"


def as_index(value: Any) -> Any:
    """`operator.index(value)`."""
    if not isinstance(value, Staged):
        return natively(operator.index, value)
    if value.type == INT:
        return value
    if not is_integer(value):
        natively(operator.index, stand_in(value.type) if isinstance(value.type, TensorType) else [])
    return emit(ops.convert, value, type=INT)


def is_fraction(value: Any) -> bool:
    """Whether the value is one float, as `2 ** k` is on the path where `k` is negative."""
    type_ = type_in_trace(value)
    return isinstance(type_, TensorType) and not type_.is_array and type_.dtype.kind == "f"


def as_size(value: Any) -> Any:
    decline_unless(is_integer(value))
    size = as_index(value)
    decline_unless(isinstance(size, Staged) or abs(size) < 2**62)
    return size


def as_sizes(shape: Any) -> tuple[Any, ...]:
    """A shape in any spelling: one size, a sequence of sizes or an array of them."""
    if isinstance(shape, tuple | list):
        return tuple(map(as_size, shape))
    if is_array(shape) and shape.tensor.ndim == 1:
        count = concrete(size_of(shape, 0), "the number of axes")
        return tuple(as_size(emit(ops.load, shape, axis)) for axis in range(count))
    return (as_size(shape),)


def as_shape(shape: Any) -> tuple[Any, ...]:
    """Like `as_sizes`, for the functions that are sure to reject a float."""
    for size in filter(is_fraction, shape if isinstance(shape, tuple | list) else [shape]):
        as_index(size)
    return as_sizes(shape)


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """One axis or several, as non-negative ints. None means all of them."""
    if axes is None:
        return tuple(range(ndim))
    axes = concrete(axes, "an axis")
    decline_unless(all(map(is_integer, axes if isinstance(axes, tuple | list) else [axes])))
    try:
        return normalize_axis_tuple(axes, ndim)
    except ValueError:
        raise Decline from None


def as_axis(axis: Any, ndim: int) -> int:
    decline_unless(is_integer(axis))
    return as_axes(axis, ndim)[0]


def as_flag(flag: Any) -> bool:
    flag = concrete(flag, "an option")
    decline_unless(isinstance(flag, int))
    return bool(flag)


def never_negative(number: Any) -> bool:
    """Whether an int is sure to be at least 0, judging by how it is computed."""
    return bool((_least(number.value, depth=6) if isinstance(number, Staged) else number) >= 0)


def _least(value: Value, depth: int) -> float:
    node, loop = value.node, trace().loops.get(value)
    if value.is_constant:
        return int(value.constant)
    if node is not None and node.op in (ops.size, ops.list_length):
        return 0
    if not depth:
        return -math.inf
    if loop is not None and loop.counter is value:
        start, _, step = (_least(bound, depth - 1) for bound in loop.bounds)
        return start if step >= 0 else -math.inf
    if node is None or node.op.name not in (*_KEEP_SIGN, "py.add", "py.sub"):
        return -math.inf
    first, second = (_least(operand, depth - 1) for operand in node.inputs)
    if node.op.name == "py.add":
        return first + second
    if node.op.name == "py.sub":
        return first - second if node.inputs[1].is_constant else -math.inf
    return 0 if min(first, second) >= 0 else -math.inf
