"""The iterators of `itertools` and NumPy. Python makes those that a model here declines."""

import functools
import itertools
import operator
from typing import Any

import numpy as np

from autograph.trace.control import loops
from autograph.trace.control.branches import Thunk, branch, distribute, nothing
from autograph.trace.control.loops import Body
from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import invoke
from autograph.trace.core.emit import natively
from autograph.trace.core.registry import models
from autograph.trace.core.values import (
    UNBOUND,
    Choice,
    LocalIterator,
    StagedRange,
    is_array,
    is_opaque,
    is_plain,
)
from autograph.trace.models.iterators import transformed
from autograph.trace.objects.heap import assign, variable
from autograph.trace.python import iteration, sequences
from autograph.trace.python.iteration import Cursor, Indexed, for_each, stream
from autograph.trace.python.operations import operate, truth

_MOST_SELECTIONS = 1000
_MOST_NESTED_LOOPS = 4


@models(itertools.product)
def _product(*iterables: Any, repeat: Any = 1) -> Any:
    if iteration.must_step(itertools.product):
        return NotImplemented
    pools = [
        each
        if isinstance(each, range | StagedRange | tuple)
        else iteration.collect(each, f"pool {place}")
        for place, each in enumerate(iterables)
    ] * concrete(repeat, "`repeat`")

    def push(body: Body, until: Thunk | None, *row: Any) -> None:
        if len(row) == len(pools):
            body(row)
        else:
            for_each(pools[len(row)], lambda item: push(body, until, *row, item), until)

    return stream(itertools.product, push)


@models(itertools.chain)
def _chain(*iterables: Any) -> Any:
    def push(body: Body, until: Thunk | None) -> None:
        for_each(iterables, lambda iterable: for_each(iterable, body, until), until)

    return stream(itertools.chain, push, is_endless=any(map(iteration.is_endless, iterables)))


@models(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    upcoming = variable("count", start)

    def advance() -> Any:
        current = upcoming.get()
        assign(upcoming, operate("add", current, step))
        return current

    def push(body: Body, until: Thunk | None) -> None:
        loops.conditional(lambda: True, lambda: body(advance()), until)

    return stream(itertools.count, push, lambda: advance, is_endless=True)


def _is_traced(iterable: Any) -> bool:
    return isinstance(iterable, LocalIterator) or iteration.indexed(iterable) is not None


@models(itertools.islice)
def _islice(iterable: Any, *bounds: Any) -> Any:
    if not _is_traced(iterable) or not 1 <= len(bounds) <= 2:
        return NotImplemented
    first, last = (None, *bounds)[-2:]
    start = 0 if first is None else sequences.as_index(first)
    stop = start if last is None else sequences.as_index(last)
    branch(operate("lt", invoke(min, start, stop), 0), lambda: natively(itertools.islice, (), -1))
    count = variable("count", 0)

    def has_ended() -> Any:
        return last is not None and operate("ge", count.get(), invoke(max, start, stop))

    def expand(item: Any, emit: Body) -> None:
        is_wanted = first is None or operate("ge", count.get(), start)
        assign(count, operate("add", count.get(), 1))
        branch(is_wanted, lambda: emit(item))

    return transformed(itertools.islice, iterable, expand, None if last is None else has_ended)


@models(itertools.takewhile)
def _takewhile(test: Any, iterable: Any, /) -> Any:
    if not _is_traced(iterable):
        return NotImplemented
    ended = variable("ended", False)

    def expand(item: Any, emit: Body) -> None:
        branch(truth(invoke(test, item)), lambda: emit(item), lambda: assign(ended, True))

    return transformed(itertools.takewhile, iterable, expand, ended.get)


@models(itertools.dropwhile)
def _dropwhile(test: Any, iterable: Any, /) -> Any:
    if not _is_traced(iterable):
        return NotImplemented
    dropping = variable("dropping", True)

    def expand(item: Any, emit: Body) -> None:
        branch(dropping.get(), lambda: assign(dropping, truth(invoke(test, item))))
        branch(dropping.get(), nothing, lambda: emit(item))

    return transformed(itertools.dropwhile, iterable, expand)


@models(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    if not _is_traced(iterable) or is_opaque(initial) or isinstance(initial, Choice):
        return NotImplemented
    total, function = variable("total", UNBOUND), operator.add if func is None else func

    def expand(item: Any, emit: Body) -> None:
        def joined(so_far: Any) -> Any:
            return item if so_far is UNBOUND else invoke(function, so_far, item)

        assign(total, latest := distribute(joined, total.get()))
        emit(latest)

    source = iterable if initial is None else invoke(itertools.chain, (initial,), iterable)
    return transformed(itertools.accumulate, source, expand)


@models(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(*(invoke(range, size) for size in sizes))


@models(np.ndenumerate)
def _ndenumerate(array: Any) -> Any:
    if not is_array(array):
        return NotImplemented
    indices = _ndindex(invoke(getattr, array, "shape"))
    if indices is NotImplemented:
        return NotImplemented

    def push(body: Body, until: Thunk | None) -> None:
        for_each(
            indices, lambda index: body((index, invoke(operator.getitem, array, index))), until
        )

    return stream(np.ndenumerate, push)


def _selections(cls: type, iterable: Any, *args: Any) -> Any:
    """Those of a short pool are all made now, if they are few. Any others take nested loops."""
    items = iteration.indexed(iterable)
    if not is_plain(args) or items is None:
        return NotImplemented
    natively(cls, (), *args)
    is_nest = cls is not itertools.permutations and args[0] <= _MOST_NESTED_LOOPS
    if is_nest and items.stageable and not iteration.is_short(items):
        return _ascending(cls, iterable, *args)
    pool = tuple(iteration.python_iterator(iterable))
    rows = tuple(itertools.islice(natively(cls, pool, *args), _MOST_SELECTIONS + 1))
    return iteration.iterator(rows) if len(rows) <= _MOST_SELECTIONS else NotImplemented


def _ascending(cls: type, iterable: Any, size: int) -> Any:
    if iteration.must_step(cls):
        return NotImplemented
    pool, gap = iteration.collect(iterable, "pool"), int(cls is itertools.combinations)

    def push(body: Body, until: Thunk | None, start: Any = 0, *row: Any) -> None:
        def trip(index: Any) -> None:
            item = invoke(operator.getitem, pool, index)
            push(body, until, operate("add", index, gap), *row, item)

        if len(row) == size:
            body(row)
        else:
            loops.counted(start, invoke(len, pool), 1, trip, until)

    return stream(cls, push)


for _class in (
    itertools.combinations,
    itertools.permutations,
    itertools.combinations_with_replacement,
):
    models(_class)(functools.partial(_selections, _class))


@models(itertools.pairwise)
def _pairwise(iterable: Any) -> Any:
    items = iteration.indexed(iterable)
    if items is None or items.resizable:
        return NotImplemented
    pairs = Indexed(
        lambda: operate("sub", items.length(), 1),
        lambda index: (items.item(index), items.item(operate("add", index, 1))),
        items.stageable,
    )
    return Cursor(itertools.pairwise, pairs)
