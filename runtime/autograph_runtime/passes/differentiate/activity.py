"""Which values need a cotangent: those that vary with the sources, and that the result depends on.

A mutable value counts together with its whole family. Objects count as well, so that data which
passes through Python on its way to the result is refused, rather than taken for a constant.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import ListType, TensorType, Type
from autograph_runtime.passes.differentiate.region import Region
from autograph_runtime.passes.differentiate.registry import is_flat
from autograph_runtime.passes.differentiate.storage import LIST_READS, Family, Storage, reads_part
from autograph_runtime.passes.flow import LOOPS, passed_values

Unit: TypeAlias = Value | Family

_ONLY_REPORT = ("logging", "warnings", "_warnings", "pprint")
_CHOOSERS = ("maximum", "minimum", "fmax", "fmin", "clip")


def has_cotangent(type_: Type) -> bool:
    if isinstance(type_, ListType):
        return has_cotangent(type_.element)
    return isinstance(type_, TensorType) and type_.dtype.kind in "fc"


def _carries(type_: Type) -> bool:
    if isinstance(type_, ListType):
        return _carries(type_.element)
    # Records and text can hold a float too, and give it back.
    return not isinstance(type_, TensorType) or type_.dtype.kind not in "biu"


class Activity:
    def __init__(
        self, region: Region, storage: Storage, sources: Sequence[Value], result: Value
    ) -> None:
        self._region, self._storage = region, storage
        self._varied = set(self._units(sources))
        self._varied_steps: set[Node] = set()
        self._feeds: defaultdict[Unit, set[Unit]] = defaultdict(set)
        """What each unit is computed from."""
        self._host_has_seen = False
        self.informed_calls: set[Node] = set()
        """The host calls that may have varied data at hand."""
        self._spread(region.body)
        self._useful = self._upstream([result])
        self._maskable = self._upstream(v for step in region.walk() for v in _discardable(step))

    def _unit(self, value: Value) -> Unit:
        return self._storage.family(value) if self._storage.is_mutable(value) else value

    def _units(self, values: Iterable[Value]) -> list[Unit]:
        return [self._unit(value) for value in values if _carries(value.type)]

    def _varies(self, unit: Unit) -> bool:
        items = self._storage.items(unit) if isinstance(unit, Family) else None
        return unit in self._varied or (items is not None and self._varies(items))

    def _flow(self, sources: Iterable[Value], targets: Iterable[Value], varied: bool) -> bool:
        origins = self._units(sources)
        varied |= any(map(self._varies, origins))
        for target in self._units(targets):
            self._feeds[target].update(origins)
            if varied:
                self._varied.add(target)
        return varied

    def _spread(self, block: Block) -> None:
        """Go forward in the order of the run, so that nothing varies before it is written."""
        for step in self._region.steps[block]:
            if step.blocks:
                self._spread_inside(step)
            elif not is_flat(step):
                self._spread_through(step)

    def _spread_inside(self, step: Node) -> None:
        before = None
        while before != (progress := (len(self._varied), self._host_has_seen)):
            before = progress
            for nested in step.blocks:
                if step.op is ops.try_:
                    self._flow([], nested.params, self._host_has_seen)
                self._spread(nested)
            for value, sources in reversed(passed_values(step)):
                self._flow(sources, [value], varied=False)
            if step.op not in LOOPS:
                return

    def _spread_through(self, step: Node) -> None:
        written, effects = self._storage.written_by(step), step.effects
        asks_host = step.op is ops.call and effects.io and self._host_has_seen
        if not self._flow(step.inputs, [*step.outputs, *written], varied=asks_host):
            return
        self._varied_steps.add(step)
        if effects.reaches_outside:
            self.informed_calls.add(step)
        shared = any(self._storage.family(value).birth < 0 for value in filter(_tensor, written))
        self._host_has_seen |= shared or (effects.io and bool(effects.keeps) and not _reports(step))

    def _upstream(self, values: Iterable[Value]) -> set[Unit]:
        found, pending = set[Unit](), self._units(values)
        while pending:
            if (unit := pending.pop()) not in found:
                found.add(unit)
                pending += self._feeds.get(unit, ())
        return found

    def varies(self, value: Value) -> bool:
        return self._varies(self._unit(value))

    def is_useful(self, value: Value) -> bool:
        return self._unit(value) in self._useful

    def is_active(self, value: Value) -> bool:
        return has_cotangent(value.type) and self.is_useful(value) and self.varies(value)

    def is_on_path(self, step: Node) -> bool:
        """Whether a step without blocks takes varied data towards the result."""
        targets = [*step.outputs, *self._storage.written_by(step)]
        return step in self._varied_steps and any(map(self.is_active, targets))

    def may_be_discarded(self, value: Value) -> bool:
        """Whether the run may choose not to use the value, which may then well be NaN."""
        return self._unit(value) in self._maskable


def _tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def _reports(call: Node) -> bool:
    function = call.attrs.get("function")
    return function is print or getattr(function, "__module__", None) in _ONLY_REPORT


def _discardable(step: Node) -> list[Value]:
    if step.op is ops.where:
        return step.inputs[1:]
    if _leaves_items_out(step):
        return step.inputs[:1]
    if step.op in LOOPS:
        go_on, *carried = step.blocks[0].results
        return [] if go_on.is_constant else carried
    if isinstance(step.op, ops.Library) or step.op.name in _CHOOSERS:
        return step.inputs
    return [value for block in step.blocks for value in block.captured()]


def _leaves_items_out(step: Node) -> bool:
    """Whether the step may read only some items of its first input, or overwrite them."""
    if step.op in (ops.reduce, ops.accumulate):
        return step.attrs["ufunc"].__name__ in _CHOOSERS
    return reads_part(step) or step.op in (ops.store, ops.scatter, *LIST_READS)
