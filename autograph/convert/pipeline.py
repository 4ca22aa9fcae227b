"""Runs the passes over a function and over each function that the user nested in it."""

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.desugar import desugar
from autograph.convert.expressions import ExpressionLowering
from autograph.convert.facts import inspects_frame
from autograph.convert.jumps import lower_jumps
from autograph.convert.nodes import Node, Rewriter
from autograph.convert.scopes import Scope, analyse_scopes, mangled, names_in
from autograph.convert.statements import lower_statements
from autograph_runtime.errors import ConversionError


def convert_function(
    function: Node, context: Context, *, in_class: bool, control_flow: bool = True
) -> None:
    """Converts the body of a function or lambda in place."""
    _lower(analyse_scopes(function)[function], context, in_class, control_flow)
    _CallLowering(context).visit_fields(function, "body")


def check_private_names(function: Node, class_name: str | None, filename: str) -> None:
    """The passes tell variables apart by their spelling, so each may have only one."""
    names = names_in(function) if class_name else set()
    for name in sorted(names):
        other = mangled(name, class_name)
        if other != name and other in names:
            problem = f"`{name}` and `{other}` are one variable here."
            raise ConversionError.at(filename, function.lineno, problem, "Use one spelling.")


def _lower(scope: Scope, context: Context, in_class: bool, control_flow: bool) -> None:
    function = scope.node
    if isinstance(function, nodes.FUNCTIONS):
        keeps_frame = inspects_frame(scope)
        desugar(scope, context, in_class=in_class, keep_match=keeps_frame)
        if control_flow and not keeps_frame:
            _lower_control_flow(function, context)
    for child in scope.children:
        _lower(child, context, in_class or scope.is_class, control_flow)


def _lower_control_flow(function: Node, context: Context) -> None:
    if isinstance(function, gast.Lambda):
        scopes = analyse_scopes(function)
        ExpressionLowering(scopes[function], scopes, context).visit_fields(function, "body")
    else:
        lower_statements(function, lower_jumps(function, context), context)


class _CallLowering(Rewriter):
    """`f(x)` becomes `ag.call(f)(x)`: the call itself is still made from the user's frame."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def routed(self, callee: Node) -> Node:
        return nodes.located(self.context.operator("call", callee), callee)

    def visit_Call(self, node: Node) -> Node:
        self.generic_visit(node)
        if not self.context.is_generated(node.func):
            node.func = self.routed(node.func)
        return node

    def visit_Lambda(self, node: Node) -> Node:
        return self.visit_fields(self.visit_header(node), "body")

    def visit_FunctionDef(self, node: Node) -> Node:
        self.visit_Lambda(node)
        node.decorator_list = list(map(self.routed, node.decorator_list))
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef
