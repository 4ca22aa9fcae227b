"""Separates a node's check of unknown shapes from its work, where the check keeps it from fusing.

    %t = multiply(%a, %b)               check_shapes(sizes of %a and %b)
    %x = load(%v, %i)           ->      %t = multiply(%a, %b, shapes_checked=True)
    %y = add(%t, %x)                    %x = load(%v, %i)
                                        %y = add(%t, %x)

The product may raise, so it could not wait for the load, which may too. Now only the check stays
behind. A node with `shapes_checked` must not run before the last check that precedes it.
"""

from collections.abc import Sequence
from dataclasses import replace

from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.ops.fused import check_shapes
from autograph_runtime.passes.fuse.iteration import Fusable, base_of, blocks_of, is_itemwise
from autograph_runtime.passes.fuse.sizes import Sizes, measure


def separate_checks(graph: Graph, fusable: Fusable) -> Graph:
    chosen = {node for block in blocks_of(graph) for node in _held_back(block, fusable)}
    return _Separation(chosen, Sizes(graph)).graph(graph) if chosen else graph


def as_checked(node: Node) -> Node:
    return replace(node, attrs={**node.attrs, "shapes_checked": True})


def _held_back(block: Block, fusable: Fusable) -> list[Node]:
    """The nodes that may clash, and whose items are used beyond something that may raise."""
    barriers = 0
    last_use: dict[Value, int] = {}
    """How many barriers follow the last node that each value's items flow into."""
    found = []
    for node in reversed(block.nodes):
        if not fusable(node):
            barriers += bool(node.blocks) or node.effects.may_raise
            continue
        reach = barriers
        if is_itemwise(node):
            reach = min(last_use.get(output, barriers) for output in node.outputs)
            if (
                reach < barriers
                and node.effects.may_raise
                and not as_checked(node).effects.may_raise
            ):
                found.append(node)
        for base in map(base_of, node.inputs):
            last_use[base] = min(reach, last_use.get(base, reach))
    return found


class _Separation(Rewriter):
    def __init__(self, chosen: set[Node], sizes: Sizes) -> None:
        super().__init__()
        self._chosen, self._sizes = chosen, sizes

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node not in self._chosen:
            return self.copy(node)
        if self._sizes.may_clash(node.inputs):
            operands = self.lookup(node.inputs)
            ranks = tuple(operand.tensor.ndim for operand in operands)
            self.builder.node(
                check_shapes, measure(self.builder, operands), ranks=ranks, mask=False
            )
        return self.copy(as_checked(node))
