"""Makes long work let go of the GIL and notice signals, at next to no cost for short work.

Work burns *fuel*: a unit for each node and for each item of an array that it touches. The counter
stays in a register. When it runs out, the support library looks at the clock and does the rest.
A loop whose whole cost is known and small never checks, but adds that cost to the code around it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime.backends.native.symbols import I64, stack_slot
from autograph_runtime.backends.native.values import (
    Array,
    Held,
    Index,
    add,
    i64,
    known,
    multiply,
)
from autograph_runtime.graph.nodes import Node

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

FULL_TANK = 2**20
KERNEL_COST = 1000
LONG_WORK_ITEMS = 2**15
"""A node that touches this many items runs without the GIL, as NumPy's own loops would."""


@dataclass
class Cost:
    """The cost of one trip of a loop."""

    fixed: int = 1
    varies: bool = False
    """The trip also burns amounts that are known only at run time."""

    def is_small(self, trips: int) -> bool:
        return not self.varies and trips * self.fixed <= FULL_TANK


class Pacing:
    def __init__(self, emitter: "Emitter") -> None:
        self._emitter = emitter
        self._builder = emitter.builder
        self._costs: list[Cost] = []
        self._fuel = stack_slot(emitter.prologue, I64)
        emitter.prologue.store(i64(FULL_TANK), self._fuel)

    @property
    def is_in_loop(self) -> bool:
        return bool(self._costs)

    @contextmanager
    def trip(self) -> Iterator[Cost]:
        """Adds up the cost of what is emitted inside."""
        self._costs.append(Cost())
        yield self._costs[-1]
        self._costs.pop()

    def before_work(self, operands: Iterable[Held]) -> None:
        """Let go of the GIL if these arrays are large, and count their items as work."""
        builder, items = self._builder, i64(0)
        for operand in operands:
            if isinstance(operand, Array):
                items = add(builder, items, operand.size(builder))
        self.charge(items)
        if (count := known(items)) is None:
            with builder.if_then(builder.icmp_unsigned(">=", items, i64(LONG_WORK_ITEMS))):
                self._emitter.support.call("release_gil")
        elif count >= LONG_WORK_ITEMS:
            self._emitter.support.call("release_gil")

    def charge(self, units: Index) -> None:
        if not self._costs:
            return
        if (count := known(units)) is not None:
            self._costs[-1].fixed += count
        else:
            self._costs[-1].varies = True
            self._burn(units)

    def absorb(self, inner: Cost, trips: int) -> None:
        """Take on the cost of trips that an inner loop may not have paid for."""
        if self._costs:
            self._costs[-1].fixed += trips * inner.fixed
            self._costs[-1].varies |= inner.varies

    def check(self, loop: Node, cost: Cost, trips: Index = 1) -> None:
        """Pay for some trips of a loop, and poll if the fuel has run out."""
        builder = self._builder
        left = self._burn(multiply(builder, min(cost.fixed, FULL_TANK), trips))
        with builder.if_then(builder.icmp_signed("<", left, i64(0)), likely=False):
            builder.store(i64(FULL_TANK), self._fuel)
            self._emitter.kernels.poll(loop)

    def _burn(self, units: Index) -> ir.Value:
        left = self._builder.sub(self._builder.load(self._fuel, typ=I64), i64(units))
        self._builder.store(left, self._fuel)
        return left
