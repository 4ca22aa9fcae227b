"""Gives an error raised by a running graph the frames of the user's code, and hides ours.

A graph has no Python frames, so each of the user's is played by a *stand-in*: a few instructions
that claim the user's file, function, line and columns.
"""

import ast
import functools
import os
import types
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from autograph_runtime.errors import AutographError
from autograph_runtime.graph.nodes import Position

_P = ParamSpec("_P")
_R = TypeVar("_R")

_WRAPPERS = ("contextlib", "functools", "numpy._core._ufunc_config")
"""Their frames are hidden where our code has called them."""
_CALLEE = "<callee>"
# The loop's jump makes a debugger that was started by the call stop on this same line.
_STAND_IN = f"for () in [()]: {_CALLEE!r}.__call__()"


def wants_full_traceback() -> bool:
    return os.environ.get("AUTOGRAPH_FULL_TRACEBACK", "") not in ("", "0")


def stand_in(position: Position, callee: Callable[[], Any]) -> types.CodeType:
    """Code for `exec` that calls `callee` as if from `position`, and uses no variables."""
    code = _compiled_at(position.line, position.columns)
    return code.replace(
        co_filename=position.filename,
        co_name=position.function,
        co_qualname=position.function,
        co_consts=(*(callee if item == _CALLEE else item for item in code.co_consts), _CALLEE),
    )


@functools.lru_cache(maxsize=256)
def _compiled_at(line: int, columns: tuple[int, int] | None) -> types.CodeType:
    tree = ast.parse(_STAND_IN)
    start, end = columns or (-1, -1)
    for node in ast.walk(tree):
        vars(node).update(lineno=1, end_lineno=1, col_offset=start, end_col_offset=end)
    # Lines are stored relative to the first, which pytest takes for the start of the function.
    return compile(tree, "<graph>", "exec").replace(co_firstlineno=line)


def user_traceback(
    position: Position | None, below: types.TracebackType | None = None
) -> types.TracebackType | None:
    """A traceback through `position` and its callers, which continues with `below`."""
    while position is not None:
        try:
            exec(stand_in(position, iter(()).__next__), {})
        except StopIteration as error:
            _, entry = _entries(error.__traceback__)
        below = types.TracebackType(below, entry.tb_frame, entry.tb_lasti, position.line)
        position = position.caller
    return below


def locate(error: BaseException, position: Position) -> BaseException:
    """Back ends pass each error through this, with the position of the node that raised it."""
    *_, outermost = position.with_callers()
    below = _visible(error.__traceback__)
    first = next((entry for entry in _entries(below) if not _is_ours(entry)), None)
    # An error that passes through a group of nodes or a handler has its frames already.
    if first is not None and _is_stand_in(first):
        code = first.tb_frame.f_code
        if (code.co_filename, code.co_name) == (outermost.filename, outermost.function):
            return error.with_traceback(below)
    return error.with_traceback(user_traceback(position, below))


def hide_frames(error: BaseException) -> None:
    """Drops our frames from a refusal or an error of the user's. Our own faults keep them.

    Call it from a handler that ends in a bare `raise`, which does not add its frame again.
    """
    if isinstance(error, AutographError) or any(map(_is_stand_in, _entries(error.__traceback__))):
        error.__traceback__ = _visible(error.__traceback__)


def hiding_frames(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Applies `hide_frames` to an entry point that can afford one more call."""

    @functools.wraps(function)
    def entry(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise

    return entry


def _visible(traceback: types.TracebackType | None) -> types.TracebackType | None:
    if wants_full_traceback():
        return traceback
    shown, is_hidden = [], False
    for entry in _entries(traceback):
        is_hidden = _is_ours(entry) or (is_hidden and _module_of(entry) in _WRAPPERS)
        shown += [] if is_hidden else [entry]
    kept = None
    for entry in reversed(shown):
        kept = types.TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept


def _entries(traceback: types.TracebackType | None) -> Iterator[types.TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def _is_stand_in(entry: types.TracebackType) -> bool:
    return entry.tb_frame.f_code.co_consts[-1:] == (_CALLEE,)


def _is_ours(entry: types.TracebackType) -> bool:
    return _module_of(entry).partition(".")[0] in ("autograph", __package__)


def _module_of(entry: types.TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__"))
