"""Python's attribute protocol, on the values of a trace."""

import dataclasses
import enum
import functools
import types
from typing import Any

import numpy as np

from autograph.trace import numpy
from autograph.trace.control.branches import distribute, if_unbound
from autograph.trace.core.context import fail, invoke, refuse
from autograph.trace.core.emit import natively
from autograph.trace.core.kinds import is_traced, is_transparent, is_users_class
from autograph.trace.core.values import (
    UNBOUND,
    BoundMethod,
    Partial,
    StagedRange,
    Super,
    Symbolic,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.trace.objects import outside, state
from autograph.trace.objects.heap import raise_for_real
from autograph.trace.objects.host import host_call, host_operator, reach_of
from autograph.trace.python import instances
from autograph.trace.python.classes import (
    can_change,
    class_of,
    class_place,
    find_in_class,
    has_users_methods,
)
from autograph.trace.python.numeric import apply_rule
from autograph.wrappers import Inlined, Wrapper

_TRUSTED_MODULES = ("numpy", "math", "cmath", "operator", "itertools")
"""Nobody rebinds their names, and guarding each would slow every call."""
_METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


def get(holder: Any, name: str) -> Any:
    def missing(option: Any) -> Any:
        if not is_opaque(option):
            instances.fail_missing(option, name)
        return host_call(getattr, (option, name), reach=reach_of(class_of(option)))

    return distribute(lambda each: if_unbound(look_up(each, name), lambda: missing(each)), holder)


def look_up(holder: Any, name: str) -> Any:
    """`getattr(holder, name, UNBOUND)`."""
    if is_opaque(holder):
        return _of_opaque(holder, name)
    if isinstance(holder, types.ModuleType):
        return _of_module(holder, name)
    if isinstance(holder, type):
        return _of_class(holder, name)
    if has_users_methods(holder):
        return distribute(
            lambda found: _of_instance(holder, name, found), find_in_class(type(holder), name)
        )
    if isinstance(holder, Super):
        instance = UNBOUND if isinstance(holder.instance, type) else holder.instance
        owner = holder.instance if instance is UNBOUND else type(instance)
        return _bind(find_in_class(owner, name, after=holder.cls), instance, owner, name)
    if isinstance(holder, BaseException) and not (name == "args" and is_plain(holder.args)):
        raise_for_real(holder)
    if instances.is_function_attribute(holder, name):
        return instances.load(holder, name)
    if isinstance(holder, Inlined) and name == "python_function":
        return outside.undecorated(holder)
    return _of_builtin(holder, name)


def _has_method(holder: Any, name: str) -> bool:
    cls = class_of(holder)
    if (is_tensor(holder) or is_opaque(holder)) and numpy.has_method(holder, name):
        return True
    return cls is not None and isinstance(getattr(cls, name, None), _METHODS)


def _of_opaque(holder: Any, name: str) -> Any:
    if _has_method(holder, name):
        return BoundMethod(holder, name)
    reach = reach_of(class_of(holder))
    return state.or_unbound(host_call(getattr, (holder, name, UNBOUND), reach=reach))


def _of_module(module: types.ModuleType, name: str) -> Any:
    trusted = module.__name__.partition(".")[0] in _TRUSTED_MODULES
    if trusted or name not in vars(module):
        value = getattr(module, name, UNBOUND)  # This may import a submodule.
        if trusted and (is_plain(value) or callable(value) or isinstance(value, types.ModuleType)):
            return value
        if name not in vars(module) and value is not UNBOUND:
            return host_call(getattr, (module, name))
    holder = outside.register_fixed(vars(module), module.__name__)
    return state.read(outside.place(holder, name, f"{module.__name__}.{name}"))


def _of_class(cls: type, name: str) -> Any:
    def from_python() -> Any:
        return getattr(cls, name, UNBOUND)

    if not is_users_class(cls) or (name.startswith("__") and not callable(from_python())):
        return from_python()
    found = distribute(lambda entry: _bind(entry, UNBOUND, cls, name), find_in_class(cls, name))
    return if_unbound(found, from_python)


def _is_data_descriptor(found: Any) -> bool:
    """A slot does not count: `instances` reads and writes those."""
    return hasattr(type(found), "__set__") and type(found) is not types.MemberDescriptorType


def _of_instance(instance: Any, name: str, in_class: Any) -> Any:
    cls = type(instance)
    if _is_data_descriptor(in_class):
        return _bind(in_class, instance, cls, name)

    def inherited() -> Any:
        if in_class is not UNBOUND and type(in_class) is not types.MemberDescriptorType:
            return _bind(in_class, instance, cls, name)
        hook = find_in_class(cls, "__getattr__")
        return UNBOUND if hook is UNBOUND else invoke(hook, instance, name)

    return if_unbound(instances.load(instance, name), inherited)


def _bind(found: Any, instance: Any, cls: type, name: str) -> Any:
    """`found.__get__(instance, cls)`, with `UNBOUND` for no instance."""
    if isinstance(found, Symbolic) or not hasattr(type(found), "__get__"):
        return found
    if isinstance(found, staticmethod | classmethod):
        function = outside.adopt_fixed(found.__func__, name)
        return Partial.method(function, cls) if isinstance(found, classmethod) else function
    if is_transparent(type(found)):
        return invoke(get(found, "__get__"), None if instance is UNBOUND else instance, cls)
    if instance is UNBOUND:
        return natively(found.__get__, None, cls)
    if isinstance(found, (*_METHODS, Inlined, Wrapper)):
        return Partial.method(found, instance)
    if isinstance(found, property):
        return invoke(outside.adopt_fixed(found.fget, name), instance)
    if isinstance(found, functools.cached_property):
        value = invoke(outside.adopt_fixed(found.func, name), instance)
        instances.store(instance, name, value)
        return value
    if isinstance(instance, tuple | enum.Enum) or name == "__class__":
        value = natively(found.__get__, instance, cls)
        return outside.adopt_fixed(value, name) if isinstance(instance, enum.Enum) else value
    if name == "__dict__":
        return instances.dictionary_of(instance)
    return host_call(getattr, (instance, name))


def _of_builtin(holder: Any, name: str) -> Any:
    def by_python() -> Any:
        return host_call(getattr, (holder, name))

    cls = class_of(holder)
    if name == "__class__" and cls is not None:
        return cls
    if isinstance(holder, StagedRange) and name in ("start", "stop", "step"):
        return getattr(holder, name)
    if isinstance(holder, Partial | BoundMethod):
        return by_python()
    takes_staged_arguments = isinstance(
        holder, Symbolic | str | tuple | list | dict | set | np.generic
    )
    if takes_staged_arguments and _has_method(holder, name):
        return BoundMethod(holder, name)
    if isinstance(holder, Symbolic):
        absent = cls is not None and not hasattr(cls, name)
        return UNBOUND if absent else apply_rule(numpy.attribute, (holder, name), by_python)
    value = getattr(holder, name, UNBOUND)
    is_field = isinstance(holder, tuple | slice)
    return value if is_field or is_plain(value) or callable(value) else by_python()


def put(holder: Any, name: str, value: Any) -> None:
    """`setattr(holder, name, value)`, or with `UNBOUND`, `delattr`."""
    distribute(lambda option: _put(option, name, value), holder)


def _given(value: Any) -> tuple[Any, ...]:
    return () if value is UNBOUND else (value,)


def _put(holder: Any, name: str, value: Any) -> None:
    def cannot() -> None:
        refuse(f"setting `{name}` on this object cannot be staged.", "Make a new object instead.")

    function, args = delattr if value is UNBOUND else setattr, (holder, name, *_given(value))
    if is_tensor(holder) and value is not UNBOUND:
        apply_rule(numpy.set_attribute, args, cannot)
    elif is_transparent(type(holder)):
        _put_on_instance(holder, name, value)
    elif isinstance(holder, type) and can_change(holder):
        state.write(class_place(holder, name), value)
    elif isinstance(holder, types.ModuleType):
        instances.store(outside.register_fixed(holder, holder.__name__), name, value)
    elif instances.is_function_attribute(holder, name):
        instances.store(holder, name, value)
    elif is_opaque(holder):
        host_operator(function, None, *args)
    elif isinstance(holder, BaseException):
        raise_for_real(holder)
    elif hasattr(holder, "__dict__") or isinstance(holder, Symbolic):
        cannot()
    else:
        natively(function, *args)  # It has no attributes to set, and Python says so.


def _put_on_instance(instance: Any, name: str, value: Any) -> None:
    cls, deletes = type(instance), value is UNBOUND
    if dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        action = "delete" if deletes else "assign to"
        fail(dataclasses.FrozenInstanceError(f"cannot {action} field {name!r}"))
    hook = find_in_class(cls, "__delattr__" if deletes else "__setattr__")
    if is_traced(hook):
        invoke(hook, instance, name, *_given(value))
    else:
        put_generic(instance, name, value)


def put_generic(instance: Any, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    found, deletes = find_in_class(type(instance), name), value is UNBOUND
    if isinstance(found, property):
        accessor = found.fdel if deletes else found.fset
        if accessor is None:
            natively(found.__delete__ if deletes else found.__set__, instance, *_given(value))
        invoke(outside.adopt_fixed(accessor, name), instance, *_given(value))
    elif _is_data_descriptor(found):
        invoke(get(found, "__delete__" if deletes else "__set__"), instance, *_given(value))
    else:
        instances.store(instance, name, value)
