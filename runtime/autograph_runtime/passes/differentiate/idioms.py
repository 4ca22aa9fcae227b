"""Control flow and calls of NumPy's long tail, for the rules to build with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block
from autograph_runtime.graph.template import Operand, map_leaves
from autograph_runtime.graph.types import (
    BOOL,
    INT,
    Shape,
    TensorType,
    array_type,
    laid_out,
    scalar_type,
)
from autograph_runtime.ops import traits
from autograph_runtime.passes.differentiate.terms import Size, Term, apply, lift


def either(test: Term, then: Callable[[], Term], otherwise: Callable[[], Term]) -> Term:
    builder, blocks = test.builder, []
    for path in (then, otherwise):
        with builder.nested() as block:
            block.results = [path().value]
        blocks.append(block)
    return Term(builder, builder.node(ops.cond, [test.to(BOOL).value], blocks).output)


def repeat(
    builder: Builder, bounds: tuple[Size, Size, int], body: Callable[..., Any], *counters: int
) -> list[Term]:
    """`for index in range(*bounds): counters = body(index, *counters)`."""
    with builder.nested(INT, *[INT] * len(counters)) as block:
        following = body(*(Term(builder, param) for param in block.params)) or ()
        block.results = [lift(builder, result) for result in (True, *following)]
    loop = builder.node(ops.for_, [lift(builder, each) for each in (*bounds, *counters)], [block])
    return [Term(builder, output) for output in loop.outputs]


def refuse_if(test: Term, problem: str, remedy: str) -> None:
    """Make the run stop with a refusal where the test holds."""
    builder = test.builder
    error = StagingError.at(builder.position.filename, builder.position.line, problem, remedy)
    with builder.nested() as block:
        test.perform(ops.raise_, error)
    test.builder.node(ops.cond, [test.to(BOOL).value], [block, Block()])


def any_layout(dtype: Any, shape: Shape) -> TensorType:
    """What can be promised of a result of a NumPy function, which may be a read-only view."""
    if not shape:
        return scalar_type(dtype)
    return laid_out(replace(array_type(dtype, shape), writeable=False), None, contiguous=False)


def like(term: Term, *others: Term) -> TensorType:
    """Of the term's shape, and a dtype that holds the others too."""
    return any_layout(np.result_type(*(each.dtype for each in (term, *others))), term.type.shape)


def call(type_: TensorType, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Term:
    """Call a listed NumPy function that writes nothing, for a result of this type."""
    (result,) = _call(function, args, kwargs, [type_], unpack=False)
    return result


def call_for_several(
    types: Sequence[TensorType], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> list[Term]:
    """Like `call`, for a function that returns a tuple or a list."""
    return _call(function, args, kwargs, types, unpack=True)


def call_to_write(function: Callable[..., None], target: Term, /, *args: Any) -> None:
    """Like `call`, for a function that writes its first argument and returns nothing."""
    _call(function, (target, *args), {}, [], unpack=False, writes=(0,))


def _call(
    function: Callable[..., Any],
    args: Any,
    kwargs: Any,
    types: Sequence[TensorType],
    unpack: bool,
    writes: tuple[int, ...] = (),
) -> list[Term]:
    operands: list[Term] = []

    def placed(leaf: Any) -> Any:
        if not isinstance(leaf, Term):
            return leaf
        operands.append(leaf)
        return Operand(len(operands) - 1)

    args, kwargs = map_leaves(placed, (args, kwargs))
    builder, op = operands[0].builder, ops.library(function)
    shared = (place for place, operand in enumerate(operands) if operand.names_memory)
    node = builder.node(
        op,
        [operand.value for operand in operands],
        args=args,
        kwargs=kwargs,
        types=tuple(types),
        unpack=unpack,
        views=() if traits.is_fresh(op.name) else tuple(shared),
        writes=writes,
    )
    return [Term(builder, output) for output in node.outputs]


def concatenate(parts: Sequence[Term], axis: int) -> Term:
    dtype, first = np.result_type(*(part.dtype for part in parts)), parts[0]
    return first.emit(ops.concatenate, *(p.cast(dtype) for p in parts), axis=axis % first.ndim)


def reduce_from(
    neutral: float, ufunc: np.ufunc, items: Term, axes: Sequence[int], keepdims: bool = False
) -> Term:
    """A reduction that gives `neutral` for an empty axis, even if the ufunc has no identity."""
    for axis in axes:
        if ufunc.identity is None and not items.type.shape[axis]:
            sizes = list(items.shape)
            sizes[axis] = 1
            padding = items.emit(ops.full, neutral, *sizes, dtype=items.dtype)
            items = concatenate([items, padding], axis)
    return items.reduce(ufunc, axes, keepdims)


def diagonal_mask(matrix: Term, compare: np.ufunc = np.equal) -> Term:
    """`compare(row, column)` over the last two axes."""
    rows, columns = (matrix.emit(ops.arange, 0, matrix.size(axis), 1) for axis in (-2, -1))
    return apply(compare, rows[:, None], columns)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """The axes that a reduction's `axis` argument means."""
    if axis is None or not ndim:
        return tuple(range(ndim))
    return tuple(each % ndim for each in (axis if isinstance(axis, tuple | list) else [axis]))
