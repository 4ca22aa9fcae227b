"""Builds a new graph from an old one, node by node. The old one is never changed.

    class NoNegatives(Rewriter):
        def rewrite(self, node):
            if node.op is not negative:
                return self.copy(node)
            (operand,) = self.lookup(node.inputs)
            return [self.builder.value(multiply, operand, self.constant(-1))]

    new_graph = NoNegatives().graph(old_graph)

A replacement may have a more precise type than the value it replaces. Its users are typed anew.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import REGISTRY, Block, Node, Value
from autograph_runtime.graph.types import NUMBER_TYPES, covers


def identity_key(value: Any) -> Hashable:
    """Equal only for interchangeable attributes: 1, 1.0 and True differ, as do 0.0 and -0.0."""
    cls: Any = type(value)
    if cls is tuple or cls is list:
        return cls, *map(identity_key, value)
    if cls is dict:
        return cls, *((key, identity_key(item)) for key, item in value.items())
    if cls is float or cls is complex or isinstance(value, np.number | np.bool_):
        return cls, np.asarray(value).dtype, np.asarray(value).tobytes()
    frozen = cls.__module__.startswith("autograph_runtime.") and cls.__hash__ is not None
    if frozen or cls in NUMBER_TYPES or cls is str or isinstance(value, np.dtype):
        return cls, value
    return id(value)


class Rewriter:
    """Copies what `rewrite` leaves alone. Equal constants become one, at the top of the graph."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder(Block())
        self.replacements: dict[Value, Value] = {}
        """The new value for each old one."""
        self._prologue: Builder | None = None
        self._constants: dict[Hashable, Value] = {}

    def graph(self, graph: Graph) -> Graph:
        self._prologue, self._constants = Builder(Block()), {}
        body = self.block(graph.body)
        body.nodes[:0] = self._prologue.block.nodes
        self._prologue = None
        return replace(graph, body=body)

    def block(self, block: Block) -> Block:
        """A new block, for the caller to give to a node."""
        with self.inside(Block([Value(p.type, name=p.name) for p in block.params])) as new:
            new.results = self.inline(block, new.params)
        return new

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Append the block's nodes to the current block, and give its results."""
        self.replacements.update(zip(block.params, arguments, strict=True))
        builder = self.builder
        outer = builder.position, builder.errstate
        for node in block.nodes:
            builder.position, builder.errstate = node.position, node.errstate
            self.replacements.update(zip(node.outputs, self.rewrite(node), strict=True))
        builder.position, builder.errstate = outer
        return self.lookup(block.results)

    def rewrite(self, node: Node) -> Sequence[Value]:
        """Append what takes the place of an old node, and give the values for its outputs."""
        return self.copy(node)

    def lookup(self, values: Iterable[Value]) -> list[Value]:
        """The new values for old ones. One from outside what is being rewritten stays itself."""
        return [self.replacements.get(value, value) for value in values]

    def copy(self, node: Node) -> list[Value]:
        """Raises `AlwaysRaises`, with nothing appended, if the new operands show that it would."""
        if node.op.name == "constant":
            return [self.constant(node.attrs["value"])]
        inputs, blocks = self.lookup(node.inputs), [self.block(block) for block in node.blocks]
        new = replace(node, inputs=inputs, blocks=blocks)
        types = [output.type for output in node.outputs]
        if blocks or any(map(_tells_more, inputs, node.inputs)):
            pairs = zip(types, new.op.infer(new), strict=True)
            types = [inferred if covers(old, inferred) else old for old, inferred in pairs]
        new.outputs = [Value(t, new, old.name) for t, old in zip(types, node.outputs, strict=True)]
        self.builder.block.nodes.append(new)
        return new.outputs

    def constant(self, value: Any) -> Value:
        if self._prologue is None:
            return self.builder.value(REGISTRY["constant"], value=value)
        key = identity_key(value) if isinstance(value, np.generic | complex | float | int) else None
        key = key or id(value)
        if key not in self._constants:
            self._constants[key] = self._prologue.value(REGISTRY["constant"], value=value)
        return self._constants[key]

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Append to `block` for a while."""
        outer, self.builder.block = self.builder.block, block
        try:
            yield block
        finally:
            self.builder.block = outer


def _tells_more(new: Value, old: Value) -> bool:
    return new.is_constant > old.is_constant or (new.type is not old.type and new.type != old.type)


def copy_graph(graph: Graph) -> Graph:
    return Rewriter().graph(graph)


def inline(builder: Builder, block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Append a copy of the block's nodes, with `arguments` for its parameters."""
    return Rewriter(builder).inline(block, arguments)
