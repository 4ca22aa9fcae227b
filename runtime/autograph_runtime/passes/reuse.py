"""When one run of a node can stand for several, as merging and hoisting both need to know."""

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import TensorType

_SMALL_ARRAY = 256
"""Items. Holding on to an array like this costs no memory worth counting."""
_NEVER_REUSED = (ops.constant, ops.undefined, ops.call, ops.unbox, ops.empty)


class Reuse:
    def __init__(self, graph: Graph, aliasing: Aliasing) -> None:
        self._aliasing = aliasing
        self._results = set(graph.body.results)
        self._tests_identity = any(node.op is ops.identical for node in graph.walk())

    def is_repeatable(self, node: Node) -> bool:
        """Whether the node only computes values, which stay as they are unless they are views."""
        if node.blocks or node.op in _NEVER_REUSED:
            return False
        access = self._aliasing.access(node)
        if access.writes or not all(isinstance(v.type, TensorType) for v in node.outputs):
            return False
        return is_view(node) or not any(map(self._aliasing.is_written, node.outputs))

    def is_anonymous(self, node: Node) -> bool:
        """Whether nobody can tell the node's outputs from equal ones."""
        if is_view(node):
            return not self._tests_identity and self._results.isdisjoint(node.outputs)
        return not any(map(self._aliasing.escapes, node.outputs))


def is_view(node: Node) -> bool:
    if node.op is ops.reshape:
        return node.inputs[0].tensor.c_contiguous
    return node.op in (ops.view, ops.transpose, ops.broadcast_to, ops.real, ops.imag)


def is_small(node: Node) -> bool:
    """Whether the node's outputs take next to no memory."""
    sizes = (output.tensor.size for output in node.outputs)
    return is_view(node) or all(size is not None and size <= _SMALL_ARRAY for size in sizes)
