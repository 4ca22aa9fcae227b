"""`ufunc.accumulate`, in NumPy's own order of operations."""

from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import guesses
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.operations.traversal import (
    axes_of,
    copy_items,
    each_index,
    is_closed,
    item_as,
    native_array,
    subarray,
)
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.values import Array, add
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import array_type


@lowers(ops.accumulate)
def _accumulate(context: Context, node: Node) -> None:
    builder, ufunc, dtype = context.builder, node.attrs["ufunc"], node.output.tensor.dtype
    if not is_closed(ufunc, dtype):
        raise Decline(f"there is no native {ufunc.__name__}.accumulate for {dtype}")
    source = native_array(context, node.inputs[0])
    result = guesses.allocate(context, node.output, source.shape)
    order = guesses.order_of(context, node.output) or ()
    depth = order.index(node.attrs["axis"])
    # Along the innermost axis the total stays in a register, not in the item just written.
    total = context.temporary(array_type(dtype, ())) if depth == len(order) - 1 else None

    def scan(items: Array, totals: Array) -> None:
        copy_items(context, subarray(builder, items, [0]), subarray(builder, totals, [0]))
        if total:
            total.store(builder, totals.load(builder))
        steps = [add(builder, totals.shape[0], -1), *totals.shape[1:]]
        with each_index(context, steps) as before:
            here = [add(builder, before[0], 1), *before[1:]]
            so_far = total.load(builder) if total else totals.load(builder, before)
            item = scalars.apply(
                builder, ufunc, dtype, so_far, item_as(context, items, here, dtype)
            )
            totals.store(builder, item, here)
            if total:
                total.store(builder, item)

    source, result = axes_of(source, order), axes_of(result, order)
    has_items = holds(builder, 0, "<", result.shape[depth])
    with builder.if_then(has_items), each_index(context, result.shape[:depth]) as outer:
        scan(subarray(builder, source, outer), subarray(builder, result, outer))
