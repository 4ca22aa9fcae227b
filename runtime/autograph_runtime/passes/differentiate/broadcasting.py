"""Undoing broadcasts, and putting them off.

An unknown size may be 1, so in general only the run can tell whether an operand was stretched. It
need not ask where the sizes of the operand and the result have the same origins.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.passes.differentiate.idioms import either
from autograph_runtime.passes.differentiate.terms import Term

Axis: TypeAlias = tuple[Value, int]
"""An array and one of its axes, counted from the end."""

_LONGEST_SEARCH = 200


def _origins(value: Value, axis: int) -> set[Axis]:
    """Axes that, broadcast together, are as long as this one."""
    seen, found, pending = set[Axis](), set[Axis](), [(value, axis)]
    while pending:
        value, axis = entry = pending.pop()
        if entry in seen or value.tensor.ndim < -axis or value.tensor.shape[axis] == 1:
            continue
        seen.add(entry)
        sources = value.node and len(seen) < _LONGEST_SEARCH and _sources(value.node, axis)
        if sources:
            pending += sources
        else:
            found.add(entry)
    return found


def _sources(node: Node, axis: int) -> list[Axis]:
    if isinstance(node.op, ops.Elementwise) or node.op in (ops.where, ops.astype, ops.accumulate):
        return [(operand, axis) for operand in node.inputs]
    if node.op is ops.roll:
        return [(node.inputs[0], axis)]
    if node.op is ops.matmul:
        left, right = node.inputs
        if right.tensor.ndim == 1:
            return [(left, axis - 1)]
        return [(right, axis)] if axis == -1 else [(left, axis)] * (right.tensor.ndim == 2)
    kept = _kept_axes(node)
    source = None if kept is None else kept[axis]
    return [] if source is None else [(node.inputs[0], source - node.inputs[0].tensor.ndim)]


def _kept_axes(node: Node) -> Sequence[int | None] | None:
    """For each axis of the output, the axis of the first input that it is, if any."""
    if node.op is ops.transpose:
        axes: Sequence[int] = node.attrs["axes"]
        return axes
    if node.op is ops.reduce:
        every = range(node.inputs[0].tensor.ndim)
        return (
            every if node.attrs["keepdims"] else [a for a in every if a not in node.attrs["axes"]]
        )
    if node.op is not ops.view:
        return None
    kept: list[int | None] = []
    axis = 0
    for entry in node.attrs["index"]:
        if entry != "int":
            kept.append(axis if entry == ops.Slice() else None)
        axis += entry != "new"
    return kept


def _same_size(first: Term, second: Term, axis: int) -> bool:
    if min(first.ndim, second.ndim) < -axis or first.type.shape[axis] != second.type.shape[axis]:
        return False
    if first.type.shape[axis] is not None:
        return True
    return _origins(first.source, axis) == _origins(second.source, axis)


def unbroadcast(cotangent: Term, operand: Term, result: Term | None = None, core: int = 0) -> Term:
    """Sum over the axes along which `operand` was stretched, but never over the last `core`.

    `result` is the forward value that has the cotangent's shape, if there is one.
    """
    extra = cotangent.ndim - operand.ndim
    if extra < 0:
        cotangent, extra = cotangent.expand(range(-extra)), 0
    shape, stretched = operand.type.shape, cotangent.type.shape[extra:]
    ones = [extra + axis for axis, size in enumerate(shape) if size == 1 != stretched[axis]]
    cotangent = cotangent.sum(ones, keepdims=True).sum(range(extra))
    for axis in range(-len(shape), -core):
        if shape[axis] is None and not (result is not None and _same_size(operand, result, axis)):
            cotangent = _summed_if_single(cotangent, operand, axis)
    return cotangent


def _summed_if_single(cotangent: Term, operand: Term, axis: int) -> Term:
    return either(
        cotangent.of(operand.size(axis)).equals(cotangent.size(axis)),
        lambda: cotangent,
        lambda: cotangent.sum([axis], keepdims=True),
    )


def unstretched(term: Term) -> Term:
    """The least that broadcasts to the term."""
    value = term.value
    while (node := value.node) is not None:
        of_scalar = node.op is ops.astype and node.inputs[0].tensor.python_type is term.dtype.type
        if node.op is not ops.broadcast_to and not of_scalar:
            break
        value = node.inputs[0]
    return Term(term.builder, value)


def itemwise(compute: Callable[..., Term], like: Term, *cotangents: Term) -> Term:
    """`compute(*cotangents)`, which have the shape of `like`, without stretching them first.

    A sum's cotangent is a broadcast. What is computed from it fuses better if that comes last.
    """
    narrow = [unstretched(cotangent) for cotangent in cotangents]
    result = compute(*narrow)
    if any(each.value is whole.value for each, whole in zip(narrow, cotangents, strict=True)):
        return result
    if all(_same_size(result, like, axis) for axis in range(-like.ndim, 0)):
        return result
    return result.broadcast_to(like.shape)
