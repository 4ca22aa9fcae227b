"""Python's attribute protocol, on the values of a trace."""

import dataclasses
import enum
import functools
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograph.trace import mappings, numpy, outside, state
from autograph.trace.branches import distribute, if_unbound
from autograph.trace.characters import Character
from autograph.trace.context import fail, invoke, refuse, trace
from autograph.trace.emit import natively
from autograph.trace.export import is_local_class
from autograph.trace.guards import Meaning
from autograph.trace.heap import before_change, birth_of, raise_for_real
from autograph.trace.host import host_call
from autograph.trace.kinds import fields_of, is_transparent, is_users_class, slot_names
from autograph.trace.numeric import apply_rule
from autograph.trace.sequences import reach_of
from autograph.trace.values import (
    UNBOUND,
    BoundMethod,
    LocalIterator,
    StagedList,
    StagedRange,
    Symbolic,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.wrappers import Inlined, Traceable

_TRUSTED_MODULES = ("numpy", "math", "cmath", "operator", "itertools")
"""Nobody rebinds their names, and guarding each would slow every call."""
_METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


@dataclass(eq=False, repr=False)
class Super(Symbolic):
    cls: type
    instance: Any

    def recipe(self) -> tuple[Any, ...]:
        return super, self.cls, self.instance


def class_of(value: Any) -> type | None:
    """`type(value)`, or None if only the run can know it."""
    if is_tensor(value):
        return value.tensor.python_type  # type: ignore[no-any-return]
    if is_opaque(value):
        return value.type.cls  # type: ignore[no-any-return]
    if isinstance(value, LocalIterator):
        return value.cls
    if isinstance(value, mappings.View):
        return type(getattr({}, value.name)())
    if isinstance(value, functools.partial) and value.func is outside.apply:
        return None
    if not isinstance(value, Symbolic):
        return type(value)
    return {Character: str, StagedList: list, StagedRange: range, Super: super}.get(type(value))


def bound(function: Any, instance: Any) -> Any:
    return functools.partial(outside.apply, function, instance)


def find_in_class(cls: type, name: str, after: type | None = None) -> Any:
    """What the class holds under a name, not yet bound. It may be `UNBOUND`."""
    bases = cls.__mro__
    for index, base in enumerate(bases):
        if after is not None and index <= bases.index(after):
            continue
        if not is_users_class(base) or is_local_class(base):
            if name in vars(base):
                return vars(base)[name]
            continue
        outside.register_fixed(base, base.__name__)
        found = state.read(outside.place(base, name, f"{base.__name__}.{name}"))
        return if_unbound(found, functools.partial(find_in_class, cls, name, base))
    return UNBOUND


def _function_in(descriptor: Any, attribute: str, name: str) -> Any:
    function = getattr(descriptor, attribute)
    return outside.adopt(function, trace().guards.fetch(trace().guards.bind(function), name))


def _bind(found: Any, instance: Any, cls: type, name: str) -> Any:
    """`found.__get__(instance, cls)`, with `UNBOUND` for no instance."""
    if isinstance(found, staticmethod):
        return _function_in(found, "__func__", name)
    if isinstance(found, classmethod):
        return bound(_function_in(found, "__func__", name), cls)
    if is_transparent(type(found)) and hasattr(type(found), "__get__"):
        return invoke(get(found, "__get__"), None if instance is UNBOUND else instance, cls)
    if isinstance(found, Symbolic) or not hasattr(type(found), "__get__"):
        return found
    if instance is UNBOUND:
        return found if isinstance(found, Inlined) else natively(found.__get__, None, cls)
    if isinstance(found, (*_METHODS, Inlined, Traceable)):
        return bound(found, instance)
    if isinstance(found, property):
        return invoke(_function_in(found, "fget", name), instance)
    if isinstance(found, functools.cached_property):
        value = invoke(_function_in(found, "func", name), instance)
        store(instance, name, value)
        return value
    if isinstance(instance, tuple | enum.Enum) or name == "__class__":
        return natively(found.__get__, instance, cls)
    return _attribute_dict(instance) if name == "__dict__" else host_call(getattr, (instance, name))


def _attribute_dict(instance: Any) -> Any:
    source = outside.source_of(instance)
    if source is None:
        return host_call(vars, (instance,))
    if isinstance(instance, types.ModuleType):
        return outside.register_fixed(vars(instance), source.path)
    fields = Meaning("fields", source)
    return outside.register(
        vars(instance), trace().guards.fetch(f"{source.variable}.__dict__", source.path, fields)
    )


def _own_place(instance: Any, name: str) -> outside.Place | None:
    source = outside.source_of(instance)
    assert source is not None
    if type(instance) is not types.SimpleNamespace and name in slot_names(type(instance)):
        return outside.place(instance, name, f"{source.path}.{name}")
    if not type(instance).__dictoffset__:
        return None
    return outside.place(_attribute_dict(instance), name, f"{source.path}.{name}")


def _own(instance: Any, name: str) -> Any:
    if outside.source_of(instance) is None:
        return (
            fields_of(instance).get(name, UNBOUND)
            if birth_of(instance)
            else getattr(instance, "__dict__", {}).get(name, UNBOUND)
        )
    place = _own_place(instance, name)
    if place is None:
        return UNBOUND
    if (
        state.is_volatile(place.holder)
        and name not in place.holder
        and hasattr(type(instance), name)
    ):
        return UNBOUND  # A method stays a method, though the instance's data is volatile.
    return state.read(place)


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__set__") and type(found) is not types.MemberDescriptorType


def _of_instance(instance: Any, name: str) -> Any:
    cls = type(instance)

    def resolve(found: Any) -> Any:
        if _is_data_descriptor(found):
            return _bind(found, instance, cls, name)
        inherited = found is not UNBOUND and type(found) is not types.MemberDescriptorType
        return if_unbound(
            _own(instance, name), lambda: _bind(found, instance, cls, name) if inherited else hook()
        )

    def hook() -> Any:
        method = find_in_class(cls, "__getattr__")
        return UNBOUND if method is UNBOUND else invoke(method, instance, name)

    return distribute(resolve, find_in_class(cls, name))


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


def _of_opaque(holder: Any, name: str) -> Any:
    cls = holder.type.cls
    if numpy.has_method(holder, name) or isinstance(
        getattr(cls, name, None) if cls else None, _METHODS
    ):
        return BoundMethod(holder, name)
    return state.or_unbound(host_call(getattr, (holder, name, UNBOUND), reach=reach_of(cls)))


def _is_function_attribute(holder: Any, name: str) -> bool:
    """Whether this is data that the user hung on an outside function, as in `step.calls`."""
    is_function = isinstance(holder, types.FunctionType | Inlined) and not hasattr(
        holder, "__self__"
    )
    builtin = hasattr(type(holder), name) or name == "python_function"
    return is_function and outside.source_of(holder) is not None and not builtin


def look_up(holder: Any, name: str) -> Any:
    """`getattr(holder, name, UNBOUND)`."""
    cls = class_of(holder)
    if is_opaque(holder):
        return _of_opaque(holder, name)
    if isinstance(holder, BaseException) and not (name == "args" and is_plain(holder.args)):
        raise_for_real(holder)
    if isinstance(holder, Super):
        owner = holder.instance if isinstance(holder.instance, type) else type(holder.instance)
        instance = UNBOUND if holder.instance is owner else holder.instance
        return _bind(find_in_class(owner, name, holder.cls), instance, owner, name)
    if isinstance(holder, types.ModuleType):
        return _of_module(holder, name)
    if isinstance(holder, type):
        if (
            not is_users_class(holder)
            or name.startswith("__")
            and not callable(getattr(holder, name, None))
        ):
            return getattr(holder, name, UNBOUND)
        found = find_in_class(holder, name)
        found = distribute(lambda entry: _bind(entry, UNBOUND, holder, name), found)
        return if_unbound(found, lambda: getattr(holder, name, UNBOUND))
    if is_transparent(type(holder)) or (
        isinstance(holder, tuple | enum.Enum) and is_users_class(type(holder))
    ):
        return _of_instance(holder, name)
    if _is_function_attribute(holder, name):
        return _own(holder, name)
    if isinstance(holder, Inlined) and name == "python_function":
        return outside.undecorated(holder)
    return _of_builtin(holder, cls, name)


def _of_builtin(holder: Any, cls: type | None, name: str) -> Any:
    if name == "__class__" and cls is not None:
        return cls
    if isinstance(holder, StagedRange) and name in ("start", "stop", "step"):
        return getattr(holder, name)
    has_contents = isinstance(holder, Symbolic | str | tuple | list | dict | set | np.generic)
    if not has_contents:
        value = getattr(holder, name, UNBOUND)
        known = (
            value is UNBOUND or is_plain(value) or callable(value) or isinstance(value, Symbolic)
        )
        return value if known else host_call(getattr, (holder, name))
    if cls is not None and not hasattr(cls, name):
        return UNBOUND
    if (is_tensor(holder) and numpy.has_method(holder, name)) or isinstance(
        getattr(cls, name, None), _METHODS
    ):
        return BoundMethod(holder, name)
    if not isinstance(holder, Symbolic):
        value = getattr(holder, name)
        return host_call(getattr, (holder, name)) if isinstance(value, np.ndarray) else value
    return apply_rule(numpy.attribute, (holder, name), lambda: host_call(getattr, (holder, name)))


def get(holder: Any, name: str) -> Any:
    def one(option: Any) -> Any:
        return if_unbound(look_up(option, name), lambda: _missing(option, name))

    return distribute(one, holder)


def _missing(holder: Any, name: str) -> Any:
    if is_opaque(holder):
        return host_call(getattr, (holder, name), reach=reach_of(holder.type.cls))
    if isinstance(holder, type | types.ModuleType):
        natively(getattr, holder, name)
    cls = class_of(holder) or object
    owner = f"numpy.{cls.__name__}" if cls.__module__ == "numpy" else cls.__name__
    fail(AttributeError(f"'{owner}' object has no attribute '{name}'"))


def put(holder: Any, name: str, value: Any) -> None:
    """`setattr(holder, name, value)`, or with `UNBOUND`, `delattr`."""
    distribute(lambda option: _put(option, name, value), holder)


def _put(holder: Any, name: str, value: Any) -> None:
    args = (holder, name) if value is UNBOUND else (holder, name, value)
    function = delattr if value is UNBOUND else setattr
    if is_tensor(holder) and value is not UNBOUND:
        apply_rule(numpy.set_attribute, args, lambda: _refuse_array_attribute(name))
    elif is_transparent(type(holder)):
        cls = type(holder)
        if dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen:  # type: ignore[attr-defined]
            action = "delete" if value is UNBOUND else "assign to"
            fail(dataclasses.FrozenInstanceError(f"cannot {action} field {name!r}"))
        hook = find_in_class(cls, f"__{function.__name__}__")
        if isinstance(hook, types.FunctionType):
            invoke(hook, *args)
        else:
            put_generic(holder, name, value)
    elif isinstance(holder, type) and is_users_class(holder) and not is_local_class(holder):
        outside.register_fixed(holder, holder.__name__)
        state.write(outside.place(holder, name, f"{holder.__name__}.{name}"), value)
    elif isinstance(holder, types.ModuleType):
        outside.register_fixed(holder, holder.__name__)
        store(holder, name, value)
    elif _is_function_attribute(holder, name):
        store(holder, name, value)
    elif is_opaque(holder):
        host_call(function, args)
    elif isinstance(holder, BaseException):
        raise_for_real(holder)
    elif isinstance(holder, type | types.FunctionType | Inlined | Symbolic):
        refuse(
            f"setting `{name}` on this object cannot be staged.",
            "Keep the value in a variable or a dict.",
        )
    else:
        natively(function, *args)  # A builtin value, which has no attributes to set.


def _refuse_array_attribute(name: str) -> None:
    refuse(f"setting an array's `{name}` cannot be staged.", "Make a new array or view instead.")


def put_generic(instance: Any, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    found = find_in_class(type(instance), name)
    if isinstance(found, property):
        accessor = "fdel" if value is UNBOUND else "fset"
        if getattr(found, accessor) is None:
            fail(
                AttributeError(
                    f"property '{name}' of '{type(instance).__name__}' object has no setter"
                )
            )
        invoke(
            _function_in(found, accessor, name), instance, *([] if value is UNBOUND else [value])
        )
    elif not isinstance(found, Symbolic) and _is_data_descriptor(found):
        invoke(
            get(found, "__delete__" if value is UNBOUND else "__set__"),
            instance,
            *([] if value is UNBOUND else [value]),
        )
    else:
        store(instance, name, value)


def store(instance: Any, name: str, value: Any) -> None:
    """Set or delete what the instance itself holds."""
    if value is UNBOUND:
        if_unbound(_own(instance, name), lambda: _missing(instance, name))
    if birth_of(instance):
        before_change(instance)
        if value is UNBOUND:
            natively(object.__delattr__, instance, name)
        elif type(instance).__dictoffset__ and name not in slot_names(type(instance)):
            vars(instance)[name] = value
        else:
            natively(object.__setattr__, instance, name, value)
        return
    place = _own_place(instance, name)
    if place is None:
        _missing(instance, name)
    assert place is not None
    state.write(place, value)
