"""`searchsorted`, `nonzero` and `bincount`, along one axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Mask, Real, where
from autograph_runtime.backends.native.loops.arithmetic import holds, larger
from autograph_runtime.backends.native.operations.arguments import (
    array_argument,
    has_axes,
    named_arguments,
    scalar_argument,
    type_of_argument,
)
from autograph_runtime.backends.native.operations.masks import count_true, each_true
from autograph_runtime.backends.native.operations.traversal import (
    Variable,
    fill_output,
    item_as,
    leave_bulk_to_kernel,
)
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.terms import DType, Item, Signed, repeat, term
from autograph_runtime.backends.native.values import Array, Scalar, add, i64, register_type
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import FLOAT, INT, TensorType

_UNSORTED_PROBE = [5, 1, 8, 2, 9, 0, 7, 3, 6, 4], [4, 2, 7, 7, 1, 9, 3, 5]
_HALVES_EVENLY = {(8, 2, 4, 2, 0, 10, 6, 8): False, (8, 6, 10, 10, 6, 10, 6, 8): True}
"""Among unsorted items the order of the search decides the answer, and NumPy has had two."""


def bisect(
    context: Context,
    items: Array,
    dtype: DType,
    comes_before: Callable[[Item], Mask],
    ends: tuple[Signed, Signed] | None = None,
) -> ir.Value:
    """How many of the sorted items come before a key. The answer lies between the `ends`."""
    builder = context.builder

    def halve(low: Signed, high: Signed) -> tuple[Signed, Signed]:
        middle = low + ((high - low) >> 1)
        is_early = comes_before(
            term(builder, item_as(context, items, [middle.value], dtype), dtype)
        )
        return where(is_early, middle + 1, low), where(is_early, high, middle)

    ends = ends or (Signed(builder, i64(0)), Signed(builder, items.shape[0]))
    return repeat(lambda low, high: low < high, halve, *ends)[0].value


def _bisect_evenly(
    context: Context, items: Array, dtype: DType, comes_before: Callable[[Item], Mask]
) -> ir.Value:
    """As `bisect`, in the same number of steps for every key."""
    builder = context.builder

    def is_early(place: Signed) -> Mask:
        return comes_before(term(builder, item_as(context, items, [place.value], dtype), dtype))

    def halve(base: Signed, length: Signed) -> tuple[Signed, Signed]:
        half = length >> 1
        return where(is_early(base + half), base + half, base), length - half

    count, found = Signed(builder, items.shape[0]), Variable(builder, i64(0))
    with builder.if_then((count > 0).value):
        base = repeat(lambda _, length: length > 1, halve, count.constant(0), count)[0]
        found.value = where(is_early(base), base + 1, base).value
    return found.value


def _sorts_before(x: Item, y: Item) -> Any:
    """NaN sorts last."""
    return (x < y) | (y.is_nan() & ~x.is_nan()) if isinstance(x, Real) else x < y


@lowers(ops.library(np.searchsorted), ops.library(np.ndarray.searchsorted))
def _searchsorted(context: Context, node: Node) -> None:
    given = named_arguments(node, {"a": None, "v": None, "side": "left"})
    items, key_type = array_argument(context, given["a"], ndim=1), type_of_argument(given["v"])
    if not isinstance(key_type, TensorType) or given["side"] not in ("left", "right"):
        raise Decline("the keys or the side are unusual")
    dtype = np.promote_types(items.dtype, key_type.dtype)
    if dtype.kind not in "iuf" or dtype.char in "eg":
        raise Decline(f"there is no native search among {dtype}")
    halves_evenly = _HALVES_EVENLY.get(tuple(np.searchsorted(*_UNSORTED_PROBE).tolist()))
    if halves_evenly is None:
        raise Decline("this NumPy searches in another order")

    def precedes(x: Item, y: Item) -> Any:
        return _sorts_before(x, y) if given["side"] == "left" else ~_sorts_before(y, x)

    def place_of(scalar: Scalar) -> ir.Value:
        key = term(context.builder, scalar, dtype)
        search = _bisect_evenly if halves_evenly else bisect
        return search(context, items, dtype, lambda item: precedes(item, key))

    if not has_axes(given["v"]):
        return context.bind(node.output, place_of(scalar_argument(context, given["v"], dtype)))
    keys = array_argument(context, given["v"])
    leave_bulk_to_kernel(context, keys.shape)
    if halves_evenly:
        fill_output(context, keys.shape, lambda at: place_of(item_as(context, keys, at, dtype)))
    else:
        _search_each(context, items, keys, dtype, precedes)


def _search_each(
    context: Context,
    items: Array,
    keys: Array,
    dtype: DType,
    precedes: Callable[[Item, Item], Mask],
) -> None:
    """Start from the last key's place, as older versions of NumPy do."""
    builder = context.builder
    count = Signed(builder, items.shape[0])
    last_key, last_place = Variable(builder, register_type(dtype)(0)), Variable(builder, i64(-1))

    def search(indices: Sequence[ir.Value]) -> ir.Value:
        key = term(builder, item_as(context, keys, indices, dtype), dtype)
        place = Signed(builder, last_place.value)
        is_first, has_risen = place < 0, precedes(term(builder, last_key.value, dtype), key)
        low = where(has_risen & ~is_first, place, place.constant(0))
        high = where(has_risen | is_first | (place >= count), count, place + 1)
        found = bisect(context, items, dtype, lambda item: precedes(item, key), (low, high))
        last_key.value, last_place.value = key.value, found
        return found

    fill_output(context, keys.shape, search)


@lowers(*map(ops.library, (np.nonzero, np.ndarray.nonzero, np.where, np.flatnonzero)))
def _nonzero(context: Context, node: Node) -> None:
    builder = context.builder
    items = array_argument(context, named_arguments(node, {"a": None})["a"], ndim=1)
    result = context.allocate(node.output, [count_true(context, items)])
    with each_true(context, items) as ((index,), place):
        result.store(builder, index, [place])


@lowers(ops.library(np.bincount))
def _bincount(context: Context, node: Node) -> None:
    builder, dtype = context.builder, node.output.tensor.dtype
    given = named_arguments(node, {"x": None, "weights": None, "minlength": 0})
    bins = array_argument(context, given["x"], ndim=1)
    weights = (
        None if given["weights"] is None else array_argument(context, given["weights"], ndim=1)
    )
    if not np.can_cast(bins.dtype, np.int64) or (weights and not np.can_cast(weights.dtype, float)):
        raise Decline("the bins or weights do not convert safely")
    if weights and dtype != FLOAT.dtype:
        raise Decline("there are no items")
    least = scalar_argument(context, given["minlength"], INT.dtype)
    context.fall_back_unless(holds(builder, 0, "<=", least))
    context.fall_back_unless(holds(builder, 0, "<", bins.shape[0]))
    if weights:
        context.fall_back_unless(holds(builder, weights.shape[0], "==", bins.shape[0]))

    # Read as unsigned, a negative bin is the largest of all.
    largest = Variable(builder, i64(0))
    with context.loop(bins.shape[0]) as index:
        pair = largest.value, item_as(context, bins, [index], INT.dtype)
        largest.value = scalars.apply(builder, np.maximum, np.dtype(np.uint64), *pair)
    end = add(builder, largest.value, 1)
    context.fall_back_unless(holds(builder, 0, "<", end))
    result = context.allocate(node.output, [larger(builder, least, end)], zeroed=True)
    with context.loop(bins.shape[0]) as index:
        at = [item_as(context, bins, [index], INT.dtype)]
        weight = item_as(context, weights, [index], FLOAT.dtype) if weights else i64(1)
        total = scalars.apply(builder, np.add, dtype, result.load(builder, at), weight)
        result.store(builder, total, at)
