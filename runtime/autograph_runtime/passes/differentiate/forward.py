"""What the forward sweep must do for the sake of the reverse one.

The reverse sweep is built first, and asks for what it needs: a copy of an array that will be
overwritten, a value kept on a tape, a count of trips. The region changes only at `commit`.

A *shadow* holds the cotangent of an array or list. Where the run decides which array a value names,
the forward sweep makes its shadow too, and passes it along the same way.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import BOOL, INT, ListType, TensorType, Type, scalar_type
from autograph_runtime.passes.differentiate import placeholders
from autograph_runtime.passes.differentiate.idioms import repeat
from autograph_runtime.passes.differentiate.region import Region, nodes_of
from autograph_runtime.passes.differentiate.registry import refusal
from autograph_runtime.passes.differentiate.storage import (
    LIST_READS,
    Storage,
    is_array,
    is_exact_view,
)
from autograph_runtime.passes.differentiate.terms import Term, appending_to, lift, zeros
from autograph_runtime.passes.flow import LOOPS


def shadow_type(type_: Type) -> Type:
    if isinstance(type_, ListType):
        return ListType(shadow_type(type_.element))
    assert isinstance(type_, TensorType)
    dtype = type_.dtype.newbyteorder("=")
    return replace(type_, dtype=dtype, writeable=True) if type_.is_array else scalar_type(dtype)


def zeros_like(term: Term) -> Term:
    """An array is laid out like the term, so that what reshapes one in place does the other."""
    if term.type.is_array:
        return zeros(term.builder, term.dtype, term.shape, term.type.order)
    return Term(term.builder, lift(term.builder, term.dtype.type(0)))


class Forward:
    def __init__(self, region: Region, storage: Storage, builder: Builder) -> None:
        self.region, self._storage, self.builder = region, storage, builder
        self._before: defaultdict[Node, Block] = defaultdict(Block)
        self._after: defaultdict[Node, Block] = defaultdict(Block)
        self._starts: defaultdict[Block, Block] = defaultdict(Block)
        """The nodes that each block is to begin with, and its further parameters."""
        self._ends: defaultdict[Block, Block] = defaultdict(Block)
        """The nodes that each block is to end with, and its further results."""
        self._passed: defaultdict[Node, list[tuple[Value, list[Value]]]] = defaultdict(list)
        """Further outputs of a loop or branch, with the initial value and each block's result."""
        self._additions: dict[Node, Block] = {}
        """Which of those each added node is in."""
        self._shadows: dict[Value, Value] = {}
        self.home = dict(region.home)
        """Like the region's, with the values added here."""

    @contextmanager
    def _adding(self, addition: Block, home: Block) -> Iterator[None]:
        start, errstate = len(addition.nodes), self.builder.errstate
        self.builder.errstate = ()
        with appending_to(self.builder, addition):
            yield
        self.builder.errstate = errstate
        for node in addition.nodes[start:]:
            self.home.update(dict.fromkeys(node.outputs, home))
            self._additions[node] = addition

    @contextmanager
    def before(self, step: Node) -> Iterator[None]:
        with self._adding(self._before[nodes_of(step)[0]], self.region.block_of[step]):
            yield

    @contextmanager
    def after(self, step: Node) -> Iterator[None]:
        with self._adding(self._after[nodes_of(step)[-1]], self.region.block_of[step]):
            yield

    @contextmanager
    def once_defined(self, value: Value) -> Iterator[None]:
        home = self.home.get(value, self.region.body)
        node = value.node if value in self.home else None
        if node is None:
            addition = self._starts[home]
        else:
            addition = self._additions.get(node) or self._after[node]
        with self._adding(addition, home):
            yield

    @contextmanager
    def ending(self, block: Block) -> Iterator[None]:
        with self._adding(self._ends[block], block):
            yield

    def term(self, value: Value) -> Term:
        return Term(self.builder, value)

    def new_tape(self, element: Type) -> Value:
        body = self.region.body
        with self._adding(self._starts[body], body):
            return self.builder.value(ops.list_new, element=element)

    def _pass_out(self, node: Node, type_: Type) -> tuple[Value, list[Value]]:
        """Give a loop or branch another output. The caller fills in where it comes from."""
        output = Value(type_, node)
        self.home[output] = self.region.block_of[node]
        self._passed[node].append((output, []))
        return self._passed[node][-1]

    def _carry(self, loop: Node, type_: Type) -> tuple[Value, Value, list[Value]]:
        (body,) = loop.blocks
        param = Value(type_)
        self.home[param] = body
        self._starts[body].params.append(param)
        return param, *self._pass_out(loop, type_)

    def trips(self, loop: Node) -> Value:
        count, output, sources = self._carry(loop, INT)
        with self.before(loop):
            sources.append(lift(self.builder, 0))
        with self.ending(loop.blocks[0]):
            sources.append((self.term(count) + 1).value)
        return output

    def ran_first_block(self, node: Node) -> Value:
        output, sources = self._pass_out(node, BOOL)
        with self.before(node):
            sources += [lift(self.builder, True), lift(self.builder, False)]
        return output

    def shadow(self, value: Value) -> Value:
        if value not in self._shadows:
            node = value.node or self.region.owner.get(self.home.get(value, self.region.body))
            if value not in self.home or node is None:
                self._shadows[value] = self._shadow_of_captured(value)
            elif node.op in LOOPS:
                self._shadow_through_loop(node, value)
            elif node.blocks:
                self._shadows[value], sources = self._pass_out(node, shadow_type(value.type))
                place = node.outputs.index(value)
                sources += [self.shadow(block.results[place]) for block in node.blocks]
            else:
                self._shadows[value] = self._shadow_of_output(node, value)
        return self._shadows[value]

    def _shadow_of_captured(self, value: Value) -> Value:
        if not isinstance(value.type, ListType):
            with self.once_defined(value):
                return zeros_like(self.term(value)).value
        held = self._storage.items(self._storage.family(value))
        if held is not None and (held.writers or isinstance(value.type.element, ListType)):
            raise refusal(
                held.writers[0] if held.writers else self.region.body.nodes[0],
                "the gradient cannot follow changes to the items of a list built outside it.",
                "Copy the items first.",
            )
        with self.once_defined(value):
            items = self.term(value)
            shadows = items.emit(ops.list_new, element=shadow_type(value.type.element))

            def add_zero(place: Term) -> None:
                zero = zeros_like(items.emit(ops.list_get, items, place))
                items.perform(ops.list_append, shadows, zero)

            repeat(self.builder, (0, items.emit(ops.list_length, items), 1), add_zero)
        return shadows.value

    def _shadow_through_loop(self, loop: Node, value: Value) -> None:
        (body,) = loop.blocks
        values = loop.outputs if value.node else body.params
        place = values.index(value) - len(values)
        param, output, sources = self._carry(loop, shadow_type(body.params[place].type))
        self._shadows[body.params[place]], self._shadows[loop.outputs[place]] = param, output
        sources += [self.shadow(loop.inputs[place]), self.shadow(body.results[place])]

    def _shadow_of_output(self, node: Node, value: Value) -> Value:
        builder = self.builder
        if is_exact_view(node) or node.op in LIST_READS:
            holder = self.shadow(node.inputs[0])
            with self.after(node):
                return builder.value(node.op, holder, *node.inputs[1:], **node.attrs)
        if node.op is ops.list_new:
            element = shadow_type(node.attrs["element"])
            items = [self.item_shadow(node, item) for item in node.inputs]
            with self.after(node):
                return builder.value(ops.list_new, *items, element=element)
        with self.after(node):
            if node.op is ops.undefined:
                return builder.value(ops.undefined, type=shadow_type(value.type))
            if is_array(value):
                return zeros_like(self.term(value)).value
        raise refusal(
            node,
            f"the gradient passes through a list that `{node.op.name}` makes.",
            "Build the list in a loop, inside the function that is differentiated.",
        )

    def item_shadow(self, node: Node, item: Value) -> Value:
        """What a shadow list gets, where `node` gives its list this item."""
        if self._storage.is_mutable(item):
            return self.shadow(item)
        with self.before(node):
            return zeros_like(self.term(item)).value

    def fill_placeholders(self) -> None:
        """A zero cotangent needs the sizes of its array, so a placeholder must have some.

        So must one that stands for an array which is watched while Python runs.
        """
        for node in filter(placeholders.is_placeholder, self.region.body.walk()):
            value = node.output
            is_watched = value in self._storage and self._storage.family(value).exposed
            if is_watched or not value.tensor.is_static:
                with self.before(node):
                    placeholders.fill(self.builder, node)

    def commit(self, block: Block) -> None:
        nodes = list(self._starts[block].nodes)
        for node in block.nodes:
            for nested in node.blocks:
                self.commit(nested)
            for output, sources in self._passed[node]:
                node.outputs.append(output)
                lists = [node.inputs] * (node.op in LOOPS) + [b.results for b in node.blocks]
                for values, source in zip(lists, sources, strict=True):
                    values.append(source)
            nodes += [*self._before[node].nodes, node, *self._after[node].nodes]
        block.params += self._starts[block].params
        block.nodes = nodes + self._ends[block].nodes
