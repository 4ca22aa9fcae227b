"""Joins a product of Python ints to the remainder that is taken of it.

    %0 = py.mul(%a, %b)
    %1 = py.add(%0, %c)
    %2 = py.mod(%1, %m)         ->      %2 = py.product_modulo(%a, %b, %c, %m)

The result fits in 64 bits even where the product does not. This is for the native back end only.
"""

import operator
from collections import Counter
from collections.abc import Sequence

from autograph_runtime import ops
from autograph_runtime.graph.dependencies import use_counts
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.types import INT
from autograph_runtime.ops.numbers import product_modulo

_SAFE_MODULUS = 2**31
"""The product of two smaller numbers fits, and plain nodes are optimised better."""


def join_modular_products(graph: Graph) -> Graph:
    remainders = [node for node in graph.walk() if _is_large_remainder(node)]
    if not remainders:
        return graph
    uses = use_counts(graph.body)
    found = {node: parts for node in remainders if (parts := _parts(node.inputs[0], uses))}
    return _Joining(found).graph(graph) if found else graph


def _is_large_remainder(node: Node) -> bool:
    if node.op.name != "py.mod" or any(value.type != INT for value in node.inputs):
        return False
    modulus = node.inputs[1]
    return not modulus.is_constant or _SAFE_MODULUS < modulus.constant < 2**63


def _sole(value: Value, name: str, uses: Counter[Value]) -> Node | None:
    """The node of that name which computes the value for one user only."""
    node = value.node
    if node is None or node.op.name != name or uses[value] > 1 or node.attrs.get("wraps"):
        return None
    fits = all(v.type == INT and abs(v.constant or 0) < 2**63 for v in node.inputs)
    return node if fits else None


def _parts(dividend: Value, uses: Counter[Value]) -> list[Node]:
    """The product, and then the sum or difference that it is in, if any."""
    if product := _sole(dividend, "py.mul", uses):
        return [product]
    if total := _sole(dividend, "py.add", uses) or _sole(dividend, "py.sub", uses):
        for term in total.inputs:
            if product := _sole(term, "py.mul", uses):
                return [product, total]
    return []


class _Joining(Rewriter):
    def __init__(self, found: dict[Node, list[Node]]) -> None:
        super().__init__()
        self._found = found
        self._absorbed = {part for parts in found.values() for part in parts}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node in self._absorbed:
            return node.outputs
        if node not in self._found:
            return self.copy(node)
        product, *totals = self._found[node]
        left, right, modulus = self.lookup([*product.inputs, node.inputs[1]])
        offset = self.constant(0)
        for total in totals:
            is_first = total.inputs[0] is product.output
            (offset,) = self.lookup([total.inputs[is_first]])
            if total.op.name == "py.sub":
                left, offset = (
                    (left, self._negated(offset)) if is_first else (self._negated(left), offset)
                )
        return [self.builder.value(product_modulo, left, right, offset, modulus)]

    def _negated(self, value: Value) -> Value:
        return self.builder.value(ops.NUMBER_OPS[operator.neg], value)
