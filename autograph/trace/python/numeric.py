"""Hands calls to the NumPy rules, with arguments in the plain form that those expect."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.trace import numpy
from autograph.trace.control.branches import branch, distribute
from autograph.trace.control.forms import Fields
from autograph.trace.core.context import invoke
from autograph.trace.core.emit import emit
from autograph.trace.core.values import (
    BoundMethod,
    Choice,
    LocalIterator,
    Partial,
    StagedList,
    StagedRange,
    Symbolic,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.trace.objects import outside, state
from autograph.trace.objects.characters import Character
from autograph.trace.python import lists, mappings, sequences
from autograph_runtime import ops
from autograph_runtime.graph.template import leaves, map_leaves

_MOST_CHOICES = 4


class _NotNumeric(Exception):
    pass


def apply_rule(
    rule: Callable[..., Any],
    args: tuple[Any, ...],
    otherwise: Callable[[], Any],
    *,
    tables: bool = True,
) -> Any:
    """`rule(*args)`. If it declines, or the arguments are not for it, `otherwise()`.

    Without `tables`, an outside list of numbers may not go in as an array, since `shuffle`
    tells the two apart.
    """
    try:
        plain = _plain(args, tables)
    except _NotNumeric:
        return otherwise()
    choices = list({id(leaf): leaf for leaf in leaves(plain) if isinstance(leaf, Choice)}.values())
    if len(choices) > _MOST_CHOICES:
        return otherwise()
    if not choices:
        result = rule(*plain)
        return otherwise() if result is NotImplemented else lists.with_births(result)

    def with_options(*options: Any) -> Any:
        chosen = dict(zip(map(id, choices), options, strict=True))
        replaced = map_leaves(lambda leaf: chosen.get(id(leaf), leaf), plain)
        return apply_rule(rule, replaced, otherwise, tables=tables)

    return distribute(with_options, *choices)


def _plain(value: Any, tables: bool) -> Any:
    plain = functools.partial(_plain, tables=tables)
    if is_tensor(value) or is_plain(value):
        return value
    if is_opaque(value) or state.is_volatile(value):
        raise _NotNumeric
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(plain, value))
    if isinstance(value, slice):
        return slice(*plain((value.start, value.stop, value.step)))
    if type(value) is list:
        table = sequences.table_of(value)
        if table is not None and not tables:
            raise _NotNumeric
        if table is not None:
            return emit(ops.astype, table, dtype=table.tensor.dtype, order="C")
        return [
            plain(item)
            for item in (sequences.items_of(value) if outside.source_of(value) else value)
        ]
    if type(value) is dict and (keys := mappings.keys(value)) is not None:
        return {key: plain(mappings.get(value, key)) for key in keys}
    if isinstance(value, StagedList):
        return _staged_list(value)
    if isinstance(value, StagedRange):
        items = emit(ops.arange, value.start, value.stop, value.step)
        # NumPy takes an empty range for one of floats.
        return branch(invoke(bool, value), lambda: items, lambda: range(0))
    ours = isinstance(value, BoundMethod | Character | Partial | LocalIterator | mappings.View)
    if (
        (isinstance(value, Symbolic) and not ours)
        or isinstance(value, np.ufunc)
        or numpy.is_indexer(value)
    ):
        return value
    raise _NotNumeric


def _staged_list(items: StagedList) -> Any:
    if items.element is None:
        return []
    if isinstance(items.element, Fields) and issubclass(
        items.element.cls, tuple | list | StagedList
    ):

        def as_array(item: Any) -> Any:
            return apply_rule(numpy.array_of, (item,), lambda: item)

        items = lists.mapped(items, as_array, "rows")
    column = lists.as_tensor_list(items) if isinstance(items, StagedList) else None
    if column is None:
        raise _NotNumeric
    return column
