"""Emits `cond` and `try`."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.kernels import Landing
from autograph_runtime.backends.native.ranges import (
    ANY,
    ARITHMETIC,
    Range,
    corners,
    with_overflow,
    without_overflow,
)
from autograph_runtime.backends.native.records import Merge, is_inline
from autograph_runtime.backends.native.values import NULL, Held, Object, i64
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

_MAX_SPECULATED_NODES = 4
_MODEST = Range(-(2**52), 2**52 - 1)
_SAFE_BY_A_POSITIVE_CONSTANT = [
    ops.NUMBER_OPS[function]
    for function in (operator.floordiv, operator.mod, operator.rshift, operator.and_)
]


def emit_cond(emitter: "Emitter", node: Node, dying: Sequence[Value]) -> list[Held]:
    builder = emitter.builder
    done = Merge.after(builder, "done", node.outputs)
    if _can_speculate(emitter, node):
        _speculate(emitter, node, done)
    starts = [builder.append_basic_block(name) for name in ("then", "else")]
    builder.cbranch(emitter.held(node.inputs[0]), *starts)
    alive = emitter.alive
    for start, block in zip(starts, node.blocks, strict=True):
        builder.position_at_end(start)
        emitter.alive = dict(alive)
        _branch(emitter, node, block, dying, done)
    return done.values(builder)


def emit_try(emitter: "Emitter", node: Node) -> list[Held]:
    builder, kernels = emitter.builder, emitter.kernels
    body, handler = node.blocks
    landing = Landing(builder.append_basic_block("catch"), frozenset(emitter.alive))
    done = Merge.after(builder, "done", node.outputs)
    kernels.landings.append(landing)
    _branch(emitter, node, body, [], done)
    kernels.landings.pop()

    builder.position_at_end(landing.block)
    owner = emitter.support.call("catch", i64(int("cleans_up" in node.attrs)))
    kernels.unwind_unless(builder.icmp_unsigned("!=", owner, NULL))
    emitter.define(handler.params, [Object(owner)])
    kernels.handled.append(handler.params[0])
    left = emitter.nodes(handler, [])
    kernels.handled.pop()
    done.jump(builder, emitter.results(node, handler.results, node.outputs, left))
    return done.values(builder)


def _branch(
    emitter: "Emitter", node: Node, block: Block, inherited: Sequence[Value], done: Merge
) -> None:
    left = emitter.nodes(block, inherited)
    done.jump(emitter.builder, emitter.results(node, block.results, node.outputs, left))


def _can_speculate(emitter: "Emitter", cond: Node) -> bool:
    """Whether only overflow checks keep LLVM from computing both branches and selecting."""
    nodes = [node for block in cond.blocks for node in block.nodes if node.op is not ops.constant]
    if len(nodes) > _MAX_SPECULATED_NODES or not all(is_inline(v.type) for v in cond.outputs):
        return False
    results = [result for block in cond.blocks for result in block.results]
    operands = [value for node in nodes for value in node.inputs]
    fits = all(emitter.ranges.of(v).within(ANY) for v in operands + results if v.type == INT)
    if not fits or any(value.type != INT for value in operands):
        return False
    checked = [node for node in nodes if node.op in ARITHMETIC]
    return not emitter.ranges.exact.issuperset(checked) and all(
        node.op in _SAFE_BY_A_POSITIVE_CONSTANT and (node.inputs[1].constant or 0) > 0
        for node in nodes
        if node not in checked
    )


def _speculate(emitter: "Emitter", cond: Node, done: Merge) -> None:
    """Run both branches without a jump on the test, which the data may make unpredictable.

    If either may overflow, go on to the usual code, which this leaves the builder ready for.
    """
    builder = emitter.builder
    usual = builder.append_basic_block("overflowed")
    bounds: dict[Value, Range] = {}
    for block in cond.blocks:
        for node in block.nodes:
            if node.op in ARITHMETIC:
                emitter.define(node.outputs, [_compute_or_leave(emitter, node, bounds, usual)])
            elif node.op is not ops.constant:
                emitter.plain(node)
    test = emitter.held(cond.inputs[0])
    pairs = zip(*(map(emitter.held, block.results) for block in cond.blocks), strict=True)
    done.jump(builder, [_select(builder, test, one, other) for one, other in pairs])
    builder.position_at_end(usual)


def _compute_or_leave(
    emitter: "Emitter", node: Node, bounds: dict[Value, Range], overflowed: ir.Block
) -> ir.Value:
    builder, operands = emitter.builder, [emitter.held(value) for value in node.inputs]
    function = ARITHMETIC[node.op]
    variables = [value for value in node.inputs if not value.is_constant]
    if function is operator.mul and len(variables) == 1:
        # A checked multiplication is slow. This test is not one that the result has to wait for.
        offset = builder.sub(emitter.held(variables[0]), i64(_MODEST.low))
        is_modest = builder.icmp_unsigned("<=", offset, i64(_MODEST.high - _MODEST.low))
        emitter.branch_unless(is_modest, overflowed)
        bounds[variables[0]] = _MODEST
    found = corners(function, *(bounds.get(v) or emitter.ranges.of(v) for v in node.inputs))
    if found.within(ANY):
        bounds[node.output] = found
        return without_overflow(builder, node, *operands)
    result, overflows = with_overflow(builder, node, *operands)
    emitter.branch_unless(builder.not_(overflows), overflowed)
    return result


def _select(builder: ir.IRBuilder, test: ir.Value, one: Held, other: Held) -> Held:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return type(one)(*(builder.select(test, *pair) for pair in zip(one, other, strict=True)))
    return builder.select(test, one, other)
