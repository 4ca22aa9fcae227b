"""Traces one call: runs attempts until one finishes, and gathers what it made."""

import inspect
import logging
import sys
import threading
import types
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from autograph.operators.stager import current
from autograph.trace.control.paths import last_user_line, run
from autograph.trace.core import prelude
from autograph.trace.core.context import Call, Trace, invoke, refuse, restart, running, send
from autograph.trace.core.decisions import Decisions
from autograph.trace.core.guards import Guards, Source
from autograph.trace.core.history import History
from autograph.trace.core.kinds import is_users_function
from autograph.trace.core.limits import MAX_CALL_DEPTH, MAX_RESTARTS
from autograph.trace.core.signals import Refusal, Restart
from autograph.trace.core.values import Leaked
from autograph.trace.objects import outside
from autograph.trace.objects.export import Exporter
from autograph.trace.observer import Observer, Stager
from autograph.trace.python import generators
from autograph_runtime.errors import AutographError, StagingError
from autograph_runtime.executable import errors_raise
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Position
from autograph_runtime.graph.verifier import InvalidGraph, verify
from autograph_runtime.tracebacks import user_traceback, wants_full_traceback

logger = logging.getLogger("autograph")

_FRAMES_PER_CALL = 60


@dataclass
class Traced:
    graph: Graph
    guards: Guards
    """They read the arguments from `a0`, `a1`, ...: positional ones, then `keywords`."""
    positional: int
    keywords: tuple[str, ...]
    result: Any
    """A template over the graph's outputs."""
    notes: dict[tuple[str, int], dict[str, None]]
    sources: list[types.CodeType]
    """The code of each of the user's functions that was traced."""
    entered: list[types.CodeType]
    """The converted functions and bodies that ran."""
    on_device: bool
    custom_vjp: Position | None


def definition_of(function: Any) -> Position:
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    if code is None:
        return Position("<unknown>", 1, getattr(function, "__name__", "function"))
    return Position(code.co_filename, code.co_firstlineno, code.co_name)


def argument_names(function: Any, count: int) -> list[str]:
    """What the function calls its first positional arguments."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return [f"args[{place}]" for place in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [f"args[{place}]" for place in range(count)])[:count]


class Tracer:
    """Traces the calls of one function, and remembers what they teach."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.history = History()
        self._decisions = Decisions()

    def trace(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced:
        """If the general trace is refused, try with constant sizes, then with loops unrolled."""
        self.history.errors_raise = errors_raise()
        # Forgetting the pins costs a restart each, and lets those that were optional go.
        known = Decisions() if self.history.pins_are_costly else self._decisions
        refusals: list[AutographError] = []
        for pin_all, unroll_all in ((False, False), (True, False), (True, True)):
            # Unrolling is decided anew: a loop that was short enough may now be long.
            decisions = Decisions(set(known.pinned), pin_all=pin_all, unroll_all=unroll_all)
            outcome, last = self._attempts(decisions, args, kwargs)
            if isinstance(outcome, Traced):
                self.history.trace_count += 1
                self._decisions = replace(decisions, pin_all=False, unroll_all=False)
                for (filename, line), remarks in outcome.notes.items():
                    logger.debug("%s:%d: %s", filename, line, "; ".join(remarks))
                return outcome
            refusals.append(outcome)
            if not isinstance(outcome, StagingError) or not (
                last.pinnable or last.tables or last.staged_a_loop or last.volatile
            ):
                break
        # With sizes pinned, what is left is the true cause. Unrolling only adds its own limits.
        raise refusals[:2][-1]

    def _attempts(
        self, decisions: Decisions, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Traced | AutographError, Trace]:
        where = definition_of(self.function)
        for _ in range(MAX_RESTARTS):
            state = Trace(
                self.function, decisions, self.history, [Call(None, None, where)], Observer
            )
            try:
                with _installed(state):
                    return self._attempt(state, args, kwargs), state
            except Restart:
                logger.debug("%s: tracing again, after a decision", where.function)
            except Refusal as refusal:
                if wants_full_traceback():
                    refusal.error.__traceback__ = refusal.__traceback__
                if not state.is_void:
                    return refusal.error, state
            except Exception as error:
                if not state.is_void:
                    return _cannot_stage(error, where), state
        problem = f"tracing had to start over more than {MAX_RESTARTS} times."
        return StagingError.at(where.filename, where.line, problem, "Split the function up."), state

    def _attempt(self, state: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced:
        names = [*argument_names(self.function, len(args)), *kwargs]
        values = [
            outside.adopt(value, Source(f"a{place}", name))
            for place, (name, value) in enumerate(
                zip(names, [*args, *kwargs.values()], strict=True)
            )
        ]
        root, name = self.function, state.calls[0].definition.function
        if is_users_function(root):
            outside.register_fixed(root, name)
        else:
            root = outside.adopt_fixed(root, name if hasattr(root, "func") else "self")
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        _, result = run(lambda: invoke(root, *values[: len(args)], **keywords))
        if state.signal is not None:
            send(state.signal)
        generators.require_cleaned_up()
        if changing := outside.rewritten_numbers() - self.history.rewritten:
            self.history.rewritten |= changing
            restart()
        if state.is_void:
            restart()
        exporter = Exporter(kept=True)
        template = exporter.template(result)
        state.body.results = exporter.operands
        for check in state.final_checks:
            check()
        graph = Graph(name, state.body)
        try:
            verify(graph)
        except InvalidGraph as error:
            if "out of scope" not in str(error):
                raise
            refuse(
                "a function made under a staged branch or loop is used after it.",
                "Define it beforehand, and pass it the values that it needs.",
            )
        state.guards.distinct |= state.volatile.keys() & state.guards.objects.keys()  # type: ignore[arg-type]
        state.guards.finish()
        _note_pins(state)
        codes = dict.fromkeys(source.__code__ for source, _ in state.observed.values())
        sources = [code for code in codes if code.co_filename != prelude.__file__]
        return Traced(
            graph,
            state.guards,
            len(args),
            tuple(kwargs),
            template,
            state.notes,
            sources,
            list(state.entered.values()),
            self.history.on_device,
            state.custom_vjp,
        )


def _note_pins(state: Trace) -> None:
    for path in sorted(state.decisions.pinned & state.history.needed_at.keys(), key=str):
        where = state.history.needed_at[path]
        remark = f"Python needs `{path}` here, so a change in it means another trace"
        state.notes.setdefault((where.filename, where.line), {})[remark] = None


def _cannot_stage(error: Exception, fallback: Position) -> StagingError:
    """An error that is the tracer's, not the program's, still names the user's line."""
    where = last_user_line(error) or fallback
    if isinstance(error, RecursionError):
        problem = "the code nests too deeply to be traced."
    elif isinstance(error, Leaked):
        problem = "code that cannot be converted looks at a value known only at run time."
    else:
        problem = f"this cannot be staged ({type(error).__name__}: {error})."
    remedy = "Move it into an autograph.py_function, or decorate with fallback=True."
    refusal = StagingError.at(where.filename, where.line, problem, remedy, where.columns)
    if wants_full_traceback():
        refusal.__cause__ = error
    return refusal.with_traceback(user_traceback(where))


_limit_lock = threading.Lock()


@contextmanager
def _installed(state: Trace) -> Iterator[None]:
    outer = current.stager, getattr(running, "trace", state)
    current.stager, running.trace = Stager(), state
    # Each call of the user's takes many of ours, which must not count against the user's limit.
    extra = MAX_CALL_DEPTH * _FRAMES_PER_CALL
    with _limit_lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + extra)
    try:
        yield
    finally:
        generators.close_suspended()
        with _limit_lock:
            sys.setrecursionlimit(sys.getrecursionlimit() - extra)
        current.stager, running.trace = outer
        if outer[0] is None:
            del running.trace
