"""How the operators hand over to a trace without importing the tracer.

With no stager installed on the calling thread, every operator is plain Python.

Bodies share variables with their function through `nonlocal`, so no operator passes state.
`break`, `continue` and `return` reach a stager as ordinary flag variables.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

Thunk = Callable[[], Any]
Handler = tuple[Thunk | None, Callable[[Any], None]]
"""An `except` clause: what it catches (None if bare), and its body, which takes the exception."""

Expansion = Callable[[Any, Callable[[Any], None]], None]
"""`expand(item, emit)` runs a comprehension's clauses for one item of its first iterable.

It is written in terms of the operators, and emits each element (a pair, for a dict).
"""


class Stager(Protocol):
    """What takes over the operators during a trace."""

    def if_stmt(self, test: Any, body: Thunk, orelse: Thunk | None) -> None: ...

    def if_exp(self, test: Any, body: Thunk, orelse: Thunk) -> Any: ...

    def and_(self, left: Any, right: Thunk) -> Any: ...

    def or_(self, left: Any, right: Thunk) -> Any: ...

    def not_(self, operand: Any) -> Any: ...

    def while_stmt(self, test: Thunk, body: Thunk, until: Thunk | None) -> None:
        """`until` is asked after each trip, before `test`; a true answer ends the loop."""

    def for_stmt(self, iterable: Any, body: Callable[[Any], None], until: Thunk | None) -> None:
        """`until` is asked after each trip, before the next item is drawn."""

    def try_stmt(
        self,
        body: Thunk,
        handlers: Sequence[Handler],
        orelse: Thunk | None,
        finalbody: Thunk | None,
    ) -> None: ...

    def with_stmt(self, manager: Any, body: Callable[[Any], None]) -> None:
        """`body` takes the result of `__enter__`."""

    def comprehension(
        self, kind: Literal["list", "set", "dict", "generator"], iterable: Any, expand: Expansion
    ) -> Any: ...

    def unpack(self, value: Any, pattern: Any) -> Any:
        """See `autograph.convert.observer.Observer.unpack`."""

    def call(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any: ...


class _Current(threading.local):
    stager: Stager | None = None


current = _Current()
