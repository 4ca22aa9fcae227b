"""Stand-ins for the callables that count frames or list variables.

Bodies and the operators that run them add frames, and `ag` is one more variable. These hide both.
"""

import os
import sys
import warnings
from types import FrameType
from typing import Any

_FOLDER = os.path.dirname(__file__) + os.sep


def frame_aware(callee: Any) -> Any:
    return _STAND_INS.get(id(callee), callee)


def _is_operator(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_code.co_filename.startswith(_FOLDER)


def _real_depth(caller: FrameType, depth: int) -> int:
    """How far from `caller` lies the frame that was `depth` away before conversion."""
    frame: FrameType | None = caller
    distance = 0
    while frame is not None and depth > 0:
        # Only a body is called by an operator, so any other frame ends one of the user's calls.
        if not _is_operator(frame) and not _is_operator(frame.f_back):
            depth -= 1
        frame = frame.f_back
        distance += 1
    return distance + max(depth, 0)


def _warn(
    message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any
) -> None:
    depth = _real_depth(sys._getframe(1), stacklevel - 1)
    warnings.warn(message, category, depth + 2, *args, **kwargs)


def _getframe(depth: int = 0, /) -> FrameType:
    return sys._getframe(_real_depth(sys._getframe(1), depth) + 1)


def _variables(frame: FrameType) -> dict[str, Any]:
    # From Python 3.13 a function has a view of its variables, of which `locals()` is a copy.
    variables = frame.f_locals if type(frame.f_locals) is dict else dict(frame.f_locals)
    for name in frame.f_code.co_freevars:
        if getattr(variables.get(name), "__name__", None) == __package__:
            del variables[name]
    return variables


def _locals() -> dict[str, Any]:
    return _variables(sys._getframe(1))


def _vars(*holder: Any) -> Any:
    return vars(*holder) if holder else _variables(sys._getframe(1))


def _dir(*holder: Any) -> list[str]:
    return dir(*holder) if holder else sorted(_variables(sys._getframe(1)))


_STAND_INS: dict[int, Any] = {
    id(warnings.warn): _warn,
    id(sys._getframe): _getframe,
    id(locals): _locals,
    id(vars): _vars,
    id(dir): _dir,
}
