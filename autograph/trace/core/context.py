"""The state of the trace that is running on this thread."""

import sys
import threading
import types
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from autograph.convert import code_role
from autograph.convert.positions import columns_at
from autograph.operators.stager import current
from autograph.trace.core import prelude
from autograph.trace.core.decisions import Decisions, Site
from autograph.trace.core.guards import Guards
from autograph.trace.core.history import History
from autograph.trace.core.journal import Journal
from autograph.trace.core.signals import Refusal, Restart, Signal
from autograph.trace.core.values import Staged
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Position, Value
from autograph_runtime.tracebacks import user_traceback


@dataclass
class Call:
    """A call of a converted function that has not returned yet."""

    position: Position | None
    site: Site
    definition: Position


@dataclass
class StagedLoop:
    site: Site
    position: Position
    bounds: list[Value]
    trips: int | None
    start: int
    """When it began, by the clock of the journal."""
    counter: Value | None = None
    """Of a counted loop, in the pass that is being traced."""


@dataclass
class Trace:
    """One attempt. A restart begins with a new one, and keeps only `decisions` and `history`."""

    function: Any
    decisions: Decisions
    history: History
    calls: list[Call]
    make_observer: Callable[[types.FunctionType], Any]
    body: Block = field(default_factory=Block)
    guards: Guards = field(default_factory=Guards)
    journal: Journal = field(default_factory=Journal)
    node_count: int = 0
    call_count: int = 0
    copies: int = 1
    """How many times the loops being unrolled repeat the current code."""
    raising_nodes: int = 0
    is_void: bool = False
    """It goes on only to learn more before the next attempt, which saves restarts."""
    signal: Signal | None = None
    """Remembered in case a bare `except` in a generator swallows it."""

    user_errors: dict[int, tuple[BaseException, Position]] = field(default_factory=dict)
    exception_sites: dict[int, Site] = field(default_factory=dict)
    """Where each exception that exists while tracing was made or caught."""
    handling: list[Any] = field(default_factory=list)
    """The exceptions whose handlers are being traced."""
    open_tries: int = 0
    """How many `try` statements Python itself is running, also in suspended generators."""
    suspended: WeakKeyDictionary[Any, Site] = field(default_factory=WeakKeyDictionary)
    """The generators that have yielded inside a `try`, and where each was made."""
    before_raising: list[Callable[[], None]] = field(default_factory=list)

    pinnable: dict[Value, str] = field(default_factory=dict)
    """Values that would be constants, or have a known shape, if their path were pinned."""
    loops: dict[Value, StagedLoop] = field(default_factory=dict)
    """The loop of each index, carried value and loop output."""
    open_loops: list[StagedLoop] = field(default_factory=list)
    list_loops: dict[Value, list[StagedLoop]] = field(default_factory=dict)
    """The loops in which each list grows."""
    relied_on_nonempty: bool = False
    tables: dict[int, Staged] = field(default_factory=dict)
    """For outside lists of numbers, the arrays that stand for them."""
    keys_looked_up: dict[int, set[Hashable]] = field(default_factory=dict)
    """For each outside dict. Every key costs a guard."""
    staged_a_loop: bool = False
    carried_hints: dict[Site, dict[Hashable, Any]] = field(default_factory=dict)
    changeable: set[Value] = field(default_factory=set)
    """Arrays that may no longer hold the items that they were made with."""
    evaluated: set[Value] = field(default_factory=set)
    """Arrays whose first items were used as constants."""

    volatile: dict[Hashable, Any] = field(default_factory=dict)
    """Outside objects that a host call may have changed."""
    user_code_ran: bool = False
    """A host call may have run the user's code, which could change any outside object."""
    open_gradients: int = 0
    custom_calls: dict[Node, Any] = field(default_factory=dict)
    """Each `CustomCall` made under a gradient, by its first node."""
    custom_vjp: Position | None = None
    """Where one such function was called, under a gradient or not."""
    lent_at: set[Site] = field(default_factory=set)
    final_checks: list[Callable[[], None]] = field(default_factory=list)
    observed: dict[Hashable, tuple[Any, Any]] = field(default_factory=dict)
    """Each outside function that was called, with each of its observed forms."""
    notes: dict[tuple[str, int], dict[str, None]] = field(default_factory=dict)
    """For each line, what became of its control flow."""
    entered: dict[int, types.CodeType] = field(default_factory=dict)
    """The observed functions and bodies that have run."""

    def __post_init__(self) -> None:
        self.builder = Builder(self.body, self.calls[0].definition)


class _Running(threading.local):
    trace: Trace


running = _Running()


def trace() -> Trace:
    return running.trace


def _user_frame() -> tuple[types.FrameType, str] | None:
    frame: types.FrameType | None = sys._getframe(2)
    while frame is not None:
        role = code_role(frame.f_code)
        if role is not None:
            return frame, role[0]
        frame = frame.f_back
    return None


def position() -> Position:
    """The user's line that is being traced."""
    call, found = trace().calls[-1], _user_frame()
    if found is None:
        return call.definition
    frame, function = found
    code = frame.f_code
    if code.co_filename == prelude.__file__:
        return call.position or call.definition
    columns = columns_at(code, frame.f_lasti)
    return Position(code.co_filename, frame.f_lineno, function, call.position, columns)


def site() -> Site:
    found = _user_frame()
    instruction = found and (id(found[0].f_code), found[0].f_lasti)
    # A hash keeps sites small however deep the calls go. A collision only widens a decision.
    return hash((trace().calls[-1].site, instruction))


def invoke(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace any call. Python's semantics are recursive; this is how lower layers recur."""
    assert current.stager is not None
    return current.stager.call(callee, args, kwargs)


def note(remark: str) -> None:
    here = position()
    trace().notes.setdefault((here.filename, here.line), {})[remark] = None


def send(signal: Signal) -> NoReturn:
    trace().signal = signal
    raise signal


def restart() -> NoReturn:
    send(Restart())


def refuse(problem: str, remedy: str, where: Position | None = None) -> NoReturn:
    """Give up on this code. Both texts are whole sentences; `problem` starts in lower case."""
    where = where or position()
    error = StagingError.at(where.filename, where.line, problem, remedy, where.columns)
    send(Refusal(error.with_traceback(user_traceback(where))))


def fail(error: BaseException) -> NoReturn:
    """Raise the error that the undecorated function would raise at this point."""
    trace().user_errors.setdefault(id(error), (error, position()))
    raise error


def producers(value: Value) -> list[Value]:
    """The values whose memory this one may share."""
    node: Node | None = value.node
    return [] if node is None else [node.inputs[place] for place in node.effects.views]
