"""Carries a value of one trip or branch from the forward sweep to the reverse one.

A list can keep anything. But an array in a list is an allocation for each trip, and its memory is
new to the process on every call, which costs more than the arithmetic. So where only the items
matter, they go into one *table* with a row for each trip, or, if there are few, into a list of
scalars.
"""

import itertools
from collections.abc import Callable, Sequence

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import TensorType, array_type
from autograph_runtime.passes.differentiate.forward import Forward
from autograph_runtime.passes.differentiate.idioms import either
from autograph_runtime.passes.differentiate.terms import Size, Term, emit

Fetch = Callable[[Value], Term]

_FEW_ITEMS = 6


def keep_itself(forward: Forward, value: Value) -> Value:
    """Append what gives the value back. An array is the same memory."""
    tape = forward.new_tape(value.type)
    with forward.ending(forward.home[value]):
        forward.builder.node(ops.list_append, [tape, value])
    return emit(forward.builder, ops.list_pop, tape, -1).value


def keep_items(forward: Forward, value: Value, is_final: bool, fetch: Fetch) -> Value:
    """Append what gives back the items that an array had at the end of its block.

    `is_final` says that it has them from the start.
    """
    type_, home = value.tensor, forward.home[value]
    if not type_.is_static or not type_.size or type_ != array_type(type_.dtype, type_.shape):
        return keep_itself(forward, value)
    if loops := _counted_loops(forward, home):
        with forward.before(loops[0]):
            counts = [_trip_count(forward, loop) for loop in loops]
            table = emit(forward.builder, ops.empty, *counts, *type_.shape, dtype=type_.dtype)
        with forward.once_defined(value) if is_final else forward.ending(home):
            table[_row(loops, forward.term)] = forward.term(value)
        return fetch(table.value)[_row(loops, fetch)].value
    if type_.size <= _FEW_ITEMS and type_.ndim:
        return _keep_as_scalars(forward, forward.term(value), home)
    return keep_itself(forward, value)


def _counted_loops(forward: Forward, block: Block) -> list[Node]:
    """The loops right around a block whose trips are known before the outermost of them begins."""
    loops: list[Node] = []
    while (loop := forward.region.owner.get(block)) and loop.op is ops.for_:
        if block.results[0].constant is not True or not loop.inputs[2].constant:
            break
        bounds = (bound for inner in loops for bound in inner.inputs[:2] if not bound.is_constant)
        if any(forward.home.get(bound) is block for bound in bounds):
            break
        loops.insert(0, loop)
        block = forward.region.block_of[loop]
    return loops


def _bound(value: Value, term: Fetch) -> Size:
    """A constant may be defined further in than where it is needed."""
    return value.constant if value.is_constant else term(value)


def _trip_count(forward: Forward, loop: Node) -> Size:
    start, stop = (_bound(value, forward.term) for value in loop.inputs[:2])
    count: Size = -((start - stop) // loop.inputs[2].constant)
    if isinstance(count, int):
        return max(count, 0)
    return either(count > 0, lambda: count, lambda: count.of(0))


def _row(loops: Sequence[Node], term: Fetch) -> tuple[object, ...]:
    """The subscript of the current trip."""
    places = (
        (term(loop.blocks[0].params[0]) - _bound(loop.inputs[0], term)) // loop.inputs[2].constant
        for loop in loops
    )
    return (*places, ...)


def _keep_as_scalars(forward: Forward, array: Term, home: Block) -> Value:
    type_: TensorType = array.type
    places = list(itertools.product(*(range(size or 0) for size in type_.shape)))
    with forward.ending(home):
        items = [array[place] for place in reversed(places)]
        tape = forward.new_tape(items[0].type)
        for item in items:
            array.perform(ops.list_append, tape, item)
    popped = [array.emit(ops.list_pop, tape, -1) for _ in places]
    stacked = array.emit(ops.stack, *popped, dtype=type_.dtype)
    return (stacked if type_.ndim == 1 else stacked.reshape(array.shape)).value
