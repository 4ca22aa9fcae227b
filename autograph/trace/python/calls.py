"""Decides what a call does in a trace.

The user's functions are converted and traced. Modelled and NumPy callables are staged, and known
pure ones run now. Everything else is a host call, made on every run: nothing is run once and kept.
"""

import dataclasses
import functools
import inspect
import math
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograph.trace import numpy
from autograph.trace.control.branches import distribute
from autograph.trace.core.context import restart, site, trace
from autograph.trace.core.emit import natively
from autograph.trace.core.kinds import (
    is_generated,
    is_local_function,
    is_transparent,
    is_users_function,
)
from autograph.trace.core.registry import Model, model_of
from autograph.trace.core.signals import Refusal
from autograph.trace.core.values import (
    BoundMethod,
    Choice,
    LocalIterator,
    Lost,
    Partial,
    Symbolic,
    is_plain,
)
from autograph.trace.objects import outside
from autograph.trace.objects.host import host_call
from autograph.trace.python import attributes, construction, iteration, lists, methods, reporting
from autograph.trace.python.inlining import inline
from autograph.trace.python.numeric import apply_rule
from autograph.trace.python.wording import worded_by_numpy
from autograph.wrappers import Inlined, Traceable
from autograph_runtime.graph.types import OBJECT, ObjectType, Type
from autograph_runtime.ops import Reach

Args = Sequence[Any]
Kwargs = Mapping[str, Any]

_PURE_MODULES = ("math", "cmath", "_operator")
_PURE_BUILTINS = (int, float, complex, abs, round, pow, divmod, ord, bytes, frozenset, issubclass)
_CLASS_HELPERS = (staticmethod, classmethod, property, dataclasses.field, dataclasses.dataclass)
_TAKE_ITERATORS = (np.fromiter, math.fsum, math.prod)
_HARMLESS_MODULES = ("pprint", "time")
_METHOD_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)


def call(callee: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(callee, Choice | Lost):
        return distribute(lambda option: call(option, args, kwargs), callee)
    if isinstance(callee, BoundMethod):
        method = functools.partial(methods.call_method, name=callee.name, args=args, kwargs=kwargs)
        return distribute(method, callee.holder)
    if isinstance(callee, Partial):
        return call(callee.function, (*callee.args, *args), {**dict(callee.keywords), **kwargs})
    if isinstance(callee, Symbolic):
        trace().user_code_ran = True
        return host_call(callee, methods.drained(args), kwargs)
    if isinstance(callee, Traceable):
        return callee.trace_call(args, kwargs)
    if isinstance(callee, outside.Loaded):
        from autograph.trace.python.loaded import call_loaded

        return call_loaded(callee.function, args, kwargs)
    if isinstance(callee, Inlined):
        return _decorated(callee, args, kwargs)
    if is_local_function(callee) or (is_users_function(callee) and not is_generated(callee)):
        return inline(callee, args, kwargs)
    model = model_of(callee)
    return _modelled(model, args, kwargs) if model else _unmodelled(callee, args, kwargs)


def _modelled(model: Model, args: Args, kwargs: Kwargs) -> Any:
    def apply(*options: Any) -> Any:
        try:
            result = model.apply(*options, **kwargs)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:
                natively(inspect.signature(model.apply).bind, *options, **kwargs)
            raise
        return _unmodelled(model.callee, options, kwargs) if result is NotImplemented else result

    return apply(*args) if model.takes_choices else distribute(apply, *args)


def _decorated(callee: Inlined, args: Args, kwargs: Kwargs) -> Any:
    hosted, where = trace().decisions.hosted, site()
    if where in hosted and callee.falls_back:
        return host_call(callee, methods.drained(args), kwargs)
    try:
        return call(outside.undecorated(callee), args, kwargs)
    except Refusal:
        if not callee.falls_back:
            raise
        hosted.add(where)
        restart()


def _is_among(callee: Any, functions: tuple[Any, ...]) -> bool:
    return any(callee is function for function in functions)


def _unmodelled(callee: Any, args: Args, kwargs: Kwargs) -> Any:
    if not callable(callee) or _is_among(callee, _CLASS_HELPERS) or _runs_now(callee, args, kwargs):
        return lists.with_births(natively(callee, *args, **kwargs))
    if numpy.handles(callee):
        if _is_among(callee, _TAKE_ITERATORS) and len(args) < 3 and "count" not in kwargs:
            args = [
                iteration.collect(arg) if isinstance(arg, LocalIterator) else arg for arg in args
            ]
        rule = functools.partial(numpy.call, callee)
        by_python = functools.partial(_host, callee, args, kwargs)
        is_draw = not isinstance(getattr(callee, "__self__", np), types.ModuleType | np.ufunc)
        with worded_by_numpy(callee, args, kwargs):
            return apply_rule(rule, (tuple(args), dict(kwargs)), by_python, tables=not is_draw)
    if args and _is_builtin_method(callee, args[0]):
        return methods.call_method(args[0], callee.__name__, args[1:], kwargs)
    if is_transparent(type(callee)):
        return call(attributes.get(callee, "__call__"), args, kwargs)
    if is_generated(callee) and callee.__name__ == "__init__":
        return construction.initialize_dataclass(callee, args, kwargs)
    made = (
        construction.construct(callee, args, kwargs) if isinstance(callee, type) else NotImplemented
    )
    return _host(callee, args, kwargs) if made is NotImplemented else made


def _runs_now(callee: Any, args: Args, kwargs: Kwargs) -> bool:
    """Whether this is a pure function of constants. NumPy scalars may warn, so they are staged."""
    if not is_plain((*args, *kwargs.values())) or any(isinstance(arg, np.generic) for arg in args):
        return False
    if not isinstance(callee, types.BuiltinFunctionType) or _is_among(callee, _PURE_BUILTINS):
        return _is_among(callee, _PURE_BUILTINS)
    holder: Any = callee.__self__
    of_constant = (
        holder is not None and is_plain(holder) and not isinstance(holder, type | np.generic)
    )
    return of_constant or callee.__module__ in _PURE_MODULES


def _is_builtin_method(callee: Any, receiver: Any) -> bool:
    if isinstance(callee, _METHOD_DESCRIPTORS):
        return callee.__objclass__ is not object
    return isinstance(receiver, tuple) and getattr(callee, "__name__", "") in (
        "_replace",
        "_asdict",
    )


def _host(callee: Any, args: Args, kwargs: Kwargs) -> Any:
    module = getattr(callee, "__module__", None)
    if module in reporting.MODULES and not isinstance(callee, type):
        return reporting.report(callee, args, kwargs)
    if module in _HARMLESS_MODULES or is_generated(callee):
        return host_call(callee, args, kwargs, reach=Reach.OUTPUT, keeps=False)
    is_lazy = isinstance(callee, type) and hasattr(callee, "__next__")
    return host_call(
        callee, methods.drained(args, is_lazy=is_lazy), kwargs, result=_result_type(callee)
    )


def _result_type(callee: Any) -> Type:
    """Knowing that an object is a plain container makes the calls of its methods harmless."""
    makes_itself = isinstance(callee, type) and callee.__module__ in ("collections", "_io")
    return ObjectType(callee) if makes_itself else OBJECT
