"""Calls of classes. `NotImplemented` stands for an object that Python must make on every run."""

import dataclasses
import enum
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any

from autograph.trace.core.context import fail, invoke, site, trace
from autograph.trace.core.emit import natively
from autograph.trace.core.kinds import is_generated, is_transparent, is_users_class, make_instance
from autograph.trace.core.values import is_plain
from autograph.trace.objects import outside
from autograph.trace.objects.host import host_call, mark_reachable
from autograph.trace.python import attributes
from autograph.trace.python.classes import find_in_class
from autograph_runtime.ops import Reach


def construct(cls: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if issubclass(cls, tuple) and is_generated(cls.__new__):
        defaults = {
            name: outside.adopt_fixed(default, name)
            for name, default in cls._field_defaults.items()  # type: ignore[attr-defined]
            if name not in kwargs and cls._fields.index(name) >= len(args)  # type: ignore[attr-defined]
        }
        return natively(cls, *args, **kwargs, **defaults)
    if issubclass(cls, enum.Enum) and len(args) == 1 and is_plain(args[0]):
        return natively(cls, *args, **kwargs)
    if issubclass(cls, BaseException):
        return _exception(cls, args, kwargs)
    if site() in trace().decisions.hosted or not is_transparent(cls):
        return NotImplemented
    if cls is types.SimpleNamespace:
        return NotImplemented if args else _born(cls, kwargs)
    if type(cls).__call__ is not type.__call__ or cls.__new__ is not object.__new__:
        return NotImplemented
    instance, initializer = _born(cls, {}), find_in_class(cls, "__init__")
    if initializer is not object.__init__:
        invoke(attributes.get(instance, "__init__"), *args, **kwargs)
    elif args or kwargs:
        fail(TypeError(f"{cls.__name__}() takes no arguments"))
    return instance


def _born(cls: type, fields: Mapping[str, Any]) -> Any:
    instance = natively(make_instance, cls, fields)
    trace().journal.record_birth(instance, frozenset([site()]))
    return instance


def _exception(cls: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    users_names = {name for base in cls.__mro__ if is_users_class(base) for name in vars(base)}
    if users_names & {"__init__", "__new__"}:
        return NotImplemented
    if kwargs or not is_plain(tuple(args)) or site() in trace().decisions.hosted:
        mark_reachable(args)
        return host_call(cls, args, kwargs, reach=Reach.RESULT)
    error = natively(cls, *args)
    trace().exception_sites[id(error)] = site()
    return error


def initialize_dataclass(initializer: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Do what a generated `__init__`, which has no source, would do."""
    instance, signature = args[0], inspect.signature(initializer)
    owner: Any = next(c for c in type(instance).__mro__ if vars(c).get("__init__") is initializer)
    given = natively(signature.bind, *args, **kwargs).arguments
    stored, passed_on = {field.name for field in dataclasses.fields(owner)}, []
    for name, field in owner.__dataclass_fields__.items():
        if name in given:
            value = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            value = invoke(outside.adopt_fixed(field.default_factory, name))
        elif field.default is not dataclasses.MISSING and name in {*signature.parameters, *stored}:
            value = outside.adopt_fixed(field.default, name)
        else:
            continue
        if name in stored:
            attributes.put_generic(instance, name, value)
        else:
            passed_on.append(value)
    if hasattr(owner, "__post_init__"):
        invoke(attributes.get(instance, "__post_init__"), *passed_on)
