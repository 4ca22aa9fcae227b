"""Which memory each value may name, and each node may read or write.

A buffer is named by the value that brings it in: a graph input or the output that allocates it.
One name covers every trip of a loop, so sharing a buffer means "may overlap" and nothing more. Two
values can overlap only if their sets of buffers meet. A list is a buffer too, apart from its items.
Every object is taken to reach all that the outside world can.

The tables describe the graph as it was analysed: a pass that adds values analyses again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Effects, Node, Value
from autograph_runtime.graph.types import OBJECT, ListType, ObjectType, TensorType

Buffer: TypeAlias = Value
Buffers: TypeAlias = frozenset[Buffer]

NONE: Buffers = frozenset()
OUTSIDE: Buffer = Value(OBJECT, name="outside")
"""The state of the outside world, and memory that is neither an input nor allocated here."""


@dataclass(frozen=True, slots=True)
class Access:
    """What a node does, together with the nodes in its blocks."""

    reads: Buffers = NONE
    writes: Buffers = NONE
    may_raise: bool = False
    io: bool = False


def _union(sets: Iterable[Buffers]) -> Buffers:
    distinct = [buffers for buffers in dict.fromkeys(sets) if buffers]
    return distinct[0] if len(distinct) == 1 else NONE.union(*distinct)


def _merged(accesses: Sequence[Access]) -> Access:
    return Access(
        _union(access.reads for access in accesses),
        _union(access.writes for access in accesses),
        any(access.may_raise for access in accesses),
        any(access.io for access in accesses),
    )


def _names_memory(value: Value) -> bool:
    return not isinstance(value.type, TensorType) or value.type.is_array


class _Flow:
    """Where references go, as if the inputs were distinct and `OUTSIDE` overlapped nothing."""

    def __init__(self, body: Block) -> None:
        self.effects: dict[Node, Effects] = {node: node.effects for node in body.walk()}
        self.buffers: dict[Value, Buffers] = {}
        self.items: dict[Buffer, Buffers] = {}
        """What each list holds. Under `OUTSIDE`, what the outside world holds."""
        for param in body.params:
            self._add(param, frozenset([param]))
            self._keep([OUTSIDE], self.of(param))
            if isinstance(param.type, ListType):
                self._keep([param], frozenset([OUTSIDE]))
        self._changed = True
        while self._changed:
            self._changed = False
            self._block(body)

    def of(self, value: Value) -> Buffers:
        return self.buffers.get(value, NONE)

    def with_items(self, buffers: Buffers) -> Buffers:
        """`buffers`, and whatever the lists among them hold, at any depth."""
        found, latest = buffers, buffers
        while latest:
            lists = (buffer for buffer in latest if buffer in self.items and buffer is not OUTSIDE)
            latest = _union(self.items[buffer] for buffer in lists) - found
            found = _union([found, latest])
        return found

    def _add(self, value: Value, buffers: Buffers) -> None:
        if isinstance(value.type, ObjectType):
            buffers = buffers | {OUTSIDE}
        if _names_memory(value) and not buffers <= self.of(value):
            self.buffers[value] = _union([self.of(value), buffers])
            self._changed = True

    def _keep(self, holders: Iterable[Buffer], buffers: Buffers) -> None:
        for holder in holders:
            held = self.items.get(holder, NONE)
            if not buffers <= held:
                self.items[holder] = held | buffers
                self._changed = True

    def _move(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """Loops list their carried values last, so this pairs from the end."""
        for target, source in zip(reversed(targets), reversed(sources), strict=False):
            self._add(target, self.of(source))

    def _block(self, block: Block) -> None:
        for node in block.nodes:
            if node.blocks:
                self._control(node)
            else:
                self._plain(node, self.effects[node])

    def _control(self, node: Node) -> None:
        for block in node.blocks:
            if node.op.name == "try":
                for exception in block.params:
                    self._add(exception, NONE)
            else:
                self._move(block.params, node.inputs)
            self._block(block)
            if node.op.name in ("for", "while"):
                self._move(block.params, block.results)
                self._move(node.outputs, block.params)
            else:
                self._move(node.outputs, block.results)

    def _plain(self, node: Node, effects: Effects) -> None:
        if effects.keeps:
            holders = [OUTSIDE] if effects.io else self.of(node.inputs[0])
            self._keep(holders, _union(self.of(node.inputs[place]) for place in effects.keeps))
        for output in filter(_names_memory, node.outputs):
            viewed = _union(self.of(node.inputs[place]) for place in effects.views)
            own = frozenset([output])
            if effects.reaches_outside:
                own |= {OUTSIDE}
            if effects.reads_items or not effects.views:
                self._add(output, own | self._fitting(output, self.with_items(viewed)))
            elif isinstance(output.type, ListType):
                self._add(output, own)
                self._keep(own, viewed)
            else:
                self._add(output, viewed)

    @staticmethod
    def _fitting(value: Value, buffers: Buffers) -> Buffers:
        """An array is never the list that it came out of."""
        if not isinstance(value.type, TensorType):
            return buffers
        return frozenset(buffer for buffer in buffers if not isinstance(buffer.type, ListType))

    def written_inputs(self, body: Block) -> set[int]:
        written = _union(
            self.of(node.inputs[place])
            for node, effects in self.effects.items()
            for place in effects.writes
        )
        return {
            place
            for place, param in enumerate(body.params)
            if param in written and not isinstance(param.type, ObjectType)
        }


def written_inputs(graph: Graph) -> set[int]:
    """The places of the array inputs that the graph may write, taking them to be distinct."""
    return _Flow(graph.body).written_inputs(graph.body)


class Aliasing:
    """The may-alias analysis of one graph."""

    def __init__(self, graph: Graph) -> None:
        self._flow = flow = _Flow(graph.body)
        self.exposed: Buffers = flow.with_items(flow.items.get(OUTSIDE, NONE)) | {OUTSIDE}
        """What the outside world can reach while the graph runs."""
        promised = flow.written_inputs(graph.body) if graph.disjoint_inputs else set()
        self._overlapping: Buffers = frozenset(
            param
            for place, param in enumerate(graph.body.params)
            if place not in promised and isinstance(param.type, TensorType)
        )
        self._widened: dict[Buffers, Buffers] = {}
        self._accesses: dict[Node, Access] = {}
        self._written_in_try: set[Buffer] = set()
        self.written: Buffers = self.block_access(graph.body).writes
        """What any node may write, after its allocation."""
        self.escaping: Buffers = _union([self.exposed, *map(self.reachable, graph.body.results)])
        """What may outlive the call."""
        self.observable: Buffers = self.exposed | self._written_in_try
        """What someone may still look at after an exception."""

    def buffers(self, value: Value) -> Buffers:
        """The memory that a value may name. Scalars and numbers name none."""
        return self._widen(self._flow.of(value))

    def origins(self, value: Value) -> Buffers:
        """Like `buffers`, as if no two inputs overlapped and `OUTSIDE` overlapped nothing."""
        return self._flow.of(value)

    def reachable(self, value: Value) -> Buffers:
        """Like `buffers`, with the items of lists."""
        return self._widen(self._flow.with_items(self._flow.of(value)))

    def may_alias(self, first: Value, second: Value) -> bool:
        return not self.buffers(first).isdisjoint(self.buffers(second))

    def is_written(self, value: Value) -> bool:
        """Whether the contents of a value may ever change."""
        return not self.reachable(value).isdisjoint(self.written)

    def escapes(self, value: Value) -> bool:
        return not self.buffers(value).isdisjoint(self.escaping)

    def access(self, node: Node) -> Access:
        if node not in self._accesses:
            self._accesses[node] = self._control(node) if node.blocks else self._plain(node)
        return self._accesses[node]

    def block_access(self, block: Block) -> Access:
        return _merged([self.access(node) for node in block.nodes])

    def _widen(self, buffers: Buffers) -> Buffers:
        if buffers not in self._widened:
            wider = buffers
            if OUTSIDE in buffers:
                wider = buffers | self.exposed
            elif not buffers.isdisjoint(self._overlapping):
                wider = buffers | self._overlapping
            self._widened[buffers] = wider
        return self._widened[buffers]

    def _control(self, node: Node) -> Access:
        inside = [self.block_access(block) for block in node.blocks]
        if node.op.name == "try":
            self._written_in_try |= inside[0].writes
        return _merged([Access(may_raise=self._flow.effects[node].may_raise), *inside])

    def _plain(self, node: Node) -> Access:
        effects = self._flow.effects[node]
        reads = [self.reachable(value) for value in node.inputs] if effects.reads_items else []
        writes = [self.buffers(node.inputs[place]) for place in effects.writes]
        if effects.io:
            writes.append(frozenset([OUTSIDE]))
        if effects.reaches_outside:
            reads.append(self.exposed)
            writes.append(self.exposed)
        traps = any(setting != "ignore" for _, setting in node.errstate)
        return Access(_union(reads), _union(writes), effects.may_raise or traps, effects.io)
