"""Lists: growable blocks of records. A list holds a count on the owner of each of its items."""

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import records
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.lowerings.indexing import checked_index, clamped
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.support.abi import WORD, OwnerKind
from autograph_runtime.backends.native.values import Held, Index, List, add, advance, i64, multiply
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import ListType
from autograph_runtime.ops.lists import element_type


class _Items:
    """A list, with what its type tells."""

    def __init__(self, context: Context, value: Value, held: List | None = None) -> None:
        self._context, self._builder = context, context.builder
        self._memory = context.emitter.memory
        self._list = held or context.list(value)
        self._element = element_type(value)
        self._counts_items = not records.is_inline(self._element)
        self._stride = WORD * records.word_count(self._element)

    def length(self) -> ir.Value:
        return records.load_field(self._builder, self._list.owner, "length")

    def resize(self, length: ir.Value) -> None:
        records.store_field(self._builder, length, self._list.owner, "length")

    def reserve(self, length: ir.Value) -> None:
        builder, owner = self._builder, self._list.owner
        capacity = records.load_field(builder, owner, "capacity")
        with builder.if_then(builder.icmp_signed(">", length, capacity), likely=False):
            grown = self._context.emitter.support.call("grow_list", owner, length)
            self._context.require_memory(grown)

    def get(self, index: Index) -> Held:
        return records.load(self._builder, self._record(index), self._element)

    def put(self, index: Index, item: Held) -> None:
        records.store(self._builder, item, self._record(index), self._element)
        self.retain(item)

    def retain(self, item: Held) -> None:
        if self._counts_items:
            self._memory.retain(item)

    def release(self, item: Held) -> None:
        if self._counts_items:
            self._memory.release(item)

    def shift(self, start: ir.Value, stop: ir.Value, places: int) -> None:
        """Move the records from `start` to `stop`."""
        builder, source = self._builder, self._record(start)
        byte_count = multiply(builder, builder.sub(stop, start), self._stride)
        self._memory.move_bytes(advance(builder, source, places * self._stride), source, byte_count)

    def _record(self, index: Index) -> ir.Value:
        return records.list_record(self._builder, self._list, self._element, index)


def _item(context: Context, value: Value) -> Held:
    return context.emitter.passed(value, context.node)


@lowers(ops.list_new)
def _new(context: Context, node: Node) -> None:
    type_ = node.output.type
    assert isinstance(type_, ListType)
    if not context.emitter.lifetimes.has_native_form(type_):
        raise Decline("the list belongs to Python")
    helds = [_item(context, value) for value in node.inputs]
    kind = OwnerKind.LIST if records.is_inline(type_.element) else OwnerKind.LIST_OF_OWNERS
    stride = WORD * records.word_count(type_.element)
    made = List(context.emitter.support.call("new_list", i64(kind.value), i64(stride)))
    context.require_memory(made.owner)
    if helds:
        items = _Items(context, node.output, made)
        items.reserve(i64(len(helds)))
        for index, held in enumerate(helds):
            items.put(index, held)
        items.resize(i64(len(helds)))
    context.bind(node.output, made)


@lowers(ops.list_length)
def _length(context: Context, node: Node) -> None:
    context.bind(node.output, context.list_length(node.inputs[0]))


@lowers(ops.list_append)
def _append(context: Context, node: Node) -> None:
    items, item = _Items(context, node.inputs[0]), _item(context, node.inputs[1])
    length = items.length()
    longer = add(context.builder, length, 1)
    items.reserve(longer)
    items.put(length, item)
    items.resize(longer)


@lowers(ops.list_get)
def _get(context: Context, node: Node) -> None:
    items = _Items(context, node.inputs[0])
    item = items.get(checked_index(context, node.inputs[1], items.length()))
    items.retain(item)
    context.bind(node.output, item)


@lowers(ops.list_pop)
def _pop(context: Context, node: Node) -> None:
    items = _Items(context, node.inputs[0])
    length = items.length()
    index = checked_index(context, node.inputs[1], length)
    context.bind(node.output, items.get(index))
    if node.inputs[1].constant != -1:
        items.shift(add(context.builder, index, 1), length, -1)
    items.resize(add(context.builder, length, -1))


@lowers(ops.list_set)
def _set(context: Context, node: Node) -> None:
    items, item = _Items(context, node.inputs[0]), _item(context, node.inputs[2])
    index = checked_index(context, node.inputs[1], items.length())
    replaced = items.get(index)
    items.put(index, item)
    items.release(replaced)


@lowers(ops.list_insert)
def _insert(context: Context, node: Node) -> None:
    builder, items = context.builder, _Items(context, node.inputs[0])
    place, item = _item(context, node.inputs[1]), _item(context, node.inputs[2])
    length = items.length()
    longer = add(builder, length, 1)
    items.reserve(longer)
    index = clamped(builder, place, length, i64(0), length)
    items.shift(index, length, 1)
    items.put(index, item)
    items.resize(longer)
