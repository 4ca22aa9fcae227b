"""The edges that any reordering of a block's nodes must keep.

There are three kinds. Data: a node follows those that compute what it, or a block in it, uses.
Memory: a write is ordered with every read and write of the same buffer. Effects: nodes that may
raise or do I/O keep their order, among themselves and with writes that outlast an exception.
Edges that follow from others may be left out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from autograph_runtime.graph.aliasing import Aliasing, Buffer
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import OBJECT

_EFFECT_ORDER: Buffer = Value(OBJECT, name="effect order")
"""Written by raising and I/O, and read by observable writes, which gives just the effect edges."""


def used_values(node: Node) -> Iterator[Value]:
    """A node's inputs, and the outer values that its blocks use."""
    yield from node.inputs
    for block in node.blocks:
        yield from block.captured()


def use_counts(block: Block) -> Counter[Value]:
    """How often each value is an input or a result, here or in a nested block."""
    counts = Counter(block.results)
    for node in block.walk():
        counts.update(node.inputs)
        for nested in node.blocks:
            counts.update(nested.results)
    return counts


def dependencies(block: Block, aliasing: Aliasing) -> dict[Node, list[Node]]:
    """For each node of a block, the earlier nodes of that block that must run before it."""
    places = {node: place for place, node in enumerate(block.nodes)}
    last_writer: dict[Buffer, Node] = {}
    readers: defaultdict[Buffer, list[Node]] = defaultdict(list)
    edges: dict[Node, list[Node]] = {}
    for node in block.nodes:
        access = aliasing.access(node)
        reads, writes = access.reads & aliasing.written, access.writes
        if access.may_raise or access.io:
            writes |= {_EFFECT_ORDER}
        elif not writes.isdisjoint(aliasing.observable):
            reads |= {_EFFECT_ORDER}

        before = {value.node for value in used_values(node) if value.node and value.node in places}
        before.update(last_writer[buffer] for buffer in reads | writes if buffer in last_writer)
        for buffer in writes:
            before.update(readers.pop(buffer, ()))
            last_writer[buffer] = node
        for buffer in reads - writes:
            readers[buffer].append(node)
        edges[node] = sorted(before, key=places.__getitem__)
    return edges
