"""The attributes that an instance itself holds, in its dictionary or its slots."""

import types
from typing import Any, NoReturn

from autograph.trace.control.branches import if_unbound
from autograph.trace.core.context import fail, trace
from autograph.trace.core.emit import natively
from autograph.trace.core.guards import Meaning
from autograph.trace.core.kinds import fields_of, slot_names
from autograph.trace.core.values import UNBOUND, is_plain
from autograph.trace.objects import outside, state
from autograph.trace.objects.heap import before_change, birth_of
from autograph.trace.objects.host import host_call
from autograph.trace.python.classes import class_of
from autograph.wrappers import Inlined


def dictionary_of(instance: Any) -> Any:
    """`vars(instance)`."""
    source = outside.source_of(instance)
    if source is None:
        return host_call(vars, (instance,))
    if isinstance(instance, types.ModuleType):
        return outside.register_fixed(vars(instance), source.path)
    expression = f"{source.variable}.__dict__"
    fields = trace().guards.fetch(expression, source.path, Meaning("fields", source))
    return outside.register(vars(instance), fields)


def _is_in_dictionary(instance: Any, name: str) -> bool:
    cls: type = type(instance)
    return bool(cls.__dictoffset__) and name not in slot_names(cls)


def _place(instance: Any, name: str) -> outside.Place | None:
    source, cls = outside.source_of(instance), type(instance)
    assert source is not None
    path = f"{source.path}.{name}"
    if _is_in_dictionary(instance, name):
        return outside.place(dictionary_of(instance), name, path)
    return outside.place(instance, name, path) if hasattr(cls, name) else None


def is_function_attribute(holder: Any, name: str) -> bool:
    """Whether this is data that the user hung on an outside function, as in `step.calls`."""
    if not isinstance(holder, types.FunctionType | Inlined) or hasattr(holder, "__self__"):
        return False
    builtin = hasattr(type(holder), name) or name == "python_function"
    return outside.source_of(holder) is not None and not builtin


def load(instance: Any, name: str) -> Any:
    """What the instance holds under the name. It may be `UNBOUND`."""
    if birth_of(instance):
        return fields_of(instance).get(name, UNBOUND)
    if outside.source_of(instance) is None:
        value = getattr(instance, "__dict__", {}).get(name, UNBOUND)  # Of a member of an enum.
        return value if is_plain(value) else outside.adopt_fixed(value, name)
    place = _place(instance, name)
    if place is None:
        return UNBOUND
    is_method = callable(getattr(type(instance), name, None))
    if is_method and state.is_volatile(place.holder) and name not in place.holder:
        return UNBOUND  # Its methods stay traceable, though its data is volatile.
    return state.read(place)


def store(instance: Any, name: str, value: Any) -> None:
    """Set what the instance holds under the name, or with `UNBOUND`, delete it."""
    if value is UNBOUND:
        if_unbound(load(instance, name), lambda: fail_missing(instance, name))
    if not birth_of(instance):
        state.write(_place(instance, name) or fail_missing(instance, name), value)
        return
    before_change(instance)
    if value is UNBOUND:
        natively(object.__delattr__, instance, name)
    elif _is_in_dictionary(instance, name):
        vars(instance)[name] = value
    else:
        natively(object.__setattr__, instance, name, value)


def fail_missing(holder: Any, name: str) -> NoReturn:
    if isinstance(holder, type | types.ModuleType):
        natively(getattr, holder, name)
    cls = class_of(holder) or object
    owner = f"numpy.{cls.__name__}" if cls.__module__ == "numpy" else cls.__name__
    fail(AttributeError(f"'{owner}' object has no attribute '{name}'"))
