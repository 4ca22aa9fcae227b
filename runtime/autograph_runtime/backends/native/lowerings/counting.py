"""Shortcuts for Python ints whose range is known. All else about them is in `scalars`."""

import operator

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.ranges import ARITHMETIC, without_overflow
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import i64
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import INT


@lowers(*ARITHMETIC)
def _exact(context: Context, node: Node) -> None:
    if node not in context.emitter.ranges.exact:
        raise Decline("it may overflow")
    operands = map(context.scalar, node.inputs)
    context.bind(node.output, without_overflow(context.builder, node, *operands))


@lowers(ops.NUMBER_OPS[operator.mod])
def _wrap_around(context: Context, node: Node) -> None:
    """`(i + 1) % n` seldom needs its division, and most other uses always do."""
    builder, divisor = context.builder, node.inputs[1]
    if node in context.emitter.ranges.exact:
        context.bind(node.output, context.scalar(node.inputs[0]))
        return
    if any(value.type != INT for value in node.inputs) or divisor.is_constant:
        raise Decline("it needs no division")
    if context.emitter.ranges.of(divisor).low < 0:
        raise Decline("the divisor may be negative")
    number, size = map(context.scalar, node.inputs)
    before = builder.block
    with builder.if_then(builder.icmp_unsigned(">=", number, size)):
        context.require(builder.icmp_unsigned("!=", size, i64(0)))
        rest = builder.srem(number, size)
        is_negative = builder.icmp_signed("<", rest, i64(0))
        wrapped = builder.select(is_negative, builder.add(rest, size), rest)
        divided = builder.block
    result = builder.phi(I64)
    result.add_incoming(number, before)
    result.add_incoming(wrapped, divided)
    context.bind(node.output, result)
