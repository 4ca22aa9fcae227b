"""Reads the world outside the call: arguments, globals, cells, and all that they hold.

An array becomes an input of the graph, a constant becomes a guard, and so does the way to each.
Containers, instances and functions flow through the trace as themselves, and are never changed by
it: what the traced code writes is kept in their `Place`s.
"""

import collections
import copy
import enum
import functools
import random
import types
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from autograph.convert import original
from autograph.trace.core.context import trace
from autograph.trace.core.guards import Input, Meaning, Source
from autograph.trace.core.journal import Location
from autograph.trace.core.kinds import is_local_function, is_transparent, is_users_function
from autograph.trace.core.values import UNBOUND, BoundMethod, Partial, Staged, Symbolic, is_plain
from autograph.wrappers import Inlined, Wrapper
from autograph_runtime.executable import device_array_type
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import (
    OBJECT,
    Kind,
    ObjectType,
    TensorType,
    Type,
    laid_out,
    type_of,
)

Outside = TypeVar("Outside")

CONTAINERS = (list, dict, set, collections.OrderedDict)
_FIXED = (type, types.ModuleType, enum.Enum, np.ufunc)
_LONGEST_TUPLE = 1000


@dataclass(frozen=True)
class Declared:
    """An argument that is given by its type alone."""

    type: TensorType


class Loaded(Wrapper):
    """Stands in the trace for a function that was loaded from a file."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def parts(self) -> Mapping[str, Any]:
        return {"state": self.function.state}


def adopt(value: Any, source: Source) -> Any:
    """What stands in the trace for an outside value."""
    state, cls = trace(), type(value)
    guards = state.guards
    if isinstance(value, Symbolic) or is_local_function(value) or state.journal.birth_of(value):
        return value  # Found in a class that the traced code defined.
    if cls is Declared:
        return new_input(source, value.type, None)
    if value is None or cls is bool or isinstance(value, _FIXED):
        guards.require_same(source, value)
        guards.classes.update(value.__mro__ if isinstance(value, type) else cls.__mro__)
        return value
    if cls in (int, float, complex, str, bytes):
        return _number_or_text(value, source)
    held = device_array_type(value) if state.history.on_device else None
    if isinstance(type_ := held or type_of(value), TensorType):
        return _tensor(value, type_, source)
    if isinstance(value, tuple) and len(value) <= _LONGEST_TUPLE and _is_bare_tuple(value):
        guards.require_class(source, cls)
        guards.classes.update(cls.__mro__)
        guards.require_count(source, len(value), f"`{source.path}` changed")
        items = (adopt(item, item_of(source, index)) for index, item in enumerate(value))
        return tuple.__new__(cls, items)
    if is_plain(value):
        guards.require_equal(source, value)
        return value
    if cls in CONTAINERS or is_users_function(value) or is_transparent(cls):
        return register(value, source)
    return _callable(value, source) if callable(value) else _opaque(value, source)


def _is_bare_tuple(value: tuple[Any, ...]) -> bool:
    return type(value) is tuple or (
        hasattr(value, "_fields") and not getattr(value, "__dict__", None)
    )


def part(source: Source, accessor: str) -> Source:
    """`accessor` is our own text, such as ".__func__" or "[0]", never the user's."""
    return trace().guards.fetch(source.variable + accessor, source.path + accessor)


def item_of(source: Source, index: int) -> Source:
    meaning = Meaning("item", source, index)
    return trace().guards.fetch(f"{source.variable}[{index}]", f"{source.path}[{index}]", meaning)


def is_pinned(path: str) -> bool:
    decisions = trace().decisions
    return decisions.pin_all or path in decisions.pinned


def new_input(source: Source, type_: Type, example: Any) -> Staged:
    state = trace()
    value = Value(type_, name=source.path)
    state.body.params.append(value)
    state.guards.inputs.append(Input(source, value, example))
    return Staged(value)


def _number_or_text(value: Any, source: Source) -> Any:
    state = trace()
    # A wide int is a constant, which native code can use, until it has cost too many traces.
    is_wide = type(value) is int and not -(2**63) <= value < 2**63
    is_constant = is_pinned(source.path) or (is_wide and not state.history.pins_are_costly)
    if not state.history.varies(source.path, value) or is_constant:
        state.guards.require_equal(source, value)
        return value
    if is_wide:
        state.guards.require_class(source, int)
    staged = new_input(source, OBJECT if is_wide else type_of(value), value)
    state.pinnable[staged.value] = source.path
    return staged


def _tensor(value: Any, type_: TensorType, source: Source) -> Any:
    state = trace()
    pinned = is_pinned(source.path)
    if type_.kind is Kind.SCALAR and source.path in state.decisions.pinned:
        state.guards.require_equal(source, value)
        return value
    shape = state.history.general_shape(source.path, type_.shape)
    if not pinned:
        type_ = laid_out(replace(type_, shape=shape), type_.order, type_.contiguous)
    staged = new_input(source, type_, value)
    if type_.kind is Kind.SCALAR or not type_.is_static:
        state.pinnable[staged.value] = source.path
    return staged


def _callable(value: Any, source: Source) -> Any:
    guards, cls = trace().guards, type(value)

    def attribute(name: str) -> Any:
        guards.require_class(source, cls)
        return adopt(getattr(value, name), replace(part(source, f".{name}"), path=source.path))

    if isinstance(value, Inlined):
        return register(value, source)
    if _is_loaded_function(cls):
        attribute("state")
        guards.require_same(part(source, ".graph"), value.graph)
        return Loaded(value)
    if isinstance(value, Wrapper):
        adopted = copy.copy(value)
        vars(adopted).update({name: attribute(name) for name in value.parts()})
        return adopted
    if cls is functools.partial:
        function, args, keywords = map(attribute, ("func", "args", "keywords"))
        named = tuple((key, item_place(keywords, key).get()) for key in keys_of(keywords))
        return Partial(function, args, named)
    holder = getattr(value, "__self__", None)
    if cls is types.MethodType and _is_traced(value.__func__):
        return Partial.method(attribute("__func__"), attribute("__self__"))
    if holder is not None and not isinstance(holder, _FIXED) and not _is_global_stream(holder):
        guards.require_equal(part(source, ".__name__"), value.__name__)
        return BoundMethod(attribute("__self__"), value.__name__)
    if holder is not None and not isinstance(holder, types.ModuleType):
        guards.require_equal(source, value)  # Each lookup binds it anew.
        return value
    if not _is_routine(value):
        return _opaque(value, source)
    guards.require_same(source, value)
    return value


def _is_traced(function: Any) -> bool:
    return is_users_function(function) or isinstance(function, Inlined | Wrapper)


def _is_routine(value: Any) -> bool:
    """Whether a library's callable is a mere function, with no state of its own."""
    of_numpy = type(value).__module__.partition(".")[0] == "numpy"
    stateful = isinstance(value, np.vectorize | np.poly1d) or hasattr(value, "coef")
    return isinstance(value, _ROUTINES) or (of_numpy and not stateful)


_ROUTINES = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    type(np.random.default_rng),
)


def adopt_fixed(value: Any, path: str) -> Any:
    """Adopt what is held by something immutable that is already guarded."""
    guards = trace().guards
    return adopt(value, guards.fetch(guards.bind(value), path))


def undecorated(decorated: Inlined) -> Any:
    source = source_of(decorated)
    if source is None:
        return decorated.python_function
    inner = replace(part(source, ".python_function"), path=source.path)
    return adopt(decorated.python_function, inner)


def _is_global_stream(holder: Any) -> bool:
    return holder is np.random.random.__self__ or holder is random.random.__self__  # type: ignore[attr-defined]


def _opaque(value: Any, source: Source) -> Any:
    if isinstance(value, _GRIDS) or type(value).__module__ == "typing":
        trace().guards.require_same(source, value)
        return value
    return new_input(source, ObjectType(type(value)), value)


_GRIDS = tuple(map(type, (np.mgrid, np.ogrid, np.r_, np.c_, np.index_exp)))


def register(value: Outside, source: Source) -> Outside:
    guards = trace().guards
    known = guards.source_of(value)
    if known is None:
        guards.objects[id(value)] = value, source
        guards.classes.update(type(value).__mro__)
        guards.require_class(source, type(value))
        if source.path in trace().decisions.volatile:
            trace().volatile[id(value)] = value
    elif known.variable != source.variable:
        test = f"{source.variable} is {known.variable}"
        guards.require(test, f"`{source.path}` is no longer `{known.path}`")
    return value


def source_of(value: Any) -> Source | None:
    return trace().guards.source_of(value)


def register_fixed(value: Any, path: str) -> Any:
    """For what lives as long as its module, so that a guard may hold it."""
    guards = trace().guards
    guards.objects.setdefault(id(value), (value, Source(guards.bind(value), path)))
    return value


def as_input(value: Any) -> Value:
    """An outside object itself, for a host call or a result."""
    guards = trace().guards
    if id(value) not in guards.object_inputs:
        source = guards.objects[id(value)][1]
        guards.object_inputs[id(value)] = new_input(source, ObjectType(type(value)), value).value
    return guards.object_inputs[id(value)]


def guard_code(function: types.FunctionType) -> types.FunctionType:
    """Guard what an outside function does. Its cells and defaults are guarded when read."""
    source = trace().guards.objects[id(function)][1]
    reason = f"`{source.path}` was redefined"
    guards = trace().guards
    guards.require(f"{source.variable}.__code__ is {guards.bind(function.__code__)}", reason)
    written: types.FunctionType = original(function)
    if written is not function:
        unconverted = guards.fetch(f"{guards.bind(original)}({source.variable})", source.path)
        return guard_code(register(written, unconverted))
    if source.variable not in guards.namespace:
        test = f"{source.variable}.__globals__ is {guards.bind(function.__globals__)}"
        guards.require(test, reason)
    return function


class Place(Location):
    """An item of an outside container, or an outside cell, slot or class attribute."""

    time = 0
    first: Any = UNBOUND
    """What stands for its contents at the call, once they are read."""

    def __init__(self, holder: Any, key: Any, path: str) -> None:
        self.holder, self.item, self.name = holder, key, path
        self.key = (id(holder), key)
        self.written = False
        self.first_write: int | None = 0
        """When it was first written, or None if that depends on the run."""
        self._held: list[Any] = []

    def holds(self, value: Any) -> bool:
        return bool(self._held) and self._held[0] is value

    def get(self) -> Any:
        if not self._held:
            self._held = [self._load()]
        return self._held[0]

    def set(self, value: Any) -> None:
        self._held, self.written = [value], True

    def _load(self) -> Any:
        guards = trace().guards
        source = guards.objects[id(self.holder)][1]
        holder = source.variable
        known = source_of(self.item)
        key = known.variable if known else guards.bind(self.item)
        value = peek(self.holder, self.item)
        expression = f"{guards.bind(peek)}({holder}, {key})"
        if value is UNBOUND:
            absent = f"{expression} is {guards.bind(UNBOUND)}"
            guards.require(
                f"{key} not in {holder}" if isinstance(self.holder, dict) else absent,
                f"`{self.name}` appeared",
                None if known else Meaning("lacks", source, self.item),
            )
            return UNBOUND
        if isinstance(self.holder, dict | list):
            expression = f"{holder}[{key}]"
        elif isinstance(self.holder, types.CellType):
            expression = f"{holder}.cell_contents"
        meaning = None if known else Meaning("item", source, self.item)
        self.first = self.adopt(value, guards.fetch(expression, self.name, meaning))
        return self.first

    def adopt(self, value: Any, source: Source) -> Any:
        return adopt(value, source)


class ClassPlace(Place):
    """An entry of a class's own dictionary, where descriptors are found unbound."""

    def adopt(self, value: Any, source: Source) -> Any:
        descriptor = hasattr(type(value), "__get__") and not isinstance(value, _BINDS_LIKE_FUNCTION)
        if descriptor and not is_transparent(type(value)):
            trace().guards.require_same(source, value)
            return value
        return adopt(value, source)


_BINDS_LIKE_FUNCTION = (types.FunctionType, Inlined, Wrapper)


def peek(holder: Any, key: Any) -> Any:
    """What a place holds now, found without running any of the user's code."""
    try:
        if isinstance(holder, dict | list):
            return holder[key]
        if isinstance(holder, types.CellType):
            return holder.cell_contents
        return (
            vars(holder)[key] if isinstance(holder, type) else object.__getattribute__(holder, key)
        )
    except (LookupError, ValueError, AttributeError):
        return UNBOUND


def place(holder: Any, key: Hashable, path: str) -> Place:
    journal = trace().journal
    identity = (id(holder), key)
    if identity not in journal.locations:
        kind = ClassPlace if isinstance(holder, type) else Place
        journal.add(identity, kind(holder, key, path))
    found = journal.locations[identity]
    assert isinstance(found, Place)
    return found


def item_place(container: Any, key: Hashable) -> Place:
    known = source_of(key)
    path = trace().guards.objects[id(container)][1].path
    return place(container, key, f"{path}[{known.path if known else repr(key)}]")


def written_places(holder: Any) -> list[Place]:
    places = trace().journal.locations.values()
    return [p for p in places if isinstance(p, Place) and p.holder is holder and p.written]


def rewritten_numbers() -> set[str]:
    """The paths of the numbers that the trace took for constants, but that it changes itself."""
    guards, places = trace().guards, trace().journal.locations.values()
    numbers = {p.name for p in places if isinstance(p, Place) and type(p.first) in (int, float)}
    return {path for path in numbers.intersection(guards.written.values()) if not is_pinned(path)}


def keys_of(container: Any) -> list[Any]:
    """The keys of an outside dict or the members of a set, as they were at the call."""
    guards = trace().guards
    source = guards.objects[id(container)][1]
    keys = tuple(container)
    path = f"the keys of {source.path}"
    listed = guards.fetch(f"tuple({source.variable})", path, Meaning("keys", source))
    if all(type(key) is str for key in keys):
        guards.require_equal(listed, keys)
        return list(keys)
    guards.require_count(listed, len(keys), f"`{source.path}` changed")
    for index, key in enumerate(keys):
        entry = item_of(listed, index)
        if is_plain(key) or not is_transparent(type(key)):
            guards.require_equal(entry, key)
        else:
            register(key, entry)
    return list(keys)


def _is_loaded_function(cls: type) -> bool:
    """By name, since only those who load files should wait for the module."""
    return (cls.__module__, cls.__name__) == ("autograph_runtime.saved.function", "LoadedFunction")
