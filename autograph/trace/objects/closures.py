"""Turns a function that the traced code defined back into the one that the user wrote."""

import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

from autograph.trace.core.context import position, refuse, restart, site, trace
from autograph.trace.core.journal import Cell
from autograph.trace.core.values import UNBOUND
from autograph.trace.objects import outside
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Position


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def names_stored(code: types.CodeType, *opnames: str) -> set[str]:
    return {
        instruction.argval
        for nested in codes_in(code)
        for instruction in dis.get_instructions(nested)
        if instruction.opname in opnames
    }


def outside_cell(function: types.FunctionType, name: str) -> types.CellType:
    index = function.__code__.co_freevars.index(name)
    source = outside.source_of(function)
    assert source is not None and function.__closure__ is not None
    cell: types.CellType = function.__closure__[index]
    if source.variable in trace().guards.namespace:
        outside.register_fixed(cell, name)
    else:
        outside.register(cell, outside.part(source, f".__closure__[{index}]"))
    return cell


def as_written(local: types.FunctionType) -> tuple[types.CodeType, dict[str, Any]]:
    """The original code of a local function, and what each of its free names holds.

    A name of an enclosing outside function gives that function's cell.
    """
    code, owner = _original_code(local)
    cells = dict(zip(local.__code__.co_freevars, local.__closure__ or (), strict=True))
    rebound = names_stored(code, "STORE_DEREF", "DELETE_DEREF") & cells.keys()
    if rebound:
        refuse(
            f"`{local.__name__}` leaves the traced code, but assigns to `{min(rebound)}` in it.",
            "Keep that value in a list or an object instead of a nonlocal variable.",
        )
    free = {
        name: _held(cells[name], name, local) if name in cells else outside_cell(owner, name)
        for name in code.co_freevars
    }
    return code, free


def _original_code(local: types.FunctionType) -> tuple[types.CodeType, types.FunctionType]:
    def identity(code: types.CodeType) -> tuple[Any, ...]:
        return code.co_name, code.co_firstlineno, code.co_varnames[: code.co_argcount]

    found = [
        (code, owner)
        for owner, observed in trace().observed.values()
        if any(code is local.__code__ for code in codes_in(observed.__code__))
        for code in codes_in(owner.__code__)
        if identity(code) == identity(local.__code__)
    ]
    if len(found) > 1:  # Lambdas that share a line differ in their columns.
        spans = {span for span in local.__code__.co_positions() if span[2]}
        found = [entry for entry in found if spans.intersection(entry[0].co_positions())]
    if len(found) != 1:
        refuse(
            f"`{local.__name__}` leaves the traced code, and cannot be told from its neighbours.",
            "Define it with `def`, on a line of its own, outside the decorated function.",
        )
    return found[0]


def _held(cell: types.CellType, name: str, local: types.FunctionType) -> Any:
    variable = Cell(cell, name, None, 0)
    value, where, here = variable.get(), position(), site()
    lending = trace().decisions.lends_closures

    def check() -> None:
        if variable.get() is not value and variable.get() is not UNBOUND and here not in lending:
            lending.add(here)
            restart()
        if here in lending and here not in trace().lent_at:
            refuse(
                f"`{local.__name__}` leaves the traced code, and `{name}` changes afterwards.",
                f"Pass `{name}` to it as an argument or a default.",
                where,
            )

    trace().final_checks.append(check)
    return value


def lend(where: Position, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call whose functions hold copies of variables, and so are good for that call only."""
    returned = False

    def lent(value: Any) -> Any:
        if type(value) is not types.FunctionType:
            return value

        @functools.wraps(value)
        def borrowed(*args: Any, **kwargs: Any) -> Any:
            if returned:
                problem = f"`{value.__name__}` is called after its variables have changed."
                remedy = "Pass them to it as arguments or defaults."
                raise StagingError.at(where.filename, where.line, problem, remedy)
            return value(*args, **kwargs)

        return borrowed

    try:
        return lent(callee)(*map(lent, args), **{key: lent(item) for key, item in kwargs.items()})
    finally:
        returned = True


def make_function(
    code: types.CodeType,
    module: Any,
    free: tuple[Any, ...],
    defaults: Any,
    keyword_defaults: Any,
    labels: dict[str, Any],
) -> types.FunctionType:
    cells = (item if type(item) is types.CellType else types.CellType(item) for item in free)
    function = types.FunctionType(code, module.globals, None, defaults, tuple(cells))
    function.__kwdefaults__ = keyword_defaults
    for name, label in labels.items():
        setattr(function, name, label)
    return function
