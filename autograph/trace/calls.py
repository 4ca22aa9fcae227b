"""Decides what a call does in a trace.

The user's functions are converted and traced. Modelled and NumPy callables are staged, and known
pure ones run now. Everything else is a host call, made on every run: nothing is run once and kept.
"""

import dataclasses
import functools
import inspect
import itertools
import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph import operators
from autograph.convert import observed
from autograph.trace import attributes, iteration, methods, numpy, outside
from autograph.trace.branches import distribute
from autograph.trace.context import Call, fail, position, refuse, send, site, trace
from autograph.trace.emit import natively
from autograph.trace.host import host_call
from autograph.trace.kinds import (
    is_generated,
    is_local_function,
    is_transparent,
    is_users_class,
    is_users_function,
    make_instance,
)
from autograph.trace.limits import MAX_CALL_DEPTH, MAX_CALLS
from autograph.trace.numeric import apply_rule
from autograph.trace.registry import call_model
from autograph.trace.signals import Refusal
from autograph.trace.values import (
    UNBOUND,
    BoundMethod,
    Choice,
    LocalIterator,
    Lost,
    Symbolic,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph.wrappers import Inlined, Traceable
from autograph_runtime.errors import ConversionError
from autograph_runtime.graph.nodes import Position
from autograph_runtime.graph.types import OBJECT, ObjectType
from autograph_runtime.ops import Reach

Args = Sequence[Any]
Kwargs = Mapping[str, Any]

_PURE_MODULES = ("math", "cmath", "_operator")
_PURE_BUILTINS = (
    *(int, float, complex, abs, round, pow, divmod, ord, bytes, frozenset, issubclass),
    *(staticmethod, classmethod, property, dataclasses.field, dataclasses.dataclass),
)
_DESCRIPTORS = (staticmethod, classmethod, property, dataclasses.field, dataclasses.dataclass)
_FINITE_ITERTOOLS = (
    itertools.combinations,
    itertools.permutations,
    itertools.pairwise,
    itertools.combinations_with_replacement,
)
_ONLY_REPORT = ("logging", "warnings", "_warnings", "pprint", "time")
_METHOD_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)


def call(callee: Any, args: Args, kwargs: Kwargs, observer: Callable[[Any], Any]) -> Any:
    """`observer` makes the observer for an outside function."""
    if isinstance(callee, Choice | Lost):
        return distribute(lambda option: call(option, args, kwargs, observer), callee)
    if isinstance(callee, BoundMethod):
        return distribute(
            lambda holder: methods.call_method(holder, callee.name, args, kwargs), callee.holder
        )
    if isinstance(callee, Traceable):
        return callee.trace_call(args, kwargs)
    if isinstance(callee, Inlined):
        return call(outside.undecorated(callee), args, kwargs, observer)
    if type(callee) is functools.partial and callee.func is outside.apply:
        return call(
            callee.args[0], (*callee.args[1:], *args), {**callee.keywords, **kwargs}, observer
        )
    if is_local_function(callee) or (is_users_function(callee) and not is_generated(callee)):
        return _inline(callee, args, kwargs, observer)
    return call_model(
        callee, args, kwargs, lambda options: _unmodelled(callee, options, kwargs, observer)
    )


def _inline(
    function: types.FunctionType, args: Args, kwargs: Kwargs, observer: Callable[[Any], Any]
) -> Any:
    current, code, where = trace(), function.__code__, site()
    is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
    if is_generator and where in current.decisions.hosted:
        return host_call(
            function, methods.drained(args), kwargs, result=ObjectType(types.GeneratorType)
        )
    _check_limits(function)
    body = function
    if not is_local_function(function):
        body, args, kwargs = _prepared(function, args, kwargs, observer)
    caller = position() if len(current.calls) > 1 else None
    current.calls.append(
        Call(caller, where, Position(code.co_filename, code.co_firstlineno, code.co_name, caller))
    )
    try:
        result = body(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:
            current.user_errors[id(error)] = error, caller or current.calls[-1].definition
        raise
    finally:
        current.calls.pop()
    return iteration.Generator(result, where) if is_generator else result


def _check_limits(function: types.FunctionType) -> None:
    current = trace()
    current.call_count += 1
    remedy = "Write the recursion as a loop, or move it into an autograph.py_function."
    if len(current.calls) > MAX_CALL_DEPTH:
        refuse(
            f"calls nest more than {MAX_CALL_DEPTH} deep while tracing `{function.__name__}`.",
            remedy,
        )
    if current.call_count > MAX_CALLS:
        refuse(
            f"tracing makes more than {MAX_CALLS} calls, the last of `{function.__name__}`.", remedy
        )


def _prepared(
    function: types.FunctionType, args: Args, kwargs: Kwargs, observer: Callable[[Any], Any]
) -> tuple[types.FunctionType, Args, Kwargs]:
    """The observed form of an outside function, and its arguments with the defaults read afresh."""
    current = trace()
    if outside.source_of(function) is None:
        outside.register_fixed(function, function.__name__)
    if id(function) not in current.observed:
        source = outside.guard_code(function)
        try:
            body = observed(
                source,
                operators,
                observer(source),
                control_flow=not operators.is_unconverted(function),
            )
        except ConversionError as error:
            send(Refusal(error))
        current.observed[id(function)] = source, body
    source, body = current.observed[id(function)]
    code = source.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    missing = [
        name
        for place, name in enumerate(names)
        if name not in kwargs and not place < min(len(args), code.co_argcount)
    ]
    args, kwargs = list(args), dict(kwargs)
    for name in missing:
        default = _default(source, name, names.index(name))
        if default is not UNBOUND and names.index(name) < code.co_posonlyargcount:
            args.append(default)
        elif default is not UNBOUND:
            kwargs[name] = default
    return body, args, kwargs


def _default(function: types.FunctionType, name: str, place: int) -> Any:
    source, from_end = outside.source_of(function), place - function.__code__.co_argcount
    assert source is not None
    if from_end >= 0:
        if function.__kwdefaults__ is None:
            return UNBOUND
        holder = outside.register(function.__kwdefaults__, outside.part(source, ".__kwdefaults__"))
        return outside.place(holder, name, name).get()
    if -from_end > len(function.__defaults__ or ()):
        return UNBOUND
    entry = trace().guards.fetch(f"{source.variable}.__defaults__[{from_end}]", name)
    return outside.adopt(function.__defaults__[from_end], entry)  # type: ignore[index]


def _unmodelled(callee: Any, args: Args, kwargs: Kwargs, observer: Callable[[Any], Any]) -> Any:
    def by_python() -> Any:
        return _host(callee, args, kwargs)

    known = is_plain((*args, *kwargs.values()))
    if isinstance(callee, Symbolic):
        if is_tensor(callee):
            fail(TypeError(f"'{callee.tensor.python_type.__name__}' object is not callable"))  # type: ignore[attr-defined]
        return by_python()
    if any(callee is each for each in _DESCRIPTORS) or (known and _is_pure(callee, args)):
        return natively(callee, *args, **kwargs)
    if numpy.handles(callee):
        rule = functools.partial(numpy.call, callee)
        if _drains(callee) and len(args) < 3 and "count" not in kwargs:
            args = tuple(methods.drained(args))
        return apply_rule(rule, (tuple(args), dict(kwargs)), by_python)
    if isinstance(callee, _METHOD_DESCRIPTORS) and args and callee.__objclass__ is not object:
        return methods.call_method(args[0], callee.__name__, args[1:], kwargs)
    if isinstance(callee, type):
        return _instantiate(callee, args, kwargs, observer)
    if is_transparent(type(callee)):
        return call(attributes.get(callee, "__call__"), args, kwargs, observer)
    if (
        args
        and isinstance(args[0], tuple)
        and getattr(callee, "__name__", "") in ("_replace", "_asdict")
    ):
        return methods.call_method(args[0], callee.__name__, args[1:], kwargs)
    if is_generated(callee) and callee.__name__ == "__init__":
        return _initialize_dataclass(callee, args, kwargs, observer)
    if not callable(callee):
        natively(callee)
    return by_python()


def _drains(callee: Any) -> bool:
    return callee in (np.fromiter, math.fsum, math.prod)


def _is_pure(callee: Any, args: Args) -> bool:
    listed = any(callee is each for each in _PURE_BUILTINS)
    pure = listed or (
        isinstance(callee, types.BuiltinFunctionType) and callee.__module__ in _PURE_MODULES
    )
    holder = getattr(callee, "__self__", None)
    of_constant = (
        holder is not None and is_plain(holder) and not isinstance(holder, type | np.generic)
    )
    return (pure or of_constant) and not any(isinstance(arg, np.generic) for arg in args)


def _host(callee: Any, args: Args, kwargs: Kwargs) -> Any:
    module = None if isinstance(callee, Symbolic) else getattr(callee, "__module__", None)
    if module == "itertools" and any(isinstance(arg, LocalIterator) for arg in args):
        for arg in args:
            if isinstance(arg, iteration.Generator):
                arg.leave_to_python()
        refuse(
            f"`itertools.{callee.__name__}` of an iterator made in traced code cannot be staged.",
            "Give it a list, or write the loop out.",
        )
    if module in _ONLY_REPORT or is_generated(callee):
        return host_call(callee, args, kwargs, reach=Reach.OUTPUT, keeps=False)
    if is_opaque(callee):
        trace().user_code_ran = True
    exact = isinstance(callee, type) and (
        callee.__module__ in ("collections", "_io")
        or issubclass(callee, BaseException)
        and not issubclass(callee, OSError)
    )
    return host_call(
        callee, methods.drained(args), kwargs, result=ObjectType(callee) if exact else OBJECT
    )


def _instantiate(cls: type, args: Args, kwargs: Kwargs, observer: Callable[[Any], Any]) -> Any:
    if (
        cls in _FINITE_ITERTOOLS
        and args
        and is_plain((*args[1:], *kwargs.values()))
        and iteration.indexed(args[0])
    ):
        pool = tuple(iteration.python_iterator(args[0]))
        return iteration.iterator(tuple(natively(cls, pool, *args[1:], **kwargs)))
    if issubclass(cls, tuple) and is_generated(cls.__new__):
        return natively(cls, *args, **kwargs)
    if issubclass(cls, BaseException):
        return _exception(cls, args, kwargs)
    if is_plain((*args, *kwargs.values())) and type(cls).__name__ in ("EnumType", "EnumMeta"):
        return natively(cls, *args, **kwargs)
    plain_class = type(cls).__call__ is type.__call__ and (
        cls is types.SimpleNamespace or cls.__new__ is object.__new__
    )
    if not is_transparent(cls) or not plain_class or site() in trace().decisions.hosted:
        return _host(cls, args, kwargs)
    instance = natively(make_instance, cls, kwargs if cls is types.SimpleNamespace else {})
    trace().journal.record_birth(instance, frozenset([site()]))
    initializer = attributes.find_in_class(cls, "__init__")
    if isinstance(initializer, types.FunctionType):
        call(initializer, (instance, *args), kwargs, observer)
    elif args or (kwargs and cls is not types.SimpleNamespace):
        fail(TypeError(f"{cls.__name__}() takes no arguments"))
    return instance


def _exception(cls: type, args: Args, kwargs: Kwargs) -> Any:
    runs_users_code = any(
        is_users_class(base) and {"__init__", "__new__"} & vars(base).keys() for base in cls.__mro__
    )
    if runs_users_code:
        return _host(cls, args, kwargs)
    if is_plain(tuple(args)) and not kwargs and site() not in trace().decisions.hosted:
        error = natively(cls, *args)
        trace().exception_sites[id(error)] = site()
        return error
    return host_call(cls, args, kwargs, reach=Reach.RESULT, keeps=False)


def _initialize_dataclass(
    initializer: Any, args: Args, kwargs: Kwargs, observer: Callable[[Any], Any]
) -> None:
    instance = args[0]
    owner = next(
        base for base in type(instance).__mro__ if vars(base).get("__init__") is initializer
    )
    given = natively(inspect.signature(initializer).bind, *args, **kwargs).arguments
    stored, passed_on = {field.name for field in dataclasses.fields(owner)}, []
    guards = trace().guards
    for name, field in owner.__dataclass_fields__.items():  # type: ignore[attr-defined]
        if name in given:
            value = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            factory = outside.adopt(
                field.default_factory, guards.fetch(guards.bind(field.default_factory), name)
            )
            value = call(factory, (), {}, observer)
        elif field.init and name in inspect.signature(initializer).parameters:
            value = outside.adopt(field.default, guards.fetch(guards.bind(field.default), name))
        else:
            continue
        if name in stored:
            attributes.put_generic(instance, name, value)
        else:
            passed_on.append(value)
    if hasattr(owner, "__post_init__"):
        call(attributes.get(instance, "__post_init__"), passed_on, {}, observer)
