"""Calls of generator functions.

One that a single loop consumes *pushes* its items: the loop's body is traced at each `yield`.
Any other is advanced while tracing, item by item. If data steers that, Python runs it instead.
"""

import contextlib
import types
import typing
from collections.abc import Callable
from typing import Any, NoReturn

from autograph.trace.control import loops
from autograph.trace.control.branches import Thunk
from autograph.trace.control.loops import Body
from autograph.trace.core.context import restart, trace
from autograph.trace.core.decisions import Site
from autograph.trace.core.signals import Refusal, Signal
from autograph.trace.core.values import UNBOUND, LocalIterator, Staged

_MOST_YIELDS = 1000


def require_cleaned_up() -> None:
    """A generator's `finally` runs when it is dropped. An exception in a trace puts that off."""
    state = trace()
    if late := {where for running, where in state.suspended.items() if running.gi_frame}:
        state.decisions.hosted |= late
        restart()


def close_suspended() -> None:
    """Their `finally` blocks need the trace, so they cannot be left to the garbage collector."""
    for running in list(trace().suspended):
        with contextlib.suppress(Signal, Exception):
            running.close()


def _stops_raised() -> int:
    return sum(isinstance(error, StopIteration) for error, _ in trace().user_errors.values())


class _Consumer:
    def __init__(self, body: Body, until: Thunk | None) -> None:
        self._body, self._until, self._calls = body, until, list(trace().calls)
        self.stops = _stops_raised()
        """How many `StopIteration`s the trace has met outside the generator."""

    def take(self, item: Any) -> Any:
        """What a pushing generator calls in place of `yield`."""
        state, stops = trace(), _stops_raised()
        # The loop's body belongs to the function that holds the loop, not to the generator.
        inner, state.calls = state.calls, list(self._calls)
        try:
            self._body(item)
            return self._until is not None and self._until()
        finally:
            state.calls = inner
            self.stops += _stops_raised() - stops


class Generator(LocalIterator):
    def __init__(
        self,
        running: typing.Generator[Any, Any, Any],
        birthplace: Site,
        push: Callable[[Any], None] | None,
    ) -> None:
        self.cls, self.time = types.GeneratorType, trace().journal.tick()
        self._running, self._birthplace, self._yields = running, birthplace, 0
        self._push, self._has_pushed = push, False
        self.result: Any = None
        """What it returned, for `yield from`."""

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
        open_tries = trace().open_tries
        try:
            item = next(self._running)
        except StopIteration as stop:
            self.result = stop.value
            return UNBOUND
        except Refusal:
            self.leave_to_python()
        except RuntimeError as error:
            if isinstance(error.__cause__, StopIteration):
                self.leave_to_python()
            raise
        if trace().open_tries > open_tries:
            trace().suspended[self._running] = self._birthplace
        return item

    def for_each(self, body: Body, until: Thunk | None) -> None:
        is_shared = any(loop.start > self.time for loop in trace().open_loops)
        if self._push is None or self._has_pushed or self._yields or is_shared:
            return self._unroll(body, until)
        self._has_pushed = True
        consumer = _Consumer(body, until)
        try:
            self._push(consumer.take)
        except Refusal:
            self._stop_pushing()
        finally:
            if trace().signal is None and _stops_raised() > consumer.stops:
                self.leave_to_python()  # It turns a generator's `StopIteration` into an error.
        return None

    def _unroll(self, body: Body, until: Thunk | None) -> None:
        while (item := self.advance()) is not UNBOUND:
            body(item)
            go_on = loops.goes_on(until)
            if isinstance(go_on, Staged):
                self.leave_to_python()
            if not go_on:
                return
