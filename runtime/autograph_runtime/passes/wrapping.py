"""Marks the arithmetic on Python ints of which only the low 64 bits are ever used.

    %0 = py.mul(%seed, 25214903917)             %0 = py.mul(%seed, 25214903917, wraps=True)
    %1 = py.mod(%0, 2**48)              ->      %1 = py.mod(%0, 2**48)

A back end with 64-bit ints may let such a node overflow, and the program is still exact. Hashes and
hand-written random generators would otherwise be refused.
"""

from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import copy_graph
from autograph_runtime.graph.types import INT

_MODULUS = 2**64
_CARRY_UPWARDS = ("py.add", "py.sub", "py.mul", "py.neg", "py.invert", "py.and", "py.or", "py.xor")
"""No bit of their results depends on a higher bit of an operand."""


def mark_wrapping(graph: Graph) -> Graph:
    if not any(map(cuts_off_high_bits, graph.walk())):
        return graph
    graph = copy_graph(graph)
    nodes = list(graph.walk())
    needed_whole: set[Value] = set(graph.body.results)
    needed_whole.update(value for node in nodes for block in node.blocks for value in block.results)
    for node in reversed(nodes):
        may_wrap = node.op.name in (*_CARRY_UPWARDS, "py.lshift") and node.output.type == INT
        if may_wrap and node.output not in needed_whole:
            node.attrs = {**node.attrs, "wraps": True}
            if node.op.name == "py.lshift":
                needed_whole.add(node.inputs[1])
        elif not cuts_off_high_bits(node):
            needed_whole.update(node.inputs)
    return graph


def cuts_off_high_bits(node: Node) -> bool:
    if node.op.name not in ("py.and", "py.mod") or node.output.type != INT:
        return False
    if node.op.name == "py.and":
        return any(value.is_constant and 0 <= value.constant < _MODULUS for value in node.inputs)
    divisor = node.inputs[1].constant or 0
    return divisor > 0 and _MODULUS % divisor == 0
