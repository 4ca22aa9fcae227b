"""Subscripts. XLA clamps an index that is out of range, so each is checked first.

The ints and slices of a subscript choose a box, of known shape, whose corner only the run may know.
The rest of the subscript applies to that box.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_runtime import ops
from autograph_runtime.backends.portable.arrays import assigned, computes_in_place
from autograph_runtime.backends.portable.integers import Bounded, difference, facts
from autograph_runtime.backends.portable.lowering import Array, Fails, Unsupported, is_known
from autograph_runtime.backends.xla.in_place import read_in_turn
from autograph_runtime.backends.xla.lowering import RULES, Status, UnknownSize, XlaLowering
from autograph_runtime.graph.nodes import Node
from autograph_runtime.ops.indexing import subscript

_METHODS = {
    None: "set",
    np.add: "add",
    np.subtract: "subtract",
    np.multiply: "multiply",
    np.maximum: "max",
    np.minimum: "min",
}


@dataclass
class _Box:
    corner: list[Any] = field(default_factory=list)
    shape: list[int] = field(default_factory=list)
    inner: list[Any] = field(default_factory=list)

    def add(self, start: Any, length: int, inner: Any) -> None:
        self.corner.append(np.int64(start) if is_known(start) else start)
        self.shape.append(length)
        self.inner.append(inner)

    @property
    def varying(self) -> list[Array]:
        return [start for start in self.corner if not is_known(start)]

    def of(self, array: Array) -> Array:
        if tuple(self.shape) == array.shape:
            return array
        return lax.dynamic_slice(array, self.corner, self.shape, allow_negative_indices=False)

    def put(self, array: Array, items: Array) -> Array:
        if tuple(self.shape) == array.shape:
            return items
        return lax.dynamic_update_slice(array, items, self.corner, allow_negative_indices=False)


def _box(lowering: XlaLowering, node: Node, array: Array, key: Sequence[Any]) -> _Box:
    box = _Box()
    for part in key:
        if part is None:
            box.inner.append(None)
            continue
        size = array.shape[len(box.shape)]
        if isinstance(part, slice):
            box.add(*_span(lowering, node, part, size))
        elif not getattr(part, "ndim", 0):
            part = (
                part if is_known(part) or isinstance(part, Bounded) else lowering.array(part, int)
            )
            lowering.require(size > 0)
            box.add(lowering.index(part, size), 1, 0)
        elif part.dtype.kind == "b":
            for size, indices in _picked_by(part, array.shape[len(box.shape) :]):
                box.add(0, size, indices)
        else:
            lowering.require(size > 0 or not part.size)
            box.add(0, size, lowering.index(lowering.array(part, np.int64), size))
    return box


def _picked_by(mask: Any, sizes: Sequence[int]) -> list[tuple[int, Any]]:
    if mask.shape != sizes[: mask.ndim]:
        raise Fails
    if not isinstance(mask, np.ndarray):
        raise Unsupported(
            "cannot pick by a mask, as the size of the result depends on the data",
            "Use np.where, which keeps the shape.",
        )
    return list(zip(mask.shape, mask.nonzero(), strict=True))


def _span(lowering: XlaLowering, node: Node, part: slice, size: int) -> tuple[Any, int, slice]:
    """Where the items of a slice start, how far they reach, and how to pick them from there."""
    if all(bound is None or is_known(bound) for bound in (part.start, part.stop, part.step)):
        picked = range(size)[part]
        low, high = sorted([picked[0], picked[-1]]) if picked else (0, -1)
        return low, high - low + 1, slice(None, None, picked.step)
    forwards = part.step is None or (is_known(part.step) and part.step > 0)
    length = None if part.start is None or part.stop is None else difference(part.stop, part.start)
    if not forwards or length is None or not 0 <= length <= size:
        raise UnknownSize
    start = lowering.integer(part.start)
    if facts(part.start).low < 0 or facts(part.stop).high > size:
        if not lowering.choices.hopeful:
            raise UnknownSize
        fits = (start >= 0) & (start <= size - length)
        lowering.stop_unless(fits, Status.CLIPPED + len(lowering.hopes))
        lowering.hopes.append(node.position)
    return start, length, slice(None, None, part.step or 1)


def _key(node: Node, operands: Sequence[Any]) -> Sequence[Any]:
    return subscript(node.attrs["index"], operands) if "index" in node.attrs else operands


@RULES.add("load", "view", "gather")
def _read(lowering: XlaLowering, node: Node, operand: Any, *operands: Any) -> Array:
    array = lowering.array(operand)
    box = _box(lowering, node, array, _key(node, operands))
    if node.inputs[0] in lowering.updated and box.varying:
        return _picked(read_in_turn(box.of, array, box.varying[0]), box)
    return _picked(box.of(array), box)


def _picked(items: Array, box: _Box) -> Array:
    try:
        return items[tuple(box.inner)]
    except (IndexError, ValueError) as error:
        raise Fails from error


@RULES.add("updating.store", "updating.scatter")
def _write(lowering: XlaLowering, node: Node, operand: Any, source: Any, *operands: Any) -> Array:
    array, key, ufunc = lowering.array(operand), _key(node, operands), node.attrs.get("ufunc")
    if ufunc is None and _fills_by_mask(node, key):
        mask, rest = key[0], array.shape[key[0].ndim :]
        lowering.require(mask.shape == array.shape[: mask.ndim])
        items = assigned(lowering, node.inputs[1], source, array.dtype, rest)
        mask = mask.reshape(mask.shape + (1,) * len(rest))
        return jnp.where(lowering.if_active(mask, False), items, array)
    if ufunc is not None and (ufunc not in _METHODS or not computes_in_place(node)):
        raise Unsupported(f"has no {ufunc.__name__}.at for these operands")

    box = _box(lowering, node, array, key)
    old = box.of(array)
    items = assigned(lowering, node.inputs[1], source, array.dtype, _picked(old, box).shape)
    if ufunc is None and all(map(_takes_all_in_order, box.inner)):
        step = _increment(node)
        if step and not box.varying and 2 * old.size > array.size and lowering.active is None:
            return _added_in_one_pass(lowering, array, box, items.shape, step)
        new = items.reshape(old.shape)
    else:
        new = getattr(old.at[tuple(box.inner)], _METHODS[ufunc])(items)
    return box.put(array, lowering.if_active(new, old))


def _increment(scatter: Node) -> Node | None:
    """The sum or difference, if this is `array[index] += other` or `-=`, of floats."""
    array, source, *operands = scatter.inputs
    step = source.node
    if step is None or step.op.name not in ("add", "subtract") or source.tensor.dtype.kind != "f":
        return None
    view = step.inputs[0].node
    if view is None or view.op is not ops.view or view.inputs != [array, *operands]:
        return None
    same_items = view.attrs["index"] == scatter.attrs.get("index")
    alike = (source.tensor.dtype, source.tensor.ndim) == (
        array.tensor.dtype,
        view.output.tensor.ndim,
    )
    return step if same_items and alike else None


def _added_in_one_pass(
    lowering: XlaLowering, array: Array, box: _Box, shape: Sequence[int], step: Node
) -> Array:
    """XLA updates a whole array in place, where it would copy one to update most of it."""
    other = lowering.array(lowering.values[step.inputs[1]], array.dtype)
    change = jnp.broadcast_to(other if step.op.name == "add" else -other, shape).reshape(box.shape)
    sides = zip(box.corner, box.shape, array.shape, strict=True)
    margins = [(start, size - start - length, 0) for start, length, size in sides]
    # Only this zero leaves both zeros as they are.
    return array + lax.pad(change, array.dtype.type(-0.0), margins)


def _takes_all_in_order(part: Any) -> bool:
    return part.step == 1 if isinstance(part, slice) else part is None or is_known(part)


def _fills_by_mask(node: Node, key: Sequence[Any]) -> bool:
    """Whether it is `array[mask] = source`, with the same source for all that is picked."""
    first, *others = key or [None]
    is_mask = getattr(first, "ndim", 0) and first.dtype.kind == "b"
    whole = all(isinstance(part, slice) and part == slice(None) for part in others)
    return bool(is_mask) and whole and node.inputs[1].tensor.ndim <= len(others)
