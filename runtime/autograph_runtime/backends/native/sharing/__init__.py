"""Shares the trips of a user's loop among threads, where no trip depends on another.

    for i in range(start, stop):            if the loop looks long:
        out[i] = f(a, i)            ->          start += the trips that the threads complete
                                            for i in range(start, stop): ...

`independence` finds such loops and `work` estimates their length. `pieces` compiles the threads'
version when a run first needs it, and `team` runs that. The threads never raise and never call
Python. Where a trip would, they leave memory as if the loop had stopped at some trip before it, and
the ordinary loop goes on from there. So errors, and the writes made before them, are exact.
"""

from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime.backends.native import pool
from autograph_runtime.backends.native.sharing import work
from autograph_runtime.backends.native.sharing.independence import Dependent, Plan, plan_of
from autograph_runtime.backends.native.sites import Site
from autograph_runtime.backends.native.symbols import F64, I64, POINTER, declare_data, stack_slot
from autograph_runtime.backends.native.values import Array, i64, product
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

LEAST_WORK = 2**20
LEAST_REPEATED_WORK = 2**18
"""Inside another loop the workers are likely to be awake."""
ENTRY = ir.FunctionType(I64, [POINTER, I64, POINTER, I64, I64, F64])
"""Of the call's state, a site for interrupts, the captured values, the first index, the number of
trips and their work. It gives how many trips are complete, or -1 after an interrupt."""

_FEWEST_TRIPS = 4


class Sharing:
    def __init__(self, emitter: "Emitter", graph: Graph) -> None:
        self._emitter, self._builder, self._graph = emitter, emitter.builder, graph
        self._nested: set[Node] = set()

    def plan(self, loop: Node) -> Plan | None:
        """Only the outermost loop that can be shared is."""
        if loop in self._nested:
            return None
        try:
            plan = self._plan(loop)
        except Dependent as obstacle:
            self._emitter.threading[loop] = f"one thread: {obstacle}"
            return None
        self.leave_out(loop.blocks[0])
        return plan

    def leave_out(self, body: Block) -> None:
        """Share none of the loops in the body of one that is shared."""
        self._nested.update(body.walk())

    def _plan(self, loop: Node) -> Plan:
        if loop.outputs:
            raise Dependent("each trip hands a variable on to the next")
        fixed_work = work.estimate(loop).fixed()
        is_short = fixed_work is not None and fixed_work < self._least_work()
        if is_short or self._emitter.ranges.most_trips(loop) < _FEWEST_TRIPS:
            raise Dependent("too little work")
        plan = plan_of(loop, self._emitter.aliasing)
        # Two compilations may order a sum differently, so all thread counts use the same one.
        if pool.thread_count() == 1 and not plan.may_reorder:
            raise Dependent("only one is allowed")
        return plan

    def _least_work(self) -> int:
        return LEAST_REPEATED_WORK if self._emitter.pacing.is_in_loop else LEAST_WORK

    def attempt(self, plan: Plan, start: ir.Value, count: ir.Value) -> ir.Value:
        """How many trips the threads have done. The ordinary loop must have been emitted."""
        emitter, builder, loop = self._emitter, self._builder, plan.loop
        kernels = emitter.kernels
        if not emitter.kernel_reasons.keys().isdisjoint(loop.blocks[0].walk()):
            emitter.threading[loop] = "one thread: it calls NumPy's kernels"
            return i64(0)
        emitter.threading[loop] = "trips are threaded when long"
        total = work.estimate(loop).emit(emitter)
        is_long = builder.fcmp_ordered(">=", total, F64(self._least_work()))
        for written in plan.backed_up:
            array = emitter.held(written.array)
            assert isinstance(array, Array)
            row_bytes = product(builder, [count, array.strides[written.axis]])
            outweighs_copy = builder.fcmp_ordered(">=", total, builder.uitofp(row_bytes, F64))
            is_long = builder.and_(is_long, outweighs_copy)
        done = stack_slot(builder, I64)
        builder.store(i64(0), done)
        with builder.if_then(is_long, likely=False):
            site = emitter.sites.add(Site(loop), None, [], [])
            address = self._entry_address(plan, site)
            with builder.if_then(builder.icmp_unsigned("!=", address, i64(0))):
                records = kernels.buffer(plan.captured, [])
                kernels.spill(records, plan.captured)
                arguments = [emitter.support.state, i64(site), records, start, count, total]
                trips = builder.call(builder.inttoptr(address, ENTRY.as_pointer()), arguments)
                kernels.unwind_unless(builder.icmp_signed(">=", trips, i64(0)))
                builder.store(trips, done)
        return builder.load(done, typ=I64)

    def _entry_address(self, plan: Plan, site: int) -> ir.Value:
        emitter, builder, kernels = self._emitter, self._builder, self._emitter.kernels
        slot = declare_data(emitter.module, f"shared.{site}", emitter.sites.keep_words([0]))
        with builder.if_then(builder.icmp_unsigned("==", builder.load(slot, typ=I64), i64(0))):
            compiler = _Compiler(self._graph, plan)
            (address,) = kernels.call_function(plan.loop, compiler, [Value(INT)])
            builder.store(address, slot)
        return builder.load(slot, typ=I64)


class _Compiler:
    """Gives the address of new code for the threads, which it keeps alive, or 0 for not yet."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self._graph, self._plan = graph, plan
        self._compiled: list[object] = []

    def __call__(self) -> int:
        if pool.is_paused():
            return 0
        from autograph_runtime.backends.native.sharing.pieces import compile_pieces

        address, owners = compile_pieces(self._graph, self._plan)
        self._compiled.append(owners)
        return address
