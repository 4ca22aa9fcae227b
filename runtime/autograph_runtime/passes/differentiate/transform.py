"""Puts the analyses and the two sweeps together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.passes.differentiate import rewinding
from autograph_runtime.passes.differentiate.activity import Activity, has_cotangent
from autograph_runtime.passes.differentiate.forward import Forward
from autograph_runtime.passes.differentiate.idioms import refuse_if
from autograph_runtime.passes.differentiate.region import CustomCall, Region
from autograph_runtime.passes.differentiate.reverse import check_views, reverse_block
from autograph_runtime.passes.differentiate.scope import Scope, Sweep
from autograph_runtime.passes.differentiate.storage import Storage, is_array, is_list
from autograph_runtime.passes.differentiate.terms import Term
from autograph_runtime.passes.flow import maybe_undefined


@dataclass(frozen=True)
class Derivative:
    cotangents: list[Value]
    """One for each source. Arrays may be views, and may share memory."""
    written: list[Value]
    captured: list[Value]
    """The outer arrays and lists that the nodes use. None may overlap another that is written."""


def differentiate(
    builder: Builder,
    start: int,
    sources: Sequence[Value],
    result: Value,
    seed: Value,
    custom_calls: Mapping[Node, CustomCall],
) -> Derivative:
    """Append the reverse sweep of the nodes of the builder's block from `start` on.

    Those nodes stay, with what the reverse sweep needs of them added. `sources` are values from
    before them, and `seed` is the cotangent of `result`.
    """
    body = Block(nodes=builder.block.nodes[start:], results=[result, *sources])
    region = Region(body, custom_calls)
    storage = Storage(region)
    activity = Activity(region, storage, sources, result)

    def attempt(earlier: Sweep | None) -> Scope:
        forward = Forward(region, storage, Builder(Block(), builder.position))
        copied = earlier.copied_in_loops if earlier else ()
        rewound = {family for family in copied if earlier and rewinding.can_rewind(earlier, family)}
        scope = Scope(Sweep(region, storage, activity, forward, rewound), body)
        check_views(scope.sweep)
        with scope.building(), rewinding.restoring(scope):
            scope.receive(result, Term(scope.builder, seed))
            reverse_block(scope)
            scope.block.results = [scope.take_or_zero(source).value for source in sources]
        return scope

    # Only a sweep tells which arrays the rules need, and so which are better rewound than copied.
    scope = attempt(None)
    if any(rewinding.can_rewind(scope.sweep, each) for each in scope.sweep.copied_in_loops):
        scope = attempt(scope.sweep)
    _watch_host_calls(scope.sweep)
    scope.sweep.forward.fill_placeholders()
    scope.sweep.forward.commit(body)
    builder.block.nodes[start:] = body.nodes + scope.block.nodes

    captured = [value for value in region.captured if is_array(value) or is_list(value)]
    written = [value for value in captured if _is_written(storage, value)]
    return Derivative(scope.block.results, written, captured)


def _is_written(storage: Storage, value: Value) -> bool:
    family = storage.family(value)
    items = storage.items(family)
    return bool(family.writers or (items and items.writers))


def _watch_host_calls(sweep: Sweep) -> None:
    """Python may look at varied data. The run is refused if it turns out to change an array."""
    forward, region = sweep.forward, sweep.region
    placeholders = maybe_undefined(region.body)
    for call in filter(sweep.activity.informed_calls.__contains__, region.walk()):
        forward.builder.position = call.position
        for value in dict.fromkeys([*call.inputs, *region.captured]):
            if not is_array(value) or not has_cotangent(value.type) or value in placeholders:
                continue
            if not sweep.activity.is_useful(value):
                continue
            with forward.before(call):
                old = forward.term(value).copy()
            with forward.after(call):
                new = forward.term(value)
                changed = new.differs(old) & ~(np.isnan(new) & np.isnan(old))
                refuse_if(
                    changed.reduce(np.logical_or, range(changed.ndim)),
                    "Python changed an array here, in a way that the gradient cannot follow.",
                    "Give the call a derivative with autograph.custom_vjp, or pass it a copy.",
                )
