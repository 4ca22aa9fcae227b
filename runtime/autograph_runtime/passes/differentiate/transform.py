"""Puts the analyses and the two sweeps together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.passes.differentiate import rewinding
from autograph_runtime.passes.differentiate.activity import Activity
from autograph_runtime.passes.differentiate.forward import Forward
from autograph_runtime.passes.differentiate.host_calls import watch_host_calls
from autograph_runtime.passes.differentiate.region import CustomCall, Region
from autograph_runtime.passes.differentiate.renaming import rename_updates
from autograph_runtime.passes.differentiate.reverse import check_views, reverse_block
from autograph_runtime.passes.differentiate.scope import Scope, Sweep
from autograph_runtime.passes.differentiate.storage import Storage, is_array, is_list
from autograph_runtime.passes.differentiate.terms import Term


@dataclass(frozen=True)
class Derivative:
    cotangents: list[Value]
    """One for each source. That of a list is a list. Arrays may be views, and may share memory."""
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
    rename_updates(body, custom_calls)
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
            scope.block.results = [
                (scope.buffer if is_list(source) else scope.take_or_zero)(source).value
                for source in sources
            ]
        return scope

    # Only a sweep tells which arrays the rules need, and so which are better rewound than copied.
    scope = attempt(None)
    if any(rewinding.can_rewind(scope.sweep, each) for each in scope.sweep.copied_in_loops):
        scope = attempt(scope.sweep)
    watch_host_calls(scope.sweep)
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
