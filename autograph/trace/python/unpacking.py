"""Assignments to several targets, such as `first, *rest = items`, and the other uses of `*`."""

import itertools
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autograph.operators.comprehensions import split
from autograph.trace.control import loops
from autograph.trace.control.branches import branch, distribute
from autograph.trace.core.concretize import concrete, concrete_if_possible
from autograph.trace.core.context import invoke
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.kinds import is_transparent
from autograph.trace.core.values import (
    Choice,
    LocalIterator,
    is_opaque,
    is_plain,
)
from autograph.trace.objects import state
from autograph.trace.objects.host import host_call
from autograph.trace.python import lists
from autograph.trace.python.iteration import (
    Indexed,
    Stream,
    collect,
    for_each,
    indexed,
    is_short,
    python_iterator,
)
from autograph_runtime import ops
from autograph_runtime.ops.host_functions import fail_to_unpack

_TAKE_ANY_NUMBER = (zip, min, max, print, itertools.chain, math.gcd, math.hypot, math.lcm)


def unpack(value: Any, pattern: tuple[Any, ...]) -> Any:
    """The parts of `value` as nested tuples, in the form of an assignment's target."""

    def one(whole: Any) -> tuple[Any, ...]:
        parts = _parts(whole, pattern)
        return tuple(
            unpack(part, form) if isinstance(form, tuple) else part
            for part, form in zip(parts, pattern, strict=True)
        )

    return distribute(one, value)


def _parts(value: Any, pattern: tuple[Any, ...]) -> list[Any]:
    flat = tuple("*" if form == "*" else None for form in pattern)
    if isinstance(value, LocalIterator) or is_transparent(type(value)):
        source, value = value, lists.born([], "unpacked")

        def enough() -> Any:
            return "*" not in flat and invoke(operator.gt, invoke(len, value), len(flat))

        for_each(source, lambda item: invoke(list.append, value, item), enough)
    items = indexed(value)
    if items is None:
        whole = natively(split, value, flat) if is_plain(value) else host_call(split, (value, flat))
        return [invoke(operator.getitem, whole, index) for index in range(len(flat))]
    length = items.length()
    if "*" in flat and items.stageable and not is_short(items):
        return _around_a_star(items, flat)
    if is_plain(length) or "*" in flat:
        length = concrete(length, "the number of items here")
        places = natively(split, range(length), flat)
        return [
            lists.born([*map(items.item, place)], "starred") if form else items.item(place)
            for place, form in zip(places, flat, strict=True)
        ]

    def mismatch() -> None:
        host_call(fail_to_unpack, (length, len(flat)), reach=ops.Reach.OUTPUT)

    branch(emit(ops.NUMBER_OPS[operator.ne], length, len(flat)), mismatch)
    return [items.item(index) for index in range(len(flat))]


def _around_a_star(items: Indexed, flat: tuple[Any, ...]) -> list[Any]:
    length, before = items.length(), flat.index("*")
    after = len(flat) - before - 1

    def too_few() -> None:
        host_call(split, (invoke(range, length), flat), reach=ops.Reach.OUTPUT)

    branch(invoke(operator.lt, length, before + after), too_few)
    starred, stop = lists.born([], "starred"), invoke(operator.sub, length, after)
    loops.counted(before, stop, 1, lambda i: invoke(list.append, starred, items.item(i)), None)
    last = (items.item(invoke(operator.add, stop, place)) for place in range(after))
    return [*map(items.item, range(before)), starred, *last]


def extend(made: Any, more: Any) -> None:
    """`*more` in a list display."""
    items = indexed(more)
    is_few = items is not None and is_short(items)
    invoke(list.extend, made, tuple(python_iterator(more)) if is_few else more)


@dataclass
class Arguments:
    """The `*iterable` of a call, on its way to the callee."""

    iterable: Any

    def pass_to(self, callee: Any, kwargs: Mapping[str, Any]) -> Any:
        source = self.iterable
        if isinstance(source, Choice):
            source = concrete(source, "what to iterate")
        if any(callee is each for each in _TAKE_ANY_NUMBER):
            source = collect(source, "spread") if isinstance(source, Stream) else source
            items = indexed(source)
            is_real = is_opaque(source) or state.is_volatile(source)
            if is_real or (items is not None and items.stageable and _is_long(items)):
                return host_call(_spreading, (callee, source), kwargs)
        return invoke(callee, *python_iterator(source), **kwargs)


def _is_long(items: Indexed) -> bool:
    length = concrete_if_possible(items.length())
    return not is_plain(length) or loops.is_too_long(length)


def _spreading(callee: Any, items: Any, /, **kwargs: Any) -> Any:
    return callee(*items, **kwargs)
