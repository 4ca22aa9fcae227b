"""Reading and writing arrays. Indices may be negative, and are always checked.

The `index` attribute has one entry for each item of the subscript, with `...` spelled out as
slices. Its entries take their values, in order, from the node's trailing inputs.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from autograph_runtime.graph.nodes import AlwaysRaises, Effects, Kernel, Node, Op, Value
from autograph_runtime.graph.types import (
    Shape,
    TensorType,
    Type,
    array_type,
    laid_out,
    layout_of,
    scalar_type,
)
from autograph_runtime.ops.inference import (
    asking_numpy,
    broadcast,
    known_ints,
    may_not_fit,
    phantom,
    stand_in,
)


@dataclass(frozen=True, slots=True)
class Slice:
    """Which parts of a slice were given. Each given part takes one int input."""

    start: bool = False
    stop: bool = False
    step: bool = False

    def __repr__(self) -> str:
        return f"{'_' * self.start}:{'_' * self.stop}{':_' * self.step}"


Entry: TypeAlias = Slice | Literal["int", "array", "new"]
""""array" takes an array of integers or a mask with at least one axis; "new" is `None`."""


def subscript(index: Sequence[Entry], operands: Sequence[Any]) -> tuple[Any, ...]:
    """The Python subscript for these operands, which may be run-time values or `Value`s."""
    remaining = iter(operands)
    return tuple(_item(entry, remaining) for entry in index)


def _item(entry: Entry, operands: Iterator[Any]) -> Any:
    if isinstance(entry, Slice):
        given = (entry.start, entry.stop, entry.step)
        return slice(*[next(operands) if part else None for part in given])
    return None if entry == "new" else next(operands)


def _check_index(value: Value, size: int | None, axis: int) -> bool:
    """Whether the index is known to be in range. Raises if it is known not to be."""
    (index,) = known_ints([value])
    if index is None or size is None:
        return False
    if not -size <= index < size:
        message = f"index {index} is out of bounds for axis {axis} with size {size}"
        raise AlwaysRaises(IndexError(message))
    return True


def _in_range(array: Value, indices: Sequence[Value]) -> bool:
    pairs = enumerate(zip(indices, array.tensor.shape, strict=True))
    checks = [_check_index(index, size, axis) for axis, (index, size) in pairs]
    return all(checks)


class Load(Op):
    """`load(array, *indices)`: one item, by an int for every axis."""

    def infer(self, node: Node) -> Sequence[Type]:
        _in_range(node.inputs[0], node.inputs[1:])
        return [scalar_type(node.inputs[0].tensor.dtype.newbyteorder("="))]

    def kernel(self, node: Node) -> Kernel:
        return operator.getitem if len(node.inputs) == 2 else lambda array, *at: array[at]

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=not _in_range(node.inputs[0], node.inputs[1:]))


class Store(Op):
    """`store(array, item, *indices)`. The item has no axes, and is converted as NumPy does."""

    def infer(self, node: Node) -> Sequence[Type]:
        if node.inputs[1].tensor.ndim:
            raise TypeError("only a single item can be stored")
        _in_range(node.inputs[0], node.inputs[2:])
        return []

    def kernel(self, node: Node) -> Kernel:
        return lambda array, item, *at: operator.setitem(array, at, item)

    def effects(self, node: Node) -> Effects:
        array, item, *indices = node.inputs
        safe = _in_range(array, indices) and _accepts(array, item)
        return Effects(writes=(0,), may_raise=not safe)


def _accepts(array: Value, source: Value) -> bool:
    return array.tensor.writeable and not may_not_fit(source, array.tensor.dtype)


def _sliced_size(part: slice, size: int | None) -> int | None:
    given = [value for value in (part.start, part.stop, part.step) if value is not None]
    if part.step is not None and part.step.constant == 0:
        raise AlwaysRaises(ValueError("slice step cannot be zero"))
    if None in known_ints(given) or size is None:
        return None
    bounds = (value and value.constant for value in (part.start, part.stop, part.step))
    return len(range(size)[slice(*bounds)])


class View(Op):
    """`view(array, *operands)`: basic indexing by `index`. The result is always an array."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        shape: list[int | None] = []
        moved: dict[int, int] = {}
        parts: list[Any] = []
        for part in subscript(node.attrs["index"], node.inputs[1:]):
            axis = len(parts)
            if part is None:
                shape.append(1)
                continue
            parts.append(part)
            if isinstance(part, slice):
                moved[axis] = len(shape)
                shape.append(_sliced_size(part, source.shape[axis]))
            else:
                _check_index(part, source.shape[axis], axis)
        if len(parts) != source.ndim or "array" in node.attrs["index"]:
            raise TypeError("a view needs an int or a slice for every axis")
        result = replace(array_type(source.dtype, shape), writeable=source.writeable)
        if source.order is None:
            return [laid_out(result, None, contiguous=False)]
        added = [axis for axis in range(len(shape)) if axis not in moved.values()]
        order = (*added, *(moved[axis] for axis in source.order if axis in moved))
        return [laid_out(result, order, _stays_contiguous(source, parts))]

    def kernel(self, node: Node) -> Kernel:
        key = _subscripter(node, 1, (...,))
        return lambda array, *operands: array[key(operands)]

    def effects(self, node: Node) -> Effects:
        parts = [p for p in subscript(node.attrs["index"], node.inputs[1:]) if p is not None]
        safe = all(
            part.step is None or part.step.is_constant
            if isinstance(part, slice)
            else _check_index(part, size, axis)
            for axis, (part, size) in enumerate(
                zip(parts, node.inputs[0].tensor.shape, strict=True)
            )
        )
        return Effects(views=(0,), reads_items=False, may_raise=not safe)


def _stays_contiguous(source: TensorType, parts: Sequence[Any]) -> bool:
    """From the outermost axis in: ints, then one slice of step 1, then whole axes."""
    inside = False
    for axis in source.order or ():
        part, size = parts[axis], source.shape[axis]
        if not isinstance(part, slice):
            if inside and size != 1:
                return False
            continue
        length = _sliced_size(part, size)
        whole = (part.start is None and part.stop is None) or (size is not None and length == size)
        stepped = part.step is not None and part.step.constant != 1 and length != 1
        if stepped or (inside and not whole):
            return False
        inside = inside or length != 1
    return source.contiguous


def _subscripter(node: Node, first: int, tail: tuple[Any, ...] = ()) -> Callable[[Any], Any]:
    index = node.attrs["index"]
    operands = node.inputs[first:]
    if all(value.is_constant for value in operands):
        fixed = subscript(index, [value.constant for value in operands]) + tail
        return lambda _: fixed
    return lambda values: subscript(index, values) + tail


class Assign(Op):
    """`assign(target, source)`: `target[...] = source`, as if the source were read first.

    NumPy, and so this op, does not keep to that between vectors of different strides.
    `out` is true if the source is the result of the ufunc just before, as in `a += b`.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        target, source = (value.tensor for value in node.inputs)
        if not target.is_array:
            raise TypeError("only an array can be assigned to")
        if target.is_static and source.is_static and not _fits(source.shape, target.shape):
            message = f"could not broadcast input array from shape {source.shape} into shape "
            raise AlwaysRaises(ValueError(f"{message}{target.shape}".replace(", ", ",")))
        return []

    def kernel(self, node: Node) -> Kernel:
        return lambda target, source: operator.setitem(target, ..., source)

    def effects(self, node: Node) -> Effects:
        target, source = node.inputs
        safe = _fits(source.tensor.shape, target.tensor.shape) and _accepts(target, source)
        return Effects(writes=(0,), may_raise=not safe)


def _fits(source: Shape, target: Shape) -> bool:
    padded = (1,) * (len(source) - len(target)) + target
    pairs = zip(reversed(source), reversed(padded), strict=False)
    return all(size == 1 or (size is not None and size == room) for size, room in pairs)


def gathered_shape(source: TensorType, key: Sequence[Any]) -> Shape:
    """The shape of `source[key]`, where `key` is a subscript of `Value`s with an array in it."""
    kept: list[int | None] = []
    picks: list[Shape] = []
    places: list[int] = []
    axis = 0
    for part in key:
        if part is None:
            kept.append(1)
        elif isinstance(part, slice):
            kept.append(_sliced_size(part, source.shape[axis]))
            axis += 1
        else:
            is_mask = part.tensor.dtype.kind == "b"
            picks.append((None,) if is_mask else part.tensor.shape)
            places.append(len(kept))
            axis += part.tensor.ndim if is_mask else 1
    if axis != source.ndim:
        raise TypeError("an index must cover every axis")
    try:
        picked = broadcast(*picks)
    except AlwaysRaises:
        shapes = " ".join(str(shape).replace(" ", "") for shape in picks)
        message = "shape mismatch: indexing arrays could not be broadcast together with shapes"
        raise AlwaysRaises(IndexError(f"{message} {shapes} ")) from None
    place = places[0] if len(set(places)) == 1 else 0
    return (*kept[:place], *picked, *kept[place:])


def _stand_in_part(part: Any) -> Any:
    if part is None or isinstance(part, slice):
        return part and slice(None)
    if part.tensor.dtype.kind == "b":
        # Two items, like every other index array, so that they broadcast.
        return (np.arange(2**part.tensor.ndim) < 2).reshape([2] * part.tensor.ndim)
    return stand_in(part.tensor) * 0


class Gather(Op):
    """`gather(array, *operands)`: advanced indexing by `index`, which makes a new array."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        key = subscript(node.attrs["index"], node.inputs[1:])
        result = array_type(source.dtype, gathered_shape(source, key))
        operands = [value.tensor for value in node.inputs]
        if not all(operand.c_ordered for operand in operands):
            return [laid_out(result, None)]
        with asking_numpy():
            sample = phantom(array_type(bool, [2] * source.ndim)).copy()
            picked = sample[tuple(map(_stand_in_part, key))]
        if any(
            size == 1 != actual for size, actual in zip(picked.shape, result.shape, strict=True)
        ):
            return [laid_out(result, None)]
        return [laid_out(result, layout_of(picked)[0])]

    def kernel(self, node: Node) -> Kernel:
        key = _subscripter(node, 1)
        return lambda array, *operands: array[key(operands)]

    def effects(self, node: Node) -> Effects:
        source = node.inputs[0].tensor
        index, operands = node.attrs["index"], [value.tensor for value in node.inputs[1:]]
        if index[0] == "array" and len(operands) == 1 and operands[0].dtype.kind == "b":
            mask = operands[0]
            return Effects(may_raise=not mask.is_static or mask.shape != source.shape[: mask.ndim])
        return Effects(may_raise=True)


class Scatter(Op):
    """`scatter(array, source, *operands)`: `array[index] = source`, or with `ufunc`, its `at`."""

    def infer(self, node: Node) -> Sequence[Type]:
        gathered_shape(node.inputs[0].tensor, subscript(node.attrs["index"], node.inputs[2:]))
        return []

    def kernel(self, node: Node) -> Kernel:
        key = _subscripter(node, 2)
        ufunc = node.attrs.get("ufunc")
        write = operator.setitem if ufunc is None else ufunc.at
        return lambda array, source, *operands: write(array, key(operands), source)

    def effects(self, node: Node) -> Effects:
        return Effects(writes=(0,), may_raise=True)


load = Load("load")
store = Store("store")
view = View("view")
assign = Assign("assign")
gather = Gather("gather")
scatter = Scatter("scatter")
