"""Compiles a converted tree into code that can stand in for the user's."""

import inspect
from collections.abc import Iterable
from types import CodeType

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.identity import IdentityTable
from autograph.convert.nodes import Node
from autograph.convert.source import future_flags

Role = tuple[str, bool]
"""The user's function that some code belongs to, and whether that code is a generated body."""

# Compiled lambdas all look alike, so the generated ones take this as their `*args`.
_THUNK_MARK = "<thunk>"


def compile_function(
    function: Node,
    original: CodeType,
    class_name: str | None,
    context: Context,
    supplied: Iterable[str],
    roles: IdentityTable[Role],
) -> CodeType:
    """The code of `function`, whose free variables are the original's and those `supplied`."""
    for body in context.bodies:
        if isinstance(body, gast.Lambda):
            body.args.vararg = nodes.located(nodes.parameter(_THUNK_MARK), body)
    module = _enclosed(function, [*original.co_freevars, *supplied], class_name, context)
    flags = future_flags(original)
    code: CodeType = compile(gast.gast_to_ast(module), original.co_filename, "exec", flags, True)
    for _ in range(2 if class_name is None else 3):
        [code] = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    code = code.replace(co_name=original.co_name)
    return _named(code, original.co_qualname, (original.co_name, False), context, roles)


def _enclosed(function: Node, free: list[str], class_name: str | None, context: Context) -> Node:
    """A module, never run, that gives the function its free variables and its private names."""
    function.args.defaults = []
    function.args.kw_defaults = [None] * len(function.args.kwonlyargs)
    for parameter in nodes.parameters_of(function):
        parameter.annotation = None
    if isinstance(function, gast.Lambda):
        body = [gast.Expr(function)]
    else:
        # Under its own name it would hide the global by which it calls itself.
        function.name = context.name("converted")
        function.returns, function.type_params = None, []
        # A function's code starts at the line of its first decorator.
        first = function.decorator_list[:1]
        function.decorator_list = [nodes.located(nodes.load(function.name), d) for d in first]
        body = [function]
    if class_name is not None:
        declared = [] if class_name in free else [gast.Global([class_name])]
        body = [*declared, gast.ClassDef(class_name, [], [], body, [], [])]
    factory = nodes.definition(context.name("factory"), free, body)
    return gast.Module([nodes.located(factory, function)], [])


def _named(
    code: CodeType, qualname: str, role: Role, context: Context, roles: IdentityTable[Role]
) -> CodeType:
    """Restores the qualified names of what the user nested in a body, and records each role."""
    is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            name = constant.co_name
            if _is_generated(constant, context):
                constant = _named(constant, qualname, (role[0], True), context, roles)
            else:
                inner = f"{qualname}.<locals>.{name}" if is_function else f"{qualname}.{name}"
                is_global = constant.co_qualname == name
                constant = _named(
                    constant, name if is_global else inner, (name, False), context, roles
                )
        elif not is_function and isinstance(constant, str) and constant == code.co_qualname:
            constant = qualname
        constants.append(constant)
    own_name = f"{qualname}.<locals>.{code.co_name}" if role[1] else qualname
    code = code.replace(co_consts=tuple(constants), co_qualname=own_name)
    roles.put(code, role)
    return code


def _is_generated(code: CodeType, context: Context) -> bool:
    """Comprehensions and the scopes of type parameters count too: the user wrote no function."""
    if code.co_name == "<lambda>":
        return _THUNK_MARK in code.co_varnames
    return code.co_name in context.generated_names or code.co_name.startswith("<")
