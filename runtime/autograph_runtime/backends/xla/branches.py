"""`cond`. XLA copies the arrays that pass through a conditional, so light branches avoid one.

Both branches of a light `cond` run, each under a predicate that masks its checks and its updates.
An array that both only update then goes through one and on through the other, in place.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_runtime import ops
from autograph_runtime.backends.portable import integers
from autograph_runtime.backends.portable.lowering import Array, Fails, is_known, unpacked
from autograph_runtime.backends.xla.carrying import common_form, fitted, form_of, pack, trace
from autograph_runtime.backends.xla.in_place import PARTIAL_UPDATES
from autograph_runtime.backends.xla.lowering import RULES, Stack, XlaLowering
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT, ListType, TensorType
from autograph_runtime.ops.updating import updating
from autograph_runtime.passes.flow import LOOPS

_LIGHT_ITEMS = 16
_LOOK_INTO = PARTIAL_UPDATES | {ops.load, ops.view, ops.size, ops.list_get, ops.list_length}


class _BranchFails(Exception):
    def __init__(self, taken: bool) -> None:
        self.taken = taken


@RULES.add("cond")
def _cond(lowering: XlaLowering, node: Node, test: Any) -> Any:
    if not is_known(test):
        status = lowering.status
        try:
            lower = _predicated if _is_light(node) else _conditional
            return unpacked(lower(lowering, node, test))
        except _BranchFails as failure:
            lowering.status = status
            lowering.require(test != failure.taken)
            test = not failure.taken
    return unpacked(lowering.block(node.blocks[0 if test else 1]))


def _branch(lowering: XlaLowering, node: Node, taken: bool) -> list[Any]:
    try:
        return lowering.block(node.blocks[0 if taken else 1])
    except Fails:
        raise _BranchFails(taken) from None


def _conditional(lowering: XlaLowering, node: Node, test: Array) -> list[Any]:
    before = lowering.status
    then, otherwise = paths = [
        trace(lowering, functools.partial(_branch, lowering, node, taken), (), before)
        for taken in (True, False)
    ]
    forms = list(map(common_form, then.forms, otherwise.forms))
    checks = then.checks or otherwise.checks

    def run(path: Any) -> Any:
        results, status = path.run()
        status = np.int32(0) if checks and status is None else status
        return list(map(fitted, results, forms)), status

    outputs, status = lax.cond(test, *(functools.partial(run, path) for path in paths))
    lowering.report(status)
    return list(map(_joined, node.outputs, outputs, then.results, otherwise.results))


def _joined(value: Value, packed: Any, first: Any, second: Any) -> Any:
    """A packed output, with what is known of it on both paths."""
    if isinstance(packed, tuple):
        first, second = (each or Stack(None, 0, 0) for each in (first, second))
        length = _joined(Value(INT), packed[1], first.length, second.length)
        return Stack(packed[0], length, max(first.most, second.most), first.pinned or second.pinned)
    if value.type != INT:
        return packed
    same = is_known(first) and is_known(second) and first == second
    return first if same else integers.either(packed, first, second)


def _predicated(lowering: XlaLowering, node: Node, test: Array) -> list[Any]:
    with lowering.under(lowering.if_active(test, False)):
        then = _branch(lowering, node, True)
    threaded = _threaded(node)
    before = {base: lowering.values[base] for base in threaded.values()}
    lowering.values.update({base: then[place] for place, base in threaded.items()})
    try:
        with lowering.under(lowering.if_active(~test, False)):
            otherwise = _branch(lowering, node, False)
    finally:
        lowering.values.update(before)
    return [
        otherwise[place] if place in threaded else _selected(lowering, value, test, *pair)
        for place, (value, *pair) in enumerate(zip(node.outputs, then, otherwise, strict=True))
    ]


def _selected(lowering: XlaLowering, value: Value, test: Array, first: Any, second: Any) -> Any:
    one, other = pack(lowering, first), pack(lowering, second)
    form = common_form(form_of(one), form_of(other))
    select = functools.partial(jnp.where, test)
    return _joined(
        value, jax.tree.map(select, fitted(one, form), fitted(other, form)), first, second
    )


def _threaded(node: Node) -> dict[int, Value]:
    """For each output that both branches make by updating one outer value, that value."""
    found: dict[int, Value] = {}
    for place in range(len(node.outputs)):
        base, other = (_updated_from(block.results[place], block) for block in node.blocks)
        if base is not None and base is other and base not in found.values():
            found[place] = base
    return found


def _updated_from(value: Value, block: Block) -> Value | None:
    """The outer value that this one equals whenever the block's predicate is false."""
    while value.node is not None and value.node in block.nodes:
        node = value.node
        place = node.outputs.index(value)
        if node.op in PARTIAL_UPDATES and value is node.outputs[-1]:
            value = node.inputs[0]
        elif node.op in LOOPS:
            value = node.inputs[place - len(node.outputs)]
        elif node.op is ops.cond and (base := _threaded(node).get(place)):
            value = base
        else:
            return None
    return value


def _is_light(node: Node) -> bool:
    """Whether it costs little to run a node for nothing."""
    if node.op in LOOPS:
        # It makes no trips then. But it could not be unrolled, so its shapes must be known.
        outputs = (output for inner in node.blocks[0].walk() for output in inner.outputs)
        return all(isinstance(v.type, ListType) or _item_count(v) is not None for v in outputs)
    if node.op is ops.cond:
        threaded = _threaded(node)
        selected = [value for place, value in enumerate(node.outputs) if place not in threaded]
        inner = (each for block in node.blocks for each in block.nodes)
        return _are_small(selected) and all(map(_is_light, inner))
    inputs = node.inputs[1:] if node.op in _LOOK_INTO else node.inputs
    if node.op is updating(ops.scatter) and node.inputs[1].tensor.ndim == 0:
        return False  # One item may fill any number.
    return _are_small(
        [*inputs, *(node.outputs[:-1] if node.op in PARTIAL_UPDATES else node.outputs)]
    )


def _item_count(value: Value) -> int | None:
    return value.type.size if isinstance(value.type, TensorType) else None


def _are_small(values: Sequence[Value]) -> bool:
    return all(count is not None and count <= _LIGHT_ITEMS for count in map(_item_count, values))
