"""Gives an error raised by a running graph the frames of the user's code."""

import types

from autograph_runtime.graph.nodes import Position

_RAISE = compile("raise error", "<graph>", "exec")


def user_traceback(
    position: Position | None, below: types.TracebackType | None = None
) -> types.TracebackType | None:
    """A traceback through `position` and its callers, which continues with `below`."""
    while position is not None:
        code = _RAISE.replace(
            co_filename=position.filename, co_name=position.function, co_firstlineno=position.line
        )
        try:
            exec(code, {"error": LookupError})
        except LookupError as error:
            assert error.__traceback__ and error.__traceback__.tb_next
            frame = error.__traceback__.tb_next.tb_frame
        # With no instruction, Python marks no columns, which would be those of `_RAISE`.
        below = types.TracebackType(below, frame, -1, position.line)
        position = position.caller
    return below


def locate(error: BaseException, position: Position) -> BaseException:
    """Back ends pass each error through this, with the position of the node that raised it."""
    below = error.__traceback__
    while below is not None and _is_ours(below.tb_frame):
        below = below.tb_next
    return error.with_traceback(user_traceback(position, below))


def _is_ours(frame: types.FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("autograph", __package__)
