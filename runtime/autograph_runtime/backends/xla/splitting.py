"""Divides a graph between the device and an epilogue that Python runs afterwards.

The epilogue takes the views that are returned, so that they share memory as NumPy's do. It also
makes the host calls outside all control flow, such as `print` and the setting of attributes, if
nothing on the device depends on them or later changes what they look at.
"""

from dataclasses import dataclass, replace

from autograph_runtime import ops
from autograph_runtime.backends.portable.stores import guarded_store, place_of
from autograph_runtime.backends.xla.logbook import TEXT, is_host_call
from autograph_runtime.graph.aliasing import NONE, OUTSIDE, Aliasing, Buffer, Buffers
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
        can_wait = written_later.isdisjoint(_looked_at(node, aliasing))
        if _is_host_step(node) and can_wait and needed.isdisjoint(node.outputs):
            epilogue.append(node)
            wanted.update(used_values(node))
            continue
        if node.op in _VIEWS and can_wait and node.output in wanted:
            # It stays on the device as well, where its indices are checked in their turn.
            epilogue.append(node)
            wanted.update(node.inputs)
        device.append(node)
        needed.update(used_values(node))
        written_later |= aliasing.access(node).writes - {OUTSIDE}

    rest = Block(body.params, epilogue[::-1], body.results)
    handed = [value for value in rest.captured() if not value.is_constant]
    first = Block(body.params, device[::-1], handed)
    return Split(replace(graph, body=first), replace(rest, params=[*body.params, *handed]))


def _looked_at(node: Node, aliasing: Aliasing) -> Buffers:
    """A store or an append only keeps its array, and text that was made earlier cannot change."""
    if _is_store(node) or node.attrs.get("function") is list.append:
        return NONE
    if not is_host_call(node):
        return aliasing.access(node).reads
    return NONE.union(*(aliasing.reachable(v) for v in node.inputs if v.type != TEXT))


def _is_host_step(node: Node) -> bool:
    return node.op is ops.raise_ or is_host_call(node) or _is_store(node)


def _is_store(node: Node) -> bool:
    return bool(place_of(node) or guarded_store(node))
