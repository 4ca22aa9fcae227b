"""Arithmetic on Python ints that is known not to overflow. The rest is in `scalars`."""

import operator

from llvmlite import ir

from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.ranges import ARITHMETIC
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.graph.nodes import Node

_INSTRUCTIONS = {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
}


@lowers(*ARITHMETIC)
def _exact(context: Context, node: Node) -> None:
    if node not in context.emitter.ranges.exact:
        raise Decline("it may overflow")
    instruction = _INSTRUCTIONS[ARITHMETIC[node.op]]
    left, right = map(context.scalar, node.inputs)
    context.bind(node.output, instruction(context.builder, left, right, flags=["nsw"]))
