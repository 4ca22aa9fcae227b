"""The types of graph values.

A type promises; it never guesses. Whatever is not known is None or False, so a more precise type
can always stand where a vaguer one is expected, with no node in between (see `covers`).
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int | None, ...]
Order: TypeAlias = tuple[int, ...]


class Kind(enum.Enum):
    """NumPy 2 promotes, and fails, differently for each of these."""

    ARRAY = "array"
    SCALAR = "scalar"
    NUMBER = "number"


@dataclass(frozen=True, slots=True)
class TensorType:
    """An `np.ndarray` (never a subclass), a NumPy scalar or a Python number."""

    kind: Kind
    dtype: np.dtype[Any]
    shape: Shape = ()
    order: Order | None = ()
    """The axes from the longest stride to the shortest. Axes of size 1 may be anywhere."""
    contiguous: bool = True
    """The items fill one block, ascending in `order`."""
    writeable: bool = True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_array(self) -> bool:
        return self.kind is Kind.ARRAY

    @property
    def is_static(self) -> bool:
        return None not in self.shape

    @property
    def size(self) -> int | None:
        total = 1
        for size in self.shape:
            if size is None:
                return 0 if 0 in self.shape else None
            total *= size
        return total

    @property
    def c_ordered(self) -> bool:
        return self.order == c_order(self.ndim)

    @property
    def c_contiguous(self) -> bool:
        return self.contiguous and self.c_ordered

    @property
    def python_type(self) -> type:
        if self.kind is Kind.NUMBER:
            return _NUMBER_CLASSES[self.dtype.kind]
        return np.ndarray if self.is_array else self.dtype.type

    def __str__(self) -> str:
        if self.kind is Kind.NUMBER:
            return self.python_type.__name__
        if self.kind is Kind.SCALAR:
            return f"np.{self.dtype}"
        notes = [",".join("?" if size is None else str(size) for size in self.shape)]
        if not self.c_ordered:
            notes.append(f"order {''.join(map(str, self.order)) if self.order else '?'}")
        if not self.contiguous:
            notes.append("strided")
        if not self.writeable:
            notes.append("read-only")
        return f"{self.dtype}[{'; '.join(notes)}]"


@dataclass(frozen=True, slots=True)
class ListType:
    """A growable list. It holds references: an array in it is not a copy."""

    element: "Type"

    def __str__(self) -> str:
        return f"list[{self.element}]"


@dataclass(frozen=True, slots=True)
class ObjectType:
    """A Python object that the graph only passes around. `cls` is its exact class, if known."""

    cls: type | None = None

    def __str__(self) -> str:
        return "object" if self.cls is None else f"object[{self.cls.__name__}]"


Type: TypeAlias = TensorType | ListType | ObjectType

BOOL = TensorType(Kind.NUMBER, np.dtype(np.bool_))
INT = TensorType(Kind.NUMBER, np.dtype(np.int64))
FLOAT = TensorType(Kind.NUMBER, np.dtype(np.float64))
COMPLEX = TensorType(Kind.NUMBER, np.dtype(np.complex128))
OBJECT = ObjectType()
NUMBER_TYPES: dict[type, TensorType] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
_NUMBER_CLASSES = {type_.dtype.kind: cls for cls, type_ in NUMBER_TYPES.items()}


def c_order(ndim: int) -> Order:
    return tuple(range(ndim))


def scalar_type(dtype: Any) -> TensorType:
    return TensorType(Kind.SCALAR, np.dtype(dtype))


def array_type(dtype: Any, shape: Sequence[int | None]) -> TensorType:
    """A new C-contiguous array."""
    return TensorType(Kind.ARRAY, np.dtype(dtype), tuple(shape), c_order(len(shape)))


def laid_out(base: TensorType, order: Order | None, contiguous: bool = True) -> TensorType:
    """`base` in another layout. An order that C order describes as well is spelled as C order."""
    long_axes = [axis for axis in order or c_order(base.ndim) if base.shape[axis] != 1]
    if len(long_axes) < 2 or (order is not None and long_axes == sorted(long_axes)):
        order = c_order(base.ndim)
    contiguous = (contiguous and order is not None) or not long_axes
    return replace(base, order=order, contiguous=contiguous)


def layout_of(array: np.ndarray[Any, Any]) -> tuple[Order | None, bool]:
    """An array's order, and whether it is contiguous."""
    axes = c_order(array.ndim)
    if array.flags.c_contiguous:
        return axes, True
    if array.flags.f_contiguous:
        return axes[::-1], True
    steps = [
        abs(stride) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1
    ]
    if 0 in steps or len(set(steps)) < len(steps):
        return None, False
    order = tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))
    return order, bool(array.transpose(order).flags.c_contiguous)


def type_of(value: Any) -> Type:
    """The most precise type of a run-time value. A Python list is just an object."""
    cls = type(value)
    if cls in NUMBER_TYPES:
        return NUMBER_TYPES[cls]
    if cls is np.ndarray and value.dtype.kind not in "OT":
        base = replace(array_type(value.dtype, value.shape), writeable=value.flags.writeable)
        return laid_out(base, *layout_of(value))
    if isinstance(value, np.generic) and value.dtype.kind in "biufcmM" and cls is value.dtype.type:
        return scalar_type(value.dtype)
    return ObjectType(cls)


def join(first: Type, second: Type) -> Type | None:
    """The most precise type that covers both, if there is one."""
    if first == second:
        return first
    if isinstance(first, ObjectType) and isinstance(second, ObjectType):
        return OBJECT
    if not (isinstance(first, TensorType) and isinstance(second, TensorType)):
        return None
    if (first.kind, first.dtype, first.ndim) != (second.kind, second.dtype, second.ndim):
        return None
    shape = tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True))
    shared = (
        o for o in (first.order, second.order) if _has_order(first, o) and _has_order(second, o)
    )
    base = replace(first, shape=shape, writeable=first.writeable and second.writeable)
    return laid_out(base, next(shared, None), first.contiguous and second.contiguous)


def _has_order(type_: TensorType, order: Order | None) -> bool:
    if order is None or type_.order is None:
        return False
    long_axes = [axis for axis in order if type_.shape[axis] != 1]
    return long_axes == [axis for axis in type_.order if type_.shape[axis] != 1]


def covers(general: Type, specific: Type) -> bool:
    """Whether every value of `specific` is a value of `general`."""
    return join(general, specific) == general
