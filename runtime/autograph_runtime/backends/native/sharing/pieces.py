"""Compiles the threads' version of a loop, which runs one piece of its range or gives up.

Each piece has a call state of its own, so it allocates without locks. It never counts a reference
on an owner of the caller's, who keeps them all alive meanwhile.
"""

from collections.abc import Sequence
from dataclasses import replace

from llvmlite import ir

from autograph_runtime.backends.native import engine
from autograph_runtime.backends.native.control.loops import For
from autograph_runtime.backends.native.emitter import Emitter
from autograph_runtime.backends.native.kernels import Kernels
from autograph_runtime.backends.native.sharing import ENTRY, team
from autograph_runtime.backends.native.sharing.independence import Plan, Row
from autograph_runtime.backends.native.sites import Site
from autograph_runtime.backends.native.support import abi
from autograph_runtime.backends.native.symbols import I64, stack_array, stack_slot
from autograph_runtime.backends.native.values import (
    FALSE,
    TRUE,
    Array,
    add,
    advance,
    i64,
    multiply,
)
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Kernel, Node, Value

_ENTRY_NAME = "share"


def compile_pieces(graph: Graph, plan: Plan) -> tuple[int, object]:
    """The address of a function of type `ENTRY`, and what must stay alive for it."""
    emitter = _PieceEmitter(graph, plan)
    _Entry(emitter, plan).emit()
    code = engine.compile_module(emitter.module)
    return code.address(_ENTRY_NAME), (code, emitter.sites)


class _GivingUp(Kernels):
    """Ends the piece wherever other code would call Python."""

    def _invoke(
        self, site: Site, kernel: Kernel, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> tuple[ir.Value, ir.Value]:
        return FALSE, self.buffer([], outputs)

    def poll(self, loop: Node) -> None:
        member = self._emitter.function.args[0]
        self.unwind_unless(team.emit_may_go_on(self._builder, member))


class _PieceEmitter(Emitter):
    signature = team.PIECE
    kernels_class = _GivingUp

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self._plan = plan
        super().__init__(graph)

    def _graph(self, graph: Graph) -> None:
        builder, plan = self.builder, self._plan
        _, records, start, count = self.function.args
        self.function.linkage = "internal"
        self.sharing.leave_out(plan.loop.blocks[0])
        self.support.call("enter_piece")
        immortal = stack_slot(builder, I64, len(abi.OWNER))
        builder.store(i64(abi.IMMORTAL), immortal)
        helds = self.kernels.load(records, plan.captured)
        for value, held in zip(plan.captured, helds, strict=True):
            self.values[value] = replace(held, owner=immortal) if isinstance(held, Array) else held
        For(self, plan.loop, []).emit_part(start, count)
        for block, is_complete in ((builder.block, 1), (self._abandon, 0)):
            builder.position_at_end(block)
            self.support.call("leave_piece")
            builder.ret(i64(is_complete))


class _Entry:
    """Checks what the plan left to run time, and then calls the team."""

    def __init__(self, emitter: _PieceEmitter, plan: Plan) -> None:
        self._emitter, self._builder, self._plan = emitter, emitter.builder, plan
        self._function = ir.Function(emitter.module, ENTRY, _ENTRY_NAME)
        self._builder.position_at_end(self._function.append_basic_block())
        _, _, records, self._start, self._count, _ = self._function.args
        helds = emitter.kernels.load(records, plan.captured)
        emitter.values.update(zip(plan.captured, helds, strict=True))

    def emit(self) -> None:
        builder, plan = self._builder, self._plan
        is_safe = TRUE
        for test in (*map(self._has_rows, plan.rows), *map(self._are_apart, plan.may_overlap)):
            is_safe = builder.and_(is_safe, test)
        with builder.if_then(builder.not_(is_safe)):
            builder.ret(i64(0))
        words = []
        for row in plan.backed_up:
            array = self._array(row.array)
            stride = array.strides[row.axis]
            first = advance(builder, array.data, multiply(builder, self._first(row), stride))
            words += [builder.ptrtoint(first, I64), stride]
        slabs = stack_array(builder, I64, words)
        arguments = [*self._function.args, self._emitter.function, slabs, i64(len(words) // 2)]
        builder.ret(team.emit_run(builder, arguments))

    def _array(self, value: Value) -> Array:
        array = self._emitter.held(value)
        assert isinstance(array, Array)
        return array

    def _first(self, row: Row) -> ir.Value:
        offset = i64(0) if row.offset is None else self._emitter.held(row.offset)
        return add(self._builder, self._start, multiply(self._builder, offset, row.sign))

    def _has_rows(self, row: Row) -> ir.Value:
        """A negative index would name a row of another trip's."""
        builder, array, first = self._builder, self._array(row.array), self._first(row)
        size = array.shape[row.axis]
        starts_inside = builder.icmp_unsigned("<", first, size)
        ends_inside = builder.icmp_unsigned("<=", self._count, builder.sub(size, first))
        return builder.and_(array.writeable, builder.and_(starts_inside, ends_inside))

    def _are_apart(self, pair: tuple[Value, Value]) -> ir.Value:
        builder = self._builder
        (low, high), (other_low, other_high) = (self._bounds(self._array(value)) for value in pair)
        is_below = builder.icmp_unsigned("<=", high, other_low)
        return builder.or_(is_below, builder.icmp_unsigned("<=", other_high, low))

    def _bounds(self, array: Array) -> tuple[ir.Value, ir.Value]:
        """The address of the lowest byte, and the one after the highest."""
        builder = self._builder
        low = builder.ptrtoint(array.data, I64)
        high = add(builder, low, array.dtype.itemsize)
        for size, stride in zip(array.shape, array.strides, strict=True):
            span = multiply(builder, add(builder, size, -1), stride)
            descends = builder.icmp_signed("<", span, i64(0))
            low = builder.add(low, builder.select(descends, span, i64(0)))
            high = builder.add(high, builder.select(descends, i64(0), span))
        return low, high
