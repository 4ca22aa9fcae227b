"""Ops that read or rearrange an array's axes, and `empty`. None of them touches an item."""

from collections.abc import Sequence
from dataclasses import replace

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.lifetimes import is_view
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.values import (
    FALSE,
    advance,
    contiguous_strides,
    i64,
    is_wide_integer,
    known,
    multiply,
    refined_shape,
)
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import c_order


@lowers(ops.size)
def _size(context: Context, node: Node) -> None:
    context.bind(node.output, context.array(node.inputs[0]).shape[node.attrs["axis"]])


@lowers(ops.empty)
def _empty(context: Context, node: Node) -> None:
    if node.output.tensor.dtype.kind in "SUV":
        raise Decline("NumPy clears new arrays of some flexible dtypes")
    context.allocate(node.output, _natural_sizes(context, node.inputs))


@lowers(ops.transpose)
def _transpose(context: Context, node: Node) -> None:
    base, axes = context.array(node.inputs[0]), node.attrs["axes"]
    shape = tuple(base.shape[axis] for axis in axes)
    strides = tuple(base.strides[axis] for axis in axes)
    context.bind_view(replace(base, shape=shape, strides=strides))


@lowers(ops.real, ops.imag)
def _part(context: Context, node: Node) -> None:
    base, dtype = context.array(node.inputs[0]), node.output.tensor.dtype
    offset = dtype.itemsize if node.op is ops.imag else 0
    context.bind_view(replace(base, dtype=dtype, data=advance(context.builder, base.data, offset)))


@lowers(ops.broadcast_to)
def _broadcast_to(context: Context, node: Node) -> None:
    builder, base = context.builder, context.array(node.inputs[0])
    shape = _natural_sizes(context, node.inputs[1:])
    added = len(shape) - len(base.shape)
    if added < 0:
        context.require(FALSE)
    _product(context, [*shape, i64(base.dtype.itemsize)])
    strides = [i64(0)] * len(shape)
    for axis in range(-min(len(shape), len(base.shape)), 0):
        size = base.shape[axis]
        repeats = builder.icmp_signed("==", size, i64(1))
        if known(size) is None or known(size) not in (1, known(shape[axis])):
            context.require(builder.or_(repeats, builder.icmp_signed("==", size, shape[axis])))
        if known(size) is None:
            strides[axis] = builder.select(repeats, i64(0), base.strides[axis])
        elif known(size) != 1:
            strides[axis] = base.strides[axis]
    context.bind_view(replace(base, shape=tuple(shape), strides=tuple(strides), writeable=FALSE))


@lowers(ops.reshape)
def _reshape(context: Context, node: Node) -> None:
    if not is_view(node):
        raise Decline("the strides decide whether this reshape copies")
    builder, base = context.builder, context.array(node.inputs[0])
    source, result = node.inputs[0].tensor, node.output.tensor
    if source.is_static and result.is_static and all(v.is_constant for v in node.inputs[1:]):
        shape = refined_shape(result, None)
    else:
        sizes = [_size_operand(context, value) for value in node.inputs[1:]]
        shape = refined_shape(result, _resolved(context, sizes, base.size(builder)))
    step = i64(base.dtype.itemsize)
    if not source.c_contiguous:
        step = next(s for s, size in zip(base.strides, source.shape, strict=True) if size != 1)
    steps = contiguous_strides(builder, shape, c_order(len(shape)), 1)
    strides = tuple(multiply(builder, count, step) for count in steps)
    context.bind_view(replace(base, shape=shape, strides=strides))


def _resolved(context: Context, sizes: Sequence[ir.Value], total: ir.Value) -> list[ir.Value]:
    """The sizes, where the one that may be negative takes up the rest of `total`."""
    builder = context.builder
    signs = [builder.icmp_signed("<", size, i64(0)) for size in sizes]
    has_open = FALSE
    for is_open in signs:
        context.require(builder.not_(builder.and_(has_open, is_open)))
        has_open = builder.or_(has_open, is_open)
    pairs = list(zip(signs, sizes, strict=True))
    given = _product(context, [builder.select(is_open, i64(1), size) for is_open, size in pairs])
    is_empty = builder.icmp_signed("==", given, i64(0))
    context.require(builder.not_(builder.and_(has_open, is_empty)))
    rest = builder.udiv(total, builder.select(is_empty, i64(1), given))
    filled = builder.mul(given, builder.select(has_open, rest, i64(1)))
    context.require(builder.icmp_signed("==", filled, total))
    return [builder.select(is_open, rest, size) for is_open, size in pairs]


def _product(context: Context, factors: Sequence[ir.Value]) -> ir.Value:
    builder, total = context.builder, i64(1)
    for factor in factors:
        checked = builder.smul_with_overflow(total, factor)
        context.require(builder.not_(builder.extract_value(checked, 1)))
        total = builder.extract_value(checked, 0)
    return total


def _size_operand(context: Context, value: Value) -> ir.Value:
    if is_wide_integer(value.constant):
        context.require(FALSE)
        return i64(0)
    return context.scalar(value)


def _natural_sizes(context: Context, values: Sequence[Value]) -> list[ir.Value]:
    sizes = [_size_operand(context, value) for value in values]
    for size in sizes:
        fixed = known(size)
        if fixed is None or fixed < 0:
            context.require(context.builder.icmp_signed(">=", size, i64(0)))
    return sizes
