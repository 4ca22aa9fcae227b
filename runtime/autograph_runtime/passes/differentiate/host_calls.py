"""Python may look at varied data, as a logger does. If it changes an array, the run is refused."""

from collections.abc import Iterator

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.passes.differentiate.activity import has_cotangent
from autograph_runtime.passes.differentiate.idioms import refuse_if
from autograph_runtime.passes.differentiate.region import Region
from autograph_runtime.passes.differentiate.scope import Sweep
from autograph_runtime.passes.differentiate.storage import is_array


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
    family = sweep.storage.family(value)
    may_be_absent = any(m.node is not None and m.node.op is ops.undefined for m in family.members)
    return family.exposed and not may_be_absent
