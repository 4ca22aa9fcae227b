"""Remembers that all the items of a list are one known int.

A gradient's tape holds the sizes that each trip of a loop saw. Once the shapes are known they are
all alike, and the backward loop needs them as known numbers to have shapes of its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT, ListType
from autograph_runtime.ops.updating import updating

_READS = (ops.list_get, updating(ops.list_pop))
_WRITES = (updating(ops.list_append), updating(ops.list_set), updating(ops.list_insert))
_LIST_OF_INTS = ListType(INT)


class Tapes:
    """A family is the values of a pure graph that may be states of one list."""

    def __init__(self, body: Block) -> None:
        self._parents: dict[Value, Value] = {}
        for node in body.walk():
            self._link_through(node)
        self._items: defaultdict[Value, set[int | None]] = defaultdict(set)
        """What has been put in each family so far. None stands for an int that is not known."""
        read: set[Value] = set()
        for node in body.walk():
            if node.op in _READS:
                read.add(self._family(node.inputs[0]))
            elif _added(node) and (family := self._family(node.outputs[-1])) in read:
                # A later trip of a loop could read an item that has not been seen by then.
                self._items[family].add(None)

    def _family(self, value: Value) -> Value:
        while value in self._parents:
            value = self._parents[value]
        return value

    def _link_through(self, node: Node) -> None:
        rows = [node.outputs, node.inputs[:1]] if node.op in (*_READS, *_WRITES) else []
        for block in node.blocks:
            rows += [node.outputs, block.results]
            rows += [] if node.op is ops.cond else [block.params, node.inputs]
        # Lists come last among outputs, and loops list their carried values last.
        for first, *others in zip(*map(reversed, rows), strict=False):
            for other in others if first.type == _LIST_OF_INTS else ():
                if self._family(other) is not self._family(first):
                    self._parents[self._family(other)] = self._family(first)

    def observe(self, node: Node, operands: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        """The outputs of a node just lowered, with a known item where there is one."""
        for place in _added(node):
            item = operands[place]
            self._items[self._family(node.outputs[-1])].add(item if type(item) is int else None)
        if node.op in _READS and node.inputs[0].type == _LIST_OF_INTS:
            items = self._items[self._family(node.inputs[0])]
            if len(items) == 1 and None not in items:
                return [*items, *outputs[1:]]
        return outputs


def _added(node: Node) -> Sequence[int]:
    """The places of the inputs that the node puts in a list."""
    if node.op is ops.list_new:
        return range(len(node.inputs))
    return [-1] if node.op in _WRITES else []
