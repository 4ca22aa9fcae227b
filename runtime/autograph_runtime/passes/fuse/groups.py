"""Sets of nodes that can run as one loop nest.

Each node of a group is computed once for each of its own items, never again for a broadcast.
Leaving aside short loops, which are unrolled, a node runs either in all of the group's loops or
once per row. The rows are what a reduction keeps when the group itself uses the result: the nest
then sweeps each row several times.

A group writes an array only after its last read of that memory, except that later nodes may use
the very items written, which they then take from a register.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.ops.fused import rotate
from autograph_runtime.passes.fuse.iteration import (
    ARG_REDUCTIONS,
    REDUCTIONS,
    Loops,
    axis_order,
    iterated,
    loop_set,
    output_loops,
    reduced_loops,
    reference,
)

MAX_NODES = 256
"""LLVM takes more than linear time over a long loop body."""
_SHORT = range(2, 5)
_MAX_COPIES = 16
_MAX_UNROLLED_STEPS = 640


class Touch(NamedTuple):
    """One node's read, write or creation of a value."""

    place: int
    node: Node
    loops: Loops
    sets: bool


class Nest(NamedTuple):
    order: list[int]
    """The loops, from the outermost in."""
    unrolled: frozenset[int]


@dataclass(frozen=True, eq=False)
class Group:
    loops: dict[Node, Loops]
    sizes: dict[int, int | None]
    touches: dict[Value, list[Touch]]
    spans: dict[frozenset[int], Node]
    """Each set of loops that a node runs in, with the node whose layout matters most there."""
    reductions: dict[Node, bool]
    """Whether the group needs each one's result before the row is over."""

    @classmethod
    def of(cls, node: Node, place: int) -> "Group":
        shape = iterated(node).shape
        sizes = {axis: size for axis, size in enumerate(shape) if size != 1}
        loops = tuple(axis if axis in sizes else None for axis in range(len(shape)))
        touches: dict[Value, list[Touch]] = {}
        for position, operand in enumerate(node.inputs):
            if not operand.is_constant or operand.tensor.is_array:
                base, along, _ = reference(operand, loops)
                sets = node.op is ops.assign and position == 0
                touches.setdefault(base, []).append(Touch(place, node, along, sets))
        for output in node.outputs:
            touches[output] = [Touch(place, node, output_loops(node, loops), True)]
        reductions = {node: False} if node.op in REDUCTIONS else {}
        return cls({node: loops}, sizes, touches, {frozenset(sizes): node}, reductions)

    def assigned(self) -> Iterator[tuple[Value, Touch]]:
        for node, loops in self.loops.items():
            if node.op is ops.assign:
                base = reference(node.inputs[0], loops).base
                yield base, next(t for t in self.touches[base] if t.node is node and t.sets)

    def nest(self) -> Nest | None:
        """How to nest the loops, if there is a way."""
        short = frozenset(loop for loop, size in self.sizes.items() if size in _SHORT)
        copies = math.prod(self.sizes[loop] or 0 for loop in short)
        if copies > _MAX_COPIES or copies * len(self.loops) > _MAX_UNROLLED_STEPS:
            short = frozenset()
        rolled = self._nest(frozenset())
        if not short:
            return rolled
        reduces_short = any(short & reduced_loops(n, self.loops[n]) for n in self.reductions)
        if rolled is None or rolled.order[-1] in short or reduces_short:
            return self._nest(short) or rolled
        return rolled

    def _order(self, node: Node) -> list[int]:
        loops = (self.loops[node][axis] for axis in axis_order(node))
        return [loop for loop in loops if loop is not None]

    def _nest(self, unrolled: frozenset[int]) -> Nest | None:
        every = frozenset(self.sizes) - unrolled
        leaders = [node for span, node in self.spans.items() if span >= every]
        if not leaders:
            return None
        order = self._order(max(leaders, key=lambda node: len(loop_set(self.loops[node]))))
        order += sorted(set(self.sizes) - set(order))
        rows = self._rows(unrolled)
        levels = {every, *filter(None, rows)}
        if len(rows) > 1 or not {span - unrolled for span in self.spans} <= levels:
            return None
        for kept in rows:
            if not _leads(kept, [loop for loop in order if loop not in unrolled]):
                order.sort(key=lambda loop: loop not in kept)
        return Nest(order, unrolled) if self._rows_are_in_memory_order(unrolled) else None

    def _rows(self, unrolled: frozenset[int]) -> set[frozenset[int]]:
        """The loops kept by each reduction that needs a sweep of its own."""
        return {
            loop_set(self.loops[node]) - reduced - unrolled
            for node, used in self.reductions.items()
            if used or node.op in ARG_REDUCTIONS
            if (reduced := reduced_loops(node, self.loops[node]) - unrolled)
        }

    def _rows_are_in_memory_order(self, unrolled: frozenset[int]) -> bool:
        """Sweeping columns would miss the cache, and sweeping everything would use one thread."""
        for node, used in self.reductions.items():
            order = [loop for loop in self._order(node) if loop not in unrolled]
            kept = frozenset(order) - reduced_loops(node, self.loops[node])
            if used and len(kept) < len(order) and not (kept and _leads(kept, order)):
                return False
        return True


def _leads(loops: frozenset[int], order: list[int]) -> bool:
    return loops == frozenset(order[: len(loops)])


def merge(first: Group, second: Group, aliasing: Aliasing) -> Group | None:
    """Both groups as one, if that is possible. Nothing else may have to run between them."""
    if len(first.loops) < len(second.loops):
        first, second = second, first
    if len(first.loops) + len(second.loops) > MAX_NODES:
        return None
    if _reads_overwritten(first, second, aliasing) or _reads_overwritten(second, first, aliasing):
        return None
    pairs = [
        (base, one, other)
        for base, touches in second.touches.items()
        for one in first.touches.get(base, ())
        for other in touches
    ]
    renaming: dict[int, int] = {}
    used = set()
    for base, one, other in pairs:
        earlier, later = (one, other) if one.place < other.place else (other, one)
        if earlier.sets and later.node.op is rotate:
            return None
        if earlier.sets:
            # Scalars are converted, and checked, by rules of their own: they stay outside.
            if not base.tensor.ndim or not _link(renaming, other.loops, one.loops):
                return None
            used.add(earlier.node)
    needed = dict(renaming)
    for _, one, other in pairs:
        _link(renaming, other.loops, one.loops)
    for attempt in [renaming] if renaming == needed else [renaming, needed]:
        group = _joined(first, second, attempt, used)
        if group.nest() is not None:
            return group
    return None


def _reads_overwritten(writer: Group, reader: Group, aliasing: Aliasing) -> bool:
    """Whether `reader` uses memory that `writer` has assigned to, under another name."""
    return any(
        base is not target
        and any(touch.place > write.place and base not in touch.node.outputs for touch in touches)
        and aliasing.may_alias(base, target)
        for target, write in writer.assigned()
        for base, touches in reader.touches.items()
    )


def _link(renaming: dict[int, int], sources: Loops, targets: Loops) -> bool:
    """Make each source loop the same as its target, unless `renaming` then stops being 1 to 1."""
    extended = dict(renaming)
    for source, target in zip(sources, targets, strict=True):
        if source is None or target is None:
            if source != target:
                return False
        elif extended.setdefault(source, target) != target:
            return False
    if len(set(extended.values())) < len(extended):
        return False
    renaming.update(extended)
    return True


def _joined(first: Group, second: Group, renaming: dict[int, int], used: set[Node]) -> Group:
    renaming, sizes = dict(renaming), dict(first.sizes)
    for loop, size in second.sizes.items():
        renamed = renaming.setdefault(loop, max(sizes, default=0) + 1)
        if sizes.get(renamed) is None:
            sizes[renamed] = size

    def rename(loops: Loops) -> Loops:
        return tuple(None if loop is None else renaming[loop] for loop in loops)

    touches = dict(first.touches)
    for base, added in second.touches.items():
        moved = [touch._replace(loops=rename(touch.loops)) for touch in added]
        touches[base] = touches.get(base, []) + moved
    spans = dict(first.spans)
    for span, node in second.spans.items():
        span = frozenset(renaming[loop] for loop in span)
        if span not in spans or node.op is ops.assign or node.op is ops.reduce:
            spans[span] = node
    reductions = first.reductions | second.reductions
    return Group(
        first.loops | {node: rename(loops) for node, loops in second.loops.items()},
        sizes,
        touches,
        spans,
        {node: was_used or node in used for node, was_used in reductions.items()},
    )
