"""Graph values that behave like arrays, so that a derivative reads as NumPy code.

Every operation on a term appends a node to its builder's current block. Python ints, such as sizes,
compute as Python does. Everything else computes as NumPy does, so a derivative never raises
`ZeroDivisionError`.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Op, Value
from autograph_runtime.graph.types import INT, TensorType, scalar_type
from autograph_runtime.ops.indexing import Entry
from autograph_runtime.ops.ufuncs import OPERATOR_UFUNCS

Size: TypeAlias = "int | Term"


def _operator(name: str, reflected: bool = False) -> Callable[..., "Term"]:
    def method(self: "Term", *others: Any) -> "Term":
        operands = (*others, self) if reflected else (self, *others)
        values = [lift(self.builder, operand) for operand in operands]
        if name not in ("truediv", "pow") and all(value.type == INT for value in values):
            return self.emit(ops.NUMBER_OPS[getattr(operator, name)], *values)
        return self.emit(ops.elementwise(OPERATOR_UFUNCS[name]), *values)

    return method


class Term:
    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.source = value
        """The value that the term is about. In a subclass, `value` may be a copy of it."""

    @property
    def value(self) -> Value:
        return self.source

    @property
    def type(self) -> TensorType:
        return self.source.tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype.newbyteorder("=")

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def names_memory(self) -> bool:
        return not isinstance(self.source.type, TensorType) or self.type.is_array

    @property
    def ndim(self) -> int:
        return self.type.ndim

    def size(self, axis: int) -> Size:
        known = self.type.shape[axis]
        return self.emit(ops.size, self, axis=axis % self.ndim) if known is None else known

    @property
    def count(self) -> Size:
        return product(self.shape)

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(self.size(axis) for axis in range(self.ndim))

    def of(self, operand: Any) -> "Term":
        """A constant or a size as a term, with the same builder."""
        return Term(self.builder, lift(self.builder, operand))

    def emit(self, op: Op, /, *operands: Any, **attrs: Any) -> "Term":
        return emit(self.builder, op, *operands, **attrs)

    def perform(self, op: Op, /, *operands: Any, **attrs: Any) -> None:
        """Append a node that has no output."""
        self.builder.node(op, [lift(self.builder, operand) for operand in operands], **attrs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Term":
        return self.emit(ops.elementwise(ufunc), *operands)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __pow__ = _operator("pow")
    __neg__ = _operator("neg")
    __and__, __or__, __invert__ = _operator("and_"), _operator("or_"), _operator("invert")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    equals, differs = _operator("eq"), _operator("ne")

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until the graph runs")

    def __matmul__(self, other: "Term") -> "Term":
        return self.emit(ops.matmul, self, other)

    def __getitem__(self, key: Any) -> "Term":
        index, operands = self._subscript(key)
        if all(entry == "int" for entry in index):
            return self.emit(ops.load, self.as_array(), *operands)
        op = ops.gather if "array" in index else ops.view
        return self.emit(op, self.as_array(), *operands, index=index)

    def __setitem__(self, key: Any, source: Any) -> None:
        index, operands = self._subscript(key)
        if "array" in index:
            self.perform(ops.scatter, self, source, *operands, index=index)
        elif all(entry == "int" for entry in index):
            self.perform(ops.store, self, source, *operands)
        else:
            self.perform(ops.assign, self if key is ... else self[key], source)

    def add_at(self, key: Any, addend: "Term") -> None:
        """`np.add.at(self, key, addend)`."""
        index, operands = self._subscript(key)
        if "array" in index:
            self.perform(ops.scatter, self, addend, *operands, index=index, ufunc=np.add)
        elif all(entry == "int" for entry in index):
            self[key] = self[key] + addend
        else:
            target = self if key is ... else self[key]
            self.perform(ops.assign, target, target + addend, out=True)

    def _subscript(self, key: Any) -> tuple[tuple[Entry, ...], list[Any]]:
        parts = list(key) if isinstance(key, tuple) else [key]
        if not any(part is ... for part in parts):
            parts.append(...)
        spare = self.ndim - sum(map(_axes_taken, parts))
        index: list[Entry] = []
        operands: list[Any] = []
        for part in parts:
            if part is ...:
                index += [ops.Slice()] * spare
            elif part is None:
                index.append("new")
            elif isinstance(part, slice):
                bounds = (part.start, part.stop, part.step)
                index.append(ops.Slice(*(bound is not None for bound in bounds)))
                operands += [bound for bound in bounds if bound is not None]
            else:
                index.append("array" if isinstance(part, Term) and part.ndim else "int")
                operands.append(part)
        return tuple(index), operands

    def along(self, axis: int, part: Any) -> "Term":
        return self[(*[slice(None)] * (axis % self.ndim), part)]

    def flip(self, axis: int) -> "Term":
        return self.along(axis, slice(None, None, -1))

    def expand(self, axes: Sequence[int]) -> "Term":
        """`np.expand_dims`."""
        places = range(self.ndim + len(axes))
        return self[tuple(None if at in axes else slice(None) for at in places)] if axes else self

    def transpose(self, axes: Sequence[int]) -> "Term":
        unmoved = list(axes) == sorted(axes)
        return self if unmoved else self.emit(ops.transpose, self, axes=tuple(map(int, axes)))

    def move_axis(self, source: int, destination: int) -> "Term":
        axes = [axis for axis in range(self.ndim) if axis != source % self.ndim]
        axes.insert(destination % self.ndim, source % self.ndim)
        return self.transpose(axes)

    @property
    def mT(self) -> "Term":
        return self.move_axis(-1, -2)

    @property
    def H(self) -> "Term":
        return self.mT.conj()

    def reshape(self, shape: Sequence[Size]) -> "Term":
        return self.emit(ops.reshape, self.as_array(), *shape)

    def ravel(self) -> "Term":
        return self if self.ndim == 1 else self.reshape([-1])

    def broadcast_to(self, shape: Sequence[Size]) -> "Term":
        if all(type(size) is int for size in shape) and tuple(shape) == self.type.shape:
            return self
        return self.emit(ops.broadcast_to, self.as_array(), *shape)

    def reduce(self, ufunc: np.ufunc, axes: Sequence[int], keepdims: bool = False) -> "Term":
        if not axes:
            return self
        axes = tuple(sorted(axis % self.ndim for axis in axes))
        return self.emit(ops.reduce, self, ufunc=ufunc, axes=axes, dtype=None, keepdims=keepdims)

    def sum(self, axes: Sequence[int], keepdims: bool = False) -> "Term":
        return self.reduce(np.add, axes, keepdims)

    def accumulate(self, ufunc: np.ufunc, axis: int) -> "Term":
        return self.emit(ops.accumulate, self, ufunc=ufunc, axis=axis % self.ndim, dtype=None)

    def conj(self) -> "Term":
        return self.emit(ops.elementwise(np.conjugate), self) if self.is_complex else self

    @property
    def real(self) -> "Term":
        return self.emit(ops.real, self) if self.is_complex else self

    @property
    def imag(self) -> "Term":
        return self.emit(ops.imag, self)

    def copy(self, dtype: Any = None) -> "Term":
        """A new array in C order, even of a scalar."""
        return self.emit(ops.astype, self, dtype=np.dtype(dtype or self.dtype), order="C")

    def as_array(self) -> "Term":
        return self if self.type.is_array else self.copy()

    def cast(self, dtype: Any) -> "Term":
        """The same items in `dtype`, and a NumPy scalar if there are no axes."""
        dtype = np.dtype(dtype)
        source = self if dtype.kind == "c" else self.real
        if self.ndim:
            same = source.type.dtype == dtype
            return source if same else self.emit(ops.astype, source, dtype=dtype, order="K")
        if source.type.is_array:
            source = source[()]
        wanted = scalar_type(dtype)
        return source if source.type == wanted else self.emit(ops.convert, source, type=wanted)

    def to(self, type_: TensorType) -> "Term":
        """`int(self)`, `bool(self)` and so on."""
        return self if self.type == type_ else self.emit(ops.convert, self, type=type_)


def _axes_taken(part: Any) -> int:
    if isinstance(part, Term) and part.dtype.kind == "b":
        return part.ndim
    return 0 if part is None or part is ... else 1


def lift(builder: Builder, operand: Any) -> Value:
    if isinstance(operand, Term):
        return operand.value
    if isinstance(operand, np.ndarray):
        operand = operand.view()
        operand.flags.writeable = False
    return operand if isinstance(operand, Value) else builder.value(ops.constant, value=operand)


def emit(builder: Builder, op: Op, /, *operands: Any, **attrs: Any) -> Term:
    values = [lift(builder, operand) for operand in operands]
    return Term(builder, builder.value(op, *values, **attrs))


def product(sizes: Sequence[Size]) -> Size:
    total: Size = functools.reduce(operator.mul, sizes) if sizes else 1
    return total


def where(test: Term, chosen: Any, otherwise: Any) -> Term:
    result = test.emit(ops.where, test, chosen, otherwise)
    return result if result.ndim else result[()]


def apply(ufunc: np.ufunc, *operands: Any) -> Term:
    """`ufunc(*operands)`, where at least one operand is a term."""
    result: Term = ufunc(*operands)
    return result


def clip(term: Term, low: Any, high: Any) -> Term:
    return apply(np.minimum, apply(np.maximum, term, low), high)


def zeros(builder: Builder, dtype: np.dtype[Any], shape: Sequence[Size], order: Any = None) -> Term:
    return emit(builder, ops.full, dtype.type(0), *shape, dtype=dtype, order=order)


def arange(builder: Builder, stop: Size) -> Term:
    return emit(builder, ops.arange, 0, stop, 1)


@contextmanager
def appending_to(builder: Builder, block: Block) -> Iterator[None]:
    outer, builder.block = builder.block, block
    try:
        yield
    finally:
        builder.block = outer
