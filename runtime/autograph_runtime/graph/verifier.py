"""Checks that a graph is well formed: scopes, single definitions and types."""

from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import AlwaysRaises, Block, Node, Value
from autograph_runtime.graph.types import covers


class InvalidGraph(Exception):
    """A graph breaks a rule of the IR."""


def verify(graph: Graph) -> None:
    _verify_block(graph.body, visible=set(), defined=set())


def _verify_block(block: Block, visible: set[Value], defined: set[Value]) -> None:
    own: list[Value] = []

    def define(values: list[Value], node: Node | None) -> None:
        for value in values:
            if value in defined or value.node is not node:
                raise InvalidGraph(f"{value} is not defined exactly once")
            defined.add(value)
            visible.add(value)
            own.append(value)

    define(block.params, None)
    for node in block.nodes:
        if not visible.issuperset(node.inputs):
            raise InvalidGraph(f"{node} uses a value that is out of scope")
        for nested in node.blocks:
            _verify_block(nested, visible, defined)
        _verify_types(node)
        define(node.outputs, node)
    if not visible.issuperset(block.results):
        raise InvalidGraph("a block yields a value that is out of scope")
    visible.difference_update(own)


def _verify_types(node: Node) -> None:
    try:
        inferred = node.op.infer(node)
    except (AlwaysRaises, TypeError, ValueError, LookupError) as error:
        raise InvalidGraph(f"{node} has unfit operands: {error}") from error
    declared = [output.type for output in node.outputs]
    if len(declared) != len(inferred) or not all(map(covers, declared, inferred)):
        expected = ", ".join(map(str, inferred))
        raise InvalidGraph(f"{node} declares {node.outputs} but computes {expected}")
