"""Computes once what the program computes twice.

    %a = load(%x, %i)               %a = load(%x, %i)
    %b = load(%x, %i)       ->      store(%x, %a, %j)
    store(%x, %b, %j)               %c = load(%x, %i)
    %c = load(%x, %i)

An earlier result serves if it is in scope and nothing that it read has been written since. Two new
arrays become one only if no write and no test of identity could tell them apart.
"""

import itertools
from collections import ChainMap
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing, Buffer, Buffers
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import Rewriter, identity_key
from autograph_runtime.passes.reuse import Reuse, is_small


@dataclass(frozen=True, slots=True)
class _Earlier:
    outputs: Sequence[Value]
    time: int
    block: Block


def merge_common_subexpressions(graph: Graph) -> Graph:
    return _Merger(graph).graph(graph)


class _Merger(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._aliasing = Aliasing(graph)
        self._reuse = Reuse(graph, self._aliasing)
        self._available: ChainMap[Hashable, _Earlier] = ChainMap()
        self._clock = itertools.count()
        self._last_write: dict[Buffer, int] = {}

    def block(self, block: Block) -> Block:
        self._available = self._available.new_child()
        new = super().block(block)
        self._available = self._available.parents
        return new

    def rewrite(self, node: Node) -> Sequence[Value]:
        access = self._aliasing.access(node)
        if node.op is not ops.cond:
            # A loop's writes come before its next trip's reads, so they count from its start.
            self._last_write.update(dict.fromkeys(access.writes, next(self._clock)))
        if not self._reuse.is_repeatable(node):
            return self.copy(node)
        key = (node.op, *self.lookup(node.inputs), identity_key(dict(node.attrs)), node.errstate)
        earlier = self._available.get(key)
        if earlier and self._is_current(earlier, access.reads) and self._may_take(node, earlier):
            return earlier.outputs
        outputs = self.copy(node)
        self._available[key] = _Earlier(outputs, next(self._clock), self.builder.block)
        return outputs

    def _is_current(self, earlier: _Earlier, reads: Buffers) -> bool:
        return all(self._last_write.get(buffer, -1) < earlier.time for buffer in reads)

    def _may_take(self, node: Node, earlier: _Earlier) -> bool:
        # Keeping a large array for a nested block would hold its memory, and stop it from fusing.
        near = earlier.block is self.builder.block or is_small(node)
        return near and self._reuse.is_anonymous(node)
