"""Turns a write into an item of a list into a write to the list, as a gradient's lists need.

    %item = list_get(%list, %i)             %item = astype(list_get(%list, %i))
    assign(%item, %sum)             ->      assign(%item, %sum)
                                            list_set(%list, %i, %item)

That is the same only if nothing else can see the item: the list is given new arrays that have no
other use, and one that is looked up is let go of before the list is used again.
"""

from collections import defaultdict
from dataclasses import replace

from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import copy_graph

_READS = (ops.list_get, ops.list_pop)
_UNDERSTOOD = (*_READS, ops.list_append, ops.list_length, ops.list_stack)


def with_items_set(graph: Graph) -> Graph:
    if not any(node.op in _READS for node in graph.walk()):
        return graph
    graph = copy_graph(graph)
    lists = _Lists(graph)
    for node in [node for node in graph.walk() if node.op is ops.list_new]:
        lists.rewrite(node)
    return graph


class _Lists:
    """Changes a graph in place."""

    def __init__(self, graph: Graph) -> None:
        blocks = [graph.body, *(block for node in graph.walk() for block in node.blocks)]
        self._homes = {node: block for block in blocks for node in block.nodes}
        self._handed_on = {result for block in blocks for result in block.results}
        self._users: defaultdict[Value, list[Node]] = defaultdict(list)
        for node in graph.walk():
            for value in node.inputs:
                self._users[value].append(node)

    def rewrite(self, maker: Node) -> None:
        users = self._users[maker.output]
        if maker.output in self._handed_on or any(user.op not in _UNDERSTOOD for user in users):
            return
        added = [(user.inputs[1], user) for user in users if user.op is ops.list_append]
        added += [(item, maker) for item in maker.inputs]
        if not added or not all(self._is_only_for(item, user) for item, user in added):
            return
        ends = {user: self._last_use(user) for user in users if user.op is ops.list_get}
        if None in ends.values():
            return
        for read in (user for user in users if user.op in _READS):
            item = self._copy_after(read)
            if (end := ends.get(read)) and end is not read:
                builder = Builder(Block(), read.position)
                self._insert_after(end, builder.node(ops.list_set, [*read.inputs, item]))

    def _is_only_for(self, item: Value, user: Node) -> bool:
        """Made in the user's own block, since a loop would add one from outside many times."""
        maker = item.node
        if maker is None or maker.op not in (ops.full, ops.empty) or item in self._handed_on:
            return False
        return self._users[item] == [user] and self._homes[maker] is self._homes[user]

    def _last_use(self, read: Node) -> Node | None:
        """The node of the same block after which the item is let go of, if that is in time."""
        nodes = self._homes[read].nodes
        names, last, is_list_used = {read.output}, read, False
        for outer in nodes[nodes.index(read) + 1 :]:
            for node in Block(nodes=[outer]).walk():
                is_list_used |= read.inputs[0] in node.inputs
                places = {place for place, value in enumerate(node.inputs) if value in names}
                if not places:
                    continue
                if node.blocks or places.intersection(node.effects.keeps):
                    return None
                if places.intersection(node.effects.views):
                    names.update(node.outputs)
                last = outer
            if last is outer and is_list_used:
                return None
        return last if names.isdisjoint(self._handed_on) else None

    def _copy_after(self, read: Node) -> Value:
        """The item's users get a copy of it."""
        item = read.output
        read.outputs = [Value(item.type, read, item.name)]
        attrs = {"dtype": item.tensor.dtype, "order": "K"}
        item.node = replace(read, op=ops.astype, inputs=[read.output], attrs=attrs)
        item.node.outputs = [item]
        self._insert_after(read, item.node)
        return item

    def _insert_after(self, node: Node, new: Node) -> None:
        block = self._homes[new] = self._homes[node]
        block.nodes.insert(block.nodes.index(node) + 1, new)
