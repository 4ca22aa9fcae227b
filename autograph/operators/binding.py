"""Binds converted code to the operators."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import FunctionType, MethodType, ModuleType
from typing import Any

from autograph.convert.functions import converted, is_converted, python_function
from autograph.convert.identity import IdentityTable
from autograph.convert.library import is_library
from autograph.operators.calls import call, copy_metadata, is_unconverted
from autograph.operators.stager import current
from autograph_runtime.errors import ConversionError

_without_source: IdentityTable[bool] = IdentityTable()


def to_graph(fn: Any, recursive: bool = True) -> Callable[..., Any]:
    """`fn` converted, as a plain function that shares its globals, closure and defaults.

    With `recursive`, the user's functions that it calls are converted as they are called.
    """
    function = python_function(fn)
    result = copy_metadata(function, converted(function, _operators(recursive)))
    method = getattr(fn, "python_function", fn)
    for holder in (fn, method):
        if isinstance(holder, MethodType):
            return MethodType(result, holder.__self__)
    return result


@cache
def _operators(recursive: bool) -> ModuleType:
    operators = import_module("autograph.operators")
    if not recursive:
        return operators
    converting = ModuleType(operators.__name__)
    vars(converting).update(vars(operators), call=_call_converted)
    return converting


def _call_converted(callee: Any) -> Any:
    function = callee.__func__ if type(callee) is MethodType else callee
    if current.stager is not None or type(function) is not FunctionType:
        return call(callee)
    code = function.__code__
    if is_converted(code) or is_library(function) or is_unconverted(function):
        return callee
    if _without_source.get(code):
        return callee
    try:
        result = converted(function, _operators(True))
    except ConversionError:
        # Outside a trace the original does just what its conversion would.
        _without_source.put(code, True)
        return callee
    return result if function is callee else MethodType(result, callee.__self__)
