"""Sorts arrays and lists into families: values that may share memory, directly or through others.

A cotangent must be kept in the same way for all of a family, so this turns the may-alias relation
into an equivalence. The values that the region captures are taken not to overlap where one of them
is written; whoever asks for the derivative checks that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import OUTSIDE, Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Op, Value
from autograph_runtime.graph.types import ListType, TensorType
from autograph_runtime.passes.differentiate.region import Region, nodes_of
from autograph_runtime.passes.flow import LOOPS, passed_values

LIST_WRITES = (ops.list_append, ops.list_set, ops.list_insert)
LIST_READS: tuple[Op, ...] = (ops.list_get, ops.list_pop)

_FEW_ITEMS = 64


@dataclass(eq=False)
class Family:
    members: list[Value] = field(default_factory=list)
    items: "Family | None" = None
    """Of lists, the family of the arrays or lists in them."""
    writers: list[Node] = field(default_factory=list)
    birth: int = 0
    """No member exists before this time."""
    listed: bool = False
    """A member is an item of a list."""
    travels: bool = False
    """A member passes through a list or the edge of a block, so the run decides which it is."""
    exposed: bool = False
    """A host call can reach a member."""
    lingers: bool = False
    """A loop reads a few items of a member, and may pass it on to the next trip. It then counts as
    mutable, since a cotangent that is a value would cost the whole array on each trip."""


def is_array(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.is_array


def is_list(value: Value) -> bool:
    return isinstance(value.type, ListType)


def is_fresh(value: Value) -> bool:
    """Whether the value is a new array, rather than another name for one."""
    node = value.node
    if node is None or node.blocks or node.op in (ops.constant, ops.undefined, ops.unbox):
        return False
    return is_array(value) and not (node.effects.views or node.effects.reaches_outside)


def is_exact_view(node: Node | None) -> bool:
    """Whether the same op is sure to make a like view, and a writeable one, of a like array."""
    if node is None or not node.inputs or not is_array(node.inputs[0]):
        return False
    if node.op is ops.reshape:
        source = node.inputs[0].tensor
        return source.c_contiguous or sum(size != 1 for size in source.shape) == 1
    return node.op in (ops.view, ops.transpose, ops.real, ops.imag)


def is_sure_view(node: Node | None) -> bool:
    """Like `is_exact_view`, but the view may be read-only."""
    return is_exact_view(node) or (node is not None and node.op is ops.broadcast_to)


def items_of(node: Node) -> tuple[Value, list[Value]] | None:
    """The list that a node works on, and the items that go in or come out."""
    if node.op is ops.list_new:
        return node.output, node.inputs
    if node.op in LIST_WRITES:
        return node.inputs[0], node.inputs[-1:]
    return (node.inputs[0], node.outputs) if node.op in LIST_READS else None


def reads_part(node: Node) -> bool:
    """Whether the node is a subscript that may leave out items of its array."""
    if node.op is ops.view:
        return any(entry not in ("new", ops.Slice()) for entry in node.attrs["index"])
    return node.op in (ops.load, ops.gather)


def _may_be_passed(source: Value, value: Value) -> bool:
    """Whether branches and loops may hand on `source` as `value`."""
    seen, pending = set[Value](), [value]
    while pending and source not in seen:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            pending += dict(passed_values(value.node)).get(value, ()) if value.node else ()
    return source in seen


class Storage:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._families: dict[Value, Family] = {}
        self._last_host_write = -1
        aliasing = Aliasing(Graph("region", Block(region.captured, region.body.nodes)))
        for value in (*region.captured, *region.home):
            if is_array(value) or is_list(value):
                self._families[value] = Family([value])
        for value in self._families:
            for buffer in aliasing.origins(value):
                if buffer.type == value.type or (is_array(buffer) and is_array(value)):
                    self._unite(self._families[value], self._families.get(buffer))
        for node in region.body.walk():
            self._link_items(node)
        for family in set(self._families.values()):
            family.birth = min(map(region.birth, family.members))
            family.exposed = any(aliasing.buffers(m) & aliasing.exposed for m in family.members)
        for node in region.body.walk():
            self._note(node, aliasing)
            if node.op in LOOPS:
                self._note_lingering(node.blocks[0])

    def _unite(self, first: Family, second: Family | None) -> None:
        if second is None:
            return
        first, second = self._current(first), self._current(second)
        if first is second:
            return
        if len(first.members) < len(second.members):
            first, second = second, first
        first.members += second.members
        self._families.update(dict.fromkeys(second.members, first))
        first.items = first.items or second.items
        if first.items:
            self._unite(first.items, second.items)

    def _current(self, family: Family) -> Family:
        return self._families[family.members[0]]

    def _link_items(self, node: Node) -> None:
        holder, items = items_of(node) or (None, [])
        for item in filter(self._families.__contains__, items):
            assert holder is not None
            family = self._families[holder]
            family.items = family.items or self._families[item]
            self._unite(family.items, self._families[item])

    def _note(self, node: Node, aliasing: Aliasing) -> None:
        effects = node.effects
        for family in self._of([value for value, _ in passed_values(node)]):
            family.travels = True
        for family in self._of((items_of(node) or (None, []))[1]):
            family.listed = family.travels = True
        targets = [node.inputs[place] for place in effects.writes]
        if effects.reaches_outside or any(OUTSIDE in aliasing.origins(v) for v in targets):
            self._last_host_write = self._region.time[node]
        if not effects.reaches_outside:
            for family in self._of(targets):
                family.writers.append(node)

    def _note_lingering(self, body: Block) -> None:
        for param, result in zip(reversed(body.params), reversed(body.results[1:]), strict=False):
            if not is_array(param) or 0 < (param.tensor.size or 0) <= _FEW_ITEMS:
                continue
            family = self._families[param]
            parts = self._of([node.inputs[0] for node in body.walk() if reads_part(node)])
            family.lingers |= _may_be_passed(param, result) and family in parts

    def _of(self, values: list[Value]) -> Iterator[Family]:
        return (self._families[value] for value in values if value in self._families)

    def family(self, value: Value) -> Family:
        return self._families[value]

    def __contains__(self, value: Value) -> bool:
        return value in self._families

    def items(self, family: Family) -> Family | None:
        return family.items and self._current(family.items)

    def is_mutable(self, value: Value) -> bool:
        """Whether this is a list, or an array of a family that the region writes or lingers."""
        family = self._families.get(value)
        return family is not None and (is_list(value) or bool(family.writers) or family.lingers)

    def written_by(self, step: Node) -> list[Value]:
        """The inputs that a step without blocks writes. What a host call does is not counted."""
        nodes = set(Block(nodes=nodes_of(step)).walk())
        if len(nodes) == 1:
            effects = step.effects
            return [] if effects.reaches_outside else [step.inputs[at] for at in effects.writes]
        mutable = filter(self.is_mutable, step.inputs)
        return [value for value in mutable if not nodes.isdisjoint(self._families[value].writers)]

    def is_private(self, value: Value, node: Node) -> bool:
        """Whether an array or list in the node's blocks is gone if they do not run to their end."""
        family = self._families[value]
        return family.birth >= self._region.time[node] and not (family.listed or family.exposed)

    def is_changed_by_host(self, family: Family) -> bool:
        return family.exposed and self._last_host_write >= 0

    def is_overwritten(self, value: Value, reader: Node) -> bool:
        """Whether the items that `reader` finds in the value may change afterwards."""
        if value not in self._families:
            return False
        family, time = self._families[value], self._region.time
        last_write = time[family.writers[-1]] if family.writers else -1
        if family.exposed:
            last_write = max(last_write, self._last_host_write)
        # An earlier write comes again on the next trip, unless each trip has arrays of its own.
        outlived = (
            loop
            for loop in self._region.loops_around(reader)
            if family.listed or family.birth <= time[loop]
        )
        return last_write >= time[next(outlived, reader)]

    def acts_as_copy(self, node: Node) -> bool:
        """Whether it makes no difference if the node's outputs are copies or views."""
        block = self._region.block_of[node]
        views = set(filter(self.is_mutable, node.outputs))
        writers = {writer for view in views for writer in self._families[view].writers}
        stale = False
        for later in block.nodes[block.nodes.index(node) + 1 :]:
            inside = list(Block(nodes=[later]).walk())
            writes = not writers.isdisjoint(inside)
            stale |= writes and bool(later.blocks)
            for inner in inside:
                effects = inner.effects
                used = {place for place, value in enumerate(inner.inputs) if value in views}
                if used & {*effects.writes} or (used and stale and effects.reads_items):
                    return False
                passed = (source for _, sources in passed_values(inner) for source in sources)
                leaves = bool(views.intersection(passed)) or bool(used and items_of(inner))
                if leaves:
                    return not any(self.is_overwritten(view, node) for view in views)
                if used & {*effects.views}:
                    views.update(filter(is_array, inner.outputs))
            stale |= writes
        return not any(self.is_overwritten(view, node) for view in views & {*block.results})
