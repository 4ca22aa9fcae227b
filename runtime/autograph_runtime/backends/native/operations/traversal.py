"""Plain loop nests over arrays, and the views that line arrays up for them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops.arithmetic import all_of, choose, holds
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.symbols import stack_slot
from autograph_runtime.backends.native.values import (
    Array,
    Index,
    Scalar,
    i64,
    is_native,
    known,
    product,
)
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import Order

_FEW_ITEMS = 4096


def native_array(context: Context, value: Value) -> Array:
    array = context.array(value)
    if not is_native(array.dtype):
        raise Decline(f"native code does not compute with {array.dtype}")
    return array


def converts_silently(source: DType, target: DType) -> bool:
    """NumPy warns when it drops an imaginary part."""
    return is_native(source) and is_native(target) and (source.kind != "c" or target.kind in "bc")


def is_closed(ufunc: np.ufunc, dtype: DType) -> bool:
    """Whether native code has a loop of this ufunc from two items of `dtype` to one."""
    code = dtype.char
    return f"{code}{code}->{code}" in ufunc.types and scalars.supports_ufunc(ufunc, dtype)


@contextmanager
def each_index(
    context: Context, shape: Sequence[Index], order: Order | None = None
) -> Iterator[list[ir.Value]]:
    """Loops over a shape, nested in `order`, by default C's."""
    indices = [i64(0)] * len(shape)
    with ExitStack() as loops:
        for axis in order or range(len(shape)):
            if known(shape[axis]) != 1:
                indices[axis] = loops.enter_context(context.loop(shape[axis]))
        yield indices


def fill_output(
    context: Context, shape: Sequence[Index], item_at: Callable[[Sequence[ir.Value]], Scalar]
) -> None:
    """Give the node's one output, which may be a scalar, its items in C order."""
    output = context.node.output
    if not output.tensor.is_array:
        context.bind(output, item_at([]))
        return
    result = context.allocate(output, shape)
    with each_index(context, shape) as indices:
        result.store(context.builder, item_at(indices), indices)


def either(
    builder: ir.IRBuilder, test: ir.Value, then: Callable[[], None], otherwise: Callable[[], None]
) -> None:
    if known(test) is not None:
        return then() if known(test) else otherwise()
    with builder.if_else(test) as (first, second):
        with first:
            then()
        with second:
            otherwise()
    return None


class Variable:
    """A value that changes from trip to trip of a loop. LLVM keeps it in a register."""

    def __init__(self, builder: ir.IRBuilder, start: ir.Value) -> None:
        self._builder, self._type = builder, start.type
        self._slot = stack_slot(builder, start.type)
        self.value = start

    @property
    def value(self) -> ir.Value:
        return self._builder.load(self._slot, typ=self._type)

    @value.setter
    def value(self, value: ir.Value) -> None:
        self._builder.store(value, self._slot)

    def increase(self, amount: ir.Value) -> ir.Value:
        """Gives the integer from before."""
        before = self.value
        self.value = self._builder.add(before, amount)
        return before


def leave_bulk_to_kernel(context: Context, shape: Sequence[Index]) -> None:
    """For work where NumPy has a faster way with many items, and only its call is slow."""
    is_few = holds(context.builder, product(context.builder, shape), "<=", _FEW_ITEMS)
    if known(is_few) == 0:
        raise Decline("NumPy is faster on this many items")
    context.fall_back_unless(is_few)


def item_as(context: Context, array: Array, indices: Sequence[Index], dtype: DType) -> Scalar:
    if not converts_silently(array.dtype, dtype):
        raise Decline(f"native code does not convert {array.dtype} to {dtype}")
    return scalars.cast(context.builder, array.load(context.builder, indices), array.dtype, dtype)


def copy_items(context: Context, source: Array, target: Array, order: Order | None = None) -> None:
    """Both have the same shape, and they do not overlap."""
    with each_index(context, target.shape, order) as indices:
        target.store(context.builder, item_as(context, source, indices, target.dtype), indices)


def axes_of(array: Array, axes: Sequence[int]) -> Array:
    """The view along these axes, at index 0 of the others."""
    shape, strides = ([each[axis] for axis in axes] for each in (array.shape, array.strides))
    return replace(array, shape=tuple(shape), strides=tuple(strides))


def subarray(builder: ir.IRBuilder, array: Array, indices: Sequence[Index]) -> Array:
    """`array[*indices]`, unchecked."""
    rest = axes_of(array, range(len(indices), len(array.shape)))
    return replace(rest, data=array.address(builder, indices))


def same_sizes(builder: ir.IRBuilder, first: Sequence[Index], second: Sequence[Index]) -> ir.Value:
    return all_of(builder, (holds(builder, a, "==", b) for a, b in zip(first, second, strict=True)))


def broadcast_shape(builder: ir.IRBuilder, shapes: Sequence[Sequence[Index]]) -> list[ir.Value]:
    """The shape that these give if they broadcast, which `stretched` then checks."""
    result = [i64(1)] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            result[axis] = choose(
                builder, holds(builder, result[axis], "==", 1), size, result[axis]
            )
    return result


def stretched(context: Context, array: Array, shape: Sequence[ir.Value]) -> Array:
    """`np.broadcast_to(array, shape)`. Where that fails, the node's kernel takes over."""
    builder = context.builder
    added = len(shape) - len(array.shape)
    if added < 0:
        raise Decline("an operand has more axes than the result")
    strides = [i64(0)] * added
    for size, stride, wanted in zip(array.shape, array.strides, shape[added:], strict=True):
        fits = holds(builder, size, "==", wanted)
        if known(size) != 1 and not known(fits):
            context.fall_back_unless(builder.or_(fits, holds(builder, size, "==", 1)))
        strides.append(i64(0) if known(size) == 1 else choose(builder, fits, stride, 0))
    return replace(array, shape=tuple(shape), strides=tuple(strides))
