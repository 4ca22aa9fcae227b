"""Takes sizes from the operands of an array, so that asking for one does not make it be stored.

%c = add(%a, %b)                    %c = add(%a, %b)
%n = size(%c, axis=0)       ->      %n = broadcast_size(size(%a, axis=0), size(%b, axis=0))
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.ops.fused import broadcast_size
from autograph_runtime.passes.fuse.iteration import (
    REDUCTIONS,
    is_itemwise,
    reduced_axes,
    source_axes,
)

_MAX_SOURCES = 16


class Source(NamedTuple):
    """An axis of an array, or with no axis, an int."""

    value: Value
    axis: int | None = None


Size: TypeAlias = int | tuple[Source, ...]
"""A known size, or the unknown ones that it is the broadcast of."""


class Sizes:
    """Where each unknown size comes from."""

    def __init__(self, graph: Graph) -> None:
        self._shapes: dict[Value, list[Size]] = {}
        for node in graph.walk():
            if (shape := self._derived(node)) is not None:
                for output in node.outputs:
                    pairs = zip(self.shape(output), shape, strict=True)
                    self._shapes[output] = [_better(own, derived) for own, derived in pairs]

    def shape(self, value: Value) -> list[Size]:
        if value in self._shapes:
            return self._shapes[value]
        axes = enumerate(value.tensor.shape)
        return [(Source(value, axis),) if size is None else size for axis, size in axes]

    def are_equal(self, first: Value, second: Value) -> bool:
        return list(map(_unordered, self.shape(first))) == list(map(_unordered, self.shape(second)))

    def may_clash(self, operands: Sequence[Value]) -> bool:
        """False if, on each axis, one operand's size was already broadcast with all the others."""
        for sizes in self._aligned(operands):
            sets = [_unordered(size) for size in sizes if size != 1]
            if sets and frozenset[object]().union(*sets) not in sets:
                return True
        return False

    def _aligned(self, operands: Sequence[Value]) -> list[Sequence[Size]]:
        shapes = [self.shape(operand) for operand in operands]
        rank = max(map(len, shapes))
        return list(zip(*([1] * (rank - len(shape)) + shape for shape in shapes), strict=True))

    def _derived(self, node: Node) -> list[Size] | None:
        if is_itemwise(node):
            return [_broadcast(sizes) for sizes in self._aligned(node.inputs)]
        if node.op is ops.full:
            return [(Source(size),) for size in node.inputs[1:]]
        if node.op in REDUCTIONS:
            axes, shape = reduced_axes(node), enumerate(self.shape(node.inputs[0]))
            if node.attrs["keepdims"]:
                return [1 if axis in axes else size for axis, size in shape]
            return [size for axis, size in shape if axis not in axes]
        if (sources := source_axes(node)) is not None:
            return [1 if axis is None else self.shape(node.inputs[0])[axis] for axis in sources]
        return None


def _unordered(size: Size) -> frozenset[object]:
    return frozenset([size] if isinstance(size, int) else size)


def _broadcast(sizes: Sequence[Size]) -> Size:
    return tuple(dict.fromkeys(s for size in sizes if isinstance(size, tuple) for s in size))


def _better(own: Size, derived: Size) -> Size:
    unhelpful = isinstance(own, int) or (isinstance(derived, tuple) and len(derived) > _MAX_SOURCES)
    return own if unhelpful else derived


def measure(builder: Builder, arrays: Sequence[Value]) -> list[Value]:
    """The size of every axis of every array."""
    return [builder.value(ops.size, a, axis=axis) for a in arrays for axis in range(a.tensor.ndim)]


class _Forwarding(Rewriter):
    """Measures each source as soon as it exists, so that it is not kept alive for its size."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        sizes = Sizes(graph)
        self._answers = {
            node: sizes.shape(node.inputs[0])[node.attrs["axis"]]
            for node in graph.walk()
            if node.op is ops.size
        }
        self._wanted: defaultdict[Value, list[Source]] = defaultdict(list)
        unknown = (size for size in self._answers.values() if isinstance(size, tuple))
        for source in dict.fromkeys(source for size in unknown for source in size):
            self._wanted[source.value].append(source)
        self._measured: dict[Source, Value] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        answer = self._answers.get(node)
        if answer is None:
            outputs = self.copy(node)
        elif isinstance(answer, int):
            outputs = [self.constant(answer)]
        else:
            sizes = (self._measured.get(source) or self._measure(source) for source in answer)
            outputs = [
                functools.reduce(functools.partial(self.builder.value, broadcast_size), sizes)
            ]
        self.replacements.update(zip(node.outputs, outputs, strict=True))
        for output in node.outputs:
            self._measured |= {source: self._measure(source) for source in self._wanted[output]}
        return outputs

    def _measure(self, source: Source) -> Value:
        (value,) = self.lookup([source.value])
        if source.axis is None:
            return value
        return self.builder.value(ops.size, value, axis=source.axis)


def forward_sizes(graph: Graph) -> Graph:
    """Always a new graph."""
    return _Forwarding(graph).graph(graph)
