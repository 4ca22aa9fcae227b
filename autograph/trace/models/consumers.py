"""Comprehensions, and the builtins that consume an iterable."""

import functools
import math
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from autograph.operators.stager import Expansion
from autograph.trace.control import loops
from autograph.trace.control.branches import Thunk, branch, distribute, if_unbound
from autograph.trace.control.loops import Body
from autograph.trace.core.concretize import concrete_if_possible
from autograph.trace.core.context import fail, invoke, restart, site, trace
from autograph.trace.core.decisions import Site
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.registry import models
from autograph.trace.core.values import (
    UNBOUND,
    StagedList,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.trace.models import iterators
from autograph.trace.objects.heap import assign, variable
from autograph.trace.objects.host import host_operator, host_query
from autograph.trace.python import iteration, lists
from autograph.trace.python.classes import class_of
from autograph.trace.python.iteration import Stream, for_each
from autograph.trace.python.operations import negation, operate, truth
from autograph.trace.python.subscripts import length
from autograph_runtime import ops
from autograph_runtime.graph.types import INT, array_type
from autograph_runtime.ops.host_functions import sorted_order


class _OneElement:
    """The `emit` of a generator expression that gives an item at a time."""

    def __init__(self, keep: Body, birthplace: Site) -> None:
        self._keep, self._birthplace = keep, birthplace

    def __call__(self, element: Any) -> None:
        self._keep(element)

    @property
    def until(self) -> NoReturn:
        """Only an inner `for` clause asks, and its loop could not be resumed."""
        trace().decisions.never_resumed.add(self._birthplace)
        restart()


def _generator_expression(iterable: Any, expand: Expansion) -> Any:
    if is_plain(iterable) or is_tensor(iterable):
        iteration.iterator(iterable)  # What cannot be iterated fails here, not at first use.
    where, is_endless = site(), iteration.is_endless(iterable)

    def push(body: Body, until: Thunk | None) -> None:
        emit_item = functools.partial(body)
        emit_item.until = until  # type: ignore[attr-defined]
        for_each(iterable, lambda item: expand(item, emit_item), until)

    def stepping() -> Thunk:
        return iteration.stepping_through(
            iterable, lambda item, keep: expand(item, _OneElement(keep, where))
        )

    if where in trace().decisions.never_resumed:
        return Stream(types.GeneratorType, push, None, is_endless)
    return iteration.stream(types.GeneratorType, push, stepping, is_endless=is_endless)


def comprehension(kind: str, iterable: Any, expand: Expansion) -> Any:
    if kind == "generator":
        return _generator_expression(iterable, expand)
    result = lists.born({"list": list, "set": set, "dict": dict}[kind]())

    def add(element: Any) -> None:
        if kind == "dict":
            invoke(operator.setitem, result, *element)
        else:
            invoke(list.append if kind == "list" else set.add, result, element)

    def over(source: Any) -> None:
        items = iteration.indexed(source)
        if items is not None and items.stageable and iteration.is_short(items):
            source = tuple(iteration.python_iterator(source))
        for_each(source, lambda item: expand(item, add))

    distribute(over, iterable)
    return result


@models(list)
def _list(iterable: Any = ()) -> Any:
    return iteration.collect(iterable)


@models(tuple)
def _tuple(iterable: Any = ()) -> Any:
    if is_opaque(iterable):
        return NotImplemented
    items = iterable if iteration.indexed(iterable) else iteration.collect(iterable)
    count = None if is_opaque(items) else concrete_if_possible(length(items))
    if type(count) is not int or (loops.is_too_long(count) and not is_plain(items)):
        return host_operator(tuple, list, items)
    return tuple(iteration.python_iterator(items))


@models(dict)
def _dict(*other: Any, **named: Any) -> Any:
    result = lists.born({})
    invoke(dict.update, result, *other, **named)
    return result


@models(set)
def _set(iterable: Any = ()) -> Any:
    result = lists.born(set())
    invoke(set.update, result, iterable)
    return result


@models(sum)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if is_opaque(iterable):
        return NotImplemented
    if sys.version_info < (3, 12):
        return _reduce(operator.add, iterable, start)
    total, lost = variable("total", start), variable("compensation", 0.0)

    def settled() -> Any:
        usable = operate("and_", operate("ne", lost.get(), 0), invoke(math.isfinite, lost.get()))
        return branch(usable, lambda: operate("add", total.get(), lost.get()), total.get)

    def step(so_far: Any, item: Any) -> None:
        # Python compensates the rounding of its own floats, by Neumaier's method.
        if class_of(so_far) is not float or class_of(item) not in (float, int, bool):
            assign(total, operate("add", settled() if class_of(so_far) is float else so_far, item))
            return assign(lost, 0.0)
        new = operate("add", so_far, item)
        if class_of(item) is float or sys.version_info >= (3, 14):
            error = branch(
                operate("ge", invoke(abs, so_far), invoke(abs, item)),
                lambda: operate("add", operate("sub", so_far, new), item),
                lambda: operate("add", operate("sub", item, new), so_far),
            )
            assign(lost, operate("add", lost.get(), error))
        return assign(total, new)

    for_each(iterable, lambda item: distribute(step, total.get(), item))
    return settled()


@models(functools.reduce)
def _reduce(function: Any, iterable: Any, initial: Any = UNBOUND) -> Any:
    total = variable("total", initial)

    def step(item: Any) -> None:
        assign(
            total,
            distribute(
                lambda so_far: item if so_far is UNBOUND else invoke(function, so_far, item),
                total.get(),
            ),
        )

    for_each(iterable, step)
    return if_unbound(
        total.get(), lambda: fail(TypeError("reduce() of empty iterable with no initial value"))
    )


def _search(iterable: Any, test: Callable[[Any], Any]) -> Any:
    found = variable("found", False)
    for_each(iterable, lambda item: assign(found, test(item)), found.get)
    return found.get()


@models(any)
def _any(iterable: Any) -> Any:
    return _search(iterable, truth)


@models(all)
def _all(iterable: Any) -> Any:
    return negation(_search(iterable, negation))


def _extreme(builtin: Any, beats: str, *args: Any, key: Any = None, default: Any = UNBOUND) -> Any:
    """The first item that no later one `beats`, so the order decides where there is a NaN."""
    if not args:
        natively(builtin)
    best = variable("best", UNBOUND)

    def step(item: Any) -> None:
        entry = (item,) if key is None else (item, invoke(key, item))

        def against(so_far: Any) -> Any:
            if so_far is UNBOUND:
                return entry
            return branch(
                truth(operate(beats, entry[-1], so_far[-1])), lambda: entry, lambda: so_far
            )

        assign(best, distribute(against, best.get()))

    items = args if len(args) > 1 else args[0]
    if isinstance(items, tuple):
        for item in items:
            step(item)
    else:
        for_each(items, step)
    winner = if_unbound(
        best.get(), lambda: natively(builtin, ()) if default is UNBOUND else (default,)
    )
    return distribute(operator.itemgetter(0), winner)


models(min)(functools.partial(_extreme, min, "lt"))
models(max)(functools.partial(_extreme, max, "gt"))


@models(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = iteration.collect(iterable, "unsorted")
    keys = items if key is None else iteration.collect(iterators.mapped(key, items), "keys")
    if type(keys) is list and type(items) is list and is_plain((*keys, reverse)):
        return lists.born([items[place] for place in natively(sorted_order, keys, reverse)])
    size = None if isinstance(keys, StagedList) or is_opaque(keys) else len(keys)
    order = host_query(sorted_order, keys, reverse, result=array_type(np.int64, [size]))
    result = lists.born([])

    def place(index: Any) -> None:
        invoke(
            list.append, result, invoke(operator.getitem, items, emit(ops.convert, index, type=INT))
        )

    for_each(order if size is None or size > 8 else tuple(iteration.python_iterator(order)), place)
    return result
