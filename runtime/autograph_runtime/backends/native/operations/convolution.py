"""`np.convolve` and `np.correlate` of real vectors.

The items for which the shorter vector lies wholly inside the longer are made many at a time. Each
of the others is a dot product: padding with zeros would turn an infinite weight into NaN.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops.arithmetic import (
    divide,
    divide_up,
    holds,
    larger,
    smaller,
    subtract,
)
from autograph_runtime.backends.native.loops.hints import counted
from autograph_runtime.backends.native.operations import product_kernels
from autograph_runtime.backends.native.operations.arguments import array_argument, named_arguments
from autograph_runtime.backends.native.operations.product_kernels import Sum
from autograph_runtime.backends.native.operations.traversal import copy_items, either
from autograph_runtime.backends.native.operations.vectors import Vectors
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.values import Array, Index, add, i64, known, multiply
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import array_type

_VECTORS_AT_ONCE = 4
_CHUNK_WORK = 2**18
_CHUNK_MULTIPLE = 64


@lowers(ops.library(np.convolve), ops.library(np.correlate))
def _convolve(context: Context, node: Node) -> None:
    builder, dtype, flips = context.builder, node.output.tensor.dtype, "convolve" in node.op.name
    given = named_arguments(node, {"a": None, "v": None, "mode": "full" if flips else "valid"})
    signal, window = (array_argument(context, given[name], ndim=1) for name in "av")
    if dtype.char not in "fd" or given["mode"] not in ("full", "same", "valid"):
        raise Decline("the dtype or the mode is unusual")
    length, width = signal.shape[0], window.shape[0]
    context.fall_back_unless(holds(builder, 0, "<", width))
    context.fall_back_unless(holds(builder, width, "<=", length))

    overhang: Index = subtract(builder, width, 1)
    before, after = {
        "valid": (0, 0),
        "same": (divide(builder, width, 2), divide(builder, overhang, 2)),
        "full": (overhang, overhang),
    }[given["mode"]]
    inside = subtract(builder, length, overhang)
    result = context.allocate(node.output, [add(builder, add(builder, before, inside), after)])
    if flips:
        backwards = (multiply(builder, window.strides[0], -1),)
        window = replace(window, data=window.address(builder, [overhang]), strides=backwards)
    signal, weights = _contiguous(context, signal, dtype), _contiguous(context, window, dtype)

    def dot(count: Index, first_item: Index, first_tap: Index, place: Index) -> None:
        starts = signal.address(builder, [first_item]), weights.address(builder, [first_tap])
        out = result.address(builder, [place])
        product_kernels.call(builder, product_kernels.dot, dtype, count, *starts, out)

    with context.loop(before) as place:
        outside = subtract(builder, before, place)
        dot(subtract(builder, width, outside), 0, outside, place)
    with context.loop(after) as step:
        first = add(builder, inside, step)
        dot(subtract(builder, length, first), first, 0, add(builder, before, first))

    def one_by_one() -> None:
        with context.loop(inside) as first:
            dot(width, first, 0, add(builder, before, first))

    # Too few items would leave most lanes unused.
    lanes = _VECTORS_AT_ONCE * host.vector_bytes() // dtype.itemsize
    either(
        builder,
        holds(builder, inside, "<", smaller(builder, width, lanes // 2)),
        one_by_one,
        lambda: _slide_in_chunks(context, signal, weights, result, i64(before), inside),
    )


def _contiguous(context: Context, vector: Array, dtype: DType) -> Array:
    if vector.dtype == dtype and known(vector.strides[0]) == dtype.itemsize:
        return vector
    copy = context.temporary(array_type(dtype, [known(vector.shape[0])]), vector.shape)
    copy_items(context, vector, copy)
    return copy


def _slide_in_chunks(
    context: Context, signal: Array, weights: Array, out: Array, first: ir.Value, count: ir.Value
) -> None:
    builder = context.builder
    groups = divide(builder, _CHUNK_WORK // _CHUNK_MULTIPLE, weights.shape[0])
    step = multiply(builder, larger(builder, groups, 1), _CHUNK_MULTIPLE)

    def run_chunk(shared: Any, chunk: ir.Value, _: ir.Value) -> None:
        builder = context.builder
        signal, weights, out, first, count, step = shared
        start = multiply(builder, chunk, step)
        product_kernels.call(
            builder,
            slide,
            out.dtype,
            smaller(builder, subtract(builder, count, start), step),
            weights.shape[0],
            signal.address(builder, [start]),
            weights.data,
            out.address(builder, [add(builder, first, start)]),
        )

    shared = signal, weights, out, first, count, step
    context.parallel_for(divide_up(builder, count, step), shared, run_chunk)


def slide(vectors: Vectors, count: ir.Value, width: ir.Value, *data: ir.Value) -> None:
    """`out[i] = signal[i : i + width] @ weights` for `count` items. All three are contiguous."""
    builder, dtype = vectors.builder, vectors.dtype
    signal, weights, out = (Array(dtype, each, (count,), (i64(dtype.itemsize),)) for each in data)
    with counted(builder, 0, count, step=_VECTORS_AT_ONCE * vectors.count) as top:
        starts = [add(builder, top, n * vectors.count) for n in range(_VECTORS_AT_ONCE)]
        parts = [
            (start, vectors.first(builder.sub(count, start)), Sum(vectors)) for start in starts
        ]
        with counted(builder, 0, width) as tap:
            weight = vectors.spread(weights.load(builder, [tap]))
            for start, mask, total in parts:
                address = signal.address(builder, [add(builder, start, tap)])
                total.add(vectors.load(address, mask), weight)
        for start, mask, total in parts:
            vectors.store(total.total, out.address(builder, [start]), mask)
