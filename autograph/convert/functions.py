"""Converts live functions. Code is compiled once per code object; binding it is cheap."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, TypeVar

import gast

from autograph.convert.compiler import Role, compile_function
from autograph.convert.context import Context
from autograph.convert.held import Held
from autograph.convert.identity import IdentityTable
from autograph.convert.limits import converting
from autograph.convert.nodes import Node
from autograph.convert.observe import observe
from autograph.convert.observe_expressions import HELD, OBSERVER
from autograph.convert.observer import Observer
from autograph.convert.pipeline import check_private_names, convert_function
from autograph.convert.scopes import names_in
from autograph.convert.source import Definition, find_definition
from autograph.convert.yields import can_push, push_items
from autograph_runtime.errors import ConversionError

_Printed = TypeVar("_Printed")

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Form(Enum):
    PRINTED = auto()
    CONVERTED = auto()
    OBSERVED = auto()
    OBSERVED_ONLY = auto()
    """Observed, with its control flow left as Python."""
    PUSHING = auto()
    """Observed, with a consumer in place of `yield`."""


@dataclass(frozen=True)
class _Compiled:
    code: CodeType
    supplied: tuple[str, ...]
    """What the code calls the operators, the observer and `Held`."""


_compiled: dict[_Form, IdentityTable[_Compiled]] = {form: IdentityTable() for form in _Form}
_converted_roles: IdentityTable[Role] = IdentityTable()
_observed_roles: IdentityTable[Role] = IdentityTable()
_originals: IdentityTable[FunctionType] = IdentityTable()


def to_code(fn: Any) -> str:
    """The source of `fn` after conversion, without its decorators."""
    from autograph.convert.printer import to_source

    return _printed(fn, to_source)


def converted_lines(fn: Any) -> list[tuple[str, int | None]]:
    """The lines of `to_code`, each with the number of the line that it came from."""
    from autograph.convert.printer import to_lines

    return _printed(fn, to_lines)


def _printed(fn: Any, print_tree: Callable[[Node, str], _Printed]) -> _Printed:
    function = python_function(fn)
    code = function.__code__
    with converting(code.co_filename, code.co_firstlineno):
        tree, _ = _converted_tree(function, find_definition(function), _Form.PRINTED)
        if not isinstance(tree, gast.Lambda):
            tree.decorator_list = []
        return print_tree(tree, code.co_filename)


def converted(fn: Any, operators: object) -> FunctionType:
    """`fn` converted to call `operators`, sharing its globals, cells and defaults."""
    function = python_function(fn)
    result = _bound(function, _Form.CONVERTED, operators)
    _originals.put(result, function)
    return result


def observed(
    fn: Any, operators_module: object, observer: Observer, *, control_flow: bool = True
) -> FunctionType:
    """`fn` converted and reporting to `observer`. A bound method gives its plain function."""
    function = python_function(fn)
    code = function.__code__
    if code.co_flags & _ASYNC:
        raise ConversionError.at(
            code.co_filename,
            code.co_firstlineno,
            f"`{code.co_name}` is async, and a graph cannot wait.",
            "Move the numerical work into a plain function and decorate that.",
        )
    form = _Form.OBSERVED if control_flow else _Form.OBSERVED_ONLY
    return _bound(function, form, operators_module, observer, Held)


def observed_pushing(
    generator: FunctionType, operators_module: object, observer: Observer
) -> FunctionType | None:
    """The observed form that `convert.yields` describes, if the generator function has one."""
    if not can_push(find_definition(generator).node):
        return None
    return _bound(generator, _Form.PUSHING, operators_module, observer, Held)


def original(fn: Any) -> Any:
    """The function that a result of `to_graph` was made from, or else `fn`."""
    if isinstance(fn, MethodType):
        function = _originals.get(fn.__func__)
        return fn if function is None else MethodType(function, fn.__self__)
    return _originals.get(fn) or fn


def code_role(code: CodeType) -> Role | None:
    """For code made by `observed`: the user's function, and whether this is a generated body."""
    return _observed_roles.get(code)


def is_converted(code: CodeType) -> bool:
    return (_converted_roles.get(code) or _observed_roles.get(code)) is not None


def python_function(fn: Any) -> FunctionType:
    """The user's function behind a method, a `Function` or a result of `to_graph`."""
    while not isinstance(fn, FunctionType):
        if isinstance(fn, MethodType | staticmethod | classmethod):
            fn = fn.__func__
        elif hasattr(fn, "python_function"):
            fn = fn.python_function
        else:
            raise ConversionError(
                f"{fn!r} has no Python source to convert.\nPass a function, a method or a lambda."
            )
    return _originals.get(fn) or fn


def _converted_tree(
    function: FunctionType, definition: Definition, form: _Form
) -> tuple[Node, Context]:
    tree = gast.ast_to_gast(definition.node)
    check_private_names(tree, definition.class_name, definition.filename)
    names = names_in(tree) | {definition.class_name or ""}
    # A trace must not carry temporaries, but a plain run may depend on when they are finalised.
    # A debugger shows them all.
    context = Context(names, share_all=form is _Form.CONVERTED or "breakpoint" in names)
    if form is _Form.PUSHING:
        push_items(tree, context)
    in_class = "__class__" in function.__code__.co_freevars
    convert_function(tree, context, in_class=in_class, control_flow=form is not _Form.OBSERVED_ONLY)
    return tree, context


def _compile(function: FunctionType, form: _Form) -> _Compiled:
    code = function.__code__
    with converting(code.co_filename, code.co_firstlineno):
        definition = find_definition(function)
        tree, context = _converted_tree(function, definition, form)
        supplied, roles = [context.operators], _converted_roles
        if form is not _Form.CONVERTED:
            observe(tree, definition, code.co_freevars, context)
            supplied += [context.name(OBSERVER), context.name(HELD)]
            roles = _observed_roles
        result = compile_function(tree, code, definition.class_name, context, supplied, roles)
    return _Compiled(result, tuple(supplied))


def _bound(function: FunctionType, form: _Form, *supplied: object) -> FunctionType:
    code = function.__code__
    compiled = _compiled[form].get(code)
    if compiled is None:
        compiled = _compile(function, form)
        _compiled[form].put(code, compiled)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells.update(zip(compiled.supplied, map(CellType, supplied), strict=True))
    closure = tuple(cells[name] for name in compiled.code.co_freevars)
    result = FunctionType(
        compiled.code, function.__globals__, function.__name__, function.__defaults__, closure
    )
    result.__kwdefaults__ = function.__kwdefaults__
    result.__qualname__ = function.__qualname__
    return result
