"""Calls of generator functions.

One that a single loop consumes *pushes* its items: the loop's body is traced at each `yield`.
Any other is advanced while tracing, item by item. If data steers that, Python runs it instead.
"""

import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from autograph.trace.control import loops
from autograph.trace.control.branches import Thunk
from autograph.trace.control.loops import Body
from autograph.trace.core.context import restart, trace
from autograph.trace.core.decisions import Site
from autograph.trace.core.signals import Refusal
from autograph.trace.core.values import UNBOUND, LocalIterator, Staged

_MOST_YIELDS = 1000


def _consumer(body: Body, until: Thunk | None) -> Callable[[Any], Any]:
    """What a pushing generator calls in place of `yield`."""
    state = trace()
    outer = list(state.calls)

    def consume(item: Any) -> Any:
        # The loop's body belongs to the function that holds the loop, not to the generator.
        inner, state.calls = state.calls, list(outer)
        try:
            body(item)
            return until is not None and until()
        finally:
            state.calls = inner

    return consume


class Generator(LocalIterator):
    def __init__(
        self, running: Iterator[Any], birthplace: Site, push: Callable[[Any], None] | None
    ) -> None:
        self.cls, self.time = types.GeneratorType, trace().journal.tick()
        self._running, self._birthplace, self._yields = running, birthplace, 0
        self._push, self._has_pushed = push, False

    def leave_to_python(self) -> NoReturn:
        trace().decisions.hosted.add(self._birthplace)
        restart()

    def _stop_pushing(self) -> NoReturn:
        trace().decisions.advanced.add(self._birthplace)
        restart()

    def advance(self) -> Any:
        if self._has_pushed:
            self._stop_pushing()
        self._yields += 1
        if trace().journal.is_older_than_block(self.time) or self._yields > _MOST_YIELDS:
            self.leave_to_python()
        try:
            return next(self._running, UNBOUND)
        except Refusal:
            self.leave_to_python()

    def for_each(self, body: Body, until: Thunk | None) -> None:
        is_shared = any(loop.start > self.time for loop in trace().open_loops)
        if self._push is None or self._has_pushed or self._yields or is_shared:
            return self._unroll(body, until)
        self._has_pushed = True
        try:
            return self._push(_consumer(body, until))
        except Refusal:
            self._stop_pushing()

    def _unroll(self, body: Body, until: Thunk | None) -> None:
        while (item := self.advance()) is not UNBOUND:
            body(item)
            go_on = loops.goes_on(until)
            if isinstance(go_on, Staged):
                self.leave_to_python()
            if not go_on:
                return
