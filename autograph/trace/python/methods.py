"""Calls of the methods of arrays, builtin containers and opaque objects."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.trace import numpy
from autograph.trace.control.branches import branch, if_unbound
from autograph.trace.control.forms import make_reference
from autograph.trace.core import prelude
from autograph.trace.core.context import fail, invoke
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.kinds import is_transparent
from autograph.trace.core.values import (
    UNBOUND,
    BoundMethod,
    LocalIterator,
    Staged,
    StagedList,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.trace.objects import state
from autograph.trace.objects.characters import Character
from autograph.trace.objects.heap import assign, birth_of, variable
from autograph.trace.objects.host import TEXT, host_call, host_query, mark_reachable, reach_of
from autograph.trace.python import (
    containers,
    iteration,
    lists,
    mappings,
    operations,
    reporting,
    sequences,
    subscripts,
    unpacking,
)
from autograph.trace.python.classes import class_of
from autograph.trace.python.generators import Generator
from autograph.trace.python.numeric import apply_rule
from autograph.trace.python.wording import worded_by_numpy
from autograph_runtime import ops
from autograph_runtime.graph.types import BOOL, OBJECT
from autograph_runtime.ops import Reach
from autograph_runtime.ops.host_functions import method_call

_TEXT_METHODS = ("format", "join", "upper", "lower", "strip", "replace", "ljust", "rjust", "center")
_ASCII = 128
_RULES: dict[tuple[type, str], Callable[..., Any]] = {}


def _rule(name: str, *classes: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _RULES.update(dict.fromkeys(((cls, name) for cls in classes), function))
        return function

    return register


def _listed(array: Staged) -> Any:
    """`array.tolist()`, by a staged loop."""

    def add(row: Any) -> None:
        invoke(list.append, result, call_method(row, "tolist", (), {}))

    result = lists.born([], f"tolist {array.tensor.ndim}")
    iteration.for_each(array, add)
    return result


def call_method(holder: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    def by_python() -> Any:
        has_rows = is_tensor(holder) and holder.tensor.ndim and holder.tensor.dtype.kind in "biufc"
        if name == "tolist" and has_rows and not (args or kwargs):
            return _listed(holder)
        return _at_run_time(holder, name, args, kwargs)

    if name in ("bit_length", "bit_count") and is_tensor(holder) and class_of(holder) is int:
        return invoke(getattr(prelude, name), holder, *args, **kwargs)
    if isinstance(holder, Staged) and numpy.has_method(holder, name):
        rule = lambda args, kwargs: numpy.call_method(holder, name, args, kwargs)  # noqa: E731
        with worded_by_numpy(getattr(np.ndarray, name, None), (holder, *args), kwargs):
            return apply_rule(
                rule, (tuple(args), dict(kwargs)), by_python, tables=is_tensor(holder)
            )
    if isinstance(holder, prelude.StandIn) and name != "update":
        return invoke(invoke(getattr, holder, name), *args, **kwargs)
    if isinstance(holder, Generator):
        holder.leave_to_python()
    if is_opaque(holder) or is_tensor(holder) or state.is_volatile(holder):
        return by_python()
    cls = class_of(holder) or object
    for base in cls.__mro__:
        if (base, name) in _RULES:
            return _RULES[base, name](holder, *args, **kwargs)
    if is_plain(holder) and is_plain((*args, *kwargs.values())):
        result = natively(getattr(holder, name), *args, **kwargs)
        return (
            by_python()
            if hasattr(result, "__array__") and not is_plain(result)
            else lists.with_births(result)
        )
    if cls is list and name in ("clear", "reverse") and not args:
        return sequences.change(holder, getattr(list, name))
    if cls in (dict, set) and name in ("clear", "popitem", "add", "discard", "remove", "pop"):
        return mappings.change(holder, getattr(cls, name), *args[:1], others=tuple(args[1:]))
    if birth_of(holder):
        return host_call(method_call, (holder, name, *args), kwargs)
    if cls is list:
        sequences.forbid_table(holder)
    return by_python()


def drained(args: Sequence[Any], *, is_lazy: bool = False) -> list[Any]:
    """The arguments, with each iterator made in traced code replaced by a real one."""
    return [
        iteration.drain(arg, f"argument {place}", is_lazy)
        if isinstance(arg, LocalIterator)
        else arg
        for place, arg in enumerate(args)
    ]


def _at_run_time(holder: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    cls = class_of(holder)
    if cls is not None and cls.__module__ == "logging" and not name.startswith(("add", "set")):
        return reporting.report(BoundMethod(holder, name), args, kwargs)
    operands = (holder, name, *drained(args))
    takes_function = any(
        callable(arg) and not isinstance(arg, Staged | type) for arg in kwargs.values()
    )
    reach = Reach.ANYTHING if takes_function else reach_of(cls)
    only_reads = cls is str or (cls is not None and cls.__module__ == "_io")
    if reach is Reach.OUTPUT and not only_reads:
        mark_reachable(operands)
    result = TEXT if cls is str and name in _TEXT_METHODS else OBJECT
    return host_call(
        method_call, operands, kwargs, reach=reach, keeps=not only_reads, result=result
    )


@_rule("join", str)
def _join(separator: str, iterable: Any) -> Any:
    items = iterable if is_opaque(iterable) else iteration.collect(iterable)
    if type(items) is list and is_plain(tuple(items)):
        return natively(separator.join, items)
    return _at_run_time(separator, "join", [items], {})


def _is_of_kind(name: str, text: Any) -> Any:
    """`text.isdigit()` and its kin. Python is asked only about characters beyond ASCII."""

    def by_python() -> Any:
        return host_query(method_call, text, name, result=BOOL)

    def from_table() -> Any:
        answers = np.array([getattr(chr(code), name)() for code in range(_ASCII)])
        return emit(ops.convert, emit(ops.load, answers, text.code), type=BOOL)

    if not isinstance(text, Character):
        return natively(getattr(text, name))
    return branch(operations.operate("lt", text.code, _ASCII), from_table, by_python)


for _kind in ("isalnum", "isalpha", "isdecimal", "isdigit", "islower", "isspace", "isupper"):
    _rule(_kind, str)(functools.partial(_is_of_kind, _kind))


@_rule("append", list)
def _append(items: Any, item: Any) -> None:
    if isinstance(items, StagedList):
        lists.append(items, item)
    else:
        sequences.change(items, list.append, stored=(item,))


@_rule("extend", list)
def _extend(items: Any, more: Any) -> None:
    if birth_of(items) is None:
        sequences.change(items, list.extend, stored=tuple(drained([more])))
        return
    if more is items or isinstance(more, StagedList):
        more = iteration.collect(more, "extension")
    iteration.for_each(more, lambda item: _append(items, item))


def _stage_if_indexed_by_data(items: Any, index: Any) -> None:
    birth = birth_of(items)
    if birth is not None and not is_plain(index):
        make_reference(birth)


@_rule("insert", list)
def _insert(items: Any, index: Any, item: Any) -> None:
    index = sequences.as_index(index)
    if isinstance(items, StagedList):
        lists.insert(items, index, item)
    else:
        _stage_if_indexed_by_data(items, index)
        sequences.change(items, list.insert, index, stored=(item,))


@_rule("pop", list)
def _pop(items: Any, index: Any = -1) -> Any:
    index = sequences.as_index(index)
    if isinstance(items, StagedList):
        return lists.pop(items, index)
    _stage_if_indexed_by_data(items, index)
    return sequences.change(items, list.pop, index)


@_rule("reverse", list)
def _reverse(items: Any) -> None:
    if isinstance(items, StagedList):
        _overwrite(items, sequences.get(items, slice(None, None, -1)))
    else:
        sequences.change(items, list.reverse)


@_rule("sort", list)
def _sort(items: Any, **options: Any) -> None:
    if birth_of(items):
        _overwrite(items, invoke(sorted, items, **options))
    else:
        sequences.forbid_table(items)
        _at_run_time(items, "sort", (), options)


def _overwrite(items: Any, source: Any) -> None:
    iteration.for_each(invoke(enumerate, source), lambda pair: sequences.put(items, *pair))


@_rule("copy", list, dict, set)
def _copy(holder: Any) -> Any:
    return invoke(class_of(holder), holder)


@_rule("count", list, tuple)
def _count(items: Any, wanted: Any) -> Any:
    count = variable("count", 0)

    def tally(item: Any) -> None:
        assign(count, operations.operate("add", count.get(), containers.equal(item, wanted)))

    iteration.for_each(items, tally)
    return count.get()


@_rule("index", list, tuple)
def _index(items: Any, wanted: Any, *bounds: Any) -> Any:
    if bounds:
        return host_call(
            method_call, (items, "index", wanted, *bounds), reach=Reach.OUTPUT, keeps=False
        )
    place, found = variable("place", -1), variable("found", False)

    def look(item: Any) -> None:
        assign(place, operations.operate("add", place.get(), 1))
        assign(found, containers.equal(item, wanted))

    iteration.for_each(items, look, found.get)
    noun = "tuple" if isinstance(items, tuple) else "list"
    return branch(
        found.get(), place.get, lambda: fail(ValueError(f"{noun}.index(x): x not in {noun}"))
    )


@_rule("remove", list)
def _remove(items: Any, wanted: Any) -> None:
    if birth_of(items):
        _pop(items, _index(items, wanted))
    else:
        sequences.change(items, list.remove, stored=(wanted,))


@_rule("_replace", tuple)
def _replace(record: Any, **changes: Any) -> Any:
    return natively(record._replace, **changes)


@_rule("_asdict", tuple)
def _asdict(record: Any) -> Any:
    return lists.born(record._asdict())


@_rule("get", dict)
def _get(holder: Any, key: Any, default: Any = None) -> Any:
    return if_unbound(mappings.look_up(holder, key), lambda: default)


@_rule("setdefault", dict)
def _setdefault(holder: Any, key: Any, default: Any = None) -> Any:
    def insert() -> Any:
        mappings.put(holder, key, default)
        return default

    return if_unbound(mappings.look_up(holder, key), insert)


@_rule("update", dict)
def _update(holder: Any, other: Any = UNBOUND, /, **named: Any) -> None:
    def put(pair: Any) -> None:
        subscripts.set_item(holder, *unpacking.unpack(pair, (None, None)))

    if isinstance(other, prelude.Dict):
        iteration.for_each(invoke(dict.items, other), put)
    elif is_opaque(other) or state.is_volatile(other) or is_transparent(type(other)):
        host_call(dict.update, (holder, other))
    elif other is not UNBOUND:
        iteration.for_each(mappings.View(other, "items") if isinstance(other, dict) else other, put)
    for pair in named.items():
        put(pair)


@_rule("update", set)
def _update_set(holder: Any, *others: Any) -> None:
    for other in others:
        iteration.for_each(other, lambda member: invoke(set.add, holder, member))


for _view in ("keys", "values", "items"):
    _RULES[dict, _view] = lambda holder, name=_view: mappings.View(holder, name)
for _name, _operator in (
    ("__getitem__", operator.getitem),
    ("__len__", len),
    ("__contains__", operator.contains),
):
    _rule(_name, list, tuple, dict)(lambda *args, function=_operator: invoke(function, *args))
