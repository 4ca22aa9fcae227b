"""Appends typed nodes to blocks. The tracer and every pass make nodes through it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from autograph_runtime.graph.nodes import NOWHERE, Block, ErrState, Node, Op, Position, Value
from autograph_runtime.graph.types import Type


class Builder:
    def __init__(self, block: Block, position: Position = NOWHERE) -> None:
        self.block = block
        self.position = position
        self.errstate: ErrState = ()

    def node(
        self, op: Op, inputs: Sequence[Value], blocks: Sequence[Block] = (), /, **attrs: Any
    ) -> Node:
        node = Node(op, list(inputs), attrs, list(blocks), self.position, self.errstate)
        node.outputs = [Value(type_, node) for type_ in op.infer(node)]
        self.block.nodes.append(node)
        return node

    def value(self, op: Op, /, *inputs: Value, **attrs: Any) -> Value:
        """Append a node that has one output."""
        return self.node(op, inputs, **attrs).output

    @contextmanager
    def nested(self, *param_types: Type) -> Iterator[Block]:
        """Build into a new block. The caller sets its results and gives it to a node."""
        outer, self.block = self.block, Block([Value(type_) for type_ in param_types])
        try:
            yield self.block
        finally:
            self.block = outer
