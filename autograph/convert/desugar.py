"""Rewrites one function into the smaller language that the later passes know.

assert x, "why"     ->  if __debug__ and not x: raise AssertionError("why")
with a, b: ...      ->  with a: with b: ...
x: int = 0          ->  x = 0
super()             ->  super(__class__, self)

`match` becomes `if`, and declarations move to the top, since their block may become a function.
"""

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.facts import builtin_called
from autograph.convert.nodes import Node, Rewriter
from autograph.convert.patterns import lower_match
from autograph.convert.scopes import Scope


def desugar(function: Scope, context: Context, *, in_class: bool, keep_match: bool) -> None:
    rewriter = _Desugarer(function, context, in_class, keep_match)
    rewriter.visit_fields(function.node, "body")
    if isinstance(function.node, nodes.DEFINITIONS):
        function.node.body = function.node.body or nodes.located([gast.Pass()], function.node)
        nodes.prepend(function.node, rewriter.declarations)


class _Desugarer(Rewriter):
    def __init__(self, function: Scope, context: Context, in_class: bool, keep_match: bool) -> None:
        self.function = function
        self.context = context
        self.in_class = in_class
        self.keep_match = keep_match
        self.declarations: list[Node] = []

    visit_FunctionDef = visit_AsyncFunctionDef = Rewriter.visit_header
    visit_Lambda = visit_ClassDef = Rewriter.visit_header

    def visit_Global(self, node: Node) -> Node:
        self.declarations.append(node)
        return [] if node in self.function.node.body else gast.Pass()

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: Node) -> Node:
        self.visit_fields(node, "target", "value")
        if node.value is not None:
            return nodes.assign(node.target, node.value)
        return self.visit_Global(node) if isinstance(node.target, gast.Name) else node

    def visit_Assert(self, node: Node) -> Node:
        self.generic_visit(node)
        error = nodes.load("AssertionError")
        failure = gast.Raise(error if node.msg is None else nodes.call(error, node.msg), None)
        test = gast.BoolOp(gast.And(), [nodes.load("__debug__"), nodes.negation(node.test)])
        return gast.If(test, [failure], [])

    def visit_With(self, node: Node) -> Node:
        self.generic_visit(node)
        body = node.body
        for item in reversed(node.items[1:]):
            body = [nodes.located(type(node)([item], body, None), item.context_expr)]
        node.items, node.body = node.items[:1], body
        return node

    visit_AsyncWith = visit_With

    def visit_Match(self, node: Node) -> Node:
        self.generic_visit(node)
        return node if self.keep_match else lower_match(node, self.context)

    def visit_Call(self, node: Node) -> Node:
        self.generic_visit(node)
        given = self.function.node.args
        positional = given.posonlyargs + given.args
        is_bare_super = builtin_called(node, self.function) == "super" and not node.args
        if is_bare_super and self.in_class and positional:
            arguments = [nodes.load("__class__"), nodes.load(positional[0].id)]
            node.args = nodes.located(arguments, node)
        return node
