"""Reads and writes. Each touches as many items of a buffer as the forward step did of its array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.ops.indexing import Entry, subscript
from autograph_runtime.passes.differentiate.broadcasting import unbroadcast
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import NoDerivative, rule
from autograph_runtime.passes.differentiate.terms import Term, apply, arange, where


@rule("load", "a[1, -1] * v[0]")
def _load(g: Term, out: Primal, array: Primal, *indices: Primal) -> None:
    if indices:
        array.buffer().add_at(indices, g)
    else:
        array.receive(lambda: g)


@rule("view", "a[1:, ::-2]", "c[1, None, :, 2]", "v[:, None] * w")
def _view(g: Term, out: Primal, array: Primal, *operands: Primal, index: Sequence[Entry]) -> None:
    if all(entry in ("new", ops.Slice()) for entry in index):
        array.receive(lambda: g[tuple(0 if entry == "new" else slice(None) for entry in index)])
    else:
        array.receive_nothing()
        out.scope.add_to_buffer(out.source, g)


@rule("gather", "v[[0, 2, 2]]", "a[a > 0.5]", "c[:, [1, 1], [0, 2]]")
def _gather(g: Term, out: Primal, array: Primal, *operands: Primal, index: Sequence[Entry]) -> None:
    array.buffer().add_at(subscript(index, operands), g)


@rule("store", "a[0, 1] = s * a[1, 1]; a * a")
def _store(g: Any, out: Any, array: Primal, item: Primal, *indices: Primal) -> None:
    buffer = array.buffer()
    cotangent = buffer[indices]
    buffer[indices] = 0
    item.receive(lambda: cotangent)


@rule("assign", "a[1:] = a[:-1] * v; a", "a[:, 0] = s; a", "a *= v; a -= b; a += a.T; a")
def _assign(g: Any, outputs: Any, target: Primal, source: Primal, **_: Any) -> None:
    buffer = target.buffer()
    cotangent = buffer.copy()
    if not _add_in_place(target, source, cotangent):
        buffer[...] = 0
        source.receive(lambda: unbroadcast(cotangent, source, target))


def _add_in_place(target: Primal, source: Primal, cotangent: Term) -> bool:
    """`a += b` leaves the cotangent of `a` as it is, which saves clearing it and adding it back."""
    node, scope = source.source.node, source.scope
    if node is None or node.op.name not in ("add", "subtract") or not source.step.attrs.get("out"):
        return False
    time = scope.sweep.region.time
    if node.inputs[0] is not target.source or time.get(node) != time[source.step] - 1:
        return False
    addend = Primal(scope, node, node.inputs[1])
    negated = node.op.name == "subtract"
    addend.receive(lambda: unbroadcast(-cotangent if negated else cotangent, addend, target))
    source.receive_nothing()
    return True


@rule(
    "scatter",
    "v[[0, 2, 0]] = w; v",
    "a[a > 0.5] = s; a",
    "a[[1, 1]] += v; a",
    "np.add.at(v, [0, 2, 0], w); np.subtract.at(v, [1, 1], s); v",
    "np.maximum.at(v, [1, 2, 1], w); np.minimum.at(a, [0, 0], s); a * v",
)
def _scatter(
    g: Any,
    out: Any,
    array: Primal,
    source: Primal,
    *operands: Primal,
    index: Sequence[Entry],
    ufunc: np.ufunc | None = None,
) -> None:
    if ufunc in (np.maximum, np.minimum):
        _extreme_at(ufunc, array, source, operands, index)
        return
    if ufunc is not None and ufunc not in (np.add, np.subtract):
        raise NoDerivative(f"as `{ufunc.__name__}.at`")
    buffer, key = array.buffer(), subscript(index, operands)
    cotangent = buffer[key] if source.active else buffer
    if ufunc is None:
        buffer[key] = 0
        may_repeat = any(operand.ndim and operand.dtype.kind != "b" for operand in operands)
        if source.active and may_repeat:
            cotangent = where(_is_last_write(buffer, key, cotangent), cotangent, 0)
    source.receive(lambda: unbroadcast(-cotangent if ufunc is np.subtract else cotangent, source))


def _extreme_at(
    ufunc: np.ufunc, array: Primal, source: Primal, operands: Sequence[Term], index: Sequence[Entry]
) -> None:
    """Each item's cotangent is shared among whichever of its candidates equal the result."""
    buffer, key, result = array.buffer(), subscript(index, operands), array.copy()
    result.perform(ops.scatter, result, source, *operands, index=index, ufunc=ufunc)
    stayed, won = array.equals(result), result[key].equals(source.cast(result.dtype))
    ties = stayed.copy(buffer.dtype)
    ties.add_at(key, won.cast(buffer.dtype))
    share = buffer / apply(np.maximum, ties, 1)
    buffer[...] = where(stayed, share, 0)
    source.receive(lambda: unbroadcast(where(won, share[key], 0), source))


def _is_last_write(array: Term, key: Any, written: Term) -> Term:
    """Of the writes to one item, only the last counts. Repeat them with numbers to see which."""
    numbers = arange(array.builder, written.count).reshape(written.shape)
    scratch = array.emit(ops.empty, *array.shape, dtype=numbers.dtype)
    scratch[key] = numbers
    return scratch[key].equals(numbers)
