"""Traces one block: runs its code, turns its errors into nodes, and undoes what it wrote."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from autograph.convert import code_role
from autograph.convert.positions import columns_at
from autograph.trace.control import forms
from autograph.trace.core import prelude
from autograph.trace.core.context import trace
from autograph.trace.core.emit import emit_node
from autograph.trace.core.journal import Location
from autograph.trace.core.signals import Signal, Unreachable
from autograph.trace.core.values import Leaked, is_opaque
from autograph.trace.objects.heap import Contents
from autograph.trace.objects.host import host_query
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Position
from autograph_runtime.graph.types import Type
from autograph_runtime.ops.host_functions import in_context


@dataclass
class Path:
    block: Block
    start: int
    changes: dict[Location, Any]
    result: Any = None
    live: bool = True
    """False if the block always raises."""

    def value_at_end(self, location: Location) -> Any:
        return self.changes[location] if location in self.changes else location.get()


def trace_path(code: Callable[..., Any], *param_types: Type) -> Path:
    """`code` is given the block's parameters."""
    state = trace()
    frame = state.journal.begin()
    with state.builder.nested(*param_types) as block:
        path = Path(block, frame.start, {})
        try:
            path.live, path.result = run(lambda: code(*block.params))
        finally:
            path.changes = state.journal.undo()
    return path


def run(code: Callable[[], Any]) -> tuple[bool, Any]:
    """Whether the code can come to its end, and if so its result."""
    try:
        try:
            return True, code()
        except BaseException as error:
            where = origin_of(error)
            if where is None:
                raise
            raised = error
        raise_at_run_time(raised, where)
    except Unreachable:
        return False, None


def origin_of(error: BaseException) -> Position | None:
    """Where the user's program raised this. None if it is the tracer's own."""
    state = trace()
    if id(error) in state.user_errors:
        return state.user_errors[id(error)][1]
    if isinstance(error, Signal | Leaked | RecursionError) or not isinstance(error, Exception):
        return None
    traceback, innermost = error.__traceback__, None
    while traceback is not None:
        innermost, traceback = traceback.tb_frame, traceback.tb_next
    assert innermost is not None
    by_python = innermost.f_globals.get("__package__") == "autograph.operators"
    return (
        last_user_line(error, state.calls[-1].position)
        if by_python or code_role(innermost.f_code)
        else None
    )


def last_user_line(error: BaseException, outermost: Position | None = None) -> Position | None:
    traceback, where = error.__traceback__, None
    while traceback is not None:
        code = traceback.tb_frame.f_code
        role = code_role(code)
        if role is not None and code.co_filename != prelude.__file__:
            # A generated body continues the function that holds it.
            caller = outermost if where is None else where.caller if role[1] else where
            columns = columns_at(code, traceback.tb_lasti)
            where = Position(code.co_filename, traceback.tb_lineno, role[0], caller, columns)
        traceback = traceback.tb_next
    return where


def raise_at_run_time(error: Any, where: Position | None = None) -> NoReturn:
    """End the current block by raising an exception, which may be an opaque one."""
    handled = trace().handling[-1:]
    if not is_opaque(error) or handled:
        error = host_query(in_context, error, *handled)
        error.value.node.position = where or error.value.node.position
    node = emit_node(ops.raise_, [error.value])
    node.position = where or node.position
    raise Unreachable


@contextmanager
def appending_to(block: Block) -> Iterator[None]:
    builder = trace().builder
    outer, builder.block = builder.block, block
    try:
        yield
    finally:
        builder.block = outer


def splice(path: Path) -> Any:
    """Make the path part of the current block, as if it had been traced there."""
    state = trace()
    state.builder.block.nodes += path.block.nodes
    for location, value in path.changes.items():
        state.journal.write(location, value)
    return path.result


def joined_at(location: Location, first: forms.Form, second: forms.Form, latest: Any) -> forms.Form:
    """Join two forms of what a location holds. An object cannot have a choice of contents."""
    form = forms.join(first, second)
    if isinstance(location, Contents) and not isinstance(form, forms.Fields):
        forms.make_reference(location.birth, (*location.get().items, *latest.items))
    return form
