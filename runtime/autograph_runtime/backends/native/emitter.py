"""Walks a graph and emits it as one function, with the signature of a `METH_FASTCALL` builtin.

Each block owns the owned values that it defines or inherits (see `lifetimes`). It releases each
after its last use, or moves it into the block's results.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import control, records
from autograph_runtime.backends.native.constants import Constants
from autograph_runtime.backends.native.context import Context, Exit
from autograph_runtime.backends.native.kernels import Kernels
from autograph_runtime.backends.native.lifetimes import Lifetimes, is_control, is_view
from autograph_runtime.backends.native.memory import Memory
from autograph_runtime.backends.native.pacing import KERNEL_COST, Pacing
from autograph_runtime.backends.native.ranges import Ranges
from autograph_runtime.backends.native.registry import Decline, Lowering, lowerings_of
from autograph_runtime.backends.native.scopes import Scopes
from autograph_runtime.backends.native.sharing import Sharing
from autograph_runtime.backends.native.sites import SiteTable, refuse_wide_integer
from autograph_runtime.backends.native.support import Support
from autograph_runtime.backends.native.support.abi import Trait
from autograph_runtime.backends.native.symbols import I32, I64, POINTER, declare_data
from autograph_runtime.backends.native.values import FALSE, NULL, Held, i64, is_wide_integer
from autograph_runtime.graph.aliasing import Aliasing, written_inputs
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value

ENTRY = "run"
SITES = "sites"


class Emitter:
    signature = ir.FunctionType(POINTER, [POINTER, POINTER, I64])
    kernels_class = Kernels

    def __init__(self, graph: Graph) -> None:
        self.module = ir.Module()
        self.function = ir.Function(self.module, self.signature, ENTRY)
        self.function.attributes.add("nounwind")
        slots = ir.IRBuilder(self.function.append_basic_block("slots"))
        self.prologue = ir.IRBuilder(self.function.append_basic_block("prologue"))
        """Appends to what runs once, before all else."""
        slots.branch(self.prologue.block)
        self.builder = ir.IRBuilder(self.function.append_basic_block("start"))
        self._usually = self.module.add_metadata(["branch_weights", I32(2**20), I32(1)])
        self._abandon = self.builder.append_basic_block("abandon")

        self._source = graph
        self.lifetimes = Lifetimes(graph)
        self.ranges = Ranges(graph)
        self.scopes = Scopes(graph, self)
        self.sites = SiteTable(self.lifetimes.has_native_form)
        self.support = Support(self.builder, self.prologue)
        self.constants = Constants(self.builder, self.sites)
        self.memory = Memory(self)
        self.pacing = Pacing(self)
        self.kernels = self.kernels_class(self, self._abandon)
        self.sharing = Sharing(self, graph)
        self.values: dict[Value, Held] = {}
        self.alive: dict[Value, None] = {}
        """The owned values that hold a count at the point being emitted, oldest first."""
        self.kernel_reasons: dict[Node, str] = {}
        """Why each node that always calls its kernel does so."""
        self.threading: dict[Node, str] = {}
        """For the user: whether a node's work is shared among threads, and if not, why."""

        start = self.builder.block
        self._graph(graph)
        self.prologue.branch(start)

    @functools.cached_property
    def aliasing(self) -> Aliasing:
        return Aliasing(self._source)

    def _graph(self, graph: Graph) -> None:
        builder, body = self.builder, graph.body
        exclusive = written_inputs(graph) if graph.disjoint_inputs else set()
        traits = {False: Trait.ORDERED, True: Trait.ORDERED | Trait.EXCLUSIVE}
        received = [
            self.sites.layout(param.type, traits[place in exclusive])
            for place, param in enumerate(body.params)
        ]
        self.sites.add(None, None, self.kernels.sent_layouts(body.results, is_final=True), received)
        buffer = self.kernels.buffer(body.results, body.params)
        _, objects, count = self.function.args
        sites = declare_data(self.module, SITES)
        answer = self.support.call("enter", sites, objects, count, buffer)
        with self.unless(builder.icmp_unsigned("==", answer, NULL)):
            builder.ret(answer)
        self.define(body.params, self.kernels.load(buffer, body.params))
        self.nodes(body, [])
        self.kernels.spill(buffer, body.results)
        builder.ret(self.support.call("leave", buffer))
        builder.position_at_end(self._abandon)
        builder.ret(self.support.call("abandon"))

    # Values

    def held(self, value: Value) -> Held:
        if value not in self.values:
            assert value.node is not None
            if value.node.op is ops.undefined:
                self.values[value] = self.constants.undefined(value.type)
            else:
                self.values[value] = self.constants.constant(value.node.attrs["value"], value.type)
        return self.values[value]

    def passed(self, value: Value, user: Node) -> Held:
        """A value that must be held, since control flow takes it. A wide constant is refused."""
        if not (value.is_constant and is_wide_integer(value.constant)):
            return self.held(value)
        with self.unless(FALSE):
            self.kernels.raise_from(user, lambda: refuse_wide_integer(user.position))
        return i64(0)

    def define(self, values: Sequence[Value], helds: Sequence[Held]) -> None:
        self.values.update(zip(values, helds, strict=True))
        self.alive.update((value, None) for value in values if value in self.lifetimes.owned)

    def release(self, values: Sequence[Value]) -> None:
        for value in values:
            del self.alive[value]
            self.memory.release(self.values[value])

    # Blocks

    def nodes(self, block: Block, inherited: Sequence[Value]) -> list[Value]:
        """Emit a block's nodes. It gives the block's owned values that its results need."""
        lifetimes = self.lifetimes
        owned = [value for value in (*inherited, *block.params) if value in lifetimes.owned]
        last_uses: dict[Value, Node | None] = dict.fromkeys(owned)
        for node in block.nodes:
            last_uses.update((value, node) for value in lifetimes.needs(node) if value in last_uses)
            last_uses.update((value, node) for value in node.outputs if value in lifetimes.owned)
        lasting = lifetimes.lenders_of([*block.results, *self.kernels.handled])
        dying: dict[Node | None, list[Value]] = {}
        for value, last_use in last_uses.items():
            if value not in lasting:
                dying.setdefault(last_use, []).append(value)

        self.release(dying.get(None, []))
        for node in block.nodes:
            if is_control(node):
                control.emit(self, node, dying.get(node, []))
            elif node.op is not ops.constant and node.op is not ops.undefined:
                self.plain(node)
            self.release([value for value in dying.get(node, []) if value in self.alive])
        return [value for value in last_uses if value in lasting]

    def results(
        self, node: Node, results: Sequence[Value], targets: Sequence[Value], left: Sequence[Value]
    ) -> list[Held]:
        """Hand a block's results to their targets, and give up the values `left` to the block."""
        helds = [self.passed(result, node) for result in results]
        unmoved = dict.fromkeys(left)
        for result, target, held in zip(results, targets, helds, strict=True):
            if target not in self.lifetimes.owned:
                continue
            if result in unmoved:
                del unmoved[result], self.alive[result]
            else:
                self.memory.retain(held)
        self.release(list(unmoved))
        return helds

    def branch_unless(self, usual: ir.Value, cold: ir.Block) -> None:
        following = self.builder.append_basic_block()
        self.builder.cbranch(usual, following, cold).set_metadata("prof", self._usually)
        self.builder.position_at_end(following)

    @contextmanager
    def unless(self, usual: ir.Value) -> Iterator[ir.Block]:
        """Emit a cold block, which must be ended. It gives the block where the usual path goes."""
        cold = self.builder.append_basic_block("cold")
        self.branch_unless(usual, cold)
        following = self.builder.block
        self.builder.position_at_end(cold)
        yield following
        self.builder.position_at_end(following)

    # Nodes without control flow

    def plain(self, node: Node) -> None:
        reason = "it has no lowering"
        for lowering in lowerings_of(node.op):
            try:
                outputs = self._attempt(node, lowering)
            except Decline as decline:
                reason = str(decline)
            else:
                break
        else:
            self.kernel_reasons[node] = reason
            self.pacing.charge(KERNEL_COST)
            outputs = self.kernels.call(node, is_cold=False)
        self.define(node.outputs, outputs)

    def _attempt(self, node: Node, lowering: Lowering) -> list[Held]:
        block, function = self.builder.block, self.function
        length, block_count = len(block.instructions), len(function.blocks)
        global_count = len(self.module.globals)
        context = Context(self, node)
        try:
            self._pace(node)
            lowering(context, node)
        except Decline:
            del block.instructions[length:], function.blocks[block_count:]
            block.terminator = None
            self.builder.position_at_end(block)
            for name in list(self.module.globals)[global_count:]:
                if name.startswith("outlined"):
                    del self.module.globals[name]
            raise
        return self._finish(context)

    def _pace(self, node: Node) -> None:
        self.pacing.charge(1)
        if node.op not in _CONSTANT_TIME and not is_view(node):
            inputs = [value for value in node.inputs if not records.is_inline(value.type)]
            self.pacing.before_work(map(self.held, dict.fromkeys(inputs)))

    def _finish(self, context: Context) -> list[Held]:
        """Free the lowering's temporaries, and emit its cold paths."""
        builder, node = self.builder, context.node
        outputs = [context.outputs[output] for output in node.outputs]
        for temporary in context.temporaries:
            if not any(temporary is output for output in outputs):
                self.memory.release(temporary)
        merge = None
        if any(way is Exit.FALL_BACK for way, _ in context.cold_blocks):
            merged = [output for output in node.outputs if output not in self.lifetimes.on_stack]
            merge = records.Merge.after(builder, "merged", merged)
            merge.jump(builder, [context.outputs[output] for output in merged])
        following = builder.block
        for (way, count), block in context.cold_blocks.items():
            builder.position_at_end(block)
            temporaries = context.temporaries[:count]
            if way is Exit.RAISE:
                self.kernels.raise_from_kernel(node, temporaries)
            elif way is Exit.NO_MEMORY:
                self.kernels.raise_from(node, _out_of_memory, temporaries)
            else:
                assert merge is not None
                for temporary in temporaries:
                    self.memory.release(temporary)
                computed = dict(zip(node.outputs, self.kernels.call(node, True), strict=True))
                merge.jump(builder, [computed[output] for output in merged])
        if merge is None:
            builder.position_at_end(following)
            return outputs
        context.outputs.update(zip(merged, merge.values(builder), strict=True))
        return [context.outputs[output] for output in node.outputs]


_CONSTANT_TIME = (
    ops.load,
    ops.store,
    ops.size,
    ops.box,
    ops.identical,
    ops.list_new,
    ops.list_append,
    ops.list_set,
    ops.list_insert,
)


def _out_of_memory() -> None:
    raise MemoryError("Unable to allocate memory for an array or a list")
