"""Lets the device note the host calls under its control flow, for Python to make afterwards.

    for(...)                         %log, %losses = list_new(), list_new()
      call(print, %loss)     ->      for(...)
                                       list_append(%losses, %loss)
                                       list_append(%log, 0)
                                     call(replay, %log, %losses)

A passage is a run of host calls in one block, such as those that format a line and print it. The
log says which passage came when, and each of its operands has a list of its own.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from autograph_runtime import ops
from autograph_runtime.backends import numpy as numpy_backend
from autograph_runtime.backends.portable.preparing import raise_in
from autograph_runtime.backends.portable.stores import guarded_store
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.dependencies import use_counts
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import copy_graph
from autograph_runtime.graph.template import Operand
from autograph_runtime.graph.types import INT, OBJECT, ObjectType, TensorType

TEXT = ObjectType(str)

_Passage = tuple[Callable[..., Any], list[tuple[int, bool]]]
"""Its function, and for each argument the place of an operand, and whether that is a list."""


def with_calls_logged(graph: Graph) -> Graph:
    graph = copy_graph(graph)
    body = graph.body
    uses, aliasing = use_counts(body), Aliasing(graph)
    nodes, body.nodes = body.nodes, []
    steady = {param for param in body.params if not aliasing.is_written(param)}
    for node in nodes:
        if _only_looks(node):
            builder = Builder(body, node.position)
            node.inputs = [
                _as_it_is_now(value, builder) if aliasing.is_written(value) else value
                for value in node.inputs
            ]
        logbook = _Logbook(Builder(body, node.position), uses, steady)
        if not guarded_store(node):
            logbook.note_calls_under(node)
        body.nodes.append(node)
        logbook.add_replay()
        steady.update(output for output in node.outputs if not aliasing.is_written(output))
    return graph


def is_host_call(node: Node) -> bool:
    return node.op is ops.box or (
        node.op is ops.call and node.attrs["reach"] is not ops.Reach.ANYTHING
    )


class _Logbook:
    """Changes one node of the outermost block in place. `outside` appends to that block.

    The `steady` values are in reach afterwards and never written, so the log needs no copy of them.
    """

    def __init__(self, outside: Builder, uses: Counter[Value], steady: set[Value]) -> None:
        self._outside, self._uses, self._steady = outside, uses, steady
        self._passages: list[_Passage] = []
        self._operands: list[Value] = []

    @functools.cached_property
    def _log(self) -> Value:
        return self._outside.value(ops.list_new, element=INT)

    def note_calls_under(self, node: Node) -> None:
        # A run that reaches a `raise` is made again on the host, with all its calls.
        for block in (each for each in node.blocks if raise_in(each) is None):
            nodes, block.nodes = block.nodes, []
            passage: list[Node] = []
            for inner in nodes:
                passage += [inner] if is_host_call(inner) else []
                if self._is_whole(passage):
                    passage = []
            # With a passage left open, the order of calls would change. They are refused later.
            if passage:
                block.nodes = nodes
            else:
                self._note_passages(nodes, block)

    def _is_whole(self, passage: Sequence[Node]) -> bool:
        """Whether it needs only what the device or the caller has, and nothing else needs it."""
        inside = Counter(value for node in passage for value in node.inputs)
        made = {output for node in passage for output in node.outputs}
        params = self._outside.block.params
        return all(inside[value] == self._uses[value] for value in made) and all(
            value in made or value in params or value.is_constant or _is_tensor(value)
            for value in inside
        )

    def _note_passages(self, nodes: Sequence[Node], block: Block) -> None:
        passage: list[Node] = []
        sources: dict[Value, tuple[int, bool]] = {}
        for node in nodes:
            if not is_host_call(node):
                self.note_calls_under(node)
                block.nodes.append(node)
                continue
            builder = Builder(block, node.position)
            made = {output for each in passage for output in each.outputs}
            for value in node.inputs:
                if value not in made and value not in sources and not value.is_constant:
                    sources[value] = self._source(value, node, builder)
            passage.append(node)
            if self._is_whole(passage):
                number = builder.value(ops.constant, value=len(self._passages))
                builder.node(ops.list_append, [self._log, number])
                function = numpy_backend.compile_block(Block(nodes=passage), list(sources))
                self._passages.append((function, list(sources.values())))
                passage, sources = [], {}

    def _source(self, value: Value, user: Node, builder: Builder) -> tuple[int, bool]:
        if not _is_tensor(value) or value in self._steady:
            self._operands.append(value)
            return len(self._operands) - 1, False
        if _only_looks(user):
            value = _as_it_is_now(value, builder)
        self._operands.append(self._outside.value(ops.list_new, element=value.type))
        builder.node(ops.list_append, [self._operands[-1], value])
        return len(self._operands) - 1, True

    def add_replay(self) -> None:
        if self._passages:
            operands = [self._log, *self._operands]
            self._outside.node(
                ops.call,
                operands,
                function=functools.partial(_replay, self._passages),
                args=tuple(map(Operand, range(len(operands)))),
                kwargs={},
                type=OBJECT,
                reach=ops.Reach.OUTPUT,
            )


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def _only_looks(node: Node) -> bool:
    return node.op is ops.call and (node.attrs["function"] is print or node.output.type == TEXT)


def _as_it_is_now(value: Value, builder: Builder) -> Value:
    """Unlike a list that holds an array, a line that shows one does not follow later writes."""
    if not isinstance(value.type, TensorType) or not value.type.is_array:
        return value
    return builder.value(ops.astype, value, dtype=value.type.dtype, order="K")


def _replay(passages: Sequence[_Passage], log: list[int], *operands: Any) -> None:
    made = Counter[int]()
    for number in log:
        function, sources = passages[number]
        function(*(operands[n][made[number]] if noted else operands[n] for n, noted in sources))
        made[number] += 1
