"""Logging and warnings, which record the line that they are called from."""

import logging
import types
from collections.abc import Mapping, Sequence
from typing import Any

from autograph.trace.core.context import position, trace
from autograph.trace.core.values import Staged
from autograph.trace.objects.host import host_call, notice_users_code
from autograph_runtime.ops import Reach

MODULES = ("logging", "warnings", "_warnings")

_CALLER = compile("lambda f, /, *args, **kwargs: f(*args, **kwargs)", "<report>", "eval").co_consts[
    0
]


def report(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Staged:
    """Stage a call that is made from a frame like the user's own."""
    where = position()
    scopes = (
        source.__globals__
        for source, _ in trace().observed.values()
        if source.__code__.co_filename == where.filename
    )
    code = _CALLER.replace(
        co_filename=where.filename, co_name=where.function, co_firstlineno=where.line
    )
    caller = types.FunctionType(code, next(scopes, {}), "report")
    notice_users_code([callee, logging.root.handlers])  # A handler or filter may be the user's.
    return host_call(caller, (callee, *args), kwargs, reach=Reach.OUTPUT, keeps=False)
