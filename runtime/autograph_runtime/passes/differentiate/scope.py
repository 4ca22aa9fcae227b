"""The reverse of one block: the forward values that it can use, and the cotangents that it has.

The cotangent of a value that never changes is an ordinary value, so it fuses like any other. It
gets a *buffer* only for what is added item by item, or from a nested block. The cotangent of a
mutable value lives in its buffer alone. The buffer of a view is that view of its base's buffer.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import TensorType
from autograph_runtime.passes.differentiate import tapes
from autograph_runtime.passes.differentiate.activity import Activity
from autograph_runtime.passes.differentiate.broadcasting import itemwise, unstretched
from autograph_runtime.passes.differentiate.forward import Forward, zeros_like
from autograph_runtime.passes.differentiate.region import Region
from autograph_runtime.passes.differentiate.storage import (
    LIST_READS,
    Family,
    Storage,
    is_array,
    is_exact_view,
    is_fresh,
    is_list,
    is_sure_view,
)
from autograph_runtime.passes.differentiate.terms import Size, Term, appending_to
from autograph_runtime.passes.flow import LOOPS

_CHEAP = frozenset(
    """
    add subtract multiply negative less less_equal greater greater_equal equal not_equal convert
    divide square roll py.truediv
    load size py.add py.sub py.mul py.neg py.floordiv py.mod py.lt py.le py.gt py.ge py.eq py.ne
    """.split()  # noqa: SIM905
)
"""Ops that cost less to run again than to keep on a tape."""

_SMALL_PRODUCT = 4
_DEEPEST_RECOMPUTATION = 6


@dataclass
class Sweep:
    """What all the scopes of one reverse sweep share."""

    region: Region
    storage: Storage
    activity: Activity
    forward: Forward
    rewound: set[Family]
    """The families whose writes the reverse sweep undoes, to find their items as they were."""
    copied_in_loops: set[Family] = field(default_factory=set)
    """The other families whose overwritten items it needs, once for each trip of a loop."""
    copies: set[Value] = field(default_factory=set)
    """What the forward sweep has saved of arrays that it goes on to overwrite."""


def _is_cheap(node: Node) -> bool:
    if node.op is ops.matmul:
        return all(0 < (operand.tensor.size or 0) <= _SMALL_PRODUCT for operand in node.inputs)
    if node.op.name == "power":
        exponent = node.inputs[1]
        return not exponent.tensor.ndim and exponent.constant in (2, 3)
    return node.op.name in _CHEAP


def _is_no_larger(value: Value, other: Value) -> bool:
    first, second = value.type, other.type
    if not (isinstance(first, TensorType) and isinstance(second, TensorType)):
        return False
    return first.shape in ((), second.shape) and first.dtype.itemsize <= second.dtype.itemsize


class Scope:
    def __init__(self, sweep: Sweep, source: Block, outer: "Scope | None" = None) -> None:
        self.sweep, self.source, self._outer = sweep, source, outer
        self.builder: Builder = sweep.forward.builder
        self.block = Block()
        self.known: dict[Value, Value] = {}
        """What stands here for each value of the source block."""
        self.pending: dict[Value, Term] = {}
        """The sum of the cotangents that each value has received here, and that no buffer has."""
        self._buffers: dict[Value, Term] = {}

    @contextmanager
    def building(self) -> Iterator[None]:
        with appending_to(self.builder, self.block):
            yield

    def _scope_of(self, value: Value) -> "Scope":
        scope, home = self, self.sweep.forward.home.get(value)
        while scope._outer is not None and scope.source is not home:
            scope = scope._outer
        return scope

    def fetch(self, value: Value) -> Term:
        """A value of the forward sweep. An array is the same memory, which may have changed."""
        scope = self._scope_of(value)
        if scope._outer is not None and value not in scope.known:
            with scope.building():
                scope.known[value] = scope._recover(value)
        return Term(self.builder, scope.known.get(value, value))

    def _recover(self, value: Value) -> Value:
        node, forward = value.node, self.sweep.forward
        if node is not None and (is_sure_view(node) or value not in self._tapes_for(value)):
            inputs = [self.fetch(operand).value for operand in node.inputs]
            outer, self.builder.errstate = self.builder.errstate, node.errstate
            again = self.builder.value(node.op, *inputs, **node.attrs)
            self.builder.errstate = outer
            return again
        if not self._only_items_matter(value):
            return tapes.keep_itself(forward, value)
        is_final = not self.sweep.storage.is_mutable(value)
        return tapes.keep_items(forward, value, is_final, self.fetch)

    def _only_items_matter(self, value: Value) -> bool:
        """Of an array that each trip makes anew, and that the reverse sweep does not write."""
        sweep = self.sweep
        if not is_array(value) or value not in sweep.storage:
            return value in sweep.copies
        family = sweep.storage.family(value)
        if family in sweep.rewound or sweep.storage.is_changed_by_host(family):
            return False
        if value.node is None and sweep.region.owner[self.source].op in LOOPS:
            value = self.source.results[self.source.params.index(value) - len(self.source.params)]
        return is_fresh(value) and sweep.region.home.get(value) is self.source

    def _tapes_for(self, value: Value, depth: int = _DEEPEST_RECOMPUTATION) -> set[Value]:
        """The one more value to keep so as to have this one, if any.

        What it is computed from is the better choice, since that may serve for others too.
        """
        scope, node, storage = self._scope_of(value), value.node, self.sweep.storage
        if scope._outer is None or value in scope.known or value.is_constant:
            return set()
        if node is None or node not in self.sweep.region.time or not depth:
            return {value}
        if not is_sure_view(node):
            if not _is_cheap(node) or storage.is_mutable(value):
                return {value}
            changed = any(storage.is_overwritten(operand, node) for operand in node.inputs)
            if changed and node.effects.reads_items:
                return {value}
        needed = {each for operand in node.inputs for each in self._tapes_for(operand, depth - 1)}
        is_cheaper = len(needed) <= 1 and all(_is_no_larger(each, value) for each in needed)
        return needed if is_cheaper else {value}

    def contents(self, value: Value, step: Node) -> Term:
        """An input or output of a step, with the items that it had at that step."""
        sweep = self.sweep
        if not is_array(value) or not sweep.storage.is_overwritten(value, step):
            return self.fetch(value)
        family = sweep.storage.family(value)
        if family in sweep.rewound:
            return self.fetch(value)
        if sweep.region.loops_around(step):
            sweep.copied_in_loops.add(family)
        with sweep.forward.after(step) if value in step.outputs else sweep.forward.before(step):
            copy = self.builder.value(ops.astype, value, dtype=value.tensor.dtype, order="K")
        sweep.copies.add(copy)
        return self.fetch(copy)

    def size(self, value: Value, axis: int) -> Size:
        """The size of a forward value, found without keeping the value for it."""
        known = value.tensor.shape[axis]
        if known is not None:
            return known
        if not self._tapes_for(value):
            return self.fetch(value).size(axis)
        with self.sweep.forward.once_defined(value):
            size = self.builder.value(ops.size, value, axis=axis % value.tensor.ndim)
        return self.fetch(size)

    def outline(self, value: Value) -> Term:
        """A term that tells the type and sizes of a forward value, but not its items."""
        return Outline(self, value)

    def has_forward_shadow(self, value: Value) -> bool:
        storage = self.sweep.storage
        if is_list(value) or self._comes_from_list(value):
            return True
        return storage.is_mutable(value) and storage.family(value).travels

    def _comes_from_list(self, value: Value) -> bool:
        node = value.node
        return node in self.sweep.region.time and is_array(value) and node.op in LIST_READS

    def _base_view(self, value: Value) -> Node | None:
        node = value.node
        return node if node in self.sweep.region.time and is_exact_view(node) else None

    def buffer(self, value: Value) -> Term:
        """The array or list to which the cotangents of a value may be added in place."""
        scope = self._scope_of(value)
        if value not in scope._buffers:
            with scope.building():
                scope._buffers[value] = scope._new_buffer(value)
        return scope._buffers[value]

    def _new_buffer(self, value: Value) -> Term:
        if view := self._base_view(value):
            base, *operands = view.inputs
            buffer = self.buffer(base)
            return buffer.emit(view.op, buffer, *map(self.fetch, operands), **view.attrs)
        if self.has_forward_shadow(value):
            return self.fetch(self.sweep.forward.shadow(value))
        return zeros_like(self.outline(value))

    def receive(self, value: Value, cotangent: Term) -> None:
        """Add to the cotangent of a value. It has the value's shape, but may have another dtype."""
        if not self.sweep.activity.is_active(value):
            return
        outline = self.outline(value)
        cotangent = cotangent.cast(outline.dtype)
        if self.sweep.storage.is_mutable(value) or self._comes_from_list(value):
            self.add_to_buffer(value, cotangent)
            return
        pairs = zip(outline.type.shape, cotangent.type.shape, strict=True)
        if any(size is not None and size != given for size, given in pairs):
            cotangent = cotangent.broadcast_to(outline.shape)
        if value in self.pending:
            cotangent = itemwise(operator.add, outline, self.pending[value], cotangent)
        self.pending[value] = cotangent

    def add_to_buffer(self, value: Value, cotangent: Term) -> None:
        self.buffer(value).add_at(..., unstretched(cotangent))

    def take(self, value: Value) -> Term | None:
        """What is left to pass back of a value's cotangent, once all its users are reversed."""
        total = self.pending.pop(value, None)
        if not is_array(value) or self._base_view(value) or self._comes_from_list(value):
            return total
        if not self.sweep.activity.is_active(value):
            return None
        if value not in self._buffers and not self.has_forward_shadow(value):
            return total
        buffer = self.buffer(value)
        buffer = buffer if buffer.ndim else buffer[()]
        return buffer if total is None else unstretched(total) + buffer

    def take_or_zero(self, value: Value) -> Term:
        total = self.take(value)
        if total is not None:
            return total
        zero = zeros_like(self.outline(value))
        return zero.cast(zero.dtype)

    def leftover_scalars(self) -> dict[Value, Term]:
        """End a nested scope. Outer arrays get their cotangents in place; scalars cannot."""
        for value in list(filter(is_array, self.pending)):
            self.add_to_buffer(value, self.pending.pop(value))
        return self.pending


class Outline(Term):
    def __init__(self, scope: Scope, value: Value) -> None:
        super().__init__(scope.builder, value)
        self.scope = scope

    @property
    def value(self) -> Value:
        return self.scope.fetch(self.source).value

    def size(self, axis: int) -> Size:
        return self.scope.size(self.source, axis)
