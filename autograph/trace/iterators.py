"""The builtins that make or consume iterators, and comprehensions."""

import functools
import itertools
import math
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.operators.stager import Expansion
from autograph.trace import iteration, lists, loops, sequences
from autograph.trace.attributes import class_of
from autograph.trace.branches import Thunk, branch, distribute, if_unbound, nothing
from autograph.trace.concretize import concrete, concrete_if_possible
from autograph.trace.context import fail, invoke
from autograph.trace.emit import emit, natively
from autograph.trace.heap import assign, variable
from autograph.trace.host import host_call, host_query
from autograph.trace.iteration import Cursor, Indexed, Stream, for_each
from autograph.trace.loops import Body
from autograph.trace.operations import length, negation, operate, special, truth
from autograph.trace.registry import models
from autograph.trace.values import (
    UNBOUND,
    StagedList,
    StagedRange,
    is_array,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph_runtime import ops
from autograph_runtime.graph.types import INT, array_type
from autograph_runtime.ops import Reach
from autograph_runtime.ops.host_functions import sorted_order, zip_strictly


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


def _indexed(iterable: Any) -> Indexed | None:
    made_by_iter = isinstance(iterable, Cursor) and iterable.cls is type(iter([]))
    if isinstance(iterable, Cursor) and not made_by_iter:
        return iterable.take_over()
    return iteration.indexed(iterable)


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
    if not all(
        isinstance(each, Cursor) and each.cls is not type(iter([])) or iteration.indexed(each)
        for each in iterables
    ):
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
        return Cursor(zip, rows)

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
def _map(function: Any, *iterables: Any) -> Any:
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


def comprehension(kind: str, iterable: Any, expand: Expansion) -> Any:
    if kind == "generator":
        if is_plain(iterable) or is_tensor(iterable):
            iteration.iterator(iterable)  # What cannot be iterated fails here, not at first use.

        def push(body: Body, until: Thunk | None) -> None:
            emit_item = functools.partial(body)
            emit_item.until = until  # type: ignore[attr-defined]
            for_each(iterable, lambda item: expand(item, emit_item), until)

        return Stream(types.GeneratorType, push)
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
    if is_opaque(items) or not is_plain(concrete_if_possible(length(items))):
        return host_call(tuple, (items,), reach=Reach.OUTPUT, keeps=False)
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
    keys = items if key is None else iteration.collect(_map(key, items), "keys")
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
