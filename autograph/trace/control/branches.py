"""Branches on staged tests, and operations on values that are one of several things."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autograph.trace.control import flattening, forms
from autograph.trace.control.paths import Path, appending_to, joined_at, splice, trace_path
from autograph.trace.core.context import note, trace
from autograph.trace.core.emit import emit_node
from autograph.trace.core.signals import Unreachable
from autograph.trace.core.values import UNBOUND, Choice, Lost, Staged
from autograph.trace.objects.export import refuse_lost
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Op, Value

Thunk = Callable[[], Any]


def nothing() -> None:
    pass


def branch(test: bool | Staged, then: Thunk, otherwise: Thunk = nothing) -> Any:
    """`then() if test else otherwise()`, for a Python bool that may be staged."""
    if not isinstance(test, Staged):
        return then() if test else otherwise()
    note("branch staged")
    paths = trace_path(then), trace_path(otherwise)
    live = [path for path in paths if path.live]
    if len(live) == 2:
        return merge(ops.cond, [test.value], paths)
    # With one way on, its code can follow the check, and nothing needs merging.
    emit_node(ops.cond, [test.value], [Block() if path.live else path.block for path in paths])
    if not live:
        raise Unreachable
    return splice(live[0])


def merge(op: Op, inputs: Sequence[Value], paths: Sequence[Path]) -> Any:
    """Emit a node that takes one of two paths, and give each location its merged value."""
    locations = list(dict.fromkeys(place for path in paths for place in path.changes))
    ends = [[path.result, *map(path.value_at_end, locations)] for path in paths]
    exact = []
    for path, values in zip(paths, ends, strict=True):
        seen: set[int] = set()
        exact.append([forms.describe(value, path.start, seen) for value in values])
    joined = [forms.join(exact[0][0], exact[1][0])]
    for place, location in enumerate(locations, 1):
        longer = ends[0][place] if location in paths[0].changes else ends[1][place]
        joined.append(joined_at(location, exact[0][place], exact[1][place], longer))
    for path, values in zip(paths, ends, strict=True):
        with appending_to(path.block):
            for form, value in zip(joined, values, strict=True):
                path.block.results += flattening.flatten(form, value, path.start)
    slots = iter(emit_node(op, inputs, [path.block for path in paths]).outputs)
    result = flattening.rebuild(joined[0], slots)
    for location, form in zip(locations, joined[1:], strict=True):
        trace().journal.write(location, flattening.rebuild(form, slots, location.name))
    return result


def distribute(function: Callable[..., Any], *values: Any) -> Any:
    """`function(*values)`, traced once for each option of any choice among the values."""
    for place, value in enumerate(values):
        if isinstance(value, Lost):
            refuse_lost(value)
        if isinstance(value, Choice):

            def with_option(option: Any, place: int = place) -> Any:
                return distribute(function, *values[:place], option, *values[place + 1 :])

            return _each(value.tag, list(value.options.items()), with_option)
    return function(*values)


def _each(tag: Value, options: list[tuple[int, Any]], function: Callable[[Any], Any]) -> Any:
    (first_tag, first), *rest = options
    if not rest:
        return function(first)
    return branch(
        flattening.has_tag(tag, first_tag),
        lambda: function(first),
        lambda: _each(tag, rest, function),
    )


def choice(tag: Value, options: Mapping[int, Any]) -> Any:
    return Choice(tag, options) if len(options) > 1 else next(iter(options.values()))


def if_unbound(value: Any, fallback: Thunk) -> Any:
    """The value, or on the paths where it is `UNBOUND`, the result of `fallback`."""
    if not isinstance(value, Choice):
        return fallback() if value is UNBOUND else value
    bound = {tag: option for tag, option in value.options.items() if option is not UNBOUND}
    if len(bound) == len(value.options):
        return value
    (unbound,) = value.options.keys() - bound.keys()
    return branch(
        flattening.has_tag(value.tag, unbound), fallback, lambda: choice(value.tag, bound)
    )
