"""Emits `while` and `for`. Loops pay for their trips, and poll, on the way back to the top."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import engine
from autograph_runtime.backends.native.control.hoisting import HoistedChecks
from autograph_runtime.backends.native.counters import carried_values, change_of
from autograph_runtime.backends.native.lifetimes import carried_inputs, carried_params
from autograph_runtime.backends.native.pacing import Cost
from autograph_runtime.backends.native.records import Merge, is_inline
from autograph_runtime.backends.native.sharing.independence import Plan
from autograph_runtime.backends.native.symbols import I1
from autograph_runtime.backends.native.values import Held, Index, add, i64, known, multiply
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

STRIP_TRIPS = 2**14
"""A simple loop polls only between strips of this many trips, so that it still vectorises."""

_FEWEST_TRIPS_FOR_MARGIN = 16
_UNROLLED_TRIPS = 4
_MAX_UNROLLED_NODES = 24
_LOOK_UPS = (ops.load, ops.store, ops.size, ops.view, ops.list_get)


class _Loop:
    def __init__(self, emitter: "Emitter", node: Node, dying: Sequence[Value]) -> None:
        self._emitter, self._builder, self._node = emitter, emitter.builder, node
        (self._body,) = node.blocks
        # What only the first trip needs dies with that trip.
        needed = emitter.lifetimes.inner_needs(node)
        given_up = [value for value in dying if value not in needed]
        self._first = emitter.results(node, carried_inputs(node), carried_params(node), given_up)
        self._done = self._merge("done")

    def _merge(self, name: str, counters: int = 0) -> Merge:
        return Merge.after(self._builder, name, self._node.outputs, counters)

    def _trip(self, params: Sequence[Held]) -> tuple[ir.Value, list[Held], Cost]:
        """Emit the body. It gives whether to go on, the next carried values, and the cost."""
        emitter, body = self._emitter, self._body
        emitter.define(body.params, params)
        with emitter.pacing.trip() as cost:
            left = emitter.nodes(body, [])
        following = emitter.results(self._node, body.results[1:], carried_params(self._node), left)
        return emitter.held(body.results[0]), following, cost

    def _leave_unless(self, test: ir.Value, exit_: Merge, carried: Sequence[Held]) -> None:
        if not known(test):
            following = self._builder.append_basic_block()
            exit_.add_edge(self._builder.block, carried)
            self._builder.cbranch(test, following, exit_.block)
            self._builder.position_at_end(following)

    def _pay(self, cost: Cost, carried: Sequence[Held], trips: Index = 1) -> None:
        emitter, outputs = self._emitter, self._node.outputs
        # The carried values stand as the outputs meanwhile, so that an interrupt releases them.
        emitter.define(outputs, carried)
        emitter.pacing.check(self._node, cost, trips)
        for output in outputs:
            emitter.alive.pop(output, None)


class While(_Loop):
    def emit(self) -> list[Held]:
        builder = self._builder
        self._leave_unless(self._emitter.held(self._node.inputs[0]), self._done, self._first)
        top = self._merge("while")
        top.jump(builder, self._first)
        go_on, following, cost = self._trip(top.values(builder))
        self._emitter.pacing.absorb(cost, trips=1)
        cursor = _cursor(self._node) if self._emitter.pacing.is_in_loop else None
        if cursor is None:
            self._leave_unless(go_on, self._done, following)
            self._pay(cost, following)
            top.jump(builder, following)
        else:
            ended = builder.append_basic_block("ended")
            top.add_edge(builder.block, following)
            engine.tune_loop(builder.cbranch(go_on, top.block, ended))
            builder.position_at_end(ended)
            self._charge_distance(cost, self._first[cursor], following[cursor])
            self._done.jump(builder, following)
        return self._done.values(builder)

    def _charge_distance(self, cost: Cost, first: ir.Value, last: ir.Value) -> None:
        builder = self._builder
        descends = builder.icmp_signed("<", last, first)
        distance = builder.select(descends, builder.sub(first, last), builder.sub(last, first))
        self._emitter.pacing.charge(multiply(builder, distance, cost.fixed))


class For(_Loop):
    """It counts its trips, since unlike its index that count cannot overflow."""

    def __init__(self, emitter: "Emitter", node: Node, dying: Sequence[Value]) -> None:
        self._start, self._stop, self._step = (emitter.passed(v, node) for v in node.inputs[:3])
        if not known(self._step):
            with emitter.unless(emitter.builder.icmp_signed("!=", self._step, i64(0))):
                emitter.kernels.raise_from(node, lambda: range(0, 0, 0))
        super().__init__(emitter, node, dying)

    def emit(self) -> list[Held]:
        has_trips, count = self._count()
        self._leave_unless(has_trips, self._done, self._first)
        plan = self._emitter.sharing.plan(self._node)
        if plan is None:
            self._run(self._start, count)
        else:
            self._share(plan, count)
        return self._done.values(self._builder)

    def emit_part(self, start: ir.Value, count: ir.Value) -> None:
        """At least one of the trips of a loop that carries nothing."""
        self._run(start, count)
        self._done.values(self._builder)

    def _share(self, plan: Plan, count: ir.Value) -> None:
        """The ordinary loop is emitted first, which shows whether all its nodes are native."""
        builder, before = self._builder, self._builder.block
        rest = self._merge("rest", counters=2)
        self._run(*rest.values(builder))
        builder.position_at_end(before)
        shared = self._emitter.sharing.attempt(plan, self._start, count)
        self._leave_unless(builder.icmp_unsigned("!=", shared, count), self._done, [])
        rest.jump(builder, [self._index(self._start, shared), builder.sub(count, shared)])

    def _run(self, start: ir.Value, count: ir.Value) -> None:
        trips = self._emitter.ranges.most_trips(self._node)
        is_simple = _is_simple(self._body)
        checks = HoistedChecks(self._body, self._emitter.ranges) if is_simple else None
        margin = checks.margin if checks and trips > _FEWEST_TRIPS_FOR_MARGIN else 0
        if is_simple and (margin or trips > STRIP_TRIPS):
            self._strips(start, count, checks, margin)
        elif is_simple:
            cost = self._strip(start, count, self._first, self._done, checks)
            self._emitter.pacing.absorb(cost, trips)
        else:
            self._trips(start, count, self._first, self._done, trips)

    def _count(self) -> tuple[ir.Value, ir.Value]:
        """Whether there is a trip, and if so how many, as an unsigned number."""
        builder, start, stop, step = self._builder, self._start, self._stop, self._step
        first, last, stride = map(known, (start, stop, step))
        if first is not None and last is not None and stride:
            trips = max(0, -((first - last) // stride))
            return I1(int(trips > 0)), add(builder, trips, 0)
        if stride is None:
            ascends = builder.icmp_signed(">", step, i64(0))
            low, high = builder.select(ascends, start, stop), builder.select(ascends, stop, start)
            pace = builder.select(ascends, step, builder.neg(step))
        else:
            low, high = (start, stop) if stride > 0 else (stop, start)
            pace = add(builder, abs(stride) or 1, 0)
        count = high if known(low) == 0 else builder.sub(high, low)
        if known(pace) != 1:
            count = add(builder, builder.udiv(builder.sub(count, i64(1)), pace), 1)
        return builder.icmp_signed("<", low, high), count

    def _index(self, start: ir.Value, trips: ir.Value) -> ir.Value:
        return add(self._builder, start, multiply(self._builder, trips, self._step))

    def _trips(
        self,
        start: ir.Value,
        count: ir.Value,
        first: Sequence[Held],
        exit_: Merge,
        most_trips: int | None = None,
        is_rare: bool = False,
    ) -> Cost:
        """At least one trip. Without `most_trips`, paying for them is left to the caller."""
        builder, pacing = self._builder, self._emitter.pacing
        top = self._merge("for", counters=1)
        top.jump(builder, [i64(0), *first])
        counter, *carried = top.values(builder)
        go_on, following, cost = self._trip([self._index(start, counter), *carried])
        self._leave_unless(go_on, exit_, following)
        counted = builder.add(counter, i64(1), flags=["nuw"])
        has_more = builder.icmp_unsigned("!=", counted, count)
        if most_trips is not None and cost.is_small(most_trips):
            pacing.absorb(cost, most_trips)
        elif most_trips is not None:
            pacing.absorb(cost, trips=1)
            self._pay(cost, following)
        top.add_edge(builder.block, [counted, *following])
        exit_.add_edge(builder.block, following)
        # Vector code for an unknown step takes its vectors apart again, item by item.
        vectorize = not is_rare and known(self._step) is not None
        unroll = _UNROLLED_TRIPS if not is_rare and self._gains_by_unrolling() else 1
        back_edge = builder.cbranch(has_more, top.block, exit_.block)
        engine.tune_loop(back_edge, vectorize=vectorize, unroll=unroll)
        return cost

    def _gains_by_unrolling(self) -> bool:
        """Jumps set the pace of a short body that branches. LLVM unrolls known lengths itself."""
        nodes = list(self._body.walk())
        branches = any(node.op is ops.cond for node in nodes)
        is_long = self._emitter.ranges.most_trips(self._node) > STRIP_TRIPS
        return branches and is_long and len(nodes) <= _MAX_UNROLLED_NODES and _is_simple(self._body)

    def _strip(
        self,
        start: ir.Value,
        count: ir.Value,
        first: Sequence[Held],
        exit_: Merge,
        checks: HoistedChecks | None,
    ) -> Cost:
        """Trips that do not poll, and do not check their indices either if they need not."""
        builder = self._builder
        if checks:
            passed = checks.emit(self._emitter, start, self._index(start, add(builder, count, -1)))
            checked = builder.append_basic_block()
            self._emitter.branch_unless(passed, checked)
            with checks.assumed():
                self._trips(start, count, first, exit_)
            builder.position_at_end(checked)
        return self._trips(start, count, first, exit_, is_rare=bool(checks))

    def _strips(
        self, first_index: ir.Value, count: ir.Value, checks: HoistedChecks | None, margin: int
    ) -> None:
        builder = self._builder
        top, between = self._merge("strips", counters=2), self._merge("between")
        top.jump(builder, [first_index, count, *self._first])
        start, left, *carried = top.values(builder)
        wanted = left
        if margin:
            is_first = builder.icmp_unsigned("==", left, count)
            inner = builder.select(is_first, i64(margin), builder.sub(left, i64(margin)))
            wanted = builder.select(builder.icmp_unsigned(">", left, i64(margin)), inner, left)
        is_short = builder.icmp_unsigned("<=", wanted, i64(STRIP_TRIPS))
        length = builder.select(is_short, wanted, i64(STRIP_TRIPS))
        cost = self._strip(start, length, carried, between, checks)
        following = between.values(builder)
        self._pay(cost, following, length)
        rest = builder.sub(left, length)
        self._leave_unless(builder.icmp_unsigned("!=", rest, i64(0)), self._done, following)
        top.jump(builder, [self._index(start, length), rest, *following])


def _cursor(loop: Node) -> int | None:
    """The place of a carried int that moves steadily through an array, in a `while` of short trips.

    The array's end stops such a loop about as soon as one ufunc would end, so it may leave polling
    to the loop around it.
    """
    (body,) = loop.blocks
    if not _has_short_trips(body):
        return None
    indices = [
        index
        for node in body.nodes
        if node.op in (ops.load, ops.store) and node.inputs[0].tensor.contiguous
        for index in node.inputs[len(node.inputs) - node.inputs[0].tensor.ndim :]
    ]
    for place, (param, _, following, _) in enumerate(carried_values(loop)):
        change = change_of(param, following) if param.type == INT else None
        is_steady = change is not None and (change.low > 0 or change.high < 0)
        if is_steady and any(change_of(param, index) for index in indices):
            return place
    return None


def _is_simple(body: Block) -> bool:
    return _has_short_trips(body) and body.results[0].constant is True


def _has_short_trips(body: Block) -> bool:
    for node in body.walk():
        if node.op in (ops.for_, ops.while_):
            return False
        values = (*node.inputs, *node.outputs)
        if node.op not in _LOOK_UPS and not all(is_inline(value.type) for value in values):
            return False
    return True
