"""Turns the product of a temporary and a vector into a sum, so that the temporary is never stored.

%k = exp(%d)                        %k = exp(%d)
%y = matmul(%k, %w)         ->      %y = reduce(multiply(%k, %w), axes=(1,))
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.passes.fuse.iteration import Fusable, blocks_of, is_itemwise

_LEAST_ITEMS = 1024
"""A smaller temporary costs next to nothing."""


def expand_products(graph: Graph, fusable: Fusable) -> Graph:
    products = {node for node in graph.walk() if _is_by_vector(node)}
    if not products:
        return graph
    stored: set[Value] = set()
    local: defaultdict[Node, list[Value]] = defaultdict(list)
    for block in blocks_of(graph):
        stored.update(block.results)
        temporaries: set[Value] = set()
        for node in block.nodes:
            if node in products:
                local[node] = [value for value in node.inputs if value in temporaries]
            elif not fusable(node) or node.op is ops.assign:
                stored.update(node.inputs)
            elif is_itemwise(node):
                temporaries.update(node.outputs)
    chosen = {
        node
        for node, operands in local.items()
        if any(value not in stored and _is_largest(value, node) for value in operands)
    }
    return _Expansion(chosen).graph(graph) if chosen else graph


def _is_by_vector(node: Node) -> bool:
    if node.op is not ops.matmul or node.errstate or node.effects.may_raise:
        return False
    left, right = (value.tensor for value in node.inputs)
    real = left.dtype == right.dtype and left.dtype in (np.float32, np.float64)
    return real and right.ndim == 1 and left.c_ordered


def _is_largest(operand: Value, product: Node) -> bool:
    type_ = operand.tensor
    return (
        type_.ndim == product.inputs[0].tensor.ndim and (type_.size or _LEAST_ITEMS) >= _LEAST_ITEMS
    )


class _Expansion(Rewriter):
    def __init__(self, chosen: set[Node]) -> None:
        super().__init__()
        self._chosen = chosen

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node not in self._chosen:
            return self.copy(node)
        terms = self.builder.value(ops.elementwise(np.multiply), *self.lookup(node.inputs))
        axes = (terms.tensor.ndim - 1,)
        return [
            self.builder.value(
                ops.reduce, terms, ufunc=np.add, axes=axes, dtype=None, keepdims=False
            )
        ]
