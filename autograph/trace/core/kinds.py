"""Sorts the program's functions and classes into those we look inside and those we only call."""

import sys
import types
from collections.abc import Mapping
from typing import Any

from autograph.convert import code_role, is_library
from autograph.trace.core import prelude
from autograph.trace.core.context import trace
from autograph.wrappers import Inlined, Wrapper

_TRANSPARENT_BASES = ("abc", "typing", "collections.abc")
_INSTALLED = ("site-packages", "dist-packages")


def is_local_function(value: Any) -> bool:
    """Whether the traced code itself defined this function."""
    return type(value) is types.FunctionType and code_role(value.__code__) is not None


def is_traced(function: Any) -> bool:
    """Whether a function found in a class is one that the user wrote, decorated or not."""
    return isinstance(function, types.FunctionType | Inlined | Wrapper)


def is_generated(function: Any) -> bool:
    """Whether this is a method that `dataclass` or `namedtuple` wrote, which has no source."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_filename != "<string>":
        return False
    return "__create_fn__" in code.co_qualname or function.__name__ == "__new__"


def is_users_function(value: Any) -> bool:
    if type(value) is not types.FunctionType:
        return False
    if value.__globals__ is vars(prelude):
        return value not in (prelude.needs_real_object, prelude.spread)
    filename, module = value.__code__.co_filename, value.__globals__.get("__name__")
    return not is_library(value) and not _is_other_package(filename, module)


def is_users_class(cls: type) -> bool:
    if issubclass(cls, prelude.StandIn):
        return True
    filename = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return not is_library(cls) and not _is_other_package(filename, cls.__module__)


def _is_other_package(filename: str, module: str | None) -> bool:
    """An installed package is a library, unless the decorated function is part of it."""
    if not any(folder in filename for folder in _INSTALLED):
        return False
    own = getattr(trace().function, "__module__", None) or ""
    return (module or "").partition(".")[0] != own.partition(".")[0]


def is_transparent(cls: type) -> bool:
    """Whether all there is to an instance is attributes, reached in the ordinary way."""
    if cls is types.SimpleNamespace:
        return True
    own = [base for base in cls.__mro__[:-1] if base.__module__ not in _TRANSPARENT_BASES]
    return (
        bool(own)
        and all(map(is_users_class, own))
        and not any("__getattribute__" in vars(base) or "__del__" in vars(base) for base in own)
    )


def slot_names(cls: type) -> tuple[str, ...]:
    return tuple(
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType and name != "__dict__"
    )


def fields_of(instance: Any) -> dict[str, Any]:
    """The attributes that a transparent instance itself holds."""
    found = dict(vars(instance)) if type(instance).__dictoffset__ else {}
    for name in slot_names(type(instance)):
        try:
            found[name] = object.__getattribute__(instance, name)
        except AttributeError:
            continue
    return found


def set_fields(instance: Any, fields: Mapping[str, Any]) -> Any:
    slots = slot_names(type(instance))
    for name in fields_of(instance).keys() - fields.keys():
        object.__delattr__(instance, name)
    for name, value in fields.items():
        if name in slots:
            object.__setattr__(instance, name, value)
        else:
            vars(instance)[name] = value
    return instance


def make_instance(cls: type, fields: Mapping[str, Any]) -> Any:
    return set_fields(cls() if cls is types.SimpleNamespace else object.__new__(cls), fields)
