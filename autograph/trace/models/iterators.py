"""The builtins, and the part of `itertools`, that make iterators."""

import functools
import itertools
import operator
from typing import Any

import numpy as np

from autograph.trace.control import loops
from autograph.trace.control.branches import Thunk, branch, distribute, if_unbound, nothing
from autograph.trace.control.loops import Body
from autograph.trace.core.concretize import concrete, concrete_if_possible
from autograph.trace.core.context import fail, invoke
from autograph.trace.core.emit import natively
from autograph.trace.core.registry import models
from autograph.trace.core.values import (
    UNBOUND,
    LocalIterator,
    StagedRange,
    is_array,
    is_opaque,
    is_plain,
)
from autograph.trace.objects.heap import assign, variable
from autograph.trace.objects.host import host_call
from autograph.trace.python import iteration, sequences
from autograph.trace.python.classes import special
from autograph.trace.python.iteration import Cursor, Indexed, Stream, for_each
from autograph.trace.python.operations import negation, operate, truth
from autograph_runtime.ops import Reach
from autograph_runtime.ops.host_functions import zip_strictly

_MOST_SELECTIONS = 1000


@models(range)
def _range(*bounds: Any) -> Any:
    ints = [sequences.as_index(bound) for bound in bounds]
    if is_plain(tuple(ints)) or not 1 <= len(ints) <= 3:
        return natively(range, *ints)
    start, stop, step = (0, *ints, 1) if len(ints) == 1 else (*ints, 1)[:3]
    branch(operate("eq", step, 0), lambda: natively(range, 0, 0, 0))
    return StagedRange(start, stop, step)


@models(iter)
def _iter(iterable: Any, *sentinel: Any) -> Any:
    return NotImplemented if sentinel else iteration.iterator(iterable)


@models(next)
def _next(source: Any, default: Any = UNBOUND) -> Any:
    if is_opaque(source):
        return NotImplemented
    return if_unbound(
        iteration.advance(source), lambda: fail(StopIteration()) if default is UNBOUND else default
    )


def _is_unshared(iterable: Any) -> bool:
    """`iter` is called in order to share an iterator; `zip` and its kin are mostly used once."""
    return isinstance(iterable, Cursor) and iterable.cls is not iteration.SHARED


def _indexed(iterable: Any) -> Indexed | None:
    items: Indexed | None = (
        iterable.take_over() if _is_unshared(iterable) else iteration.indexed(iterable)
    )
    return items


@models(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    start, items = sequences.as_index(start), _indexed(iterable)

    def number(index: Any) -> Any:
        return index if is_plain(start) and start == 0 else operate("add", start, index)

    if items is not None:
        numbered = Indexed(
            items.length, lambda i: (number(i), items.item(i)), items.stageable, items.resizable
        )
        return Cursor(enumerate, numbered)
    source = iteration.iterator(iterable)

    def push(body: Body, until: Thunk | None) -> None:
        count = variable("count", 0)

        def trip(item: Any) -> None:
            index = count.get()
            assign(count, operate("add", index, 1))
            body((number(index), item))

        for_each(source, trip, until)

    return Stream(enumerate, push)


@models(zip)
def _zip(*iterables: Any, strict: Any = False) -> Any:
    if not iterables:
        return iteration.iterator(())
    if not all(_is_unshared(each) or iteration.indexed(each) for each in iterables):
        return _zip_by_advancing(iterables, strict)
    columns = [items for items in map(_indexed, iterables) if items]
    stageable = all(items.stageable for items in columns)

    def shortest() -> Any:
        lengths = [items.length() for items in columns]
        return invoke(min, *lengths) if len(lengths) > 1 else lengths[0]

    rows = Indexed(
        shortest,
        lambda i: tuple(items.item(i) for items in columns),
        stageable,
        any(items.resizable for items in columns),
    )
    if not concrete(truth(strict), "`strict`"):
        fixed = [size for items in columns if is_plain(size := items.length())]
        if stageable or not fixed or is_plain(concrete_if_possible(shortest())):
            return Cursor(zip, rows)
        return _up_to(min(fixed), rows)

    def push(body: Body, until: Thunk | None) -> None:
        def check() -> None:
            ranges = [invoke(range, items.length()) for items in columns]
            unequal = operate(
                "ne", shortest(), invoke(max, 0, *(items.length() for items in columns))
            )
            branch(unequal, lambda: host_call(zip_strictly, ranges, reach=Reach.OUTPUT))

        for_each(Cursor(zip, rows), body, until)
        branch(loops.goes_on(until), check)

    return Stream(zip, push)


def _up_to(most: int, rows: Indexed) -> Stream:
    """Rows that must be unrolled, though only the run knows how many there are."""

    def push(body: Body, until: Thunk | None) -> None:
        def trip(index: int) -> None:
            branch(operate("lt", index, rows.length()), lambda: body(rows.item(index)))

        loops.unrolled(range(most), trip, until)

    return Stream(zip, push)


def _zip_by_advancing(iterables: tuple[Any, ...], strict: Any) -> Any:
    if strict is not False:
        return NotImplemented
    first, *rest = (iteration.iterator(each) for each in iterables)
    # Only one stream can drive the loop, so the others are drawn in advance.
    others = [
        iteration.iterator(iteration.collect(each, f"zipped {place}"))
        if isinstance(each, Stream)
        else each
        for place, each in enumerate(rest)
    ]

    def push(body: Body, until: Thunk | None) -> None:
        ended = variable("ended", False)

        def complete(*row: Any) -> None:
            if row[-1] is UNBOUND:
                assign(ended, True)
            elif len(row) > len(others):
                body(row)
            else:
                distribute(
                    lambda item: complete(*row, item), iteration.advance(others[len(row) - 1])
                )

        for_each(
            first,
            complete,
            lambda: branch(ended.get(), lambda: True, lambda: truth((until or nothing)())),
        )

    return Stream(zip, push)


@models(reversed)
def _reversed(sequence: Any) -> Any:
    if method := special(sequence, "reversed"):
        return invoke(method, sequence)
    items = None if isinstance(sequence, set | frozenset) else iteration.indexed(sequence)
    if items is None:
        return NotImplemented
    size = items.length()
    last = operate("sub", size, 1)
    return Cursor(
        reversed,
        Indexed(lambda: size, lambda i: items.item(operate("sub", last, i)), items.stageable),
    )


@models(map)
def mapped(function: Any, *iterables: Any) -> Any:
    rows = invoke(zip, *iterables)
    return Stream(
        map, lambda body, until: for_each(rows, lambda row: body(invoke(function, *row)), until)
    )


@models(filter)
def _filter(function: Any, iterable: Any) -> Any:
    def push(body: Body, until: Thunk | None) -> None:
        def trip(item: Any) -> None:
            branch(truth(item if function is None else invoke(function, item)), lambda: body(item))

        for_each(iterable, trip, until)

    return Stream(filter, push)


@models(itertools.product)
def _product(*iterables: Any, repeat: Any = 1) -> Any:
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

    return Stream(itertools.product, push)


@models(itertools.chain)
def _chain(*iterables: Any) -> Any:
    def push(body: Body, until: Thunk | None) -> None:
        for_each(iterables, lambda iterable: for_each(iterable, body, until), until)

    return Stream(itertools.chain, push)


@models(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    def push(body: Body, until: Thunk | None) -> None:
        upcoming = variable("count", start)

        def trip() -> None:
            current = upcoming.get()
            assign(upcoming, operate("add", current, step))
            body(current)

        loops.conditional(lambda: True, trip, until)

    return Stream(itertools.count, push)


@models(itertools.islice)
def _islice(iterable: Any, *bounds: Any) -> Any:
    if not isinstance(iterable, LocalIterator) or len(bounds) != 1 or bounds[0] is None:
        return NotImplemented
    stop = sequences.as_index(bounds[0])
    branch(operate("lt", stop, 0), lambda: natively(itertools.islice, (), -1))

    def push(body: Body, until: Thunk | None) -> None:
        count = variable("count", 0)

        def trip(item: Any) -> None:
            assign(count, operate("add", count.get(), 1))
            body(item)

        def enough() -> Any:
            return branch(
                operate("ge", count.get(), stop),
                lambda: True,
                lambda: negation(loops.goes_on(until)),
            )

        branch(operate("gt", stop, 0), lambda: for_each(iterable, trip, enough))

    return Stream(itertools.islice, push)


@models(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(*(invoke(range, size) for size in sizes))


@models(np.ndenumerate)
def _ndenumerate(array: Any) -> Any:
    if not is_array(array):
        return NotImplemented
    indices = _ndindex(invoke(getattr, array, "shape"))

    def push(body: Body, until: Thunk | None) -> None:
        for_each(
            indices, lambda index: body((index, invoke(operator.getitem, array, index))), until
        )

    return Stream(np.ndenumerate, push)


def _selections(cls: type, iterable: Any, *args: Any) -> Any:
    """If there are few, they are all made now."""
    if not is_plain(args) or iteration.indexed(iterable) is None:
        return NotImplemented
    pool = tuple(iteration.python_iterator(iterable))
    rows = tuple(itertools.islice(natively(cls, pool, *args), _MOST_SELECTIONS + 1))
    return iteration.iterator(rows) if len(rows) <= _MOST_SELECTIONS else NotImplemented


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
