"""How graph values are held in native code.

- A number is one IR value, or for a complex dtype a `Complex` pair. A bool is an i1 in registers
  and an i8 in memory. A Python int is an i64.
- An array of any dtype is an `Array`: its address, sizes and strides, all in registers.
- A list is a `List`, and anything else is an `Object`, as are scalars that `is_native` rejects.

Arrays are always aligned for their dtype. Whatever a type knows is an `ir.Constant` here, and the
index arithmetic below folds constants, which keeps the IR short.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.symbols import F32, F64, I1, I8, I64, POINTER
from autograph_runtime.graph.types import Order, TensorType

TRUE = ir.Constant(I1, 1)
FALSE = ir.Constant(I1, 0)
NULL = ir.Constant(POINTER, None)


class Complex(NamedTuple):
    real: ir.Value
    imag: ir.Value


Scalar: TypeAlias = ir.Value | Complex
Index: TypeAlias = ir.Value | int
"""An i64, or a Python int that stands for a constant one."""


@dataclass(frozen=True, eq=False)
class Array:
    dtype: np.dtype[Any]
    data: ir.Value
    """A pointer to the item whose indices are all 0."""
    shape: tuple[ir.Value, ...]
    strides: tuple[ir.Value, ...]
    """In bytes, as in NumPy. They may be negative or 0. That of an axis of size 1 is arbitrary."""
    owner: ir.Value = NULL
    """The counted header that keeps the memory alive. Lowerings only pass it on."""
    writeable: ir.Value = TRUE

    def address(self, builder: ir.IRBuilder, indices: Sequence[Index]) -> ir.Value:
        """Where an item is. The indices are unchecked, and missing trailing ones are 0."""
        offset = i64(0)
        for index, stride in zip(indices, self.strides, strict=False):
            offset = add(builder, offset, multiply(builder, index, stride))
        return advance(builder, self.data, offset)

    def load(self, builder: ir.IRBuilder, indices: Sequence[Index] = ()) -> Scalar:
        return load_item(builder, self.address(builder, indices), self.dtype)

    def store(self, builder: ir.IRBuilder, item: Scalar, indices: Sequence[Index] = ()) -> None:
        """Write an item that already has the array's dtype."""
        require_item(item, self.dtype)
        store_item(builder, item, self.address(builder, indices), self.dtype)

    def size(self, builder: ir.IRBuilder) -> ir.Value:
        return product(builder, self.shape)


@dataclass(frozen=True, eq=False)
class Object:
    owner: ir.Value


@dataclass(frozen=True, eq=False)
class List:
    """See `Context.list_length` and `Context.list_item`."""

    owner: ir.Value


Held: TypeAlias = Scalar | Array | Object | List


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether native code computes with items of this dtype."""
    return dtype.isnative and dtype.char in "?bBhHiIlLqQnNpPfdFD"


def is_wide_integer(number: object) -> bool:
    return type(number) is int and not -(2**63) <= number < 2**63


def register_type(dtype: np.dtype[Any]) -> ir.Type:
    """The IR type of an item, or of each part of a complex one."""
    if dtype.kind in "fc":
        return F32 if dtype.char in "fF" else F64
    return I1 if dtype.kind == "b" else ir.IntType(8 * dtype.itemsize)


def require_item(item: Scalar, dtype: np.dtype[Any]) -> None:
    """A file can declare any dtype for a result, and a wider item would overrun its array."""
    part = item.real if isinstance(item, Complex) else item
    same_kind = is_native(dtype) and isinstance(item, Complex) == (dtype.kind == "c")
    if not same_kind or part.type != register_type(dtype):
        raise Decline(f"the result is not of its declared dtype, {dtype}")


def memory_type(dtype: np.dtype[Any]) -> ir.Type:
    return I8 if dtype.kind == "b" else register_type(dtype)


def literal(number: Any, dtype: np.dtype[Any]) -> Scalar:
    """A constant of `dtype`, which must be able to hold `number`."""
    type_ = register_type(dtype)
    if dtype.kind == "c":
        return Complex(type_(float(number.real)), type_(float(number.imag)))
    return type_(float(number) if dtype.kind == "f" else int(number))


def load_item(builder: ir.IRBuilder, address: ir.Value, dtype: np.dtype[Any]) -> Scalar:
    item = builder.load(address, typ=memory_type(dtype), align=dtype.alignment)
    if dtype.kind == "c":
        second = advance(builder, address, dtype.itemsize // 2)
        return Complex(item, builder.load(second, typ=item.type, align=dtype.alignment))
    return builder.icmp_unsigned("!=", item, I8(0)) if dtype.kind == "b" else item


def store_item(
    builder: ir.IRBuilder, item: Scalar, address: ir.Value, dtype: np.dtype[Any]
) -> None:
    if dtype.kind == "c":
        real, imag = item
        builder.store(real, address, align=dtype.alignment)
        builder.store(imag, advance(builder, address, dtype.itemsize // 2), align=dtype.alignment)
    else:
        stored = builder.zext(item, I8) if dtype.kind == "b" else item
        builder.store(stored, address, align=dtype.alignment)


def i64(index: Index) -> ir.Value:
    return ir.Constant(I64, index) if isinstance(index, int) else index


def known(index: Index) -> int | None:
    """The value of an integer constant, else None."""
    if isinstance(index, int):
        return index
    is_number = isinstance(index, ir.Constant) and isinstance(index.constant, int)
    return index.constant if is_number else None


def add(builder: ir.IRBuilder, first: Index, second: Index) -> ir.Value:
    """A sum of sizes or offsets. It wraps, as does `multiply`."""
    left, right = known(first), known(second)
    if left is not None and right is not None:
        return _wrapped(left + right)
    if left == 0 or right == 0:
        return i64(second if left == 0 else first)
    return builder.add(i64(first), i64(second))


def multiply(builder: ir.IRBuilder, first: Index, second: Index) -> ir.Value:
    left, right = known(first), known(second)
    if left is not None and right is not None:
        return _wrapped(left * right)
    if left == 0 or right == 0:
        return i64(0)
    if left == 1 or right == 1:
        return i64(second if left == 1 else first)
    return builder.mul(i64(first), i64(second))


def _wrapped(number: int) -> ir.Value:
    return i64((number + 2**63) % 2**64 - 2**63)


def product(builder: ir.IRBuilder, factors: Sequence[Index]) -> ir.Value:
    total = i64(1)
    for factor in factors:
        total = multiply(builder, total, factor)
    return total


def advance(builder: ir.IRBuilder, pointer: ir.Value, byte_count: Index) -> ir.Value:
    if known(byte_count) == 0:
        return pointer
    return builder.gep(pointer, [i64(byte_count)], source_etype=I8)


def contiguous_strides(
    builder: ir.IRBuilder, shape: Sequence[Index], order: Order, itemsize: int
) -> tuple[ir.Value, ...]:
    strides = [i64(itemsize)] * len(shape)
    for outer, inner in zip(order[-2::-1], order[::-1], strict=False):
        strides[outer] = multiply(builder, strides[inner], shape[inner])
    return tuple(strides)


def refined_shape(type_: TensorType, shape: Sequence[Index] | None) -> tuple[ir.Value, ...]:
    """`shape` with a constant wherever the type knows the size. A static type needs no `shape`."""
    sizes = type_.shape if shape is None else shape
    pairs = zip(type_.shape, sizes, strict=True)
    return tuple(i64(size if promised is None else promised) for promised, size in pairs)
