"""The attributes of arrays and scalars, and the objects that are there only to be subscripted."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.trace.core.context import refuse, site, trace
from autograph.trace.core.decisions import Site
from autograph.trace.core.emit import natively
from autograph.trace.core.values import Staged, Symbolic, is_array
from autograph.trace.numpy import indexing
from autograph.trace.numpy.arrays import as_array, copied, in_line, is_numeric, tensor_of
from autograph.trace.numpy.elementwise import imag, real
from autograph.trace.numpy.generic import generic
from autograph.trace.numpy.grids import dense_grid, open_grid
from autograph.trace.numpy.joining import column_stack, row_of
from autograph.trace.numpy.registry import Decline, decline_unless
from autograph.trace.numpy.reshaping_in_place import set_shape
from autograph.trace.numpy.shapes import matrix_transpose, transpose
from autograph.trace.numpy.sizes import is_integer, product, python_op, shape_of, times
from autograph_runtime.ops.inference import stand_in
from autograph_runtime.ops.long_tail import get_flag, get_strides, index_grid, set_flat

_GRIDS = ("mgrid", "ogrid", "r_", "c_")


class Flat(Symbolic):
    """`array.flat`."""

    __slots__ = ("_time", "_user", "array")

    def __init__(self, array: Staged) -> None:
        self.array = array
        self._time = trace().journal.tick()
        self._user: Site | None = None

    def begin_iteration(self) -> None:
        """The real object is its own iterator, and would go on from where it was left."""
        if self._user not in (None, site()) or trace().journal.is_older_than_block(self._time):
            refuse("this `.flat` may have been iterated before.", "Take `.flat` afresh each time.")
        self._user = site()

    def item(self, place: Any) -> Any:
        """The item at a place that is in range, read from the array itself and not a copy."""
        if self.array.tensor.c_contiguous:
            return indexing.pick(in_line(self.array), place)
        indices: list[Any] = []
        for size in reversed(shape_of(self.array)):
            indices.insert(0, python_op(operator.mod, place, size))
            place = python_op(operator.floordiv, place, size)
        return indexing.pick(self.array, tuple(indices))


class Flags(Symbolic):
    """`array.flags`."""

    __slots__ = ("array",)

    def __init__(self, array: Staged) -> None:
        self.array = array


def _flat(array: Staged) -> Flat:
    decline_unless(is_array(array))
    return Flat(as_array(array))


def _flags(array: Staged) -> Flags:
    decline_unless(is_array(array))
    return Flags(array)


def _part(function: Callable[[Any], Any], fallback: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def part(value: Staged) -> Any:
        try:
            return function(value)
        except Decline:
            return generic(fallback, value)

    return part


_ATTRIBUTES: dict[str, Callable[[Staged], Any]] = {
    "real": _part(real, np.real),
    "imag": _part(imag, np.imag),
    "dtype": lambda value: value.tensor.dtype,
    "ndim": lambda value: value.tensor.ndim,
    "itemsize": lambda value: value.tensor.dtype.itemsize,
    "shape": shape_of,
    "size": lambda value: product(shape_of(value)),
    "nbytes": lambda value: times(product(shape_of(value)), value.tensor.dtype.itemsize),
    "strides": lambda value: generic(get_strides, value),
    "T": lambda value: _part(transpose, np.transpose)(value) if is_array(value) else value,
    "mT": matrix_transpose,
    "device": lambda value: "cpu",
    "flat": _flat,
    "flags": _flags,
}
NAMES = tuple(_ATTRIBUTES)


def attribute(value: Any, name: str) -> Any:
    if isinstance(value, Flags):
        natively(getattr, np.empty(0).flags, name)
        return _flag(value.array, name.upper())
    if isinstance(value, Flat):
        refuse(f"`.flat.{name}` cannot be staged.", "Use `.ravel()` in place of `.flat`.")
    if name == "__class__":
        return value.tensor.python_type
    if not hasattr(value.tensor.python_type, name):
        natively(getattr, stand_in(value.tensor), name)
    try:
        return _ATTRIBUTES[name](value) if name in _ATTRIBUTES else NotImplemented
    except Decline:
        return NotImplemented


def _flag(array: Staged, name: Any) -> Any:
    natively(get_flag, np.empty(0), name)
    if name in ("OWNDATA", "O"):
        refuse("a graph does not keep track of who owns an array's memory.", "Leave this test out.")
    if name in ("C_CONTIGUOUS", "CONTIGUOUS", "C") and array.tensor.c_contiguous:
        return True
    return generic(get_flag, array, name)


def set_attribute(value: Any, name: str, new: Any) -> Any:
    if is_array(value) and name == "flat":
        return set_item(Flat(value), slice(None), new)
    if is_array(value) and name in ("real", "imag") and value.tensor.dtype.kind == "c":
        return indexing.set_item(attribute(value, name), ..., new)
    if is_array(value) and name == "shape":
        with contextlib.suppress(Decline):
            return set_shape(value, new)
    if not isinstance(value, Staged) or (is_array(value) and name in ("shape", "dtype", "strides")):
        refuse(
            f"setting `{name}` changes the type of an array in place.",
            "Make a new array or view, as `.reshape()` and `.view()` do.",
        )
    return NotImplemented


def is_indexer(holder: Any) -> bool:
    if isinstance(holder, Flat | Flags):
        return True
    return any(holder is getattr(np, name) for name in (*_GRIDS, "s_", "index_exp"))


def get_item(holder: Any, key: Any) -> Any:
    if isinstance(holder, Staged):
        return indexing.get_item(holder, key)
    if isinstance(holder, Flags):
        return _flag(holder.array, key)
    if isinstance(holder, Flat):
        items = indexing.get_item(in_line(holder.array), _flat_key(key))
        return copied(items) if is_array(items) else items
    if holder is np.s_ or holder is np.index_exp:
        return key if holder is np.s_ or isinstance(key, tuple) else (key,)
    with contextlib.suppress(Decline):
        if holder is np.mgrid or holder is np.ogrid:
            return dense_grid(key) if holder is np.mgrid else open_grid(key)
        if holder is np.r_ or holder is np.c_:
            items = key if isinstance(key, tuple) else (key,)
            decline_unless(holder is np.r_ or all(is_array(x) and x.tensor.ndim < 3 for x in items))
            return row_of(items) if holder is np.r_ else column_stack(items)
    return generic(index_grid, next(name for name in _GRIDS if holder is getattr(np, name)), key)


def _flat_key(key: Any) -> Any:
    is_picks = is_array(key) and key.tensor.dtype.kind in "iu"
    if not (is_picks or is_integer(key) or isinstance(key, slice | list)):
        refuse("`.flat` cannot be staged with this subscript.", "Subscript `.reshape(-1)` instead.")
    return key


def set_item(holder: Any, key: Any, value: Any) -> Any:
    if isinstance(holder, Staged):
        return indexing.set_item(holder, key, value)
    if isinstance(holder, Flags):
        return set_attribute(holder, "flags", value)
    if not isinstance(holder, Flat):
        return NotImplemented
    array, key = holder.array, _flat_key(key)
    # Several values would be repeated as often as needed, and not broadcast.
    if array.tensor.c_contiguous and is_numeric(value) and not tensor_of(value).ndim:
        return indexing.set_item(in_line(array), key, value)
    if generic(set_flat, array, key, value) is NotImplemented:
        refuse("this write through `.flat` cannot be staged.", "Use `np.put` instead.")
    return None
