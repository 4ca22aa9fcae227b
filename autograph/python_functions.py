"""`py_function`."""

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autograph.specs import ArraySpec
from autograph.trace.core.registry import models
from autograph.wrappers import Traceable
from autograph_runtime.graph.template import leaves


class PythonFunction(Traceable):
    def __init__(self, fn: Callable[..., Any], returns: Any) -> None:
        for name in functools.WRAPPER_ASSIGNMENTS:
            if isinstance(fn, types.FunctionType):
                setattr(self, name, getattr(fn, name))
        self.function, self.returns = fn, returns

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def parts(self) -> Mapping[str, Any]:
        return {"function": self.function, "returns": self.returns}

    def trace_call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        from autograph.trace.models.python_calls import call_python

        return call_python(self.function, self.returns, args, kwargs)


def py_function(fn: Callable[..., Any], returns: Any = None) -> Callable[..., Any]:
    """Wrap `fn` so that, called from a decorated function, Python runs it on every call.

    `returns` is an `ArraySpec` or a structure of them, checked at run time. Without it the result
    is an opaque object, and all work on it is done by Python too.
    """
    if not callable(fn):
        raise TypeError(f"py_function needs a callable, not {type(fn).__name__}")
    if returns is not None and not all(isinstance(leaf, ArraySpec) for leaf in leaves(returns)):
        raise TypeError("`returns` must be an ArraySpec, or a tuple, list or dict of them")
    return PythonFunction(fn, returns)


@models(py_function)
def _py_function_in_trace(fn: Any, returns: Any = None) -> PythonFunction:
    return PythonFunction(fn, returns)
