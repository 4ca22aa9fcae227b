"""Iterables and iterators.

What can be indexed becomes a counted loop. A generator expression, `map` or `filter` is a *stream*:
its consumer's body is traced inside the loop over its source. One that must give an item at a time
is made again, as a *stepper*. For generator functions, see `generators`.
Anything else is advanced by Python on every run.
"""

import functools
import itertools
import operator
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from autograph.trace import numpy
from autograph.trace.control import loops
from autograph.trace.control.branches import Thunk, branch, distribute, if_unbound
from autograph.trace.control.exceptions import ignore
from autograph.trace.control.loops import Body
from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import fail, invoke, refuse, restart, site, trace
from autograph.trace.core.decisions import Site
from autograph.trace.core.emit import natively
from autograph.trace.core.kinds import is_transparent
from autograph.trace.core.values import (
    UNBOUND,
    LocalIterator,
    Lost,
    Staged,
    StagedList,
    StagedRange,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.trace.objects import characters, outside, state
from autograph.trace.objects.heap import assign, variable
from autograph.trace.objects.host import host_call, mark_reachable
from autograph.trace.python import lists, mappings, sequences
from autograph.trace.python.generators import Generator
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node
from autograph_runtime.graph.types import ObjectType
from autograph_runtime.ops.host_functions import is_writer
from autograph_runtime.ops.inference import stand_in

SHARED: type = type(iter([]))
"""The class of a cursor made by `iter`, which several loops and `next` may take turns on."""
_SHORT = 8
_EFFECTS = (ops.store, ops.assign, ops.scatter, ops.draw)
_PARTLY_USED = Lost("a partly used iterator")


@dataclass(frozen=True)
class Indexed:
    length: Thunk
    item: Callable[[Any], Any]
    stageable: bool
    """Whether `item` takes a staged index. If not, loops over it unroll."""
    resizable: bool = False


class Cursor(LocalIterator):
    def __init__(self, cls: type, items: Indexed) -> None:
        self.cls, self.items, self.time = cls, items, trace().journal.tick()
        self.position, self._birthplace = variable("position", 0), hash((site(), cls))
        self.is_shared = cls is SHARED or must_step(cls)
        """`iter` is called in order to share; `zip` and its kin are mostly used once."""

    def where(self) -> Any:
        position = self.position.get()
        if not is_plain(position) and not is_tensor(position):
            if not self.is_shared:
                _step_from_the_start(self._birthplace)
            _refuse_reuse()
        return position

    def take_over(self) -> Indexed:
        """The rest of the items, for a loop or iterator that from now on is the only user."""
        start, items = self.where(), self.items
        assign(self.position, _PARTLY_USED)
        if is_plain(start) and start == 0:
            return items
        return Indexed(
            lambda: invoke(operator.sub, items.length(), start),
            lambda index: items.item(invoke(operator.add, index, start)),
            items.stageable,
            items.resizable,
        )


Push = Callable[[Body, Thunk | None], None]


class Stream(LocalIterator):
    def __init__(self, cls: type, push: Push, birthplace: Site | None, is_endless: bool) -> None:
        self.cls, self.push, self.time = cls, push, trace().journal.tick()
        self.spent, self.is_endless = variable("spent", False), is_endless
        self._birthplace = birthplace

    def stop_pushing(self) -> None:
        """Start again with an iterator that can be resumed. It returns only if there is none."""
        if self._birthplace is not None:
            _step_from_the_start(self._birthplace)


class Stepper(LocalIterator):
    def __init__(self, cls: type, step: Thunk, is_endless: bool) -> None:
        self.cls, self.step, self.time = cls, step, trace().journal.tick()
        self.is_endless = is_endless


def stream(
    cls: type, push: Push, stepping: Callable[[], Thunk] | None = None, *, is_endless: bool = False
) -> Any:
    """An iterator. `stepping` makes a function that gives its next item, or `UNBOUND`.

    Where that is needed and lacking, the result is `NotImplemented`: Python must make the iterator.
    """
    if not must_step(cls):
        return Stream(cls, push, hash((site(), cls)), is_endless)
    return NotImplemented if stepping is None else Stepper(cls, stepping(), is_endless)


def _step_from_the_start(birthplace: Site) -> NoReturn:
    trace().decisions.advanced.add(birthplace)
    restart()


def must_step(cls: type) -> bool:
    return hash((site(), cls)) in trace().decisions.advanced


def is_endless(iterable: Any) -> bool:
    return isinstance(iterable, LocalIterator) and iterable.is_endless


def resumable(iterable: Any, role: str = "") -> Any:
    """`iter(iterable)`, for one who takes an item at a time."""
    source = iterator(iterable)
    if not isinstance(source, Stream):
        return source
    source.stop_pushing()
    return iterator(_made_in_advance(source, role, is_lazy=True))


def stepping_through(
    iterable: Any, expand: Callable[[Any, Body], Any], has_ended: Thunk = lambda: False
) -> Thunk:
    """Steps through what `expand(item, emit)` emits, which is at most one element for each item."""
    source = resumable(iterable)

    def step() -> Any:
        found, searching = variable("next", UNBOUND), variable("searching", True)

        def keep(element: Any) -> None:
            assign(found, element)
            assign(searching, False)

        def look() -> None:
            item = branch(has_ended(), lambda: UNBOUND, lambda: advance(source))
            distribute(lambda each: keep(each) if each is UNBOUND else expand(each, keep), item)

        look()
        loops.conditional(searching.get, look, None)
        return found.get()

    return step


def _refuse_reuse() -> None:
    refuse(
        "this iterator is used again after a staged loop has taken some of its items.",
        "Make a list of it first, and index that.",
    )


def indexed(value: Any) -> Indexed | None:
    """The value as a sequence, if it is one and is not an iterator."""
    if is_tensor(value):
        if not value.tensor.ndim:
            natively(iter, stand_in(value.tensor))
        return Indexed(
            lambda: numpy.length(value), lambda index: invoke(operator.getitem, value, index), True
        )
    if isinstance(value, numpy.Flat):
        value.begin_iteration()
        return Indexed(lambda: numpy.length(value), value.item, True)
    if state.is_volatile(value):
        return None
    is_short_text = type(value) in (str, bytes) and len(value) <= _SHORT
    if not is_short_text and (codes := characters.table_of(value)) is not None:
        return Indexed(
            lambda: numpy.length(codes), lambda index: invoke(operator.getitem, value, index), True
        )
    if isinstance(value, range | StagedRange):

        def at(index: Any) -> Any:
            return invoke(operator.add, value.start, invoke(operator.mul, index, value.step))

        return Indexed(lambda: sequences.length(value), at, True)
    if isinstance(value, sequences.SEQUENCES):
        staged = isinstance(value, StagedList)
        stageable = staged or sequences.table_of(value) is not None
        is_outside_list = type(value) is list and outside.source_of(value) is not None
        if is_outside_list and not stageable and loops.is_too_long(len(value)):
            state.volatile_from_the_start(value)

        def length() -> Any:
            if state.is_volatile(value):
                state.volatile_from_the_start(value)  # It has changed under the loop over it.
            return sequences.length(value)

        return Indexed(length, functools.partial(sequences.get, value), stageable, staged)
    if isinstance(value, dict | set | frozenset | mappings.View):
        return _mapping_items(value)
    if isinstance(value, type) and hasattr(type(value), "__iter__"):
        return indexed(tuple(value))  # type: ignore[arg-type]
    return None


def _mapping_items(value: Any) -> Indexed | None:
    holder, name = (
        (value.holder, value.name) if isinstance(value, mappings.View) else (value, "keys")
    )
    keys = mappings.keys(holder)
    if keys is None:
        return None

    def length() -> int:
        now = mappings.keys(holder)
        if now is None:
            state.volatile_from_the_start(holder)  # It may have changed under the loop over it.
        if len(now) != len(keys):
            noun = "dictionary" if isinstance(holder, dict) else "Set"
            fail(RuntimeError(f"{noun} changed size during iteration"))
        return len(keys)

    def item(index: Any) -> Any:
        key = keys[concrete(index, "the place in this dict")]
        if name == "keys":
            return key
        return mappings.get(holder, key) if name == "values" else (key, mappings.get(holder, key))

    return Indexed(length, item, False)


def iterator(value: Any) -> Any:
    """`iter(value)`."""
    if isinstance(value, LocalIterator):
        return value
    items = indexed(value)
    if items is not None:
        return Cursor(SHARED, items)
    if is_transparent(type(value)) and hasattr(type(value), "__iter__"):
        return invoke(invoke(getattr, value, "__iter__"))
    if is_plain(value):
        natively(iter, value)
    if is_opaque(value) and hasattr(value.type.cls, "__next__"):
        return value
    return host_call(iter, (value,))


def advance(source: Any) -> Any:
    """`next(source, UNBOUND)`."""
    if isinstance(source, Generator):
        return source.advance()
    if isinstance(source, Stepper):
        return source.step()
    if isinstance(source, Cursor):
        position = source.where()

        def take() -> Any:
            assign(source.position, invoke(operator.add, position, 1))
            return source.items.item(position)

        return branch(invoke(operator.lt, position, source.items.length()), take, lambda: UNBOUND)
    if is_opaque(source):
        return state.or_unbound(host_call(next, (source, UNBOUND)))
    found, done = variable("next", UNBOUND), variable("done", False)

    def keep(item: Any) -> None:
        assign(found, item)
        assign(done, True)

    if isinstance(source, Stream):
        for_each(source, keep, done.get)
    elif is_transparent(type(source)) and hasattr(source, "__next__"):
        ignore(StopIteration, lambda: keep(invoke(invoke(getattr, source, "__next__"))))
    else:
        fail(TypeError(f"'{invoke(type, source).__name__}' object is not an iterator"))
    return found.get()


def for_each(iterable: Any, body: Body, until: Thunk | None = None) -> None:
    distribute(lambda source: _for_each(source, body, until), iterable)


def _for_each(source: Any, body: Body, until: Thunk | None) -> None:
    if isinstance(source, range | StagedRange):
        return loops.counted(source.start, source.stop, source.step, body, until)
    if isinstance(source, Stream):
        if source.spent.get() is False:
            assign(source.spent, _PARTLY_USED)
            source.push(body, until)
            assign(source.spent, True if until is None else _PARTLY_USED)
        elif source.spent.get() is not True:
            source.stop_pushing()
            _refuse_reuse()
        return None
    if isinstance(source, Generator):
        return source.for_each(body, until)
    if isinstance(source, Cursor) and not source.is_shared:
        _over_indexed(source.take_over(), body, until)
        return assign(source.position, source.items.length() if until is None else _PARTLY_USED)
    items = indexed(source)
    if items is not None:
        return _over_indexed(items, body, until)
    source = source if isinstance(source, Cursor) else iterator(source)
    if isinstance(source, Stream | Generator):
        return _for_each(source, body, until)
    return _by_advancing(source, body, until)


def _over_indexed(items: Indexed, body: Body, until: Thunk | None) -> None:
    def trip(index: Any) -> None:
        body(items.item(index))

    if not items.stageable:
        loops.unrolled(_indices(items), trip, until)
    elif items.resizable:
        _by_advancing(Cursor(list, items), body, until)
    else:
        loops.counted(0, items.length(), 1, trip, until)


def _indices(items: Indexed) -> Iterator[int]:
    def more(index: int) -> bool:
        return bool(index < concrete(items.length(), "the length of this sequence"))

    return itertools.takewhile(more, itertools.count())


def _by_advancing(source: Any, body: Body, until: Thunk | None) -> None:
    if isinstance(source, Cursor):
        if not source.items.stageable:
            trace().decisions.unrolled.add(site())

        def has_more() -> Any:
            return invoke(operator.lt, source.where(), source.items.length())

        def trip() -> None:
            position = source.where()
            assign(source.position, invoke(operator.add, position, 1))
            body(source.items.item(position))

        return loops.conditional(has_more, trip, until)
    current = variable("item", UNBOUND)

    def fetch() -> Any:
        assign(current, advance(source))
        return distribute(lambda item: item is not UNBOUND, current.get())

    def stopped() -> None:
        fail(StopIteration())

    return loops.conditional(fetch, lambda: body(if_unbound(current.get(), stopped)), until)


def collect(iterable: Any, role: str = "") -> Any:
    """`list(iterable)`."""
    items = indexed(iterable)
    if items is not None and is_short(items):
        return lists.born(list(python_iterator(iterable)), role)
    result = lists.born([], role)
    for_each(iterable, lambda item: invoke(list.append, result, item))
    return result


def _shows(node: Node, is_lazy: bool) -> bool:
    """Prints and writes to outside state keep their order if all items are taken at once."""
    if node.op is ops.call:
        return is_lazy and (node.attrs["function"] is print or is_writer(node.attrs["function"]))
    return node.op in _EFFECTS


def _made_in_advance(source: LocalIterator, role: str, is_lazy: bool) -> Any:
    """A list of the items. They are all made now, which must not show."""
    nodes = trace().builder.block.nodes
    first = len(nodes)
    items = None if source.is_endless else collect(source, role)
    made = Block(nodes=nodes[first:]).walk()
    if items is None or any(_shows(node, is_lazy) for node in made):
        refuse(
            "this iterator is endless or has effects, and its items would be needed in advance.",
            "Write the loop out, or pass a list.",
        )
    if isinstance(source, Stream | Cursor):
        assign(source.spent if isinstance(source, Stream) else source.position, _PARTLY_USED)
    return items


def drain(source: LocalIterator, role: str, is_lazy: bool) -> Staged:
    """A real iterator for a host call, which `is_lazy` if it takes the items later."""
    if isinstance(source, Generator):
        source.leave_to_python()
    items = _made_in_advance(source, role, is_lazy)
    if isinstance(source, Stepper):
        source.step = _refuse_reuse
    mark_reachable([items])
    return host_call(iter, (items,), reach=ops.Reach.OUTPUT, result=ObjectType(SHARED))


def is_short(items: Indexed) -> bool:
    """Whether a list built from these is better off unrolled, and so of known length."""
    length = items.length()
    return is_plain(length) and (not items.stageable or length <= _SHORT)


def python_iterator(iterable: Any) -> typing.Generator[Any, None, Any]:
    """For Python's own iteration, as in `f(*items)`: how many there are must be known now.

    It returns what a generator returns, for `yield from`.
    """
    items = indexed(iterable)
    if items is not None:
        for index in _indices(items):
            loops.check_trips(index)
            yield items.item(index)
        return None
    source = distribute(iterator, iterable)
    if isinstance(source, Stream):
        yield from python_iterator(collect(source, "spread"))
        return None
    for trips in itertools.count():
        loops.check_trips(trips)
        item = concrete_presence(advance(source))
        if item is UNBOUND:
            return source.result if isinstance(source, Generator) else None
        yield item


def concrete_presence(item: Any) -> Any:
    present = distribute(lambda option: option is not UNBOUND, item)
    if not concrete(present, "the number of items here"):
        return UNBOUND
    return if_unbound(item, lambda: fail(StopIteration()))
