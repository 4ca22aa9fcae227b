"""Divides a block into groups and other nodes, in an order that keeps every dependency.

First come the merges that can spare an array. Only then do the groups share a loop that merely use
the same stored array: merged earlier, they could force another one to be stored.
"""

import functools
import heapq
from collections import deque
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.dependencies import dependencies, used_values
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.ops.fused import check_shapes
from autograph_runtime.passes.fuse.groups import Group, merge
from autograph_runtime.passes.fuse.iteration import (
    ARG_REDUCTIONS,
    Fusable,
    base_of,
    is_order_sensitive,
    likely_order,
    source_axes,
)
from autograph_runtime.passes.fuse.layouts import is_open

_WINDOW = 64
"""How many steps back a partner may be. It keeps the search for cycles short."""


@dataclass(eq=False)
class Step:
    """A group, or else one node that is in none."""

    node: Node
    group: Group | None
    place: int
    """That of its last node."""
    before: set["Step"] = field(default_factory=set)
    after: set["Step"] = field(default_factory=set)
    merged_into: "Step | None" = None

    def current(self) -> "Step":
        step = self
        while step.merged_into:
            step = step.merged_into
        return step


Affinity: TypeAlias = Callable[[Group, Group], bool]


def partition(block: Block, aliasing: Aliasing, fusable: Fusable) -> list[Step]:
    members, stored = _members(block, fusable)
    steps = _steps(block, aliasing, members.__contains__)
    for affinity in (functools.partial(_feeds, stored), _are_siblings):
        steps = _in_order(_merge_all(steps, affinity, aliasing))
    return steps


def _members(block: Block, fusable: Fusable) -> tuple[set[Node], set[Value]]:
    """The nodes that go into groups, and the values that are stored however those are merged."""
    members: set[Node] = set()
    stored = set(map(base_of, block.results))
    for node in reversed(block.nodes):
        if fusable(node) and _can_lay_out(node, stored):
            members.add(node)
        elif source_axes(node) is None:
            stored.update(map(base_of, used_values(node)))
    return members, stored


def _can_lay_out(node: Node, stored: Set[Value]) -> bool:
    """Only NumPy can make or write to an array for whose order there is not even a guess."""
    if node.op is ops.assign:
        return likely_order(node) is not None
    is_guessed = "guess" in node.attrs and all(node.attrs["guess"].outputs)
    return is_guessed or not any(is_open(output) for output in node.outputs if output in stored)


def _steps(block: Block, aliasing: Aliasing, fusable: Fusable) -> list[Step]:
    edges = dependencies(block, aliasing)
    steps: dict[Node, Step] = {}
    last_check: list[Node] = []
    for place, node in enumerate(block.nodes):
        if node.op is check_shapes:
            last_check = [node]
        elif node.attrs.get("shapes_checked"):
            edges[node] += last_check
        step = steps[node] = Step(node, Group.of(node, place) if fusable(node) else None, place)
        for earlier in edges[node]:
            # A group makes its own copy of the views that it sees through.
            seen_through = step.group and source_axes(earlier) is not None
            source = base_of(earlier.output).node if seen_through else earlier
            if source in steps:
                step.before.add(steps[source])
    return list(steps.values())


def _feeds(stored: Set[Value], first: Group, second: Group) -> bool:
    """Whether one of the groups makes or assigns a value that the other uses, `stored` aside."""
    return any(
        touch.sets
        for base in first.touches.keys() & second.touches.keys()
        if base not in stored
        for touch in first.touches[base] + second.touches[base]
    )


def _are_siblings(first: Group, second: Group) -> bool:
    reductions = [*first.reductions, *second.reductions]
    if any(node.op in ARG_REDUCTIONS or is_order_sensitive(node) for node in reductions):
        # These may need a loop order, or a single thread, that the other group would suffer from.
        return _feeds(frozenset(), first, second)
    shared = first.touches.keys() & second.touches.keys()
    return any(base.tensor.ndim for base in shared)


def _merge_all(steps: Sequence[Step], affinity: Affinity, aliasing: Aliasing) -> list[Step]:
    """Takes the steps in order, so that `after` holds only those seen so far."""
    for step in steps:
        step.after = set()
    recent: deque[Step] = deque(maxlen=_WINDOW)
    for step in steps:
        step.before = {earlier.current() for earlier in step.before}
        for earlier in step.before:
            earlier.after.add(step)
        if step.group is None:
            continue
        for other in reversed(list(recent)):
            if _try_to_absorb(step, other, affinity, aliasing):
                recent.remove(other)
        recent.append(step)
    return [step for step in steps if step.merged_into is None]


def _try_to_absorb(step: Step, other: Step, affinity: Affinity, aliasing: Aliasing) -> bool:
    assert step.group and other.group
    if not affinity(other.group, step.group):
        return False
    if _reaches_indirectly(other, step) or _reaches_indirectly(step, other):
        return False
    group = merge(other.group, step.group, aliasing)
    if group is None:
        return False
    step.group, step.place, other.merged_into = group, max(step.place, other.place), step
    other.group = None
    for earlier in other.before:
        earlier.after.remove(other)
        earlier.after.add(step)
    for later in other.after:
        later.before.remove(other)
        later.before.add(step)
    step.before = (step.before | other.before) - {step, other}
    step.after = (step.after | other.after) - {step, other}
    return True


def _reaches_indirectly(source: Step, target: Step) -> bool:
    seen = source.after - {target}
    pending = list(seen)
    while pending:
        found = pending.pop().after - seen
        if target in found:
            return True
        seen |= found
        pending += found
    return False


def _in_order(steps: Iterable[Step]) -> list[Step]:
    """As near to the original order as the dependencies allow."""
    waiting = {step: len(step.before) for step in steps}
    ready = sorted((step.place, step) for step, count in waiting.items() if not count)
    ordered = []
    while ready:
        _, step = heapq.heappop(ready)
        ordered.append(step)
        for later in step.after:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, (later.place, later))
    return ordered
