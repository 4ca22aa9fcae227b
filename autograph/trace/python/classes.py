"""The class of a traced value, and what is found in it."""

import enum
import functools
import types
from typing import Any

from autograph.trace.control.branches import if_unbound
from autograph.trace.core import prelude
from autograph.trace.core.kinds import is_traced, is_transparent, is_users_class
from autograph.trace.core.values import (
    UNBOUND,
    LocalIterator,
    Partial,
    Staged,
    StagedList,
    StagedRange,
    Super,
    Symbolic,
)
from autograph.trace.objects import outside, state
from autograph.trace.objects.characters import Character
from autograph.trace.objects.export import is_local_class
from autograph.trace.python import mappings
from autograph_runtime.graph.types import ObjectType

_STANDS_FOR: dict[type, type] = {Character: str, StagedList: list, StagedRange: range, Super: super}


def class_of(value: Any) -> type | None:
    """`type(value)`, or None if only the run can know it."""
    if not isinstance(value, Symbolic):
        return value.real if isinstance(value, prelude.StandIn) else type(value)
    if isinstance(value, Staged):
        return value.type.cls if isinstance(value.type, ObjectType) else value.tensor.python_type
    if isinstance(value, LocalIterator):
        return value.cls
    if isinstance(value, mappings.View):
        return type(getattr({}, value.name)())
    if isinstance(value, Partial):
        return types.MethodType if value.is_method else functools.partial
    return _STANDS_FOR.get(type(value))


def class_place(cls: type, name: str) -> outside.Place:
    outside.register_fixed(cls, cls.__name__)
    return outside.place(cls, name, f"{cls.__name__}.{name}")


def can_change(cls: type) -> bool:
    """Whether the class is one that the program could alter between calls."""
    return is_users_class(cls) and not is_local_class(cls) and not issubclass(cls, prelude.StandIn)


def find_in_class(cls: type, name: str, after: type | None = None) -> Any:
    """What the class holds under a name, not yet bound. It may be `UNBOUND`."""
    first = 0 if after is None else cls.__mro__.index(after) + 1
    for base in cls.__mro__[first:]:
        if can_change(base):
            found = state.read(class_place(base, name))
            return if_unbound(found, functools.partial(find_in_class, cls, name, base))
        if name in vars(base):
            return vars(base)[name]
    return UNBOUND


def has_users_methods(value: Any) -> bool:
    cls = type(value)
    return is_transparent(cls) or (isinstance(value, tuple | enum.Enum) and is_users_class(cls))


def special(value: Any, name: str) -> Any:
    """The user's own special method for the value, such as `__len__` for "len", or None."""
    if not has_users_methods(value):
        return None
    found = find_in_class(type(value), f"__{name}__")
    return found if is_traced(found) else None
