"""Models of the builtins and library helpers that are not about iteration."""

import copy
import dataclasses
import functools
import operator
import random
import time
import types
import typing
from typing import Any

import numpy as np

from autograph.trace.control import exceptions
from autograph.trace.control.branches import branch, distribute, if_unbound
from autograph.trace.core import prelude
from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import invoke, refuse
from autograph.trace.core.emit import natively
from autograph.trace.core.kinds import is_transparent
from autograph.trace.core.registry import models
from autograph.trace.core.values import (
    UNBOUND,
    Partial,
    Staged,
    Super,
    Symbolic,
    is_array,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.trace.objects import outside
from autograph.trace.objects.characters import Character
from autograph.trace.objects.heap import assign, variable
from autograph.trace.objects.host import TEXT, host_call, host_query
from autograph.trace.python import attributes, containers, operations, sequences, subscripts
from autograph.trace.python.classes import class_of, has_users_methods, special
from autograph.trace.python.operations import operate
from autograph_runtime.graph.types import BOOL, COMPLEX, FLOAT, INT, ObjectType, Type
from autograph_runtime.ops import Reach

_OPERATORS = (
    "add sub mul truediv floordiv mod pow matmul lshift rshift and_ or_ xor neg pos invert"
    " iadd isub imul itruediv lt le eq ne ge gt is_ is_not"
)
for _name in _OPERATORS.split():
    models(getattr(operator, _name))(functools.partial(operate, _name))
models(operator.not_)(operations.negation)
models(operator.getitem)(subscripts.get_item)
models(operator.setitem, takes_choices=True)(subscripts.set_item)
models(operator.delitem)(subscripts.delete_item)
models(operator.contains)(containers.contains)
models(len)(subscripts.length)
models(slice, takes_choices=True)(lambda *parts: natively(slice, *parts))
models(typing.cast, takes_choices=True)(lambda _, value: value)
models(np.errstate)(lambda **modes: exceptions.error_settings(**concrete(modes, "these modes")))


@models(bool, operator.truth)
def _bool(value: Any = False) -> Any:
    return operations.truth(value)


def _conversion(function: Any, result: Type | None, value: Any = UNBOUND, *more: Any) -> Any:
    """`int(x)` and its kin, where `x` is not a number. Numbers go to the NumPy rules."""
    if value is UNBOUND:
        return NotImplemented
    if method := special(value, function.__name__):
        return invoke(method, value, *more)
    if function is operator.index and is_tensor(value):
        return sequences.as_index(value)
    if function is int and isinstance(value, Character) and not more:
        digit = operate("sub", value.code, ord("0"))
        is_digit = operate("and_", operate("ge", digit, 0), operate("le", digit, 9))
        return branch(is_digit, lambda: digit, lambda: host_query(int, value, result=INT))
    if result is not None and not is_tensor(value) and not is_plain((value, *more)):
        return (
            NotImplemented
            if any(map(is_tensor, more))
            else host_query(function, value, *more, result=result)
        )
    return NotImplemented


_CONVERSIONS = {
    int: INT,
    float: FLOAT,
    complex: COMPLEX,
    operator.index: INT,
    abs: None,
    round: None,
}
for _function, _result in _CONVERSIONS.items():
    models(_function)(
        lambda *args, _f=_function, _r=_result, **named: (
            NotImplemented if named else _conversion(_f, _r, *args)
        )
    )


@models(pow)
def _pow(*args: Any, **named: Any) -> Any:
    if named or len(args) != 3 or is_plain(args) or not all(map(_is_native_int, args)):
        return NotImplemented
    _, exponent, modulus = args
    return branch(
        operate("and_", operate("ge", exponent, 0), operate("gt", modulus, 0)),
        lambda: invoke(prelude.power_modulo, *args),
        lambda: host_query(pow, *args, result=INT),
    )


def _is_native_int(value: Any) -> bool:
    if isinstance(value, Staged):
        return value.type == INT
    return type(value) is int and abs(value) < 2**63


def text(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A function that makes a string and changes nothing."""
    if is_plain((*args, *kwargs.values())) and not any(map(has_users_methods, args)):
        return natively(function, *args, **kwargs)
    return host_call(function, args, kwargs, reach=Reach.RESULT, keeps=False, result=TEXT)


for _function in (str, repr, ascii, format, bin, hex, oct, chr, np.array2string):
    models(_function, takes_choices=True)(functools.partial(text, _function))


@models(print, takes_choices=True)
def _print(*args: Any, **options: Any) -> None:
    host_call(print, args, options, reach=Reach.OUTPUT, keeps=False)


for _function in (time.time, time.perf_counter, time.monotonic, time.process_time):
    models(_function)(functools.partial(host_call, _function, (), reach=Reach.OUTPUT, result=FLOAT))


def _new_generator(function: Any, cls: type, *args: Any, **kwargs: Any) -> Any:
    return host_call(
        function, args, kwargs, reach=Reach.OUTPUT, keeps=False, result=ObjectType(cls)
    )


models(np.random.default_rng)(
    functools.partial(_new_generator, np.random.default_rng, np.random.Generator)
)
for _class in (np.random.Generator, np.random.RandomState, random.Random):
    models(_class)(functools.partial(_new_generator, _class, _class))


@models(np.fromfunction)
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **options: Any) -> Any:
    if not isinstance(shape, tuple) or "like" in options:
        return NotImplemented
    grids = invoke(np.indices, shape, dtype)
    coordinates = [invoke(operator.getitem, grids, axis) for axis in range(len(shape))]
    return invoke(function, *coordinates, **options)


@models(ord)
def _ord(character: Any) -> Any:
    if isinstance(character, Character):
        return character.code
    return NotImplemented if is_plain(character) else host_query(ord, character, result=INT)


@models(type)
def _type(value: Any, *more: Any) -> Any:
    return NotImplemented if more else class_of(value) or host_query(type, value)


@models(isinstance)
def _isinstance(value: Any, classes: Any) -> Any:
    cls = class_of(value)
    if cls is None or isinstance(classes, Symbolic):
        return host_query(isinstance, value, classes, result=BOOL)
    if cls is not type(value):
        return natively(issubclass, cls, classes)
    return natively(isinstance, value, classes)


@models(callable)
def _callable(value: Any) -> Any:
    cls = class_of(value)
    if cls is None:
        return host_query(callable, value, result=BOOL)
    return any("__call__" in vars(base) for base in cls.__mro__)


def _name_of(name: Any) -> str:
    known: str = concrete(name, "the attribute's name")
    natively(hasattr, None, known)
    return known


def _guarded_look_up(holder: Any, name: Any) -> Any:
    """As `hasattr` does, take an `AttributeError` from a property or `__getattr__` as absence."""
    if not is_transparent(type(holder)):
        return attributes.look_up(holder, _name_of(name))
    found = variable("attribute", UNBOUND)
    exceptions.ignore(
        AttributeError, lambda: assign(found, attributes.look_up(holder, _name_of(name)))
    )
    return found.get()


@models(getattr)
def _getattr(holder: Any, name: Any, default: Any = UNBOUND) -> Any:
    if default is UNBOUND:
        return attributes.get(holder, _name_of(name))
    return if_unbound(_guarded_look_up(holder, name), lambda: default)


@models(hasattr)
def _hasattr(holder: Any, name: Any) -> Any:
    return distribute(lambda found: found is not UNBOUND, _guarded_look_up(holder, name))


@models(setattr, delattr, takes_choices=True)
def _setattr(holder: Any, name: Any, value: Any = UNBOUND) -> None:
    distribute(lambda option: attributes.put(holder, _name_of(option), value), name)


@models(object.__setattr__, object.__delattr__)
def _generic_setattr(holder: Any, name: Any, value: Any = UNBOUND) -> Any:
    if not is_transparent(type(holder)):
        return NotImplemented
    return attributes.put_generic(holder, _name_of(name), value)


@models(object.__init__)
def _object_init(instance: Any) -> None:
    pass


@models(super)
def _super(cls: type, instance: Any) -> Any:
    return NotImplemented if is_opaque(instance) else Super(cls, instance)


def _refuse_frame(function: Any, *args: Any) -> Any:
    if function in (vars, dir) and args:
        return attributes.get(args[0], "__dict__") if function is vars else NotImplemented
    refuse(
        f"`{function.__name__}` looks at variables, which a graph does not have.",
        "Name the values directly, or move this into an autograph.py_function.",
    )


for _function in (locals, globals, vars, dir, eval, exec):
    models(_function)(functools.partial(_refuse_frame, _function))


@models(functools.partial, takes_choices=True)
def _partial(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return Partial(function, args, tuple(keywords.items()))


@models(functools.wraps)
def _wraps(wrapped: Any) -> Any:
    return Partial(functools.update_wrapper, keywords=(("wrapped", wrapped),))


@models(functools.update_wrapper)
def _update_wrapper(wrapper: Any, wrapped: Any) -> Any:
    if outside.source_of(wrapper) or not isinstance(wrapper, types.FunctionType):
        return NotImplemented
    return functools.update_wrapper(wrapper, wrapped, updated=())


@models(operator.itemgetter)
def _itemgetter(*keys: Any) -> Any:
    return Partial(_pick, keys) if len(keys) == 1 else NotImplemented


def _pick(key: Any, holder: Any) -> Any:
    return holder[key]


models(_pick)(lambda key, holder: subscripts.get_item(holder, key))


def _is_dataclass(value: Any) -> bool:
    return is_transparent(type(value)) and dataclasses.is_dataclass(value)


@models(dataclasses.replace)
def _replace(instance: Any, /, **changes: Any) -> Any:
    if not _is_dataclass(instance):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(instance) if field.init]
    kept = {name: attributes.get(instance, name) for name in names if name not in changes}
    return invoke(type(instance), **kept, **changes)


@models(copy.copy)
def _copy(value: Any) -> Any:
    if is_array(value):
        return invoke(np.copy, value)
    if is_tensor(value) or is_plain(value) or isinstance(value, tuple):
        return value
    return (
        invoke(class_of(value), value) if class_of(value) in (list, dict, set) else NotImplemented
    )


@models(copy.deepcopy)
def _deepcopy(value: Any) -> Any:
    if is_tensor(value) or is_plain(value):
        return _copy(value)
    return host_call(copy.deepcopy, (value,), reach=Reach.OUTPUT)
