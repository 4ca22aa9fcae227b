"""Reads and writes outside places. A write is made by every run, at the point where it stands."""

import inspect
import operator
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from autograph.trace.core.context import position, restart, trace
from autograph.trace.core.emit import emit, type_in_trace
from autograph.trace.core.values import UNBOUND, Choice, Partial, Staged, is_opaque, is_tensor
from autograph.trace.objects import outside
from autograph.trace.objects.host import host_call, mark_reachable
from autograph.trace.objects.outside import Place, peek
from autograph.wrappers import Wrapper
from autograph_runtime import ops
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Position
from autograph_runtime.graph.types import OBJECT, TensorType, Type
from autograph_runtime.ops import Reach


def is_volatile(holder: Any) -> bool:
    return id(holder) in trace().volatile


def make_volatile(holder: Any) -> None:
    trace().volatile[id(holder)] = holder
    trace().guards.distinct.add(id(holder))


def volatile_from_the_start(holder: Any) -> NoReturn:
    state = trace()
    state.decisions.volatile.add(state.guards.objects[id(holder)][1].path)
    restart()


def at_run_time(
    function: Callable[..., Any], holder: Any, *args: Any, result: Type = OBJECT
) -> Staged:
    """Apply `function` to an outside object on every run. It must not change any array."""
    if result == OBJECT:
        mark_reachable([holder, *args])
    return host_call(function, (holder, *args), reach=Reach.OUTPUT, result=result)


def read(place: Place) -> Any:
    """What the place holds, which may be `UNBOUND` or a choice that includes it."""
    state = trace()
    if is_volatile(place.holder) or place.key in state.volatile:
        return _read_opaque(place)
    value = place.get()
    return _read_again(place, value) if state.user_code_ran else value


def _read_opaque(place: Place) -> Choice:
    mark_reachable([peek(place.holder, place.item)])
    return or_unbound(host_call(peek, (place.holder, place.item), reach=Reach.OUTPUT))


def or_unbound(value: Staged) -> Choice:
    """An opaque value that may turn out to be `UNBOUND`."""
    absent = emit(ops.identical, value, UNBOUND)
    tag = emit(ops.convert, absent, type=type_in_trace(0))
    return Choice(tag.value, {0: value, 1: UNBOUND})


def _read_again(place: Place, value: Any) -> Any:
    if isinstance(value, Choice) or is_opaque(value):
        return _read_opaque(place)
    if value is UNBOUND or isinstance(value, types.ModuleType | type | Partial | Wrapper):
        return value
    if (
        isinstance(place.holder, dict)
        and "__builtins__" in place.holder
        and inspect.isroutine(value)
    ):
        return value  # Checking every global function would cost more than the call.
    type_ = type_in_trace(value)
    if isinstance(type_, TensorType) and (is_tensor(value) or not outside.is_pinned(place.name)):
        now = host_call(peek, (place.holder, place.item), reach=Reach.OUTPUT)
        staged = emit(ops.unbox, now, type=type_, what=f"`{place.name}`")
        if not type_.is_array or not type_.is_static:
            trace().pinnable[staged.value] = place.name
        return staged
    require_unchanged(peek, (place.holder, place.item), value, place.name)
    return value


def require_unchanged(
    query: Callable[..., Any], args: tuple[Any, ...], expected: Any, path: str
) -> None:
    """After the user's code may have run, check on each run that `query(*args)` is as traced."""
    if trace().user_code_ran:
        check = _Unchanged(query, path, position())
        host_call(check, (expected, *args), reach=Reach.OUTPUT, keeps=False)


class _Unchanged:
    __name__ = "require_unchanged"

    def __init__(self, query: Callable[..., Any], path: str, where: Position) -> None:
        self.query, self.path, self.where = query, path, where

    def __call__(self, expected: Any, *args: Any) -> None:
        if not _alike(self.query(*args), expected):
            raise StagingError.at(
                self.where.filename,
                self.where.line,
                f"`{self.path}` was changed during this call by code that is not traced.",
                "Have that code return the new value instead.",
            )


def _alike(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(_alike, first, second))
    if isinstance(first, dict):
        return _alike(list(first.items()), list(second.items()))
    if isinstance(first, staticmethod | classmethod):
        return _alike(first.__func__, second.__func__)
    return not isinstance(first, np.ndarray) and bool(first == second)


def write(place: Place, value: Any) -> None:
    state = trace()
    stale = is_volatile(place.holder) or place.key in state.volatile or state.user_code_ran
    if place.holds(value) and not stale:
        return  # As in `self.w -= step`, which puts back the same array.
    state.guards.distinct.add(id(place.holder))
    state.guards.written[state.guards.objects[id(place.holder)][1].variable, place.item] = (
        place.name
    )
    if is_volatile(place.holder):
        mark_reachable([value])
    writer, args = _writer(place, value)
    host_call(writer, args, reach=Reach.OUTPUT)
    if not is_volatile(place.holder):
        if not place.written:
            place.first_write = None if state.journal.frames else state.journal.tick()
        state.journal.write(place, value)


def _writer(place: Place, value: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    holder, key = place.holder, place.item
    if isinstance(holder, dict | list):
        store, delete = operator.setitem, operator.delitem
    elif isinstance(holder, types.CellType | type):
        store, delete = setattr, delattr  # type: ignore[assignment]
    else:
        store, delete = object.__setattr__, object.__delattr__  # type: ignore[assignment]
    return (delete, (holder, key)) if value is UNBOUND else (store, (holder, key, value))
