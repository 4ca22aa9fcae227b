"""Functions of the long tail that only move, repeat or drop items.

One rule serves them all: call the function again on items that are their own serial numbers, and
see where each went.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.graph.types import Kind, TensorType, array_type, scalar_type
from autograph_runtime.ops.lists import element_type
from autograph_runtime.ops.long_tail import library_functions
from autograph_runtime.passes.differentiate.idioms import (
    any_layout,
    call,
    call_for_several,
    diagonal_mask,
    like,
    repeat,
)
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import NoDerivative, rule
from autograph_runtime.passes.differentiate.rules.lists import add_to_item, length
from autograph_runtime.passes.differentiate.terms import Size, Term, arange, where, zeros

_ROWS = "rows = [v]\nfor row in a:\n    rows.append(rows[-1] * row)\n"
_EXAMPLES = {
    "np.hstack np.vstack np.dstack np.column_stack np.stack": "{}([v, w])",
    "np.append": "{}(a, [s, 2.0])",
    "np.concatenate": _ROWS + "{}(rows)",
    "np.block": "{}([[a, b], [b, a]])",
    "np.atleast_1d np.atleast_2d np.atleast_3d np.diag np.diagflat np.fft.fftshift": "{}(v)",
    "np.fft.ifftshift np.flip np.fliplr np.flipud np.rot90 np.tril np.triu np.transpose": "{}(a)",
    "np.diagonal np.linalg.diagonal np.matrix_transpose np.linalg.matrix_transpose": "{}(c)",
    "np.ndarray.diagonal np.squeeze np.ndarray.squeeze": "{}(c[:1])",
    "np.ravel np.ndarray.ravel np.ndarray.flatten": "{}(a, 'F')",
    "np.reshape np.ndarray.reshape": "{}(c, (3, 6), order='F')",
    "np.resize np.tile np.broadcast_to": "{}(v, (2, 3))",
    "np.roll np.repeat np.ndarray.repeat np.rollaxis np.expand_dims np.delete": "{}(c, 2)",
    "np.moveaxis np.swapaxes np.ndarray.swapaxes": "{}(c, 0, 2)",
    "np.take np.ndarray.take": "{}(v, [0, 4, 1], mode='wrap')",
    "np.take_along_axis": "{}(a, np.argsort(b), 1)",
    "np.insert": "{}(v, 1, s)",
    "np.pad": "{0}(a, 4, 'wrap') + {0}(a, 4, 'reflect') + {0}(a, 4, constant_values=s)",
    "np.split np.array_split np.hsplit np.vsplit np.dsplit": "{}(c, [1])[1]",
    "np.unstack np.meshgrid np.broadcast_arrays": "{}(a)[0]",
    "np.lib.stride_tricks.sliding_window_view": "{}(v, 2)",
    "np.ndarray.item": "{}(a, 4)",
    "np.generic.ravel np.generic.flatten np.generic.squeeze": "{}(v[0])",
    "np.generic.reshape": "{}(v[0], (1, 1))",
    "np.full": "{}((2, 3), v)",
    "operator.getitem": "a[True, 1]",
}
_CHOSEN_BY_FIRST = {
    "np.compress np.extract": "{}(w > 0.2, v)",
    "np.choose": "{}([0, 1, 0], [v, w])",
    "np.select": "{}([v > 0.6, v > 0.3], [v, w], s)",
    "np.where": "{}(v > 0.5, v, w)",
}
_HARMLESS_WORDS = (
    *("C", "F", "constant", "edge", "wrap", "reflect", "symmetric", "even", "raise", "clip"),
    *("xy", "ij"),
)
"""Any other option may compute new items, as `mode="mean"` does, or depend on the layout."""


def _rearranged(
    function: Callable[..., Any], chooses: bool, g: Any, out: Any, /, *args: Any, **kwargs: Any
) -> None:
    arguments = leaves((args, kwargs))
    for leaf in arguments:
        if callable(leaf) or isinstance(leaf, np.dtype | str):
            if not (isinstance(leaf, str) and leaf in _HARMLESS_WORDS):
                raise NoDerivative(f"with {leaf!r}")
        elif isinstance(leaf, Primal) and leaf.is_list and not leaf.active:
            raise NoDerivative("with a list of constants that a loop builds")
    if chooses and (not args or any(getattr(leaf, "active", False) for leaf in leaves(args[0]))):
        raise NoDerivative("with respect to its condition")
    cotangents, outputs = (each if isinstance(each, list) else [each] for each in (g, out))

    def run(operand: Primal, items: Term) -> list[Term]:
        types = [_widened(output) for output in outputs]
        replaced = map_leaves(lambda leaf: items if leaf is operand else leaf, (args, kwargs))
        if operand.step.attrs["unpack"]:
            return call_for_several(types, function, *replaced[0], **replaced[1])
        return [call(types[0], function, *replaced[0], **replaced[1])]

    for operand in {id(leaf): leaf for leaf in arguments if getattr(leaf, "active", 0)}.values():
        serials, count = _serials(operand, 1.0)
        # Place 0 takes the cotangents of whatever items did not come from this operand.
        totals = zeros(operand.builder, outputs[0].dtype, [count + 1])
        moves = zip(
            cotangents, run(operand, serials), run(operand, _serials(operand, 0.0)[0]), strict=True
        )
        for cotangent, moved, blank in moves:
            if cotangent is not None:
                places = where(blank.equals(0), moved.real, 0).cast(np.intp).ravel()
                totals.add_at(places, cotangent.ravel().cast(totals.dtype))
        _distribute(operand, totals[1:])


def _widened(output: Term) -> TensorType:
    if output.type.kind is Kind.NUMBER:
        return output.type
    dtype = np.result_type(output.dtype, np.float64)
    return (
        any_layout(dtype, output.type.shape)
        if output.ndim or not output.type.is_array
        else array_type(dtype, ())
    )


def _numbered(term: Term, after: Size, scale: float) -> Term:
    numbers = (arange(term.builder, term.count) + (after + 1)) * scale
    numbers = numbers.cast(np.result_type(term.dtype, np.float64)).reshape(term.shape)
    return numbers if term.type.is_array else numbers[()]


def _serials(operand: Primal, scale: float) -> tuple[Term, Size]:
    """The operand with its items numbered from 1, times `scale`, and how many there are."""
    if not operand.is_list:
        return _numbered(operand, 0, scale), operand.count
    shadows = operand.buffer()
    held = element_type(shadows.value)
    if not isinstance(held, TensorType):
        raise NoDerivative("of nested lists that a loop builds")
    dtype = np.result_type(held.dtype, np.float64)
    element = array_type(dtype, [None] * held.ndim) if held.is_array else scalar_type(dtype)
    serials = operand.emit(ops.list_new, element=element)

    def add(place: Term, count: Term) -> list[Term]:
        item = shadows.emit(ops.list_get, shadows, place)
        serials.perform(ops.list_append, serials, _numbered(item, count, scale))
        return [count + item.count]

    (count,) = repeat(operand.builder, (0, length(shadows), 1), add, 0)
    return serials, count


def _distribute(operand: Primal, totals: Term) -> None:
    if not operand.is_list:
        operand.receive(lambda: totals.reshape(operand.shape))
        return
    shadows = operand.buffer()

    def give(place: Term, start: Term) -> list[Term]:
        item = shadows.emit(ops.list_get, shadows, place)
        stop = start + item.count
        add_to_item(shadows, place, totals[start:stop].reshape(item.shape))
        return [stop]

    repeat(operand.builder, (0, length(shadows), 1), give, 0)


for _table in (_EXAMPLES, _CHOSEN_BY_FIRST):
    for _names, _example in _table.items():
        for _name in _names.split():
            _rule = functools.partial(
                _rearranged, library_functions()[_name], _table is not _EXAMPLES
            )
            rule(_name, _example.format(_name))(_rule)


def _converted(g: Term, out: Primal, a: Primal, *args: object, **kwargs: object) -> None:
    a.receive(lambda: g if g.ndim == a.ndim else g.reshape(a.shape))


for _name in (
    "array",
    "asarray",
    "asanyarray",
    "ascontiguousarray",
    "asfortranarray",
    "copy",
    "real",
):
    rule(f"np.{_name}", f"np.{_name}(a)")(_converted)
rule("np.ndarray.astype", "np.ndarray.astype(a, complex)")(_converted)


@rule("np.imag", "np.imag(v) + np.imag(v * 1j)")
def _imag(g: Term, out: Primal, val: Primal) -> None:
    val.receive(lambda: g * 1j)


def _ranks(array: Term, axis: int) -> Term:
    return call(any_layout(np.intp, array.type.shape), np.argsort, array, axis)


def _unsorted(g: Term, before: Term, axis: int, after: Term | None = None) -> Term:
    """The cotangent of an array whose items were put in order, or in the order of `after`."""
    if after is not None:
        g = call(like(g), np.take_along_axis, g, _ranks(after, axis), axis)
    key = [
        arange(g.builder, g.size(each)).expand(range(1, g.ndim - each)) for each in range(g.ndim)
    ]
    key[axis] = _ranks(before, axis)
    restored = g.emit(ops.empty, *g.shape, dtype=g.dtype)
    restored[tuple(key)] = g
    return restored


@rule("np.sort", "np.sort(c, 1) + np.sort(v)", "np.sort(a, None)")
def _sort(
    g: Term,
    out: Primal,
    a: Primal,
    axis: int | None = -1,
    kind: object = None,
    *,
    stable: object = None,
) -> None:
    if axis is None:
        a.receive(lambda: _unsorted(g, a.ravel(), 0).reshape(a.shape))
    else:
        a.receive(lambda: _unsorted(g, a, axis))


@rule("np.partition", "np.partition(a.ravel(), 4)")
def _partition(g: Term, out: Primal, a: Primal, kth: Any, axis: int = -1) -> None:
    if out.ndim != a.ndim:
        raise NoDerivative("with axis=None")
    a.receive(lambda: _unsorted(g, a, axis, out))


@rule("np.ndarray.sort", "a.sort(); a")
def _sort_in_place(
    g: Sequence[Term], out: Any, a: Primal, axis: int = -1, kind: object = None
) -> None:
    a.buffer()[...] = _unsorted(a.buffer(), a, axis)


@rule("np.fill_diagonal", "np.fill_diagonal(a, s); np.fill_diagonal(b, v); a @ b")
def _fill_diagonal(g: Sequence[Term], out: Any, a: Primal, val: Primal) -> None:
    if a.ndim != 2:
        raise NoDerivative("of more than two axes")
    buffer = a.buffer()
    on_diagonal = diagonal_mask(buffer)
    diagonal = buffer[on_diagonal]
    buffer[on_diagonal] = 0

    def by_value() -> Term:
        totals = zeros(a.builder, a.dtype, [val.count])
        totals.add_at(arange(a.builder, diagonal.size(0)) % val.count, diagonal)
        return totals.reshape(val.shape)

    val.receive(by_value)
