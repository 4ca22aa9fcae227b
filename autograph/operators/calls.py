"""The operator for calls, and the mark that keeps a function from being converted."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from autograph.convert.identity import IdentityTable
from autograph.operators.frames import frame_aware
from autograph.operators.stager import current

Callee = TypeVar("Callee", bound=Callable[..., Any])

_unconverted: IdentityTable[bool] = IdentityTable()


def call(callee: Any) -> Any:
    """What to call in place of `callee`. The caller makes the call, so no frame is added."""
    stager = current.stager
    if stager is None:
        return frame_aware(callee)
    return lambda *args, **kwargs: stager.call(callee, args, kwargs)


def do_not_convert(fn: Callee) -> Callee:
    """A copy of `fn` that is traced as it stands: its control flow runs once per trace."""
    if isinstance(fn, MethodType):
        return cast(Callee, MethodType(do_not_convert(fn.__func__), fn.__self__))
    if isinstance(fn, staticmethod | classmethod):
        return cast(Callee, type(fn)(do_not_convert(fn.__func__)))
    if not callable(fn):
        raise TypeError(f"do_not_convert needs a callable, not {type(fn).__name__}")
    marked = _copy(fn) if isinstance(fn, FunctionType) else _forwarding(fn)
    _unconverted.put(marked, True)
    return cast(Callee, marked)


def is_unconverted(fn: object) -> bool:
    return bool(_unconverted.get(fn.__func__ if isinstance(fn, MethodType) else fn))


def copy_metadata(source: FunctionType, target: FunctionType) -> FunctionType:
    """Like `functools.update_wrapper`, for a function that replaces and does not wrap."""
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(target, name, getattr(source, name))
    vars(target).update(vars(source))
    return target


def _copy(fn: FunctionType) -> FunctionType:
    copy = FunctionType(fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__)
    copy.__kwdefaults__ = fn.__kwdefaults__
    return copy_metadata(fn, copy)


def _forwarding(fn: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fn)
    def forward(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    return forward
