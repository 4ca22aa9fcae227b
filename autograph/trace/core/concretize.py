"""The one rule for values that Python needs while tracing.

A value that comes only from constants, sizes and loop counters is evaluated, after pinning the
inputs and unrolling the loops that it depends on. A value that comes from data is refused.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograph.trace.core.context import StagedLoop, position, refuse, restart, trace
from autograph.trace.core.values import Choice, Staged
from autograph_runtime import ops
from autograph_runtime.errors import quote
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.graph.types import ListType, TensorType

_COPIES_WORTH_MAKING = 256


@dataclass
class _Origins:
    pins: set[str] = field(default_factory=set)
    loops: list[StagedLoop] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    data: Value | None = None
    """A value on the way that only the run can know."""

    def reader(self) -> Node | None:
        """The node that brings the data in."""
        if self.data is not None and self.data.node is not None and self.data.node.effects.io:
            return self.data.node
        return next((node for node in reversed(self.nodes) if self.data in node.inputs), None)


def concrete(value: Any, what: str) -> Any:
    """`value` with a constant for every staged value in it. `what` names it in a refusal."""

    def leaf(item: Any) -> Any:
        if not isinstance(item, Staged | Choice):
            return item
        known = _evaluate(item)
        if known is item:
            _refuse_data(item, what)
        return known

    return map_leaves(leaf, value)


def concrete_if_possible(value: Any, most_copies: int = _COPIES_WORTH_MAKING) -> Any:
    """Like `concrete`, but leaves a value alone if part of it comes from data or a long loop."""
    staged = [item for item in leaves(value) if isinstance(item, Staged | Choice)]
    origins = [_origins(item.tag if isinstance(item, Choice) else item.value) for item in staged]
    trips = {loop.site: loop.trips for each in origins for loop in each.loops}
    if not staged or any(each.data is not None for each in origins):
        return value
    if (None in trips.values() or trace().history.pins_are_costly) and any(
        each.pins for each in origins
    ):
        return value  # Pinning would cost a trace for every size.
    if trips and trace().copies * math.prod(count or 1 for count in trips.values()) > most_copies:
        return value
    return concrete_at_any_cost(value)


def concrete_at_any_cost(value: Any) -> Any:
    """Like `concrete`, but leaves alone what only the run can know."""
    return map_leaves(
        lambda item: _evaluate(item) if isinstance(item, Staged | Choice) else item, value
    )


def _refuse_data(item: Staged | Choice, what: str) -> None:
    value = item.tag if isinstance(item, Choice) else item.value
    origins, here = _origins(value), position()
    culprit = origins.data or value
    if culprit.name and culprit is not value:
        origin = f"the contents of `{culprit.name}`"
    else:
        origin = "what is known only at run time"
    named = f" (`{value.name}`)" if value.name else ""
    remedy = "Compute it from sizes and Python numbers, or move this into an autograph.py_function."
    cause = origins.reader() or culprit.node
    if cause is not None and str(where := cause.position) != str(here):
        quoted = quote(where.filename, where.line, where.columns)
        remedy = "\n".join([f"{where}: this line makes it depend on data.", *quoted, remedy])
    refuse(f"Python needs {what}{named} while tracing, but it depends on {origin}.", remedy)


def _evaluate(item: Staged | Choice) -> Any:
    value = item.tag if isinstance(item, Choice) else item.value
    state, origins = trace(), _origins(value)
    if origins.data is not None:
        return item
    pins = origins.pins - state.decisions.pinned
    loops = {loop.site for loop in origins.loops} - state.decisions.unrolled
    if pins or loops:
        state.history.needed_at.update(dict.fromkeys(pins or loops, position()))
        state.decisions.pinned |= pins
        # Pins come first, since they tell how long the loops are.
        state.decisions.unrolled |= set() if pins else loops
        state.decisions.start_over()
        restart()
    if origins.pins or origins.loops or any(node.blocks for node in origins.nodes):
        return item
    try:
        with np.errstate(all="raise"):
            result = _run(value)
    except Exception:
        return item
    return concrete(item.options[result], "a value") if isinstance(item, Choice) else result


def _origins(value: Value) -> _Origins:
    state, origins = trace(), _Origins()
    pending, seen = [(value, True)], set()
    while pending and origins.data is None:
        entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        value, needs_items = entry
        is_array = isinstance(value.type, TensorType) and value.type.is_array
        needs_items = needs_items or not is_array
        if not needs_items and value.tensor.is_static:
            continue
        if value in state.pinnable and not (is_array and needs_items):
            origins.pins.add(state.pinnable[value])
            continue
        loop = state.loops.get(value)
        if loop is not None:
            origins.loops.append(loop)
            pending += [(bound, True) for bound in loop.bounds]
            continue
        node = value.node
        changed = needs_items and value in state.changeable and not isinstance(value.type, ListType)
        if node is None or changed or node.effects.io or node.op in (ops.try_, ops.undefined):
            origins.data = value
        elif isinstance(value.type, ListType):
            growing = state.list_loops.get(value, [])
            origins.loops += growing
            origins.data = None if growing else value
            pending += [(bound, True) for loop in growing for bound in loop.bounds]
        else:
            origins.nodes.append(node)
            place = node.outputs.index(value)
            items = needs_items and node.op is not ops.size
            pending += [(block.results[place], items) for block in node.blocks]
            pending += [(operand, items or _shape_follows(operand)) for operand in node.inputs]
    return origins


def _shape_follows(operand: Value) -> bool:
    """Whether the operand's items may decide a result's shape, as a mask's do."""
    return not isinstance(operand.type, TensorType) or not operand.type.is_array


def _run(target: Value) -> Any:
    known: dict[Value, Any] = {}
    pending = [target]
    while pending:
        node = pending[-1].node
        if node is None or pending[-1] in trace().changeable:
            raise LookupError("the value depends on data")
        missing = [operand for operand in node.inputs if operand not in known]
        if missing:
            pending += missing
        elif pending.pop() not in known:
            result = node.op.kernel(node)(*(known[operand] for operand in node.inputs))
            known.update(
                zip(node.outputs, result if len(node.outputs) > 1 else [result], strict=True)
            )
    trace().evaluated.update(value for value, item in known.items() if isinstance(item, np.ndarray))
    return known[target]
