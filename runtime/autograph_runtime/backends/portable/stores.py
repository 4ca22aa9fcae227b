"""Moves the setting of attributes and items out of control flow, where no engine can do it.

    for(...)                                %site, %last = for(..., 0, undefined)
      call(setitem, %self, "x", %x)    ->     yield 1, %x
                                            cond(%site == 1)
                                              call(setitem, %self, "x", %last)

The tracer has already given each later read its value, so only the last store to a place matters.
"""

import operator
from collections.abc import Hashable
from typing import TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import copy_graph
from autograph_runtime.graph.template import Operand, is_fixed
from autograph_runtime.graph.types import INT, TensorType, Type
from autograph_runtime.ops.host_functions import is_writer
from autograph_runtime.passes.flow import LOOPS

_Place: TypeAlias = tuple[Value, Hashable]
"""The object that is stored into, and the key."""
_Slot: TypeAlias = tuple[Node | None, int]
"""An operand of a store. With None it is the number, from 1, of the latest store to be made."""


def place_of(node: Node) -> _Place | None:
    """Where the node stores, if all it does is put arrays and numbers under a fixed key."""
    if node.op is not ops.call or not is_writer(node.attrs["function"]):
        return None
    holder, key, _ = node.attrs["args"]
    if holder != Operand(0) or not is_fixed(key) or not isinstance(key, Hashable):
        return None
    plain = all(isinstance(value.type, TensorType) for value in node.inputs[1:])
    return (node.inputs[0], key) if plain and node.attrs["reach"] is ops.Reach.OUTPUT else None


def with_stores_outside(graph: Graph) -> Graph:
    if any(node.op is ops.try_ or _may_see_stores(node, graph) for node in graph.walk()):
        return graph
    graph = copy_graph(graph)
    body, outermost = graph.body, set(graph.body.nodes)
    stores: dict[_Place, list[Node]] = {}
    for node in graph.walk():
        if (place := place_of(node)) and place[0] in body.params:
            stores.setdefault(place, []).append(node)
    # What is put in later comes first, and a dict shows in which order its keys were first set.
    for sites in reversed(stores.values()):
        if not outermost.issuperset(sites):
            _Mover(sites, body).move()
    return graph


def _may_see_stores(node: Node, graph: Graph) -> bool:
    """Whether a host call is handed an outside object, other than to add to it."""
    if node.op is not ops.call or place_of(node) or node.attrs["function"] is list.append:
        return False
    return any(v in graph.body.params and not isinstance(v.type, TensorType) for v in node.inputs)


class _Mover:
    """Changes a graph in place. `sites` are all the stores to one place."""

    def __init__(self, sites: list[Node], body: Block) -> None:
        self._body = body
        self._numbers = {site: number for number, site in enumerate(sites, 1)}
        self._types: dict[_Slot, Type] = {(None, 0): INT}
        # What is still in reach afterwards is not carried, and so stays the very same array.
        in_reach = {*body.params, *(output for node in body.nodes for output in node.outputs)}
        for site in sites:
            operands = enumerate(site.inputs)
            self._types |= {(site, n): value.type for n, value in operands if value not in in_reach}

    def move(self) -> None:
        body = self._body
        end = max(place for place, node in enumerate(body.nodes) if self._sites_in(node)) + 1
        rest, start = body.nodes[end:], Builder(Block(), next(iter(self._numbers)).position)
        held = {slot: start.value(ops.undefined, type=t) for slot, t in self._types.items()}
        held[None, 0] = start.value(ops.constant, value=0)
        body.nodes = start.block.nodes + body.nodes[:end]
        self._thread(body, held)
        for site, number in self._numbers.items():
            builder = Builder(body, site.position)
            expected = builder.value(ops.constant, value=number)
            is_latest = builder.value(ops.NUMBER_OPS[operator.eq], held[None, 0], expected)
            operands = [held.get((site, n), value) for n, value in enumerate(site.inputs)]
            with builder.nested() as storing:
                builder.node(ops.call, operands, **site.attrs)
            builder.node(ops.cond, [is_latest], [storing, Block()])
        body.nodes += rest

    def _sites_in(self, node: Node) -> set[Node]:
        return self._numbers.keys() & Block(nodes=[node]).walk()

    def _thread(self, block: Block, held: dict[_Slot, Value]) -> None:
        """Drop the block's stores, and keep `held` up to date with what they would have stored."""
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            if node in self._numbers:
                number = self._numbers[node]
                held[None, 0] = Builder(block, node.position).value(ops.constant, value=number)
                held.update({(node, n): value for n, value in enumerate(node.inputs)})
                continue
            if sites := self._sites_in(node):
                self._carry(node, [s for s in self._types if s[0] is None or s[0] in sites], held)
            block.nodes.append(node)

    def _carry(self, node: Node, slots: list[_Slot], held: dict[_Slot, Value]) -> None:
        for block in node.blocks:
            inside = dict(held)
            if node.op in LOOPS:
                node.inputs += [held[slot] for slot in slots]
                inside |= {slot: Value(self._types[slot]) for slot in slots}
                block.params += [inside[slot] for slot in slots]
            self._thread(block, inside)
            block.results += [inside[slot] for slot in slots]
        held.update({slot: Value(self._types[slot], node) for slot in slots})
        node.outputs += [held[slot] for slot in slots]


def guarded_store(node: Node) -> Node | None:
    """The store, if this is a `cond` that does nothing else, as `with_stores_outside` leaves."""
    if node.op is not ops.cond or node.outputs or node.blocks[1].nodes:
        return None
    nodes = node.blocks[0].nodes
    return nodes[0] if len(nodes) == 1 and place_of(nodes[0]) else None
