"""Slices the operands instead of the result, where only one slice of a result is ever used.

%c = add(%a, %b)                    %d = add(%a[1::2], %b[1::2])
%d = %c[1::2]               ->
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.ops.indexing import subscript
from autograph_runtime.passes.fuse.iteration import Fusable, blocks_of, is_itemwise

Window: TypeAlias = tuple[range, ...]
"""The indices that are used along each axis."""


def sink_slices(graph: Graph, fusable: Fusable) -> Graph:
    uses: defaultdict[Value, set[Window | None]] = defaultdict(set)
    """None stands for a use of the array as it is."""
    stored = {result for block in blocks_of(graph) for result in block.results}
    stored.update(value for node in graph.walk() if not fusable(node) for value in node.inputs)
    for block in blocks_of(graph):
        for result in block.results:
            uses[result].add(None)
    windows: dict[Node, Window] = {}
    for node in reversed(list(graph.walk())):
        if window := constant_window(node):
            uses[node.inputs[0]].add(None if node.output in stored else window)
            continue
        if _can_shrink(node, fusable) and len(uses[node.output]) == 1:
            (window,) = uses[node.output]
        if window:
            windows[node] = window
        for operand in node.inputs:
            uses[operand].add(window and _operand_window(operand, window))
    if not windows:
        return graph
    aliasing = Aliasing(graph)
    if any(aliasing.is_written(node.output) for node in windows):
        return graph
    return _Sinking(windows).graph(graph)


def constant_window(node: Node) -> Window | None:
    """The items that a node picks, if it is a view by constant slices that picks some."""
    if node.op is not ops.view or not node.output.tensor.size:
        return None
    source, bounds = node.inputs[0].tensor, node.inputs[1:]
    if not source.is_static or not all(bound.is_constant for bound in bounds):
        return None
    parts = subscript(node.attrs["index"], [bound.constant for bound in bounds])
    if not all(isinstance(part, slice) for part in parts):
        return None
    return tuple(range(size or 0)[part] for size, part in zip(source.shape, parts, strict=True))


def _can_shrink(node: Node, fusable: Fusable) -> bool:
    single = is_itemwise(node) and len(node.outputs) == 1 and fusable(node)
    plain = single and all(v.tensor.is_static and v.tensor.c_ordered for v in node.inputs)
    return plain and node.output.tensor.c_ordered and not node.effects.may_raise


def _operand_window(operand: Value, window: Window) -> Window:
    shape = operand.tensor.shape
    pairs = zip(shape, window[len(window) - len(shape) :], strict=True)
    return tuple(range(1) if size == 1 else indices for size, indices in pairs)


class _Sinking(Rewriter):
    def __init__(self, windows: dict[Node, Window]) -> None:
        super().__init__()
        self._windows = windows

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is ops.view and node.inputs[0].node in self._windows:
            return self.lookup(node.inputs[:1])
        if node not in self._windows:
            return self.copy(node)
        operands = [self._sliced(node, operand) for operand in node.inputs]
        return self.builder.node(node.op, operands, **node.attrs).outputs

    def _sliced(self, node: Node, operand: Value) -> Value:
        (new,) = self.lookup([operand])
        window = _operand_window(operand, self._windows[node])
        if operand.node in self._windows or not window:
            return new
        # A range that runs down to the first item stops at -1, which a slice takes for the last.
        stops = [[indices.stop] if indices.stop >= 0 else [] for indices in window]
        index = tuple(ops.Slice(start=True, stop=bool(stop), step=True) for stop in stops)
        pairs = zip(window, stops, strict=True)
        bounds = [
            bound for indices, stop in pairs for bound in (indices.start, *stop, indices.step)
        ]
        return self.builder.value(ops.view, new, *map(self.constant, bounds), index=index)
