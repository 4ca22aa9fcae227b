"""Recognises counters: the ints that a loop changes only by adding constants."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

from autograph_runtime import ops
from autograph_runtime.backends.native.lifetimes import carried_inputs, carried_params
from autograph_runtime.graph.nodes import Node, Value

_SIGNS = {ops.NUMBER_OPS[operator.add]: 1, ops.NUMBER_OPS[operator.sub]: -1}
_MAX_DEPTH = 32
_FORK_DEPTH = 8
"""What a node that is followed along two paths counts for, which bounds the search."""


class Change(NamedTuple):
    """Both ends are included."""

    low: int
    high: int


def carried_values(loop: Node) -> Iterator[tuple[Value, Value, Value, Value]]:
    """For each carried value: the parameter, its first value, its next one, and the output."""
    following = loop.blocks[0].results[1:]
    return zip(carried_params(loop), carried_inputs(loop), following, loop.outputs, strict=True)


def change_of(
    counter: Value, value: Value, through_loops: bool = False, depth: int = 0
) -> Change | None:
    """Bounds on `value - counter`.

    With `through_loops` the bounds hold for any one trip, also of a nested loop, so that steps in
    opposite directions do not cancel.
    """
    if value is counter:
        return Change(0, 0)
    node = value.node
    if node is None or depth > _MAX_DEPTH:
        return None
    place, forked = node.outputs.index(value), depth + _FORK_DEPTH
    if node.op is ops.cond:
        results = [block.results[place] for block in node.blocks]
        one, other = (change_of(counter, result, through_loops, forked) for result in results)
        return one and other and Change(min(one.low, other.low), max(one.high, other.high))
    if node.op in (ops.for_, ops.while_) and through_loops:
        param, first, following, _ = list(carried_values(node))[place]
        before = change_of(counter, first, through_loops, forked)
        trip = change_of(param, following, through_loops, depth + 1)
        if before is None or trip is None:
            return None
        return Change(before.low + trip.low, before.high + trip.high)
    if node.op in _SIGNS and type(step := node.inputs[1].constant) is int:
        inner = change_of(counter, node.inputs[0], through_loops, depth + 1)
        step *= _SIGNS[node.op]
        if inner is not None and through_loops:
            return Change(inner.low + min(step, 0), inner.high + max(step, 0))
        return inner and Change(inner.low + step, inner.high + step)
    return None
