"""`raise`, `try` and `with`.

An exception that is certain while tracing is an ordinary Python exception, and is handled then.
Code that may raise at run time goes into a `try` node. Its handler cannot see the body's values,
so before each node that may raise, the variables changed so far are saved in one-item lists.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from autograph.operators.stager import Handler
from autograph.trace.control import flattening, forms
from autograph.trace.control.branches import Thunk, branch, distribute, merge, nothing
from autograph.trace.control.forms import Form
from autograph.trace.control.paths import (
    Path,
    joined_at,
    origin_of,
    raise_at_run_time,
    splice,
    trace_path,
)
from autograph.trace.core.context import fail, invoke, note, position, refuse, send, site, trace
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.journal import Location
from autograph.trace.core.signals import Unreachable
from autograph.trace.core.values import Symbolic, is_opaque
from autograph.trace.objects.host import host_query
from autograph_runtime import ops
from autograph_runtime.executable import errors_raise
from autograph_runtime.graph.nodes import Block, ErrState, Value
from autograph_runtime.graph.types import BOOL, OBJECT
from autograph_runtime.ops.host_functions import caused_by


@dataclass(eq=False, repr=False)
class ErrorSettings(Symbolic):
    """The result of `np.errstate(...)`."""

    settings: ErrState


def error_settings(**settings: Any) -> ErrorSettings:
    natively(np.errstate(**settings)(nothing))
    if not set(settings.values()) <= {"ignore", "warn", "raise", None}:
        refuse("only the modes ignore, warn and raise can be staged.", "Set it around the call.")
    everything = dict.fromkeys(("divide", "over", "under", "invalid"), settings.pop("all", None))
    given = {key: mode for key, mode in settings.items() if mode}
    return ErrorSettings(tuple((key, mode) for key, mode in (everything | given).items() if mode))


def throw(error: Any) -> NoReturn:
    has_context = any(handled is not error for handled in trace().handling[-1:])
    if is_opaque(error) or has_context:
        raise_at_run_time(error)
    fail(error)


def raising(exception: Any, *cause: Any) -> Any:
    """`raise exception from cause`."""

    def instance(value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, BaseException):
            return invoke(value)
        if not is_opaque(value) and not isinstance(value, BaseException):
            fail(TypeError("exceptions must derive from BaseException"))
        return value

    def throw_one(error: Any, *cause: Any) -> Any:
        error = instance(error)
        if cause:
            error = host_query(caused_by, error, None if cause[0] is None else instance(cause[0]))
        throw(error)

    return distribute(throw_one, exception, *cause)


def reraising() -> None:
    if trace().handling:
        throw(trace().handling[-1])


class _Checkpoints:
    """The variables of a `try` body, as they are at each point where it may raise."""

    def __init__(self) -> None:
        self.forms: dict[Location, Form] = {}
        self.boxes: dict[Location, list[Value]] = {}
        self.widened = False
        self._saved: dict[Location, tuple[Block, Any]] = {}

    def prepare(self) -> None:
        state = trace()
        self.widened, self._saved = False, {}
        self.depth, self.start = len(state.journal.frames), state.journal.tick()
        for location, form in self.forms.items():
            slots = flattening.flatten(form, location.get(), self.start)
            pairs = zip(slots, flattening.slot_types(form), strict=True)
            self.boxes[location] = [emit(ops.list_new, s, element=t).value for s, t in pairs]

    def save(self) -> None:
        state, seen = trace(), set[int]()
        touched: dict[Location, Any] = {}
        for frame in reversed(state.journal.frames[self.depth :]):
            touched |= {
                place: old for place, old in frame.before.items() if place.time < self.start
            }
        for location, old in touched.items():
            value = location.get()
            if value is old and location not in self.forms:
                continue
            before = self.forms.get(location) or forms.describe(old, self.start)
            after = joined_at(location, before, forms.describe(value, self.start, seen), value)
            if after != before or (location not in self.forms and flattening.slot_types(after)):
                self.forms[location], self.widened = after, True
            elif location in self.forms and not self.widened:
                self._store(location, value)

    def _store(self, location: Location, value: Any) -> None:
        block = trace().builder.block
        earlier_block, earlier = self._saved.get(location, (None, None))
        if earlier_block is block and earlier is value and isinstance(value, Symbolic):
            return
        self._saved[location] = block, value
        slots = flattening.flatten(self.forms[location], value, self.start)
        for box, slot in zip(self.boxes[location], slots, strict=True):
            emit(ops.list_set, box, 0, slot)

    def restore(self) -> None:
        for location, form in self.forms.items():
            slots = (emit(ops.list_get, box, 0).value for box in self.boxes[location])
            trace().journal.write(location, flattening.rebuild(form, slots, location.name))


def attempt(body: Thunk) -> Any:
    """Run `body`, and return what it raised: None, an exception, or a choice of the two."""
    state, checkpoints, here = trace(), _Checkpoints(), site()
    test = f"{state.guards.bind(errors_raise)}() is {state.history.errors_raise}"
    state.guards.require(test, "`np.errstate` changed")

    def guarded() -> Any:
        state.before_raising.append(checkpoints.save)
        try:
            body()
        except BaseException as error:
            where = origin_of(error)
            if where is None:
                raise
            if state.raising_nodes > raising_nodes or here in state.decisions.hosted:
                raise_at_run_time(error, where)
            state.exception_sites[id(error)] = here
            state.user_errors[id(error)] = error, where
            return error
        finally:
            state.before_raising.pop()
        return None

    def handler(error: Value) -> Any:
        checkpoints.restore()
        return emit(ops.box, error)

    while True:
        checkpoints.prepare()
        raising_nodes = state.raising_nodes
        path: Path = trace_path(guarded)
        if state.raising_nodes == raising_nodes:
            return splice(path)
        if not checkpoints.widened:
            break
    note("try staged")
    recovery = trace_path(handler, OBJECT)
    if not path.live:
        path.changes = {}
    return merge(ops.try_, [], [path, recovery])


@contextmanager
def _handling(error: Any) -> Iterator[None]:
    handling = trace().handling
    handling.append(error)
    try:
        yield
    finally:
        handling.pop()


def _outcome(body: Thunk, failed: Callable[[Any], Any], succeeded: Thunk) -> None:
    def follow(error: Any) -> None:
        if error is None:
            succeeded()
        else:
            with _handling(error):
                failed(error)

    distribute(follow, attempt(body))


def try_statement(
    body: Thunk, handlers: Sequence[Handler], orelse: Thunk | None, finalbody: Thunk | None
) -> None:
    def handle(error: Any, remaining: Sequence[Handler] = handlers) -> None:
        if not remaining:
            throw(error)
        catches, handler = remaining[0]
        matches = True if catches is None else _matches(error, catches())
        branch(matches, lambda: handler(error), lambda: handle(error, remaining[1:]))

    guarded = functools.partial(_outcome, body, handle, orelse or nothing) if handlers else body
    if finalbody is None:
        guarded()
    else:
        _outcome(guarded, lambda error: (finalbody(), throw(error)), finalbody)


def ignore(cls: type[Exception], body: Thunk) -> None:
    try_statement(body, [(lambda: cls, lambda error: None)], None, None)


def _matches(error: Any, classes: Any) -> Any:
    if is_opaque(error) or is_opaque(classes):
        return host_query(isinstance, error, classes, result=BOOL)
    return natively(isinstance, error, classes)


def with_statement(manager: Any, body: Callable[[Any], None]) -> None:
    if isinstance(manager, ErrorSettings):
        builder = trace().builder
        outer = builder.errstate
        builder.errstate = tuple(dict(outer + manager.settings).items())
        try:
            return body(None)
        finally:
            builder.errstate = outer
    leave = invoke(getattr, manager, "__exit__")
    entered = invoke(invoke(getattr, manager, "__enter__"))

    def failed(error: Any) -> None:
        traceback = host_query(getattr, error, "__traceback__")
        swallowed = invoke(bool, invoke(leave, invoke(type, error), error, traceback))
        branch(swallowed, nothing, lambda: throw(error))

    return _outcome(lambda: body(entered), failed, lambda: invoke(leave, None, None, None))


@contextmanager
def left_as_python(construct: str) -> Iterator[None]:
    """Around a `try` or `with` that Python runs while tracing, so it must not be needed later."""
    state, where = trace(), position()
    raising_nodes = state.raising_nodes
    if construct == "with":
        refuse(
            "`with` cannot be staged in a generator or an unconverted function.",
            "Move the block into an ordinary function.",
        )
    state.open_tries += 1
    try:
        yield
    except GeneratorExit:
        raise
    except (Exception, Unreachable):
        if state.raising_nodes == raising_nodes:
            raise
    finally:
        state.open_tries -= 1
    if state.signal is not None:
        send(state.signal)
    if state.raising_nodes > raising_nodes:
        refuse(
            "this `try` holds code that may raise at run time, but cannot be staged: it is in a"
            " generator, uses `except*`, or jumps out of `finally`.",
            "Move it into an ordinary function, with a plain `except`.",
            where,
        )
