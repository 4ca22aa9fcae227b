"""The builtins that make iterators."""

from typing import Any

from autograph.operators.stager import Expansion
from autograph.trace.control import loops
from autograph.trace.control.branches import Thunk, branch, distribute, if_unbound, nothing
from autograph.trace.control.loops import Body
from autograph.trace.core.concretize import concrete, concrete_if_possible
from autograph.trace.core.context import fail, invoke
from autograph.trace.core.emit import natively
from autograph.trace.core.registry import models
from autograph.trace.core.values import (
    UNBOUND,
    StagedRange,
    is_opaque,
    is_plain,
)
from autograph.trace.objects.heap import assign, variable
from autograph.trace.objects.host import host_call
from autograph.trace.python import iteration, sequences
from autograph.trace.python.classes import special
from autograph.trace.python.iteration import Cursor, Indexed, for_each, stream
from autograph.trace.python.operations import operate, truth
from autograph_runtime.ops import Reach
from autograph_runtime.ops.host_functions import zip_strictly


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
    return isinstance(iterable, Cursor) and not iterable.is_shared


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
    source, count = iteration.iterator(iterable), variable("count", 0)

    def expand(item: Any, emit: Body) -> None:
        index = count.get()
        assign(count, operate("add", index, 1))
        emit((number(index), item))

    return transformed(enumerate, source, expand)


def transformed(cls: type, iterable: Any, expand: Expansion, has_ended: Thunk | None = None) -> Any:
    """An iterator over what `expand(item, emit)` emits: at most one element for each item.

    Once it `has_ended`, it takes no more items.
    """

    def push(body: Body, until: Thunk | None) -> None:
        def loop(stop: Thunk | None) -> None:
            for_each(iterable, lambda item: expand(item, body), stop)

        if has_ended is None:
            loop(until)
        else:
            branch(has_ended(), nothing, lambda: loop(_either(has_ended, until)))

    return stream(
        cls,
        push,
        lambda: iteration.stepping_through(iterable, expand, has_ended or (lambda: False)),
        is_endless=has_ended is None and iteration.is_endless(iterable),
    )


@models(zip)
def _zip(*iterables: Any, strict: Any = False) -> Any:
    if not iterables:
        return iteration.iterator(())
    is_indexed = all(_is_unshared(each) or iteration.indexed(each) for each in iterables)
    if not is_indexed or iteration.must_step(zip):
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

    return stream(zip, push)


def _up_to(most: int, rows: Indexed) -> Any:
    """Rows that must be unrolled, though only the run knows how many there are."""

    def push(body: Body, until: Thunk | None) -> None:
        def trip(index: int) -> None:
            branch(operate("lt", index, rows.length()), lambda: body(rows.item(index)))

        loops.unrolled(range(most), trip, until)

    return stream(zip, push)


def _zip_by_advancing(iterables: tuple[Any, ...], strict: Any) -> Any:
    if strict is not False:
        return NotImplemented
    first, *rest = (iteration.iterator(each) for each in iterables)
    # Only one stream can drive the loop.
    others = [iteration.resumable(each, f"zipped {place}") for place, each in enumerate(rest)]

    def complete(emit: Body, *row: Any) -> None:
        if row[-1] is UNBOUND or len(row) > len(others):
            emit(UNBOUND if row[-1] is UNBOUND else row)
        else:
            source = others[len(row) - 1]
            distribute(lambda item: complete(emit, *row, item), iteration.advance(source))

    def push(body: Body, until: Thunk | None) -> None:
        ended = variable("ended", False)

        def emit(row: Any) -> None:
            if row is UNBOUND:
                assign(ended, True)
            else:
                body(row)

        for_each(first, lambda item: complete(emit, item), _either(ended.get, until))

    return stream(
        zip,
        push,
        lambda: iteration.stepping_through(first, lambda item, emit: complete(emit, item)),
        is_endless=all(map(iteration.is_endless, iterables)),
    )


def _either(has_ended: Thunk, until: Thunk | None) -> Thunk:
    """Ends a source's loop when the iterator over it ends, or its consumer has had enough."""
    return lambda: branch(has_ended(), lambda: True, lambda: truth((until or nothing)()))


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
    return transformed(map, rows, lambda row, emit: emit(invoke(function, *row)))


@models(filter)
def _filter(function: Any, iterable: Any) -> Any:
    def expand(item: Any, emit: Body) -> None:
        branch(truth(item if function is None else invoke(function, item)), lambda: emit(item))

    return transformed(filter, iterable, expand)
