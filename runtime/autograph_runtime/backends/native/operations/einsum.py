"""`np.einsum`: as a stack of matrix products if it is one of some size, else as one loop nest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import guesses
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.loops.contractions import emit_sum_of_products, letter_sizes
from autograph_runtime.backends.native.operations.products import multiply_stacks
from autograph_runtime.backends.native.operations.traversal import axes_of, copy_items, native_array
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.values import Array, known, product
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import array_type
from autograph_runtime.ops.subscripts import Subscripts, of_plain_call

_LEAST_SIDE = 8
"""A narrower matrix is not worth copying."""


@lowers(ops.library(np.einsum))
def _einsum(context: Context, node: Node) -> None:
    subscripts = of_plain_call(node)
    if subscripts is None or not subscripts.every:
        raise Decline("there are options or diagonals")
    dtype = np.result_type(*(native_array(context, value).dtype for value in node.inputs))
    if dtype.kind == "b" or dtype != node.output.tensor.dtype:
        raise Decline(f"there is no native einsum that gives {node.output.tensor.dtype}")
    if dtype.kind in "fc" and _is_matrix_product(node, subscripts):
        _emit_matrix_product(context, subscripts)
    elif node.attrs["kwargs"].get("optimize"):
        raise Decline("`optimize` may sum an operand first")
    else:
        emit_sum_of_products(context, subscripts)


def _roles(subscripts: Subscripts) -> tuple[str, str, str, str]:
    """The letters of the batch, the rows, the sum and the columns."""
    (left, right), kept = subscripts.operands, subscripts.kept
    return (
        "".join(c for c in kept if c in left and c in right),
        "".join(c for c in kept if c not in right),
        "".join(c for c in left if c in right and c not in kept),
        "".join(c for c in kept if c not in left),
    )


def _is_matrix_product(node: Node, subscripts: Subscripts) -> bool:
    if len(node.inputs) != 2:
        return False
    roles, sizes = _roles(subscripts), letter_sizes(node, subscripts)
    broadcasts = any(
        size == 1 != sizes[letter]
        for value, letters in zip(node.inputs, subscripts.operands, strict=True)
        for letter, size in zip(letters, value.tensor.shape, strict=True)
    )
    sides = (math.prod(sizes[letter] for letter in letters) for letters in roles[1:])
    return not broadcasts and sum(map(len, roles)) == len(sizes) and min(sides) >= _LEAST_SIDE


def _emit_matrix_product(context: Context, subscripts: Subscripts) -> None:
    builder, node, kept = context.builder, context.node, subscripts.kept
    arrays = [context.array(value) for value in node.inputs]
    operands = list(zip(arrays, subscripts.operands, strict=True))
    sizes: dict[str, ir.Value] = {}
    for array, letters in operands:
        for letter, size in zip(letters, array.shape, strict=True):
            context.fall_back_unless(holds(builder, sizes.setdefault(letter, size), "==", size))
    result = guesses.allocate(context, node.output, [sizes[letter] for letter in kept])
    order = guesses.order_of(context, node.output) or ()
    batch, rows, summed, columns = _roles(subscripts)
    if kept[order[-1]] in rows:
        # The transposed product has its rows where the result wants them.
        rows, columns, operands = columns, rows, operands[::-1]

    def as_matrices(array: Array, letters: str, *sides: str) -> Array:
        moved = axes_of(array, [letters.index(letter) for letter in batch + "".join(sides)])
        has_unit_step = result.dtype.itemsize in map(known, moved.strides[-2:])
        if list(map(len, sides)) == [1, 1] and has_unit_step and array.dtype == result.dtype:
            return moved
        packed = _temporary(context, result.dtype, moved.shape)
        copy_items(context, moved, packed)
        return _merged(builder, packed, sizes, sides)

    left, right = (
        as_matrices(*operands[0], rows, summed),
        as_matrices(*operands[1], summed, columns),
    )
    made = batch + rows + columns
    target = axes_of(result, [kept.index(letter) for letter in made])
    if len(rows) == len(columns) == 1 and known(target.strides[-1]) == result.dtype.itemsize:
        multiply_stacks(context, left, right, target)
        return
    packed = _temporary(context, result.dtype, target.shape)
    multiply_stacks(context, left, right, _merged(builder, packed, sizes, (rows, columns)))
    copy_items(context, axes_of(packed, [made.index(letter) for letter in kept]), result, order)


def _temporary(context: Context, dtype: DType, shape: Sequence[ir.Value]) -> Array:
    return context.temporary(array_type(dtype, [known(size) for size in shape]), shape)


def _merged(
    builder: ir.IRBuilder, packed: Array, sizes: Mapping[str, ir.Value], sides: Sequence[str]
) -> Array:
    """A C-contiguous array whose last axes, with the letters of two sides, have become two."""
    batch = len(packed.shape) - sum(map(len, sides))
    lengths = [product(builder, [sizes[letter] for letter in side]) for side in sides]
    steps = packed.strides[-1 - len(sides[1])], packed.strides[-1]
    return replace(
        packed, shape=(*packed.shape[:batch], *lengths), strides=(*packed.strides[:batch], *steps)
    )
