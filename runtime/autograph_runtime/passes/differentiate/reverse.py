"""The reverse sweep: each block's steps backwards, inside the same branches and loops."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT, TensorType, array_type, covers, scalar_type
from autograph_runtime.passes.differentiate import rewinding
from autograph_runtime.passes.differentiate.forward import zeros_like
from autograph_runtime.passes.differentiate.host_calls import callee_of, first_host_call
from autograph_runtime.passes.differentiate.idioms import refuse_if
from autograph_runtime.passes.differentiate.long_tail import apply_to_call
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.region import custom_call, nodes_of
from autograph_runtime.passes.differentiate.registry import NoDerivative, refusal, rule_for
from autograph_runtime.passes.differentiate.scope import Scope, Sweep
from autograph_runtime.passes.differentiate.storage import is_exact_view, items_of
from autograph_runtime.passes.differentiate.terms import Term, lift
from autograph_runtime.passes.flow import LOOPS

_IGNORE_ERRORS = tuple((error, "ignore") for error in ("divide", "over", "under", "invalid"))


def reverse_block(scope: Scope) -> None:
    sweep, builder = scope.sweep, scope.builder
    outer = builder.position, builder.errstate
    for step in reversed(sweep.region.steps[scope.source]):
        if not _matters(sweep, step):
            continue
        discardable = any(map(sweep.activity.may_be_discarded, step.outputs))
        builder.position = step.position
        builder.errstate = _IGNORE_ERRORS if discardable and not step.blocks else step.errstate
        if step.op in LOOPS:
            _reverse_loop(scope, step)
        elif step.blocks:
            _reverse_branch(scope, step)
        else:
            _reverse_step(scope, step)
    builder.position, builder.errstate = outer


def _matters(sweep: Sweep, step: Node) -> bool:
    if step.blocks:
        inside = (inner for block in step.blocks for inner in sweep.region.steps[block])
        return bool(_passed(sweep, step.outputs)) or any(_matters(sweep, each) for each in inside)
    return _needs_rule(sweep, step) or rewinding.is_undone(sweep, step)


def _needs_rule(sweep: Sweep, step: Node) -> bool:
    # A shadow list keeps the length of its list, whatever the items are.
    if listed := items_of(step):
        return sweep.activity.is_active(listed[0])
    return sweep.activity.is_on_path(step)


def _reverse_step(scope: Scope, step: Node) -> None:
    sweep = scope.sweep
    if rewinding.is_undone(sweep, step):
        rewinding.undo(scope, step)
    if not _needs_rule(sweep, step):
        return
    cotangents = [scope.take(output) for output in step.outputs]
    writes = any(map(sweep.activity.is_active, sweep.storage.written_by(step)))
    if writes or items_of(step) or any(cotangent is not None for cotangent in cotangents):
        try:
            _apply_rule(scope, step, cotangents)
        except NoDerivative as reason:
            raise _no_derivative(sweep, step, str(reason)) from None


def _apply_rule(scope: Scope, step: Node, cotangents: Sequence[Term | None]) -> None:
    rule = rule_for(step.op)
    if rule is None:
        raise NoDerivative
    pull_back = rule.pull_back
    operands = [Primal(scope, step, value) for value in step.inputs]
    outputs = [Primal(scope, step, value) for value in step.outputs]
    leading: list[Any] = [each[0] if len(each) == 1 else each for each in (cotangents, outputs)]
    if step.op is custom_call:
        pull_back(cotangents, outputs, *operands, **step.attrs)
    elif isinstance(step.op, ops.Library):
        apply_to_call(pull_back, step, operands, *leading)
    else:
        pull_back(*leading, *operands, **step.attrs)
    if not all(operand.answered for operand in operands):
        raise NoDerivative("with respect to this argument")


def check_views(sweep: Sweep) -> None:
    """A buffer can follow only exact views, so any other must be as good as a copy."""
    for step in sweep.region.walk():
        if step.blocks or not step.effects.views or is_exact_view(step) or items_of(step):
            continue
        shared = set(filter(sweep.storage.is_mutable, step.outputs))
        # A view as another dtype has no cotangent, but it can write to an array that has one.
        members = (member for view in shared for member in sweep.storage.family(view).members)
        if any(map(sweep.activity.is_active, members)) and not sweep.storage.acts_as_copy(step):
            raise refusal(
                step,
                f"the gradient cannot follow writes to memory that `{step.op.name}` may share.",
                "Take a `.copy()` of its result.",
            )


def _no_derivative(sweep: Sweep, step: Node, reason: str) -> StagingError:
    problem = f"`{step.op.name}`, which has no derivative {reason}".rstrip()
    remedy = "Give it one with autograph.custom_vjp, or write it with functions that have one."
    if step.op in (ops.call, ops.unbox):
        remedy += (
            " If Python only supplies a constant or an index here, have that come from an"
            " autograph.py_function that declares what it `returns`."
        )
        step = first_host_call(sweep, step)
        problem = f"{callee_of(step)}, which has no derivative when Python runs it"
    return refusal(step, f"the gradient passes through {problem}.", remedy)


def _passed(sweep: Sweep, values: Iterable[Value]) -> list[int]:
    """The places of the values whose cotangents are values too, and pass the edges of blocks."""
    return [
        place
        for place, value in enumerate(values)
        if sweep.activity.is_active(value) and not sweep.storage.is_mutable(value)
    ]


def _reverse_branch(scope: Scope, node: Node) -> None:
    sweep, builder = scope.sweep, scope.builder
    cotangents = {place: scope.take(node.outputs[place]) for place in _passed(sweep, node.outputs)}
    paths = [Scope(sweep, block, scope) for block in node.blocks]
    for path in paths:
        with path.building():
            if node.op is ops.try_ and path is paths[1]:
                _refuse_after_partial_work(sweep, node)
            for place, cotangent in cotangents.items():
                if cotangent is not None:
                    path.receive(path.source.results[place], cotangent)
            reverse_block(path)
            path.leftover_scalars()
    scalars = list(dict.fromkeys(value for path in paths for value in path.pending))
    for path in paths:
        with path.building():
            path.block.results = [path.take_or_zero(value).value for value in scalars]
    test = node.inputs[0] if node.op is ops.cond else sweep.forward.ran_first_block(node)
    reverse = builder.node(ops.cond, [scope.fetch(test).value], [path.block for path in paths])
    for value, output in zip(scalars, reverse.outputs, strict=True):
        scope.receive(value, Term(builder, output))


def _refuse_after_partial_work(sweep: Sweep, node: Node) -> None:
    """A `try` body that stopped halfway may have left writes and tapes that nothing reverses."""
    steps = list(sweep.region.steps[node.blocks[0]])
    while steps and not _may_raise(steps[-1]):
        steps.pop()
    if any(_leaves_work_behind(sweep, step, node) for step in steps):
        builder = sweep.forward.builder
        refuse_if(
            Term(builder, lift(builder, True)),
            "the gradient cannot go back through the part of this `try` that ran before the error.",
            "Test for the error with `if`, or put only the call that fails inside the `try`.",
        )


def _leaves_work_behind(sweep: Sweep, step: Node, try_: Node) -> bool:
    if not _matters(sweep, step):
        return False
    if step.blocks:
        # What it has put on a tape would be taken for the values of an earlier trip.
        if sweep.region.loops_around(try_):
            return True
        inside = (inner for block in step.blocks for inner in sweep.region.steps[block])
        return any(_leaves_work_behind(sweep, inner, try_) for inner in inside)
    return not all(sweep.storage.is_private(each, try_) for each in sweep.storage.written_by(step))


def _may_raise(step: Node) -> bool:
    nodes = Block(nodes=nodes_of(step)).walk()
    return any(node.effects.may_raise or "raise" in dict(node.errstate).values() for node in nodes)


def _reverse_loop(scope: Scope, loop: Node) -> None:
    sweep, builder, (body,) = scope.sweep, scope.builder, loop.blocks
    places = [place - len(body.params) for place in _passed(sweep, body.params)]
    types = [_carried_type(loop.outputs[place].tensor) for place in places]
    initial = [_as_carried(scope, loop.outputs[place]) for place in places]
    bounds, counts_trips = _reverse_bounds(scope, loop)
    trip = Scope(sweep, body, scope)
    index, *carried = trip.block.params = [Value(type_) for type_ in (INT, *types)]
    with trip.building():
        if loop.op is ops.for_:
            if counts_trips:
                start, _, step = map(trip.fetch, loop.inputs[:3])
                index = (start + Term(builder, index) * step).value
            trip.known[body.params[0]] = index
        for place, cotangent in zip(places, carried, strict=True):
            trip.receive(body.results[place], Term(builder, cotangent))
        reverse_block(trip)
        following = [_as_carried(trip, body.params[place]) for place in places]
        scalars = trip.leftover_scalars()
        for addend in scalars.values():
            trip.block.params.append(total := Value(addend.type))
            following.append((Term(builder, total) + addend).value)
        trip.block.results = [lift(builder, True), *following]
    initial += [zeros_like(addend).value for addend in scalars.values()]
    reverse = builder.node(ops.for_, [*(lift(builder, b) for b in bounds), *initial], [trip.block])
    receivers = [*(loop.inputs[place] for place in places), *scalars]
    for value, output in zip(receivers, reverse.outputs, strict=True):
        scope.receive(value, Term(builder, output))


def _reverse_bounds(scope: Scope, loop: Node) -> tuple[tuple[Any, Any, int], bool]:
    """The reverse loop's range, and whether it counts trips rather than giving the index itself."""
    if loop.op is ops.for_ and loop.blocks[0].results[0].constant is True:
        step = loop.inputs[2].constant
        if step in (1, -1):
            start, stop = map(scope.fetch, loop.inputs[:2])
            return (stop - step, start - step, -step), False
    return (scope.fetch(scope.sweep.forward.trips(loop)) - 1, -1, -1), True


def _carried_type(primal: TensorType) -> TensorType:
    dtype: np.dtype[Any] = primal.dtype.newbyteorder("=")
    return array_type(dtype, primal.shape) if primal.ndim else scalar_type(dtype)


def _as_carried(scope: Scope, value: Value) -> Value:
    cotangent = scope.take_or_zero(value)
    fits = covers(_carried_type(value.tensor), cotangent.type)
    return (cotangent if fits else cotangent.copy()).value
