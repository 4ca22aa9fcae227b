"""`breakpoint()`: a host call that rebuilds the user's frames, and starts the debugger in them.

A function that mentions `breakpoint` keeps all its variables up to date in its own frame. Its
callers need not, so their frames show a line and no variables.
"""

import functools
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograph.convert import code_role
from autograph.trace.core.context import note, position, refuse, trace
from autograph.trace.core.emit import emit
from autograph.trace.core.kinds import is_local_function
from autograph.trace.core.registry import models
from autograph.trace.core.signals import Refusal
from autograph.trace.core.values import UNBOUND
from autograph.trace.objects import closures, outside, state
from autograph.trace.objects.export import Exporter
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Position
from autograph_runtime.graph.types import OBJECT
from autograph_runtime.tracebacks import stand_in


class _Absent:
    def __repr__(self) -> str:
        return "<it exists only while tracing>"


class _Shown(Exporter):
    """Exports for looking at, so that a breakpoint never causes a refusal."""

    def template(self, value: Any) -> Any:
        if is_local_function(value):
            return _Absent()
        signal = trace().signal
        try:
            return super().template(value)
        except Refusal:
            trace().signal = signal
            return _Absent()


@dataclass(frozen=True)
class _Stop:
    __name__ = "breakpoint"

    where: Position
    scope: dict[str, Any]

    def __call__(self, variables: dict[str, Any], /, *args: Any, **kwargs: Any) -> None:
        shown = {name: _frozen(value) for name, value in variables.items() if value is not UNBOUND}
        enter = functools.partial(breakpoint, *args, **kwargs)
        for place in self.where.with_callers():
            # A partial adds no Python frame between the user's.
            scopes = (self.scope, shown) if place is self.where else ({}, {})
            enter = functools.partial(exec, stand_in(place, enter), *scopes)
        enter()


def _frozen(value: Any) -> Any:
    """The optimiser has not allowed for a write from the debugger."""
    if type(value) is not np.ndarray:
        return value
    view = value.view()
    view.flags.writeable = False
    return view


@models(breakpoint, takes_choices=True)
def _breakpoint(*args: Any, **kwargs: Any) -> None:
    frames = list(_frames_of_current_call())
    exporter = _Shown(kept=False)
    variables = {name: exporter.template(value) for name, value in _variables(frames).items()}
    arguments = (variables, *exporter.template(args))
    keywords = {key: exporter.template(value) for key, value in kwargs.items()}
    note("stops in the debugger")
    emit(
        ops.call,
        *exporter.operands,
        function=_Stop(position(), frames[0].f_globals),
        args=arguments,
        kwargs=keywords,
        type=OBJECT,
        reach=ops.Reach.OUTPUT,
    )


def _frames_of_current_call() -> Iterator[types.FrameType]:
    """Those of the generated bodies, from the inside out, and then the function's own."""
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if (role := code_role(frame.f_code)) is not None:
            yield frame
            if not role[1]:
                return
        frame = frame.f_back


def _variables(frames: list[types.FrameType]) -> dict[str, Any]:
    function = next(
        source
        for source, observed in trace().observed.values()
        if observed.__globals__ is frames[0].f_globals
        and any(code is frames[0].f_code for code in closures.codes_in(observed.__code__))
    )
    if "breakpoint" not in closures.names_stored(function.__code__, "LOAD_GLOBAL"):
        refuse("`breakpoint` is called by another name here.", "Write `breakpoint()`.")
    variables = {
        name: state.read(
            outside.place(closures.outside_cell(function, name), "cell_contents", name)
        )
        for name in function.__code__.co_freevars
    }
    for frame in reversed(frames):
        variables.update(frame.f_locals)
    users_names = {
        name
        for code in closures.codes_in(function.__code__)
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    }
    return {name: value for name, value in variables.items() if name in users_names}
