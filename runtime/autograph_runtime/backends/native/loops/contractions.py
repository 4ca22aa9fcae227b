"""A sum of products of any number of arrays, as one loop nest that stores no product.

The nest is that of a `fused` node made for the purpose. It is not in the graph, because the NumPy
kernels of its block would make an array with an axis for every letter.
"""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import guesses
from autograph_runtime.backends.native.loops.lowering import emit_fused
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import Order, c_order
from autograph_runtime.ops.fused import fused
from autograph_runtime.ops.subscripts import Subscripts
from autograph_runtime.passes.fuse.iteration import can_iterate, iterated

_UNKNOWN_SIZE = 1000
_SHORT = 4
_MOST_COPIES = 27
_VECTOR = 8
"""A shorter innermost loop leaves lanes unused."""


def letter_sizes(node: Node, subscripts: Subscripts) -> dict[str, int]:
    """The size behind each letter, or a stand-in for it, by which to compare plans."""
    sizes = dict.fromkeys(subscripts.every, 1)
    for value, letters in zip(node.inputs, subscripts.operands, strict=True):
        for letter, size in zip(letters, value.tensor.shape, strict=True):
            if size != 1 and (size is not None or sizes[letter] == 1):
                sizes[letter] = _UNKNOWN_SIZE if size is None else size
    return sizes


def emit_sum_of_products(context: Context, subscripts: Subscripts) -> None:
    """Compute the node's one output from all its inputs."""
    node, every = context.node, subscripts.every
    body = _body(node, subscripts)
    sizes = letter_sizes(node, subscripts)
    layouts = [
        _by_stride(letters, guesses.order_of(context, value))
        for value, letters in zip(
            [*node.inputs, node.output], [*subscripts.operands, subscripts.kept], strict=True
        )
    ]
    unrolled = _unrolled(sizes)
    order = _loop_order(layouts, sizes, unrolled)
    loops = tuple(
        tuple(
            None if size == 1 else order.index(letter)
            for letter, size in zip(every, iterated(member).shape, strict=True)
        )
        if can_iterate(member)
        else ()
        for member in body.nodes
    )
    attrs = {"loops": loops, "unrolled": tuple(map(order.index, unrolled)), "overlaps": ()}
    emit_fused(context, Node(fused, node.inputs, attrs, [body], outputs=node.outputs))


def _body(node: Node, subscripts: Subscripts) -> Block:
    body = Block([Value(value.type) for value in node.inputs])
    builder, every, dtype = Builder(body), subscripts.every, node.output.tensor.dtype

    def aligned(array: Value, own: str) -> Value:
        axes = tuple(own.index(letter) for letter in every if letter in own)
        index = tuple(ops.Slice() if letter in own else "new" for letter in every)
        array = builder.value(ops.view, builder.value(ops.transpose, array, axes=axes), index=index)
        if array.tensor.dtype == dtype:
            return array
        return builder.value(ops.astype, array, dtype=dtype, order="K")

    factors = list(map(aligned, body.params, subscripts.operands))
    terms = functools.reduce(
        functools.partial(builder.value, ops.elementwise(np.multiply)), factors
    )
    summed = tuple(range(len(subscripts.kept), len(every)))
    total = builder.value(ops.reduce, terms, ufunc=np.add, axes=summed, dtype=dtype, keepdims=False)
    if (total.tensor.kind, total.tensor.ndim) != (node.output.tensor.kind, node.output.tensor.ndim):
        raise Decline("the result does not have its declared rank")
    body.results = [total]
    return body


def _by_stride(letters: str, order: Order | None) -> str:
    return "".join(letters[axis] for axis in order or c_order(len(letters)))


def _unrolled(sizes: Mapping[str, int]) -> list[str]:
    chosen: list[str] = []
    for letter in reversed(list(sizes)):
        copies = math.prod(sizes[each] for each in [*chosen, letter])
        if 1 < sizes[letter] <= _SHORT and copies <= _MOST_COPIES:
            chosen.append(letter)
    return chosen


def _loop_order(layouts: Sequence[str], sizes: Mapping[str, int], unrolled: list[str]) -> list[str]:
    """That of the largest array, except that the innermost loop should suit them all."""
    rolled = [[c for c in letters if sizes[c] != 1 and c not in unrolled] for letters in layouts]
    rolled.sort(key=lambda letters: -math.prod(sizes[letter] for letter in letters))
    order = list(dict.fromkeys(letter for letters in rolled for letter in letters))

    def drawbacks(letter: str) -> tuple[float, int]:
        crossed = sum(letter in letters[:-1] for letters in rolled)
        return crossed + (sizes[letter] < _VECTOR) / 2, -sizes[letter]

    if order:
        order.sort(key=min(reversed(order), key=drawbacks).__eq__)
    return order + [letter for letter in sizes if letter not in order]
