"""Allocates results whose order is only guessed, having tested the premise of `fuse.layouts`."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from llvmlite import ir

from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops.arithmetic import all_of
from autograph_runtime.backends.native.values import (
    Array,
    Index,
    contiguous_strides,
    i64,
    known,
    multiply,
)
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import Order
from autograph_runtime.passes.fuse.layouts import Guess, wins_tie


def order_of(context: Context, value: Value) -> Order | None:
    """That of one of the node's inputs or outputs, by its type or else by the guess."""
    node = context.node
    if value.tensor.order is not None or "guess" not in node.attrs:
        return value.tensor.order
    guess: Guess = node.attrs["guess"]
    return [*guess.inputs, *guess.outputs][[*node.inputs, *node.outputs].index(value)]


def allocate(context: Context, output: Value, shape: Sequence[Index]) -> Array:
    """Like `context.allocate`. If the order is a guess, a wrong one goes to the node's kernel."""
    order = order_of(context, output)
    if output.tensor.order is not None or order is None:
        return context.allocate(output, shape)
    sizes = [i64(size) for size in shape]
    _assume(context, itertools.chain(_are_long(context, output, sizes), _premise(context)))
    strides = contiguous_strides(context.builder, sizes, order, output.tensor.dtype.itemsize)
    return context.allocate(output, sizes, strides)


def assume_distinct_items(context: Context, target: Value) -> None:
    """An input whose order is open may overlap itself. That goes to the node's kernel."""
    if target.tensor.order is not None:
        return
    builder, array, order = context.builder, context.array(target), order_of(context, target)
    assert order is not None
    reach, tests = i64(array.dtype.itemsize), []
    for axis in reversed(_long_axes(target, order)):
        step = _step(builder, array, axis)
        tests.append(builder.icmp_signed(">=", step, reach))
        reach = multiply(builder, step, array.shape[axis])
    _assume(context, tests)


def _assume(context: Context, tests: Iterable[ir.Value]) -> None:
    context.fall_back_unless(all_of(context.builder, tests))


def _premise(context: Context) -> Iterator[ir.Value]:
    builder, node = context.builder, context.node
    for place, (value, order) in enumerate(
        zip(node.inputs, node.attrs["guess"].inputs, strict=True)
    ):
        if not value.tensor.is_array:
            continue
        array = context.array(value)
        yield from _are_long(context, value, array.shape)
        axes = _long_axes(value, order or ())
        steps = {axis: _step(builder, array, axis) for axis in axes}
        for outer, inner in itertools.pairwise(axes):
            test = ">=" if wins_tie(node, place, outer, inner) else ">"
            yield builder.icmp_signed(test, steps[outer], steps[inner])
        if axes:
            yield builder.icmp_signed(">", steps[axes[-1]], i64(0))


def _are_long(context: Context, value: Value, sizes: Sequence[ir.Value]) -> Iterator[ir.Value]:
    for size, declared in zip(sizes, value.tensor.shape, strict=True):
        if declared != 1 and (known(size) or 0) < 2:
            yield context.builder.icmp_signed(">=", size, i64(2))


def _long_axes(value: Value, order: Order) -> list[int]:
    return [axis for axis in order if value.tensor.shape[axis] != 1]


def _step(builder: ir.IRBuilder, array: Array, axis: int) -> ir.Value:
    stride = array.strides[axis]
    return builder.select(builder.icmp_signed("<", stride, i64(0)), builder.neg(stride), stride)
