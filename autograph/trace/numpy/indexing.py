"""Subscripts of arrays, for reading and for writing."""

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograph.trace.core.emit import emit, lift, natively
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.arrays import (
    array_of,
    as_array,
    element_of,
    is_numeric,
    is_sequence,
    is_staged_list,
    tensor_of,
)
from autograph.trace.numpy.generic import generic
from autograph.trace.numpy.registry import Decline, decline_unless
from autograph.trace.numpy.sizes import as_size, is_fraction, is_integer
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.template import leaves
from autograph_runtime.ops.indexing import Entry
from autograph_runtime.ops.inference import may_not_fit


@dataclass
class Subscript:
    """A key in the form that the indexing ops take."""

    index: list[Entry] = field(default_factory=list)
    operands: list[Any] = field(default_factory=list)
    has_ellipsis: bool = False

    @property
    def is_advanced(self) -> bool:
        return "array" in self.index

    @property
    def is_item(self) -> bool:
        return not self.has_ellipsis and all(entry == "int" for entry in self.index)

    def add(self, part: Any) -> None:
        if part is None:
            self.index.append("new")
        elif isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            self.index.append(ops.Slice(*(bound is not None for bound in bounds)))
            self.operands += [as_size(bound) for bound in bounds if bound is not None]
        elif is_integer(part):
            self.index.append("int")
            self.operands.append(as_size(part))
        else:
            self.index.append("array")
            self.operands.append(part)


def _checked_part(part: Any) -> Any:
    bounds = (part.start, part.stop, part.step) if isinstance(part, slice) else [part]
    if any(map(is_fraction, bounds)):
        natively(operator.getitem, np.empty(0), slice(0.5) if isinstance(part, slice) else 0.5)
    if part is None or part is ... or isinstance(part, slice) or is_integer(part):
        return part
    if is_sequence(part):
        is_empty = not is_staged_list(part) and not (part if type(part) is range else leaves(part))
        part = array_of(part, np.intp if is_empty else None)
    decline_unless(is_array(part) and part.tensor.ndim and part.tensor.dtype.kind in "biu")
    return part


def _axes_taken(part: Any) -> int:
    if is_array(part) and part.tensor.dtype.kind == "b":
        return int(part.tensor.ndim)
    return 0 if part is None or part is ... else 1


def parse(array: Staged, key: Any) -> Subscript:
    parts = [_checked_part(part) for part in (key if isinstance(key, tuple) else [key])]
    spare = array.tensor.ndim - sum(map(_axes_taken, parts))
    dots = [place for place, part in enumerate(parts) if part is ...]
    decline_unless(spare >= 0 and len(dots) <= 1)
    place = dots[0] if dots else len(parts)
    subscript = Subscript(has_ellipsis=bool(dots))
    for part in [*parts[:place], *[slice(None)] * spare, *parts[place + 1 :]]:
        subscript.add(part)
    # Even an ellipsis that stands for no axis keeps the index arrays around it apart.
    decline_unless(not (subscript.is_advanced and not spare and 0 < place < len(parts) - 1))
    # An array with no axes picks as an int does, but makes a copy.
    copies = any(is_array(part) and not part.tensor.ndim for part in parts)
    decline_unless(not copies or subscript.is_item or subscript.is_advanced)
    return subscript


def pick(array: Staged, key: Any) -> Any:
    """`array[key]`, in core ops."""
    subscript = parse(array, key)
    if subscript.is_item:
        return emit(ops.load, array, *subscript.operands)
    op = ops.gather if subscript.is_advanced else ops.view
    return emit(op, array, *subscript.operands, index=tuple(subscript.index))


def along(array: Staged, axis: int, part: Any) -> Any:
    return pick(array, (*[slice(None)] * axis, part))


def put(array: Staged, key: Any, value: Any) -> None:
    """`array[key] = value`, in core ops."""
    subscript = parse(array, key)
    index = tuple(subscript.index)
    if subscript.is_item:
        decline_unless(is_numeric(value) and not tensor_of(value).ndim)
        emit(ops.store, array, value, *subscript.operands)
        return
    if not subscript.is_advanced and is_sequence(value):
        # NumPy writes a list's items one at a time, which a view or an error among them shows.
        items = (*value[:1], *value[-1:]) if type(value) is range else leaves(value)
        decline_unless(all(_is_safe_item(item, array.tensor.dtype) for item in items))
    source = value if is_numeric(value) else array_of(value, array.tensor.dtype)
    if subscript.is_advanced:
        emit(ops.scatter, array, source, *subscript.operands, index=index)
        return
    target = emit(ops.view, array, *subscript.operands, index=index)
    # Unlike an array, a list may not have more axes than its target.
    decline_unless(source is value or source.tensor.ndim <= target.tensor.ndim)
    # `a[i:j] += b` ends by assigning the view, which it has just updated, to itself.
    if not (is_array(source) and target.tensor.writeable and _same(source.value, target.value)):
        emit(ops.assign, target, source)


def _is_safe_item(item: Any, dtype: np.dtype[Any]) -> bool:
    if is_staged_list(item):
        return not element_of(item).is_array and bool(np.can_cast(element_of(item).dtype, dtype))
    return is_numeric(item) and not is_array(item) and not may_not_fit(lift(item), dtype)


def _same(first: Value, second: Value) -> bool:
    """Whether two views, or two of their indices, are sure to be the same."""
    if first is second:
        return True
    one, other = first.node, second.node
    if one is None or other is None or one.op is not other.op or first.type != second.type:
        return False
    if one.op is ops.constant:
        return not first.tensor.is_array and bool(first.constant == second.constant)
    repeatable = one.op is ops.view or (one.op is ops.convert and not one.inputs[0].tensor.is_array)
    return repeatable and one.attrs == other.attrs and all(map(_same, one.inputs, other.inputs))


def get_item(holder: Staged, key: Any) -> Any:
    try:
        decline_unless(is_array(holder))
        return pick(as_array(holder), key)
    except Decline:
        return generic(operator.getitem, holder, key)


def set_item(holder: Staged, key: Any, value: Any) -> Any:
    try:
        # NumPy finds that an array is read-only before it looks at the key.
        decline_unless(is_array(holder) and holder.tensor.writeable)
        return put(as_array(holder), key, value)
    except Decline:
        return generic(operator.setitem, holder, key, value)
