"""Reads and writes the items of tuples, strings, ranges and the three kinds of list.

A list is local (made by the traced code), staged, or outside. An outside list of numbers can be
read through a *table*, an array made from it on each call, so that its length and items may vary.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.trace import numpy
from autograph.trace.control import forms, loops
from autograph.trace.control.branches import branch
from autograph.trace.core.concretize import concrete, concrete_if_possible
from autograph.trace.core.context import fail, invoke, restart, trace
from autograph.trace.core.emit import emit, natively, type_in_trace
from autograph.trace.core.guards import Meaning
from autograph.trace.core.values import (
    Staged,
    StagedList,
    StagedRange,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.trace.objects import outside, state
from autograph.trace.objects.heap import before_change, birth_of, make_at_run_time
from autograph.trace.objects.host import host_call, host_query
from autograph.trace.python import lists
from autograph_runtime import ops
from autograph_runtime.graph.types import FLOAT, INT, NUMBER_TYPES, Kind, TensorType

SEQUENCES = (tuple, list, str, bytes, range, StagedList, StagedRange)
_SHORT_LIST = 8
_MOST_ARMS = 32
_TRACES_FOR_LENGTHS = 24
"""After this many traces, Python loops over a list that keeps changing its length."""


def as_index(value: Any) -> Any:
    """`operator.index(value)`: an int, which may be staged."""
    if is_opaque(value):
        return host_query(operator.index, value, result=INT)
    if is_tensor(value):
        return numpy.as_index(value)
    return natively(operator.index, value) if is_plain(value) else invoke(operator.index, value)


def _to_table(items: list[Any], cls: type) -> np.ndarray[Any, Any]:
    if set(map(type, items)) != {cls}:
        raise TypeError("the list is no longer one of like numbers")
    return np.fromiter(items, NUMBER_TYPES[cls].dtype, len(items))


def table_of(items: Any, *, needed: bool = False) -> Staged | None:
    """The table of an outside list, if it is long, changes length, or is `needed`."""
    source, current = outside.source_of(items), trace()
    if type(items) is not list or source is None or not items or type(items[0]) not in (int, float):
        return None
    path = f"{source.path}[:]"
    if outside.is_pinned(path) or outside.written_places(items):
        return None
    if id(items) not in current.tables:
        varies = current.history.varies(f"len({source.path})", len(items))
        if not (needed or varies or len(items) > _SHORT_LIST):
            return None
        try:
            table = _to_table(items, type(items[0]))
        except (TypeError, OverflowError):
            return None
        guards = current.guards
        call = f"{guards.bind(_to_table)}({source.variable}, {guards.bind(type(items[0]))})"
        if varies:
            current.history.declare(path, (None,))
        meaning = Meaning("ints" if type(items[0]) is int else "floats", source)
        current.tables[id(items)] = outside.adopt(table, guards.fetch(call, path, meaning))
    return current.tables[id(items)]


def forbid_table(items: Any) -> None:
    """The list is about to change, which its table would miss."""
    current, source = trace(), outside.source_of(items)
    if source is not None and id(items) in current.tables:
        current.decisions.pinned.add(f"{source.path}[:]")
        restart()


def _from_table(table: Staged, index: Any) -> Any:
    item = emit(ops.load, table, index)
    return emit(ops.convert, item, type=INT if table.tensor.dtype.kind == "i" else FLOAT)


def length(items: Any) -> Any:
    if isinstance(items, StagedList):
        return lists.length(items)
    if isinstance(items, StagedRange):
        sign = branch(invoke(operator.gt, items.step, 0), lambda: 1, lambda: -1)
        span = invoke(operator.sub, invoke(operator.sub, items.stop, items.start), sign)
        return invoke(max, 0, invoke(operator.add, invoke(operator.floordiv, span, items.step), 1))
    source = outside.source_of(items)
    if source is None:
        return natively(len, items)
    if state.is_volatile(items):
        return state.at_run_time(len, items, result=INT)
    state.require_unchanged(len, (items,), len(items), source.path)
    if id(items) in trace().tables:
        return numpy.length(trace().tables[id(items)])
    meaning = Meaning("length", source)
    history = trace().history
    if history.trace_count >= _TRACES_FOR_LENGTHS and history.varies(
        f"len({source.path})", len(items)
    ):
        state.volatile_from_the_start(items)
    size = trace().guards.fetch(f"len({source.variable})", f"len({source.path})", meaning)
    return outside.adopt(len(items), size)


def items_of(items: Any, what: str = "the length of this sequence") -> Sequence[Any]:
    if isinstance(items, tuple | str | bytes | range) or (birth_of(items) and type(items) is list):
        return items
    return [get(items, index) for index in range(concrete(length(items), what))]


def get(items: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return _sliced(items, key)
    index = as_index(key)
    if isinstance(items, StagedList):
        return lists.get(items, index)
    if isinstance(items, StagedRange) or (isinstance(items, range) and not is_plain(index)):
        position = _wrapped(index, length(items), "range object")
        return invoke(operator.add, items.start, invoke(operator.mul, position, items.step))
    if state.is_volatile(items):
        return state.at_run_time(operator.getitem, items, index)
    # Each call makes the table anew, which one item of a long list is not worth.
    is_worthwhile = trace().open_loops or (not is_plain(index) and len(items) <= _MOST_ARMS)
    table = table_of(items, needed=not is_plain(index)) if is_worthwhile else None
    if table is not None and not trace().user_code_ran:
        return _from_table(table, index)
    if not is_plain(index):
        return _get_at_staged(items, index)
    if outside.source_of(items) is None:
        return natively(operator.getitem, items, index)
    return state.read(_place(items, index))


def _place(items: list[Any], index: int) -> outside.Place:
    if not 0 <= index < len(items):
        concrete(length(items), "the length of this list")
        natively(operator.getitem, items, index)
    return outside.item_place(items, index % len(items))


def _wrapped(index: Any, size: Any, noun: str) -> Any:
    negative = invoke(operator.lt, index, 0)
    position = branch(negative, lambda: invoke(operator.add, index, size), lambda: index)
    outside_range = invoke(
        operator.or_, invoke(operator.lt, position, 0), invoke(operator.ge, position, size)
    )
    branch(outside_range, lambda: fail(IndexError(f"{noun} index out of range")))
    return position


def _are_alike(items: Sequence[Any]) -> bool:
    """Whether a staged list would hold these with no tag, so that it is as good as unrolling."""
    element = None
    for item in items:
        form = forms.item_form(item)
        element = form if element is None else forms.join(element, form)
    return element is None or (forms.is_portable(element) and forms.is_uniform(element))


def _get_at_staged(items: Any, index: Staged) -> Any:
    birth = birth_of(items)
    if birth is not None and _are_alike(items):
        forms.make_reference(birth)
    if isinstance(items, tuple) and len({type(item) for item in items}) == 1:
        type_ = type_in_trace(items[0])
        if (
            is_plain(items)
            and isinstance(type_, TensorType)
            and np.array(items).dtype == type_.dtype
        ):
            item = emit(ops.load, np.array(items), index)
            return emit(ops.convert, item, type=type_) if type_.kind is Kind.NUMBER else item
    if outside.source_of(items) and len(items) > _MOST_ARMS and not trace().open_loops:
        return state.at_run_time(operator.getitem, items, index)
    known = concrete_if_possible(index)
    if is_plain(known):
        return get(items, known)
    size = concrete(length(items), "the length of this sequence")
    if 0 < size <= _MOST_ARMS:
        return _select(items, _wrapped(index, size, type(items).__name__), 0, size)
    if birth is not None:
        forms.make_reference(birth)
    if outside.source_of(items):
        return state.at_run_time(operator.getitem, items, index)
    return host_call(operator.getitem, (items, index))


def _select(items: Any, index: Staged, low: int, high: int) -> Any:
    if high - low == 1:
        return get(items, low)
    middle = (low + high) // 2
    return branch(
        invoke(operator.lt, index, middle),
        lambda: _select(items, index, low, middle),
        lambda: _select(items, index, middle, high),
    )


def _sliced(items: Any, key: slice) -> Any:
    if state.is_volatile(items):
        return state.at_run_time(operator.getitem, items, key)
    if not isinstance(items, StagedList) and table_of(items) is None:
        key = concrete_if_possible(key)
        if isinstance(items, StagedRange):
            items = range(*concrete((items.start, items.stop, items.step), "this range"))
        if is_plain(key):
            if type(items) is not list:
                return natively(operator.getitem, items, key)
            places = natively(operator.getitem, range(concrete(length(items), "this length")), key)
            return lists.born([get(items, place) for place in places])
        if type(items) is not list:
            return host_call(operator.getitem, (items, key))
    start, stop, step = _bounds(key, length(items))
    result = lists.born([])
    loops.counted(start, stop, step, lambda i: invoke(list.append, result, get(items, i)), None)
    return result


def _bounds(key: slice, size: Any) -> tuple[Any, Any, int]:
    """`key.indices(size)`."""
    step = 1 if key.step is None else concrete(as_index(key.step), "the step of this slice")
    natively(slice(None, None, step).indices, 0)
    low, high = (0, size) if step > 0 else (-1, invoke(operator.sub, size, 1))

    def clipped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = as_index(bound)
        return branch(
            invoke(operator.lt, bound, 0),
            lambda: invoke(max, invoke(operator.add, bound, size), low),
            lambda: invoke(min, bound, high),
        )

    first, last = (low, high) if step > 0 else (high, low)
    return clipped(key.start, first), clipped(key.stop, last), step


def put(items: Any, key: Any, value: Any) -> None:
    """`items[key] = value`, for a list."""
    if isinstance(key, slice):
        return change(items, operator.setitem, key, invoke(list, value))  # type: ignore[no-any-return]
    index = as_index(key)
    if isinstance(items, StagedList):
        return lists.put(items, index, value)
    birth = birth_of(items)
    if birth is not None and (
        birth.copied or (not is_plain(index) and _are_alike([*items, value]))
    ):
        forms.make_reference(birth)
    index = concrete_if_possible(index)
    if birth is None and is_plain(index) and not state.is_volatile(items):
        forbid_table(items)
        return state.write(_place(items, index), value)
    if birth is not None and not is_plain(index):
        forms.make_reference(birth)
    change(items, operator.setitem, index, stored=(value,))
    return None


def change(items: Any, function: Any, *args: Any, stored: tuple[Any, ...] = ()) -> Any:
    """`function(items, *args, *stored)` on a list, where Python need not look at `stored`."""
    birth = birth_of(items)
    if birth is None:
        forbid_table(items)
        state.make_volatile(items)
        return state.at_run_time(function, items, *args, *stored)
    if isinstance(items, StagedList):
        make_at_run_time(birth)
    known = [arg if birth_of(arg) else concrete_if_possible(arg) for arg in args]
    if not all(is_plain(arg) or (type(arg) is list and birth_of(arg)) for arg in known):
        make_at_run_time(birth)
    if birth.copied:
        forms.make_reference(birth)
    before_change(items)
    return natively(function, items, *known, *stored)
