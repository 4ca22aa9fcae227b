"""How a trace is abandoned. None is an `Exception`, so the user's handlers let them pass."""

from autograph_runtime.errors import AutographError


class Signal(BaseException):
    pass


class Refusal(Signal):
    """The code cannot be staged."""

    def __init__(self, error: AutographError) -> None:
        super().__init__(error)
        self.error = error


class Restart(Signal):
    """A decision was recorded that the trace must follow from its beginning."""


class Unreachable(Signal):
    """Every path to this point has ended in a `raise` node."""
