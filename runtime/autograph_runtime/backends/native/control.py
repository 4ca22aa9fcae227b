"""Emits `cond`, `try`, `while` and `for`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import engine
from autograph_runtime.backends.native.hoisting import HoistedChecks
from autograph_runtime.backends.native.kernels import Landing
from autograph_runtime.backends.native.lifetimes import carried_inputs, carried_params
from autograph_runtime.backends.native.pacing import Cost
from autograph_runtime.backends.native.records import Merge, is_inline
from autograph_runtime.backends.native.values import NULL, Held, Object, add, i64, known, multiply
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

STRIP_TRIPS = 2**14
"""A simple loop polls only between strips of this many trips, so that it still vectorises."""


def emit(emitter: "Emitter", node: Node, dying: Sequence[Value]) -> None:
    """Emit a control node. It may release those of `dying` that it is the last to need."""
    dying = [value for value in dying if value in emitter.alive]
    if node.op is ops.cond:
        outputs = _cond(emitter, node, dying)
    elif node.op is ops.try_:
        outputs = _try(emitter, node)
    elif node.op is ops.while_:
        outputs = _while(emitter, node, dying)
    else:
        outputs = _For(emitter, node, dying).emit()
    emitter.define(node.outputs, outputs)


def _merge(emitter: "Emitter", name: str, values: Sequence[Value], counters: int = 0) -> Merge:
    block = emitter.builder.append_basic_block(name)
    return Merge(block, [INT] * counters + [value.type for value in values])


def _branch(
    emitter: "Emitter", node: Node, block: Block, inherited: Sequence[Value], done: Merge
) -> None:
    left = emitter.nodes(block, inherited)
    done.jump(emitter.builder, emitter.results(node, block.results, node.outputs, left))


def _cond(emitter: "Emitter", node: Node, dying: Sequence[Value]) -> list[Held]:
    builder = emitter.builder
    starts = [builder.append_basic_block(name) for name in ("then", "else")]
    done = _merge(emitter, "done", node.outputs)
    builder.cbranch(emitter.held(node.inputs[0]), *starts)
    alive = emitter.alive
    for start, block in zip(starts, node.blocks, strict=True):
        builder.position_at_end(start)
        emitter.alive = dict(alive)
        _branch(emitter, node, block, dying, done)
    return done.values(builder)


def _try(emitter: "Emitter", node: Node) -> list[Held]:
    builder, kernels = emitter.builder, emitter.kernels
    body, handler = node.blocks
    landing = Landing(builder.append_basic_block("catch"), frozenset(emitter.alive))
    done = _merge(emitter, "done", node.outputs)
    kernels.landings.append(landing)
    _branch(emitter, node, body, [], done)
    kernels.landings.pop()

    builder.position_at_end(landing.block)
    owner = emitter.support.call("catch")
    kernels.unwind_unless(builder.icmp_unsigned("!=", owner, NULL))
    emitter.define(handler.params, [Object(owner)])
    kernels.handled.append(handler.params[0])
    left = emitter.nodes(handler, [])
    kernels.handled.pop()
    done.jump(builder, emitter.results(node, handler.results, node.outputs, left))
    return done.values(builder)


def _enter_loop(emitter: "Emitter", node: Node, dying: Sequence[Value]) -> list[Held]:
    """The first carried values. Those that only the first trip needs die with that trip."""
    needed = emitter.lifetimes.inner_needs(node)
    given_up = [value for value in dying if value not in needed]
    return emitter.results(node, carried_inputs(node), carried_params(node), given_up)


def _trip(
    emitter: "Emitter", node: Node, params: Sequence[Held], trips: int | None, polls: bool
) -> tuple[ir.Value, list[Held], Cost]:
    """Emit a loop's body. It gives whether to go on, the next carried values, and the cost."""
    (body,) = node.blocks
    emitter.define(body.params, params)
    with emitter.pacing.trip() as cost:
        left = emitter.nodes(body, [])
    if trips is not None and cost.is_small(trips):
        emitter.pacing.charge(trips * cost.fixed)
    elif polls:
        emitter.pacing.check(node, cost)
    following = emitter.results(node, body.results[1:], carried_params(node), left)
    return emitter.held(body.results[0]), following, cost


def _choose(
    builder: ir.IRBuilder,
    test: ir.Value,
    again: tuple[Merge, Sequence[Held]],
    otherwise: tuple[Merge, Sequence[Held]],
) -> ir.Instruction:
    for merge, values in (again, otherwise):
        merge.add_edge(builder.block, values)
    return builder.cbranch(test, again[0].block, otherwise[0].block)


def _while(emitter: "Emitter", node: Node, dying: Sequence[Value]) -> list[Held]:
    builder = emitter.builder
    first = _enter_loop(emitter, node, dying)
    top, done = _merge(emitter, "while", node.outputs), _merge(emitter, "done", node.outputs)
    _choose(builder, emitter.held(node.inputs[0]), (top, first), (done, first))
    go_on, following, _ = _trip(emitter, node, top.values(builder), trips=None, polls=True)
    _choose(builder, go_on, (top, following), (done, following))
    return done.values(builder)


class _For:
    """A loop that counts its trips, which unlike its index cannot overflow."""

    def __init__(self, emitter: "Emitter", node: Node, dying: Sequence[Value]) -> None:
        self._emitter, self._builder, self._node = emitter, emitter.builder, node
        self._start, self._stop, self._step = (emitter.passed(v, node) for v in node.inputs[:3])
        if not known(self._step):
            with emitter.unless(self._builder.icmp_signed("!=", self._step, i64(0))):
                emitter.kernels.raise_from(node, lambda: range(0, 0, 0))
        self._first = _enter_loop(emitter, node, dying)
        self._done = _merge(emitter, "done", node.outputs)

    def emit(self) -> list[Held]:
        builder = self._builder
        has_trips, count = self._count()
        trips = known(count)
        is_short = trips is not None and 0 <= trips <= STRIP_TRIPS
        (body,) = self._node.blocks
        is_simple = _is_simple(body)
        checks = HoistedChecks(body, self._emitter.ranges) if is_simple else None
        top = _merge(self._emitter, "for", self._node.outputs, counters=1)
        _choose(builder, has_trips, (top, [i64(0), *self._first]), (self._done, self._first))
        if checks or (is_simple and not is_short):
            self._strips(top, count, checks)
        else:
            self._trips(top, count, self._done, trips if is_short else None, polls=True)
        return self._done.values(builder)

    def _index(self, counter: ir.Value) -> ir.Value:
        return add(self._builder, self._start, multiply(self._builder, counter, self._step))

    def _count(self) -> tuple[ir.Value, ir.Value]:
        """Whether there is a trip, and if so how many, as an unsigned number."""
        builder, start, stop, step = self._builder, self._start, self._stop, self._step
        bounds = [known(bound) for bound in (start, stop, step)]
        if None not in bounds and bounds[2]:
            first, last, stride = (int(bound or 0) for bound in bounds)
            trips = max(0, -((first - last) // stride))
            return ir.IntType(1)(int(trips > 0)), add(builder, trips, 0)
        if bounds[2] is None:
            ascends = builder.icmp_signed(">", step, i64(0))
            low, high = builder.select(ascends, start, stop), builder.select(ascends, stop, start)
            pace = builder.select(ascends, step, builder.neg(step))
        else:
            low, high = (start, stop) if bounds[2] > 0 else (stop, start)
            pace = add(builder, abs(bounds[2]) or 1, 0)
        count = high if known(low) == 0 else builder.sub(high, low)
        if known(pace) != 1:
            count = add(builder, builder.udiv(builder.sub(count, i64(1)), pace), 1)
        return builder.icmp_signed("<", low, high), count

    def _trips(
        self, top: Merge, end: ir.Value, done: Merge, trips: int | None, polls: bool
    ) -> Cost:
        """The loop from `top`, until its counter is `end`."""
        builder = self._builder
        counter, *carried = top.values(builder)
        index = self._index(counter)
        go_on, following, cost = _trip(self._emitter, self._node, [index, *carried], trips, polls)
        counted = builder.add(counter, i64(1), flags=["nuw"])
        has_more = builder.icmp_unsigned("<", counted, end)
        if not known(go_on):
            has_more = builder.and_(go_on, has_more)
        back_edge = _choose(builder, has_more, (top, [counted, *following]), (done, following))
        engine.tune_loop(back_edge, interleave=1)
        return cost

    def _strips(self, top: Merge, count: ir.Value, checks: HoistedChecks | None) -> None:
        emitter, builder, node = self._emitter, self._builder, self._node
        counter, *carried = top.values(builder)
        left = builder.sub(count, counter)
        is_last = builder.icmp_unsigned("<=", left, i64(STRIP_TRIPS))
        length = builder.select(is_last, left, i64(STRIP_TRIPS))
        end = builder.add(counter, length, flags=["nuw"])
        strip = _merge(emitter, "strip", node.outputs, counters=1)
        between = _merge(emitter, "between", node.outputs)
        first = [counter, *carried]
        if checks:
            passed = checks.emit(emitter, self._index(counter), self._index(add(builder, end, -1)))
            unchecked = _merge(emitter, "unchecked", node.outputs, counters=1)
            _choose(builder, passed, (unchecked, first), (strip, first))
            with checks.assumed():
                self._trips(unchecked, end, between, trips=None, polls=False)
        else:
            strip.jump(builder, first)
        cost = self._trips(strip, end, between, trips=None, polls=False)
        following = between.values(builder)
        # While polling, the carried values are the outputs so far, and an error releases them.
        emitter.define(node.outputs, following)
        emitter.pacing.check(node, cost, length)
        for output in node.outputs:
            emitter.alive.pop(output, None)
        _choose(builder, is_last, (self._done, following), (top, [end, *following]))


def _is_simple(body: Block) -> bool:
    """Whether each trip takes a short, fixed time, and none ends the loop."""
    for node in body.walk():
        if node.op in (ops.for_, ops.while_):
            return False
        takes_items = node.op in (ops.load, ops.store, ops.size, ops.view, ops.list_get)
        if not takes_items and not all(is_inline(v.type) for v in (*node.inputs, *node.outputs)):
            return False
    return body.results[0].constant is True
