"""The walk that tracks the contents of every array and list that may be written."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from autograph_runtime import ops
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Position, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.types import TensorType, covers
from autograph_runtime.ops.updating import updating
from autograph_runtime.passes.flow import LOOPS, control_counts, makes_trips
from autograph_runtime.passes.functionalize.memory import Memory


@dataclass
class _Trips:
    """What any number of trips of a loop may have done. It only grows, so nests settle quickly."""

    memory: Memory = field(default_factory=Memory)
    written: list[Value] = field(default_factory=list)


class Functionalizer(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._aliasing = Aliasing(graph)
        self._graph = graph
        self._memory = Memory()
        self._views: set[Value] = set()
        self._trips: defaultdict[Node, _Trips] = defaultdict(_Trips)

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        self._add_roots(block.params, arguments)
        super().inline(block, arguments)
        return [self._read(result) for result in block.results]

    def changed_inputs(self, old: Sequence[Value], new: Sequence[Value]) -> dict[int, Value]:
        """The last contents of the inputs that were written, by place."""
        last = [self._read(param) for param in old]
        return {place: value for place, value in enumerate(last) if value is not new[place]}

    def rewrite(self, node: Node) -> Sequence[Value]:
        effects = node.effects
        if node.op is ops.cond:
            return self._cond(node)
        if node.op in LOOPS:
            return self._loop(node)
        if node.blocks or effects.reaches_outside or self._lets_memory_out(node):
            raise _refusal(
                node.position,
                "this needs Python while the graph runs, so it cannot be made pure.",
                "Move it out of the decorated function.",
            )
        if node.op is ops.constant:
            outputs = self.copy(node)
        elif self._is_sure_view(node):
            self._views.add(node.output)
            return [self._view_again(node)]
        else:
            read = self._read if effects.reads_items else self._current
            outputs = self._plain(node, [read(value) for value in node.inputs])
        self._add_roots(node.outputs, outputs)
        for output in filter(self._aliasing.is_written, node.outputs):
            self._share(output, [node.inputs[place] for place in effects.views])
        if effects.keeps and not effects.io:
            self._share(node.inputs[0], [node.inputs[place] for place in effects.keeps])
        return outputs

    def _lets_memory_out(self, node: Node) -> bool:
        if not node.effects.io or node.op is ops.raise_:
            return False
        return any(self._aliasing.is_written(node.inputs[place]) for place in node.effects.keeps)

    def _add_roots(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for root, contents in zip(old, new, strict=True):
            if self._aliasing.is_written(root):
                self._memory.contents[root] = contents

    def _share(self, holder: Value, held: Sequence[Value]) -> None:
        for value in filter(self._aliasing.is_written, held):
            self._memory.share(self._root(holder), self._memory.near(self._root(value)))

    def _is_sure_view(self, node: Node) -> bool:
        """Whether a reshape copies depends on the strides, which only a contiguous type tells."""
        is_view = node.op in (ops.view, ops.transpose, ops.broadcast_to) or (
            node.op is ops.reshape and node.inputs[0].tensor.c_contiguous
        )
        return is_view and self._aliasing.is_written(node.inputs[0])

    def _root(self, value: Value) -> Value:
        while value in self._views and value.node is not None:
            value = value.node.inputs[0]
        return value

    def _current(self, value: Value) -> Value:
        """The new value for an old one, as of the writes so far. Only its shape is sure."""
        if value in self._views and value.node is not None:
            return self._view_again(value.node)
        return self._memory.contents.get(value) or self.replacements[value]

    def _view_again(self, view: Node) -> Value:
        inputs = [self._current(view.inputs[0]), *self.lookup(view.inputs[1:])]
        return self.builder.value(view.op, *inputs, **view.attrs)

    def _read(self, value: Value) -> Value:
        root = self._root(value)
        if writer := self._memory.stale.get(root):
            name = f"`{root.name}`" if root.name else "another array that is used later"
            raise _refusal(
                writer.position,
                f"only the run can tell whether this write changes {name}.",
                "Give the written array memory of its own with .copy().",
            )
        return self._current(value)

    def _plain(self, node: Node, inputs: list[Value]) -> list[Value]:
        written = [node.inputs[place] for place in node.effects.writes]
        for target in written:
            if isinstance(target.type, TensorType) and not target.type.writeable:
                raise _refusal(
                    node.position, "this writes to a read-only array.", "Write to a copy of it."
                )
        if node.op is ops.assign and _replaces(*inputs):
            outputs = inputs[1:]
        else:
            op = updating(node.op) if written else node.op
            outputs = self.builder.node(op, inputs, **node.attrs).outputs
        for target, contents in zip(written, outputs[len(node.outputs) :], strict=True):
            self._write(target, contents, node)
        return outputs[: len(node.outputs)]

    def _write(self, target: Value, contents: Value, writer: Node) -> None:
        while target in self._views and target.node is not None:
            contents = self._viewed_array(target.node, contents)
            target = target.node.inputs[0]
        if not self._graph.disjoint_inputs and target in self._graph.body.params:
            raise _refusal(
                writer.position,
                f"this writes to `{target.name}`, in a call whose arrays overlap.",
                "Pass arrays that share no memory.",
            )
        self._memory.write(target, contents, writer)

    def _viewed_array(self, view: Node, contents: Value) -> Value:
        """The array that `view` looks into, after the view has been given new contents."""
        if view.op is ops.transpose:
            axes = view.attrs["axes"]
            back = tuple(axes.index(axis) for axis in range(len(axes)))
            return self.builder.value(ops.transpose, contents, axes=back)
        array = self._current(view.inputs[0])
        if view.op is ops.view:
            operands = self.lookup(view.inputs[1:])
            return self.builder.value(
                updating(ops.scatter), array, contents, *operands, index=view.attrs["index"]
            )
        sizes = [
            self.builder.value(ops.size, array, axis=axis) if size is None else self.constant(size)
            for axis, size in enumerate(array.tensor.shape)
        ]
        return self.builder.value(ops.reshape, contents, *sizes)

    def _handed_on(
        self, targets: Sequence[Value], sources: Sequence[Value], outer: Memory
    ) -> Memory:
        pairs = zip(targets, sources, strict=True)
        roots = {new: self._root(old) for new, old in pairs if self._aliasing.is_written(old)}
        return self._memory.handed_on(roots, outer.contents)

    def _cond(self, node: Node) -> list[Value]:
        before, after = self._memory, Memory(dict(self._memory.contents))
        blocks, ends = [], []
        for block in node.blocks:
            self._memory = before.copy()
            blocks.append(self.block(block))
            ends.append(self._memory)
            after.admit(self._handed_on(node.outputs, block.results, before))
        written = _written(before, ends)
        for block, end in zip(blocks, ends, strict=True):
            block.results += [end.contents[root] for root in written]
        new = self.builder.node(ops.cond, self.lookup(node.inputs), blocks)
        return self._leave(node, new, after, written)

    def _loop(self, node: Node) -> list[Value]:
        (body,) = node.blocks
        controls, counters = control_counts(node)
        variables, initial = body.params[counters:], node.inputs[controls:]
        inputs = [self._read(value) for value in node.inputs]
        before, trips = self._memory, self._trips[node]
        trips.memory.admit(self._handed_on(variables, initial, before))
        after = Memory(dict(before.contents))
        if not makes_trips(node.op, node.inputs[:controls]):
            after.admit(self._handed_on(node.outputs, initial, before))

        settled = False
        while not settled:
            states = [Value(root.type, name=root.name) for root in trips.written]
            carried = dict(zip(trips.written, states, strict=True))
            start = replace(trips.memory, contents=before.contents | carried)
            self._memory = start.copy()
            new_body = self.block(body)
            more = [root for root in _written(start, [self._memory]) if root not in carried]
            trips.written += more
            news = trips.memory.admit(self._handed_on(variables, body.results[1:], before))
            settled = not more and not news

        new_body.params += states
        new_body.results += [self._memory.contents[root] for root in trips.written]
        inputs += [before.contents[root] for root in trips.written]
        after.admit(self._handed_on(node.outputs, body.results[1:], before))
        new = self.builder.node(node.op, inputs, [new_body])
        return self._leave(node, new, after, trips.written)

    def _leave(self, old: Node, new: Node, after: Memory, written: Sequence[Value]) -> list[Value]:
        count = len(old.outputs)
        self._memory = after
        self._add_roots([*old.outputs, *written], new.outputs)
        return new.outputs[:count]


def _written(start: Memory, ends: Sequence[Memory]) -> list[Value]:
    return [
        root
        for root, contents in start.contents.items()
        if any(end.contents[root] is not contents for end in ends)
    ]


def _replaces(target: Value, source: Value) -> bool:
    """Whether `target[...] = source` leaves nothing to broadcast, cast or lay out."""
    return target.tensor.is_static and covers(target.type, source.type)


def _refusal(position: Position, problem: str, remedy: str) -> StagingError:
    return StagingError.at(position.filename, position.line, problem, remedy, position.columns)
