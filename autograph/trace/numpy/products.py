"""Products of vectors and matrices, and norms."""

import functools
import math
from typing import Any

import numpy as np

from autograph.trace.core.concretize import concrete_if_possible
from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.arrays import (
    as_array,
    cast,
    copied,
    counting,
    in_line,
    reshaped,
    transposed,
    ufunc,
    with_axes,
)
from autograph.trace.numpy.indexing import along, pick
from autograph.trace.numpy.reductions import reduce
from autograph.trace.numpy.registry import Decline, decline_unless, rule
from autograph.trace.numpy.sizes import (
    as_axes,
    as_flag,
    as_size,
    is_constant,
    never_negative,
    shape_of,
    size_of,
    smaller,
)
from autograph_runtime import ops

_HIGHEST_POWER = 16


@rule(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return emit(ops.matmul, with_axes(x1), with_axes(x2))


@rule(np.matmul)
def _matmul_into(x1: Any, x2: Any, /, out: Any = None) -> Any:
    return _into(out, matmul(x1, x2))


def _into(out: Any, result: Staged) -> Any:
    """Where `out` is sure to be just like the result, a copy into it does what NumPy would."""
    if out is None:
        return result
    decline_unless(is_array(out) and out.type == result.type and result.tensor.is_static)
    emit(ops.assign, out, result)
    return out


@rule(np.dot, np.ndarray.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    left, right = with_axes(a), with_axes(b)
    decline_unless(left.tensor.ndim <= 2 and right.tensor.ndim <= 2)
    return _into(out, matmul(left, right))


@rule(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    """By squaring, in NumPy's order."""
    matrix = with_axes(a)
    if matrix.tensor.dtype.kind in "biu" and not never_negative(as_size(n)):
        n = concrete_if_possible(n)  # A negative one gives floats, as the generic rule must know.
    shape = matrix.tensor.shape
    decline_unless(type(n) is int and 2 <= n <= _HIGHEST_POWER)
    decline_unless(len(shape) == 2 and shape[0] is not None and shape[0] == shape[1])
    if n == 3:
        return matmul(matmul(matrix, matrix), matrix)
    squares = [matrix]
    while len(squares) < n.bit_length():
        squares.append(matmul(squares[-1], squares[-1]))
    return functools.reduce(matmul, (each for bit, each in enumerate(squares) if n >> bit & 1))


@rule(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    right = with_axes(b)
    return _dot(a, transposed(right, (1, 0)) if right.tensor.ndim == 2 else right)


@rule(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    left = in_line(with_axes(a))
    decline_unless(left.tensor.dtype.kind != "c")
    return matmul(left, in_line(with_axes(b)))


@rule(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return ufunc(np.multiply, pick(in_line(as_array(a)), (..., None)), in_line(as_array(b)))


@rule(np.cross)
def _cross(a: Any, b: Any) -> Any:
    left, right = with_axes(a), with_axes(b)
    lengths = concrete_if_possible([size_of(left, -1), size_of(right, -1)])
    decline_unless(all(is_constant(length, 3) for length in lengths))

    def term(first: int, second: int) -> Any:
        return ufunc(np.multiply, _component(left, first), _component(right, second))

    parts = [ufunc(np.subtract, term(i, j), term(j, i)) for i, j in ((1, 2), (2, 0), (0, 1))]
    stacked = emit(ops.stack, *parts, dtype=parts[0].tensor.dtype)
    ndim = stacked.tensor.ndim
    return stacked if ndim == 1 else copied(transposed(stacked, [*range(1, ndim), 0]), order="C")


def _component(vectors: Staged, place: int) -> Any:
    return along(vectors, vectors.tensor.ndim - 1, place)


@rule(np.trace, np.ndarray.trace)
def _trace(a: Any) -> Any:
    matrix = with_axes(a)
    decline_unless(matrix.tensor.ndim == 2)
    return reduce(np.add, pick(matrix, (counting(smaller(*shape_of(matrix))),) * 2))


def _in_memory_order(array: Staged) -> Staged:
    order = array.tensor.order
    if order is None:
        raise Decline
    return in_line(array if array.tensor.c_ordered else transposed(array, order))


@rule(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array = with_axes(x)
    decline_unless(array.tensor.dtype.kind != "c" and isinstance(ord, int | float | str | None))
    if array.tensor.dtype.kind != "f":
        array = cast(array, float)
    ndim, axes = array.tensor.ndim, as_axes(axis, array.tensor.ndim)
    euclidean = ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2))
    if euclidean and axis is None:
        line = _in_memory_order(array)
        length = ufunc(np.sqrt, matmul(line, line))
        return reshaped(as_array(length), [1] * ndim) if as_flag(keepdims) else length
    decline_unless(len(axes) == 1 and not isinstance(axis, list))
    if euclidean:
        squares = ufunc(np.multiply, array, array)
        return ufunc(np.sqrt, reduce(np.add, squares, axes, keepdims=keepdims))
    # Releases differ on the largest item of an empty vector.
    decline_unless(ord == 1 or (ord == math.inf and array.tensor.shape[axes[0]]))
    combine = np.add if ord == 1 else np.maximum
    return reduce(combine, ufunc(np.absolute, array), axes, keepdims=keepdims)
