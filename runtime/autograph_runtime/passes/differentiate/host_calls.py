"""Python may look at varied data, as a logger does. If it changes an array, the run is refused."""

from collections.abc import Iterator

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import ObjectType
from autograph_runtime.ops.host_functions import method_call
from autograph_runtime.passes.differentiate.activity import has_cotangent
from autograph_runtime.passes.differentiate.idioms import refuse_if
from autograph_runtime.passes.differentiate.region import Region
from autograph_runtime.passes.differentiate.scope import Sweep
from autograph_runtime.passes.differentiate.storage import is_array
from autograph_runtime.passes.flow import passed_values


def watch_host_calls(sweep: Sweep) -> None:
    forward = sweep.forward
    for call in filter(sweep.activity.informed_calls.__contains__, sweep.region.walk()):
        forward.builder.position = call.position
        for value in _in_scope(sweep.region, call):
            if not _is_at_risk(sweep, value):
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


def _in_scope(region: Region, node: Node) -> Iterator[Value]:
    block = region.block_of[node]
    yield from _in_scope(region, region.owner[block]) if block in region.owner else region.captured
    yield from block.params
    for earlier in block.nodes[: block.nodes.index(node)]:
        yield from earlier.outputs


def _is_at_risk(sweep: Sweep, value: Value) -> bool:
    if not (is_array(value) and has_cotangent(value.type) and sweep.activity.is_useful(value)):
        return False
    return sweep.storage.family(value).exposed


def first_host_call(sweep: Sweep, step: Node) -> Node:
    """The call by which data left the graph, given one by which it comes back."""
    calls, seen, pending = [step], set[Value](), list(step.inputs)
    passed = dict(pair for node in sweep.region.walk() for pair in passed_values(node))
    while pending:
        value = pending.pop()
        if value in seen or value not in sweep.region.home or not sweep.activity.varies(value):
            continue
        seen.add(value)
        if (node := value.node) and node.op in (ops.call, ops.unbox):
            calls.append(node)
            pending += node.inputs
        elif isinstance(value.type, ObjectType):
            pending += passed.get(value, ())
    calls.sort(key=sweep.region.time.__getitem__)
    given_numbers = (
        call
        for call in calls
        if any(has_cotangent(v.type) and sweep.activity.varies(v) for v in call.inputs)
    )
    return next(given_numbers, calls[0])


def callee_of(call: Node) -> str:
    function: object = call.attrs.get("function")
    if function is method_call and isinstance(call.attrs["args"][1], str):
        return f"`{call.attrs['args'][1]}`"
    return f"`{function.__name__}`" if hasattr(function, "__name__") else "this call"
