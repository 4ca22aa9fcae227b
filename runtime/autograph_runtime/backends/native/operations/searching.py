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
from autograph_runtime.backends.native.values import Array, add, i64
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import FLOAT, INT, TensorType


def bisect(
    context: Context, items: Array, dtype: DType, comes_before: Callable[[Item], Mask]
) -> ir.Value:
    """How many of the sorted items come before a key."""
    builder = context.builder

    def halve(low: Signed, high: Signed) -> tuple[Signed, Signed]:
        middle = low + ((high - low) >> 1)
        is_early = comes_before(
            term(builder, item_as(context, items, [middle.value], dtype), dtype)
        )
        return where(is_early, middle + 1, low), where(is_early, high, middle)

    ends = Signed(builder, i64(0)), Signed(builder, items.shape[0])
    return repeat(lambda low, high: low < high, halve, *ends)[0].value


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
    keys = array_argument(context, given["v"]) if has_axes(given["v"]) else None
    leave_bulk_to_kernel(context, keys.shape if keys else ())

    def search(indices: Sequence[ir.Value]) -> ir.Value:
        if keys:
            key = term(context.builder, item_as(context, keys, indices, dtype), dtype)
        else:
            key = term(context.builder, scalar_argument(context, given["v"], dtype), dtype)
        if given["side"] == "left":
            return bisect(context, items, dtype, lambda item: _sorts_before(item, key))
        return bisect(context, items, dtype, lambda item: ~_sorts_before(key, item))

    fill_output(context, keys.shape if keys else (), search)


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
