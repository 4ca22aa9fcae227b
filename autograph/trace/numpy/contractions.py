"""`np.tensordot` and `np.einsum`, as matrix products or as sums of products."""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.concretize import concrete
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.arrays import (
    as_array,
    cast,
    copied,
    ignoring,
    is_known,
    reshaped,
    transposed,
    ufunc,
    with_axes,
)
from autograph.trace.numpy.generic import sized_call
from autograph.trace.numpy.indexing import pick
from autograph.trace.numpy.products import matmul
from autograph.trace.numpy.reductions import reduce
from autograph.trace.numpy.registry import Decline, decline_unless, rule
from autograph.trace.numpy.sizes import as_axes, is_integer, product, python_op, require, size_of
from autograph_runtime.graph.nodes import AlwaysRaises
from autograph_runtime.graph.types import Shape
from autograph_runtime.ops.inference import broadcast
from autograph_runtime.ops.subscripts import Subscripts, spell_out


def _sizes(array: Staged, axes: Sequence[int]) -> list[Any]:
    return [size_of(array, axis) for axis in axes]


def _all_equal(first: Sequence[Any], second: Sequence[Any]) -> Any:
    tests = (python_op(operator.eq, *pair) for pair in zip(first, second, strict=True))
    return functools.reduce(functools.partial(python_op, operator.and_), tests, True)


def _matrices(
    array: Staged, batch: Sequence[int], rows: Sequence[int], columns: Sequence[int]
) -> Staged:
    """The array as a stack of matrices, whose rows and columns each merge several axes."""
    moved = transposed(array, [*batch, *rows, *columns])
    if len(rows) == len(columns) == 1:
        return moved
    merged = [product(_sizes(array, axes)) for axes in (rows, columns)]
    return reshaped(moved, [*_sizes(array, batch), *merged])


def _contract(
    left: Staged,
    right: Staged,
    summed: tuple[Sequence[int], Sequence[int]],
    batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
) -> Staged:
    """The result has the batch axes, then the rest of `left`'s, then the rest of `right`'s."""
    rows, columns = (
        [axis for axis in range(array.tensor.ndim) if axis not in (*summed[side], *batch[side])]
        for side, array in enumerate((left, right))
    )
    result: Staged = matmul(
        _matrices(left, batch[0], rows, summed[0]), _matrices(right, batch[1], summed[1], columns)
    )
    if len(rows) == len(columns) == 1:
        return result
    outer = _sizes(result, range(len(batch[0])))
    return reshaped(result, [*outer, *_sizes(left, rows), *_sizes(right, columns)])


@rule(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right, axes = with_axes(a), with_axes(b), concrete(axes, "the axes")
    if is_integer(axes):
        decline_unless(axes >= 0)
        axes = list(range(-axes, 0)), list(range(axes))
    decline_unless(isinstance(axes, tuple | list) and len(axes) == 2 and None not in axes)
    summed = as_axes(axes[0], left.tensor.ndim), as_axes(axes[1], right.tensor.ndim)
    decline_unless(len(summed[0]) == len(summed[1]))
    fits = _all_equal(_sizes(left, summed[0]), _sizes(right, summed[1]))
    require(fits, ValueError("shape-mismatch for sum"))
    return _contract(left, right, summed)


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, /) -> Any:
    left, right = with_axes(x1), with_axes(x2)
    decline_unless(left.tensor.dtype.kind == "f" and left.tensor.ndim <= 2 >= right.tensor.ndim)
    fits = python_op(operator.eq, size_of(left, -1), size_of(right, -1))
    require(fits, ValueError("vecdot: the operands' last axes differ in size"))
    return reduce(np.add, ufunc(np.multiply, left, right), -1)


@rule(np.einsum)
def _einsum(subscripts: Any, /, *operands: Any, **options: Any) -> Any:
    arrays = [as_array(operand) for operand in operands]
    found = spell_out(subscripts, [array.tensor.ndim for array in arrays])
    if found is None or found.repeats_a_letter:
        raise Decline
    if not options and len(arrays) <= 2 and all(found.operands):
        with contextlib.suppress(Decline):
            return _in_core_ops(found, arrays)
    decline_unless(set(options) <= {"optimize"} and is_known(options))
    return sized_call(_result_shape(found, arrays), np.einsum, subscripts, *arrays, **options)


def _result_shape(subscripts: Subscripts, arrays: Sequence[Staged]) -> Shape:
    shapes = (
        tuple(dict(zip(labels, array.tensor.shape, strict=True)).get(c, 1) for c in subscripts.kept)
        for array, labels in zip(arrays, subscripts.operands, strict=True)
    )
    try:
        return broadcast(*shapes)
    except AlwaysRaises:
        raise Decline from None


def _in_core_ops(subscripts: Subscripts, arrays: Sequence[Staged]) -> Any:
    labels, kept = subscripts
    dtype = np.result_type(*(array.tensor.dtype for array in arrays))
    decline_unless(dtype.kind != "b" and dtype != np.float16)
    if len(arrays) == 1 and len(kept) == len(labels[0]):
        return transposed(arrays[0], [labels[0].index(label) for label in kept])
    decline_unless(len(kept) < 2 or _gives_c_order(str(subscripts), arrays))
    arrays = [cast(array, dtype) for array in arrays]
    with ignoring("divide", "over", "under", "invalid"):
        result = _evaluate(arrays, labels, kept)
    return copied(result, order="C") if not result.tensor.c_contiguous else result


def _gives_c_order(subscripts: str, arrays: Sequence[Staged]) -> bool:
    samples = [np.ones([2] * array.tensor.ndim) for array in arrays]
    in_c_order = all(array.tensor.c_ordered for array in arrays)
    return in_c_order and bool(np.einsum(subscripts, *samples).flags.c_contiguous)


def _evaluate(arrays: Sequence[Staged], labels: Sequence[str], kept: str) -> Any:
    every = "".join(dict.fromkeys(kept + "".join(labels)))
    if len(every) in (len(kept), *map(len, labels)):
        return _sum_of_products(arrays, labels, kept, every)
    shared = [label for label in labels[0] if label in labels[1]]
    decline_unless(set(every) == {*kept, *shared})
    summed = [label for label in shared if label not in kept]
    batch = [label for label in shared if label in kept]
    order = [*batch, *(label for label in "".join(labels) if label not in shared)]

    def places(chosen: Sequence[str]) -> tuple[list[int], list[int]]:
        return list(map(labels[0].index, chosen)), list(map(labels[1].index, chosen))

    def by_matmul() -> Any:
        result = _contract(arrays[0], arrays[1], places(summed), places(batch))
        moved = transposed(result, [order.index(label) for label in kept])
        return moved if moved.tensor.c_contiguous else copied(moved, order="C")

    # Where sizes differ, one of them may be 1, which einsum broadcasts.
    fits = _all_equal(*map(_sizes, arrays, places(summed)))
    return branch(fits, by_matmul, lambda: _sum_of_products(arrays, labels, kept, every))


def _sum_of_products(arrays: Sequence[Staged], labels: Sequence[str], kept: str, every: str) -> Any:
    def aligned(array: Staged, own: str) -> Any:
        moved = transposed(array, [own.index(label) for label in every if label in own])
        return pick(moved, tuple(slice(None) if label in own else None for label in every))

    terms = functools.reduce(functools.partial(ufunc, np.multiply), map(aligned, arrays, labels))
    if every == kept:
        return ufunc(np.add, terms, 0)  # Being a sum, the result is never -0.0.
    total = reduce(np.add, terms, tuple(range(len(kept), len(every))), terms.tensor.dtype)
    return copied(total, order="C") if is_array(total) and not total.tensor.c_ordered else total
