"""Calls of the user's functions, which are converted and traced in place."""

import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any

from autograph import operators
from autograph.convert import observed, observed_pushing
from autograph.trace.core.context import Call, position, refuse, send, site, trace
from autograph.trace.core.decisions import Site
from autograph.trace.core.kinds import is_local_function
from autograph.trace.core.limits import MAX_CALL_DEPTH, MAX_CALLS
from autograph.trace.core.signals import Refusal
from autograph.trace.core.values import UNBOUND
from autograph.trace.objects import outside
from autograph.trace.objects.host import host_call
from autograph.trace.python import methods
from autograph.trace.python.generators import Generator
from autograph_runtime.errors import ConversionError
from autograph_runtime.graph.nodes import Position
from autograph_runtime.graph.types import ObjectType


def inline(function: types.FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state, code, where = trace(), function.__code__, site()
    is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
    if is_generator and where in state.decisions.hosted:
        result = ObjectType(types.GeneratorType)
        return host_call(function, methods.drained(args, is_lazy=True), kwargs, result=result)
    _check_limits(function)
    body = function
    if not is_local_function(function):
        source, body = _observed(function)
        args, kwargs = _with_defaults(source, args, kwargs)
    returned = _enter(body, code, where, args, kwargs)
    if not is_generator:
        return returned
    pushing = None if body is function or where in state.decisions.advanced else _pushing(function)
    if pushing is None:
        return Generator(returned, where, None)

    def push(consumer: Any) -> None:
        name = pushing.__code__.co_varnames[code.co_argcount + code.co_kwonlyargcount]
        _enter(pushing, code, where, args, {**kwargs, name: consumer})

    return Generator(returned, where, push)


def _enter(
    body: types.FunctionType,
    code: types.CodeType,
    where: Site,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    state = trace()
    caller = position() if len(state.calls) > 1 else None
    definition = Position(code.co_filename, code.co_firstlineno, code.co_name, caller)
    state.calls.append(Call(caller, where, definition))
    try:
        return body(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:  # The arguments are wrong.
            state.user_errors[id(error)] = error, caller or definition
        raise
    finally:
        state.calls.pop()


def _check_limits(function: types.FunctionType) -> None:
    state, name = trace(), function.__name__
    state.call_count += 1
    remedy = "Write the recursion as a loop, or move it into an autograph.py_function."
    if len(state.calls) > MAX_CALL_DEPTH:
        refuse(f"calls nest more than {MAX_CALL_DEPTH} deep while tracing `{name}`.", remedy)
    if state.call_count > MAX_CALLS:
        refuse(f"tracing makes more than {MAX_CALLS} calls, the last of `{name}`.", remedy)


def _observed(function: types.FunctionType) -> tuple[types.FunctionType, types.FunctionType]:
    """An outside function as the user wrote it, and in the form that reports to the tracer."""
    state = trace()
    if id(function) not in state.observed:
        source = outside.guard_code(outside.register_fixed(function, function.__name__))
        converts = not operators.is_unconverted(function)
        try:
            body = observed(source, operators, state.make_observer(source), control_flow=converts)
        except ConversionError as error:
            send(Refusal(error))
        state.observed[id(function)] = source, body
    return state.observed[id(function)]


def _pushing(generator: types.FunctionType) -> types.FunctionType | None:
    state, key = trace(), (id(generator), "pushing")
    if key not in state.observed and not operators.is_unconverted(generator):
        source, _ = _observed(generator)
        if body := observed_pushing(source, operators, state.make_observer(source)):
            state.observed[key] = source, body
    return state.observed[key][1] if key in state.observed else None


def _with_defaults(
    function: types.FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Defaults are outside state like any other, so each is read, and guarded, where it is used."""
    code, positional, named = function.__code__, list(args), dict(kwargs)
    for place in range(min(len(args), code.co_argcount), code.co_argcount + code.co_kwonlyargcount):
        name, by_position = code.co_varnames[place], place < code.co_posonlyargcount
        default = _default(function, name, place) if by_position or name not in named else UNBOUND
        if default is not UNBOUND and by_position:
            positional.append(default)
        elif default is not UNBOUND:
            named[name] = default
    return positional, named


def _default(function: types.FunctionType, name: str, place: int) -> Any:
    source, from_end = outside.source_of(function), place - function.__code__.co_argcount
    assert source is not None
    if from_end >= 0 and function.__kwdefaults__:
        holder = outside.register(function.__kwdefaults__, outside.part(source, ".__kwdefaults__"))
        return outside.place(holder, name, name).get()
    defaults = function.__defaults__ or ()
    if not -len(defaults) <= from_end < 0:
        return UNBOUND
    entry = trace().guards.fetch(f"{source.variable}.__defaults__[{from_end}]", name)
    return outside.adopt(defaults[from_end], entry)
