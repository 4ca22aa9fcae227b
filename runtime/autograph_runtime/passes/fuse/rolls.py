"""Finds arrays that are filled with two swapped halves of another, as `np.roll` does.

    %r = empty(8)
    assign(%r[1:], %x[:7])      ->      %r = rotate(%x, shifts=(1,))
    assign(%r[:1], %x[7:])

A loop can read `%x` with a shifted index instead, so a periodic stencil makes no copies.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.ops.fused import rotate
from autograph_runtime.passes.dead_code import remove_dead_code
from autograph_runtime.passes.fuse.iteration import Fusable, blocks_of
from autograph_runtime.passes.fuse.slices import constant_window


class Roll(NamedTuple):
    source: Value
    shifts: tuple[int, ...]
    parts: list[Node]
    """The allocation, its two views and the two assigns."""


def find_rolls(graph: Graph, fusable: Fusable) -> Graph:
    users: defaultdict[Value, list[Node | None]] = defaultdict(list)
    for node in graph.walk():
        for value in node.inputs:
            users[value].append(node)
    for block in blocks_of(graph):
        for result in block.results:
            users[result].append(None)
    rolls = [
        roll
        for block in blocks_of(graph)
        for first, second in _adjacent_assigns(block)
        if fusable(first) and (roll := _as_roll(first, second))
        if _fills_first(roll, block, users)
    ]
    return remove_dead_code(_Replacement(rolls).graph(graph)) if rolls else graph


def _adjacent_assigns(block: Block) -> Iterator[tuple[Node, Node]]:
    previous = None
    for node in block.nodes:
        if previous and previous.op is node.op is ops.assign:
            yield previous, node
        if node.op is not ops.view or node.effects.may_raise:
            previous = node


def _as_roll(first: Node, second: Node) -> Roll | None:
    views = [value.node for value in [*first.inputs, *second.inputs] if value.node]
    windows = [window for view in views if (window := constant_window(view))]
    if len(windows) < 4:
        return None
    target, source, *again = (view.inputs[0] for view in views)
    if again != [target, source] or not target.node or target.node.op is not ops.empty:
        return None
    new, old = target.tensor, source.tensor
    if (new.shape, new.dtype) != (old.shape, old.dtype) or not (new.c_ordered and old.c_ordered):
        return None
    shifts = tuple(indices.start for indices in windows[0])
    expected = [
        (range(shift, size), range(size - shift), range(shift), range(size - shift, size))
        if shift
        else (range(size),) * 4
        for shift, size in zip(shifts, filter(None, new.shape), strict=True)
    ]
    if sum(map(bool, shifts)) != 1 or windows != list(zip(*expected, strict=True)):
        return None
    return Roll(source, shifts, [target.node, views[0], views[2], first, second])


def _fills_first(roll: Roll, block: Block, users: dict[Value, list[Node | None]]) -> bool:
    """Whether nothing else sees the new array before it is full."""
    allocation, *views, first, second = roll.parts
    if [users[view.output] for view in views] != [[first], [second]]:
        return False
    if allocation not in block.nodes:
        return False
    between = block.nodes[block.nodes.index(allocation) : block.nodes.index(second)]
    early = set(Block(nodes=between).walk()).intersection(users[allocation.output])
    return early == set(views) and not any(node.blocks for node in between)


class _Replacement(Rewriter):
    def __init__(self, rolls: Sequence[Roll]) -> None:
        super().__init__()
        self._rolls = {part: roll for roll in rolls for part in roll.parts}
        self._unchanged: set[Node | None] = set()
        """The rotations since the last write, whose operands still hold the same items."""

    def rewrite(self, node: Node) -> Sequence[Value]:
        roll = self._rolls.get(node)
        if roll is None:
            if node.blocks or node.effects.writes or node.effects.io:
                self._unchanged.clear()
            outputs = self.copy(node)
            if node.blocks:
                self._unchanged.clear()
            return outputs
        if node is roll.parts[-1]:
            self.replacements[roll.parts[0].output] = self._rotated(roll)
        return node.outputs

    def _rotated(self, roll: Roll) -> Value:
        (source,), shifts = self.lookup([roll.source]), roll.shifts
        if source.node and source.node in self._unchanged:
            triples = zip(shifts, source.node.attrs["shifts"], source.tensor.shape, strict=True)
            shifts = tuple((outer + inner) % (size or 1) for outer, inner, size in triples)
            (source,) = source.node.inputs
        node = self.builder.node(rotate, [source], shifts=shifts)
        self._unchanged.add(node)
        return node.output
