"""Keeps a loop's writes to attributes, globals and cells out of Python until the loop ends.

    for ...:                                    try:
        call(setitem, %fields, "n", %n)   ->        for ...:
                                                        list_set(%kept, 0, %n)
                                                finally:
                                                    call(setitem, %fields, "n", %kept[0])

The tracer has already answered the loop's own reads. So only a host call could see the delay, and a
loop that has one which might is left alone. The first write to each place is made at once, since it
may add a key, whose position shows. This is for the native back end only.
"""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from autograph_runtime import ops
from autograph_runtime.graph.dependencies import use_counts
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.template import Operand
from autograph_runtime.graph.types import INT, OBJECT, ObjectType, TensorType
from autograph_runtime.ops.host_functions import is_writer, method_call
from autograph_runtime.passes.flow import LOOPS

_MOST_WRITES = 64
"""Each adds code in three places, and so time to compile."""
_NO_WRITE = 0


def defer_writes(graph: Graph) -> Graph:
    inputs = set(graph.body.params)
    loops = (node for node in graph.walk() if node.op in LOOPS)
    has_writes = any(_place_of(node, inputs) for node in graph.walk())
    found = {loop: writes for loop in loops if has_writes and (writes := _deferrable(loop, inputs))}
    return _Deferring(found).graph(graph) if found else graph


def _place_of(node: Node, inputs: set[Value]) -> Hashable:
    """The holder and name that a node writes, if it is a plain write to outside state."""
    if node.op is not ops.call or node.attrs["reach"] is not ops.Reach.OUTPUT:
        return None
    function, args = node.attrs["function"], node.attrs["args"]
    if not is_writer(function) or type(args[0]) is not Operand or type(args[1]) is not str:
        return None
    holder = node.inputs[args[0].index]
    is_plain = function is not operator.setitem or holder.type == ObjectType(dict)
    return (holder, args[1]) if holder in inputs and is_plain else None


def _deferrable(loop: Node, inputs: set[Value]) -> dict[Node, Hashable]:
    nodes = list(loop.blocks[0].walk())
    writes = {node: place for node in nodes if (place := _place_of(node, inputs))}
    used = use_counts(loop.blocks[0])
    if len(writes) > _MOST_WRITES or any(node.output in used for node in writes):
        return {}
    # A list may change after it is written, and the run is given a copy.
    if not all(isinstance(v.type, TensorType | ObjectType) for n in writes for v in n.inputs):
        return {}
    return {} if any(_may_look(node) for node in nodes if node not in writes) else writes


def _may_look(node: Node) -> bool:
    """Whether the node may come upon outside state."""
    if node.op is not ops.call:
        return node.effects.reaches_outside
    objects = [value.type.cls for value in node.inputs if isinstance(value.type, ObjectType)]
    function, args = node.attrs["function"], node.attrs["args"]
    if function is method_call and args[1] == "append" and objects == [list]:
        return False
    is_self_contained = function is print or node.attrs["reach"] is ops.Reach.RESULT
    return not is_self_contained or any(cls is not str for cls in objects)


@dataclass
class _Kept:
    """What a run has yet to write."""

    last: Value
    """A list of one item: the number of the last write to the place. Its writes share it."""
    number: int
    operands: dict[Value, Value]
    """For each operand that the loop computes, a list of one item."""


class _Deferring(Rewriter):
    def __init__(self, found: dict[Node, dict[Node, Hashable]]) -> None:
        super().__init__()
        self._found = found
        self._kept: dict[Node, _Kept] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node in self._kept:
            return self._keep(node, self._kept[node])
        if node not in self._found or self._kept:
            return self.copy(node)
        self._prepare(node)
        with self.builder.nested() as body:
            body.results = self.copy(node)
        with self.builder.nested(OBJECT) as handler:
            self._catch_up()
            self.builder.node(ops.raise_, handler.params)
            handler.results = [self._undefined(value) for value in body.results]
        outputs = self.builder.node(ops.try_, [], [body, handler], cleans_up=True).outputs
        self._catch_up()
        self._kept = {}
        return outputs

    def _prepare(self, loop: Node) -> None:
        outside, last = set(loop.blocks[0].captured()), {}
        for number, (write, place) in enumerate(self._found[loop].items(), _NO_WRITE + 1):
            if place not in last:
                last[place] = self.builder.value(
                    ops.list_new, self.constant(_NO_WRITE), element=INT
                )
            operands = {
                value: self.builder.value(ops.list_new, self._undefined(value), element=value.type)
                for value in write.inputs
                if value not in outside
            }
            self._kept[write] = _Kept(last[place], number, operands)

    def _keep(self, write: Node, kept: _Kept) -> Sequence[Value]:
        self._if_last(kept, _NO_WRITE, lambda: self.copy(write))
        first = self.constant(0)
        self.builder.node(ops.list_set, [kept.last, first, self.constant(kept.number)])
        for value, box in kept.operands.items():
            self.builder.node(ops.list_set, [box, first, *self.lookup([value])])
        return [self._undefined(write.output)]

    def _catch_up(self) -> None:
        for write, kept in self._kept.items():
            self._if_last(kept, kept.number, functools.partial(self._write, write, kept))

    def _write(self, write: Node, kept: _Kept) -> None:
        self.replacements.update((value, self._item(box)) for value, box in kept.operands.items())
        self.copy(write)

    def _if_last(self, kept: _Kept, number: int, action: Callable[[], object]) -> None:
        test = self.builder.value(
            ops.NUMBER_OPS[operator.eq], self._item(kept.last), self.constant(number)
        )
        with self.builder.nested() as block:
            action()
        self.builder.node(ops.cond, [test], [block, Block()])

    def _item(self, box: Value) -> Value:
        return self.builder.value(ops.list_get, box, self.constant(0))

    def _undefined(self, like: Value) -> Value:
        return self.builder.value(ops.undefined, type=like.type)
