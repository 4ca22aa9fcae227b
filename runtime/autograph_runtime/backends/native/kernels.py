"""Emits calls back to Python, and the paths that their errors take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import records
from autograph_runtime.backends.native.callees import (
    checked_as,
    direct_call,
    ignores_handled_exception,
    kernel_inputs,
    while_handling,
)
from autograph_runtime.backends.native.sites import IMPOSSIBLE, THROW, Site
from autograph_runtime.backends.native.support.abi import WORD, Trait
from autograph_runtime.backends.native.symbols import I64, stack_slot
from autograph_runtime.backends.native.values import Array, Held, i64
from autograph_runtime.graph.nodes import Kernel, Node, Value
from autograph_runtime.graph.types import ListType

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter


@dataclass(frozen=True)
class Landing:
    """Where errors go."""

    block: ir.Block
    surviving: frozenset[Value] | None
    """The owned values that are alive there. None for the graph's end, which frees everything."""


class Kernels:
    def __init__(self, emitter: "Emitter", abandon: ir.Block) -> None:
        self._emitter = emitter
        self._builder = emitter.builder
        self._table = emitter.sites
        self._buffer = stack_slot(emitter.prologue, I64)
        self.landings = [Landing(abandon, None)]
        self.handled: list[Value] = []
        """The exceptions whose handlers are being emitted."""

    def call(self, node: Node, is_cold: bool) -> list[Held]:
        """Compute a node's outputs by its kernel."""
        site = Site(node)
        succeeded, buffer = self._invoke(site, *self._callee(site, is_cold), node.outputs)
        self.unwind_unless(succeeded)
        outputs = self.load(buffer, node.outputs)
        for place, output in enumerate(node.outputs):
            if output in self._emitter.lifetimes.on_stack:
                array = outputs[place]
                assert isinstance(array, Array)
                outputs[place] = self._emitter.memory.move_to_stack(output, array)
        return outputs

    def call_function(self, node: Node, function: Kernel, outputs: Sequence[Value]) -> list[Held]:
        """Call `function()`, whose errors belong to the node's position."""
        succeeded, buffer = self._invoke(Site(node), function, [], outputs)
        self.unwind_unless(succeeded)
        return self.load(buffer, outputs)

    def raise_from_kernel(self, node: Node, temporaries: Sequence[Held]) -> None:
        """End the current block by running a node's kernel for its error."""
        site = Site(node)
        kernel, inputs = self._callee(site, is_cold=True)
        if node.op is ops.raise_ and not self.handled:
            kernel = THROW
        self._invoke(site, kernel, inputs, [Value(IMPOSSIBLE)])
        self.unwind(temporaries)

    def raise_from(self, node: Node, thrower: Kernel, temporaries: Sequence[Held] = ()) -> None:
        """End the current block with the error of `thrower()`, at the node's position."""
        self._invoke(Site(node), thrower, [], [])
        self.unwind(temporaries)

    def poll(self, loop: Node) -> None:
        number = self._table.add(Site(loop), None, [], [])
        status = self._emitter.support.call("poll_signals", i64(number))
        self.unwind_unless(self._builder.icmp_unsigned("!=", status, i64(0)))

    def unwind_unless(self, succeeded: ir.Value) -> None:
        if not self._doomed():
            self._emitter.branch_unless(succeeded, self.landings[-1].block)
            return
        with self._emitter.unless(succeeded):
            self.unwind()

    def unwind(self, temporaries: Sequence[Held] = ()) -> None:
        """End the current block by going to the nearest handler with the call's error."""
        landing = self.landings[-1]
        if landing.surviving is not None:
            for held in (*temporaries, *map(self._emitter.held, self._doomed())):
                self._emitter.memory.release(held)
        self._builder.branch(landing.block)

    @property
    def _is_in_try(self) -> bool:
        return len(self.landings) > 1

    def _callee(self, site: Site, is_cold: bool) -> tuple[Kernel, list[Value]]:
        # Most cold kernels are never made, but an error that is caught may recur on every trip.
        if is_cold and not self._is_in_try:
            return site, kernel_inputs(site.node)
        return direct_call(site.node) or (site.kernel, kernel_inputs(site.node))

    def _doomed(self) -> list[Value]:
        surviving = self.landings[-1].surviving
        if surviving is None:
            return []
        return [value for value in self._emitter.alive if value not in surviving]

    def _invoke(
        self, site: Site, kernel: Kernel, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> tuple[ir.Value, ir.Value]:
        if self.handled and not ignores_handled_exception(site.node):
            kernel, inputs = while_handling(kernel), [*inputs, self.handled[-1]]
        traits = Trait.ORDERED if checked_as(site.node) else Trait(0)
        received = [self._table.layout(output.type, traits) for output in outputs]
        frames = site.reusable_traceback() if self._is_in_try else None
        number = self._table.add(site, kernel, self.sent_layouts(inputs), received, frames)
        buffer = self.buffer(inputs, outputs)
        self.spill(buffer, inputs)
        status = self._emitter.support.call("call_kernel", i64(number), buffer)
        return self._builder.icmp_unsigned("!=", status, i64(0)), buffer

    def sent_layouts(self, values: Sequence[Value], is_final: bool = False) -> list[int]:
        layouts = []
        for value in values:
            if _is_fixed(value):
                layouts.append(self._table.constant_layout(value.constant))
                continue
            has_identity = self._emitter.lifetimes.stands_alone(value)
            if isinstance(value.type, ListType):
                has_identity = is_final
            traits = Trait.IDENTITY if has_identity else Trait(0)
            layouts.append(self._table.layout(value.type, traits))
        return layouts

    def buffer(self, sent: Sequence[Value], received: Sequence[Value]) -> ir.Value:
        """Room for the records of either list. All sites share it, so it grows as needed."""
        needed = max(
            sum(records.word_count(value.type) for value in values) for values in (sent, received)
        )
        if needed > self._buffer.allocated_type.count:
            self._buffer.allocated_type = ir.ArrayType(I64, needed)
        return self._buffer

    def spill(self, buffer: ir.Value, values: Sequence[Value]) -> None:
        start = 0
        for value in values:
            if not _is_fixed(value):
                records.store(self._builder, self._emitter.held(value), buffer, value.type, start)
                start += WORD * records.word_count(value.type)

    def load(self, buffer: ir.Value, values: Sequence[Value]) -> list[Held]:
        loaded, start = [], 0
        for value in values:
            loaded.append(records.load(self._builder, buffer, value.type, start))
            start += WORD * records.word_count(value.type)
        return loaded


def _is_fixed(value: Value) -> bool:
    """Constants and placeholders are bound to the site, and have no record."""
    return value.node is not None and value.node.op in (ops.constant, ops.undefined)
