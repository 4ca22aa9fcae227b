"""`np.pad`, with a constant or with copies of the array's own items."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.context import trace
from autograph.trace.core.values import Staged, is_number
from autograph.trace.numpy.arrays import is_known, with_axes
from autograph.trace.numpy.creation import new_like
from autograph.trace.numpy.generic import sized_call
from autograph.trace.numpy.indexing import pick, put
from autograph.trace.numpy.registry import decline_unless, rule
from autograph.trace.numpy.sizes import (
    as_sizes,
    is_constant,
    is_integer,
    never_negative,
    plus,
    python_op,
    require,
    shape_of,
)
from autograph_runtime.graph.template import leaves

_Margins: TypeAlias = Sequence[tuple[Any, ...]]

_SOURCES: dict[str, Callable[[int], tuple[slice, slice]]] = {
    "edge": lambda _: (slice(1), slice(-1, None)),
    "wrap": lambda width: (slice(-width, None), slice(width)),
    "reflect": lambda width: (slice(width, 0, -1), slice(-2, -2 - width, -1)),
    "symmetric": lambda width: (slice(width - 1, None, -1), slice(-1, -1 - width, -1)),
}
"""What fills a margin before, and one after, an axis that is longer than the margin."""


@rule(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    source = with_axes(array)
    decline_unless(isinstance(mode, str) and source.tensor.c_ordered)
    margins = _margins(pad_width, source.tensor.ndim)
    if mode == "constant":
        decline_unless(set(options) <= {"constant_values"})
        return _with_constant(source, margins, options.get("constant_values", 0))
    decline_unless(mode in _SOURCES and not options and not trace().open_gradients)
    decline_unless(is_known(margins) and min(leaves(margins)) >= 0)
    sizes = shape_of(source)
    tests = (python_op(operator.lt, max(pair), n) for pair, n in zip(margins, sizes, strict=True))
    is_long = functools.reduce(functools.partial(python_op, operator.and_), tests)
    decline_unless(is_long is not False)
    shape = tuple(
        n + sum(pair) if type(n) is int else None for pair, n in zip(margins, sizes, strict=True)
    )
    return branch(
        is_long,
        lambda: _with_own_items(source, margins, mode),
        lambda: sized_call(shape, np.pad, source, margins, mode),
    )


def _margins(pad_width: Any, ndim: int) -> _Margins:
    if not isinstance(pad_width, tuple | list):
        pad_width = pad_width, pad_width
    if all(map(is_integer, pad_width)):
        pad_width = [pad_width] * ndim
    margins = tuple(as_sizes(pair) for pair in pad_width)
    decline_unless([len(pair) for pair in margins] == [2] * ndim)
    return margins


def _with_constant(source: Staged, margins: _Margins, item: Any) -> Any:
    decline_unless(is_number(item) and (source.tensor.dtype.kind in "fc" or is_constant(item, 0)))
    for width in leaves(margins):
        if not never_negative(width):
            message = "index can't contain negative values"
            require(python_op(operator.ge, width, 0), ValueError(message))
    return _framed(source, margins, item)[0]


def _with_own_items(source: Staged, margins: _Margins, mode: str) -> Any:
    result, middle = _framed(source, margins, None)
    for axis, widths in enumerate(margins):
        whole, later = [slice(None)] * axis, middle[axis + 1 :]
        filled = pick(result, (*whole, *middle[axis:]))
        for side, width in enumerate(widths):
            if width:
                margin = slice(-width, None) if side else slice(width)
                items = pick(filled, (*whole, _SOURCES[mode](width)[side]))
                put(result, (*whole, margin, *later), items)
    return result


def _framed(source: Staged, margins: _Margins, item: Any) -> tuple[Staged, tuple[slice, ...]]:
    """A larger array that holds the source, and where it does."""
    ends = [plus(pair[0], size) for pair, size in zip(margins, shape_of(source), strict=True)]
    sizes = [plus(end, pair[1]) for pair, end in zip(margins, ends, strict=True)]
    result = new_like(item, source, order="C", shape=sizes)
    middle = tuple(slice(pair[0], end) for pair, end in zip(margins, ends, strict=True))
    put(result, middle, source)
    return result, middle
