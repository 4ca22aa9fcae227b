"""Divides a graph between the device and an epilogue that Python runs afterwards.

The epilogue takes the views that are returned, so that they share memory as NumPy's do. It also
makes the host calls outside all control flow, such as `print` and the setting of attributes, if
nothing on the device depends on them or later changes what they look at.
"""

from dataclasses import dataclass, replace

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import OUTSIDE, Aliasing, Buffer
from autograph_runtime.graph.dependencies import used_values
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value

_VIEWS = (ops.view, ops.transpose, ops.reshape, ops.broadcast_to, ops.real, ops.imag)


@dataclass(frozen=True)
class Split:
    device: Graph
    epilogue: Block
    """Its parameters are the graph's inputs, and then the device's results."""


def split(graph: Graph) -> Split:
    aliasing, body = Aliasing(graph), graph.body
    device: list[Node] = []
    epilogue: list[Node] = []
    wanted, needed = set(body.results), set[Value]()
    written_later: set[Buffer] = set()
    for node in reversed(body.nodes):
        access = aliasing.access(node)
        can_wait = written_later.isdisjoint(access.reads)
        if _is_host_step(node) and can_wait and needed.isdisjoint(node.outputs):
            epilogue.append(node)
            wanted.update(node.inputs)
            continue
        if node.op in _VIEWS and can_wait and node.output in wanted:
            # It stays on the device as well, where its indices are checked in their turn.
            epilogue.append(node)
            wanted.update(node.inputs)
        device.append(node)
        needed.update(used_values(node))
        written_later |= access.writes - {OUTSIDE}

    rest = Block(body.params, epilogue[::-1], body.results)
    handed = [value for value in rest.captured() if not value.is_constant]
    first = Block(body.params, device[::-1], handed)
    return Split(replace(graph, body=first), replace(rest, params=[*body.params, *handed]))


def _is_host_step(node: Node) -> bool:
    return node.op in (ops.box, ops.raise_) or (
        node.op is ops.call and node.attrs["reach"] is not ops.Reach.ANYTHING
    )
