"""Assignments to several targets, such as `first, *rest = items`."""

import operator
from typing import Any

from autograph.operators.comprehensions import split
from autograph.trace.control.branches import branch, distribute
from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import invoke
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.kinds import is_transparent
from autograph.trace.core.values import (
    LocalIterator,
    is_plain,
)
from autograph.trace.objects.host import host_call
from autograph.trace.python import lists
from autograph.trace.python.iteration import for_each, indexed
from autograph_runtime import ops
from autograph_runtime.ops.host_functions import fail_to_unpack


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
