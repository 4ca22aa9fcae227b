"""Gives memory to the placeholders of arrays that a derivative touches on every path.

A variable that is `None` or unset on some paths is a placeholder there. The function never looks at
it, but the derivative may ask for its sizes or copy it.
"""

from collections.abc import Iterable

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.passes.differentiate.storage import is_array
from autograph_runtime.passes.differentiate.terms import lift
from autograph_runtime.passes.flow import passed_values, reached


def is_placeholder(node: Node) -> bool:
    """Of an array that could have a cotangent."""
    if node.op is not ops.undefined or not is_array(node.output):
        return False
    return bool(np.issubdtype(node.output.tensor.dtype, np.inexact))


def fill(builder: Builder, placeholder: Node) -> None:
    """The builder gets nodes that must come before the placeholder."""
    type_ = placeholder.output.tensor
    placeholder.inputs = [lift(builder, size or 0) for size in type_.shape]
    placeholder.op, placeholder.attrs = ops.empty, {"dtype": type_.dtype, "order": type_.order}


def fill_those_passed_to(values: Iterable[Value], body: Block) -> None:
    """For the values that a derivative captures, once the loops around it are complete."""
    passed = dict(pair for node in body.walk() for pair in passed_values(node))
    wanted = {
        value.node for value in reached(values, passed) if value.node and is_placeholder(value.node)
    }
    for block in [body, *(nested for node in body.walk() for nested in node.blocks)]:
        for node in wanted.intersection(block.nodes):
            builder = Builder(Block(), node.position)
            fill(builder, node)
            place = block.nodes.index(node)
            block.nodes[place:place] = builder.block.nodes
