"""Undoes writes on the way back, so that a loop's tape holds just the items that it overwrote.

    for i in range(n):                  for i in reversed(range(n)):
        x[i] = f(a[i] @ x)      ->          x[i] = tape.pop()
                                            ... uses all of x, as it was on this trip

The alternative, a copy of `x` for each trip, serves where a write cannot be undone. Once the sweep
is over, the arrays that the program can still see get their final items back.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.passes.differentiate.activity import has_cotangent
from autograph_runtime.passes.differentiate.scope import Scope, Sweep
from autograph_runtime.passes.differentiate.storage import Family, is_array, is_sure_view
from autograph_runtime.passes.differentiate.terms import Term

_READERS = {ops.store: ops.load, ops.assign: ops.astype, ops.scatter: ops.gather}


def can_rewind(sweep: Sweep, family: Family) -> bool:
    if family.listed or sweep.storage.is_changed_by_host(family):
        return False
    members, steps = set(family.members), set(sweep.region.walk())
    if not all(writer in steps and writer.op in _READERS for writer in family.writers):
        return False
    kept = (node.inputs[at] for node in sweep.region.body.walk() for at in node.effects.keeps)
    placeholders = (m for m in members if m.node and m.node.op in (ops.undefined, ops.unbox))
    writeable = all(has_cotangent(v.type) and v.tensor.writeable for v in _visible(sweep, family))
    return writeable and members.isdisjoint(kept) and not any(placeholders)


def _visible(sweep: Sweep, family: Family) -> list[Value]:
    """The members through which the program may see the family's memory after the region."""
    region = sweep.region
    return [
        member
        for member in family.members
        if member not in region.home
        or (region.home[member] is region.body and not is_sure_view(member.node))
    ]


def is_undone(sweep: Sweep, step: Node) -> bool:
    return step.op in _READERS and sweep.storage.family(step.inputs[0]) in sweep.rewound


def undo(scope: Scope, write: Node) -> None:
    target, _, *operands = write.inputs
    attrs = {"index": write.attrs["index"]} if write.op is ops.scatter else {}
    forward = scope.sweep.forward
    with forward.before(write):
        term = forward.term(target)
        whole = write.op is ops.assign
        old = term.copy() if whole else term.emit(_READERS[write.op], term, *operands, **attrs)
    scope.sweep.copies.update(filter(is_array, [old.value]))
    indices = [scope.contents(operand, write) for operand in operands]
    old.perform(write.op, scope.fetch(target), scope.fetch(old.value), *indices, **attrs)


@contextmanager
def restoring(scope: Scope) -> Iterator[None]:
    sweep = scope.sweep
    families = sorted(sweep.rewound, key=lambda family: sweep.region.time[family.writers[0]])
    arrays = [Term(scope.builder, v) for family in families for v in _visible(sweep, family)]
    finals = [array.copy() for array in arrays]
    yield
    for array, final in zip(arrays, finals, strict=True):
        array[...] = final
