"""Builders for gast nodes, and the base of every rewrite.

A built node has no position. It takes that of the user's construct which it replaces, so each
generated call reports the user's line.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import gast

Node: TypeAlias = Any

DEFINITIONS = (gast.FunctionDef, gast.AsyncFunctionDef)
FUNCTIONS = (*DEFINITIONS, gast.Lambda)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
LOOPS = (gast.For, gast.AsyncFor, gast.While)
TRIES = (gast.Try, gast.TryStar)
WITHS = (gast.With, gast.AsyncWith)
SEQUENCES = (gast.Tuple, gast.List)


def load(name: str) -> Node:
    return gast.Name(name, gast.Load(), None, None)


def store(name: str) -> Node:
    return gast.Name(name, gast.Store(), None, None)


def constant(value: object) -> Node:
    return gast.Constant(value, None)


def tuple_of(items: Iterable[Node]) -> Node:
    return gast.Tuple(list(items), gast.Load())


def attribute(holder: Node, name: str) -> Node:
    return gast.Attribute(holder, name, gast.Load())


def item(holder: Node, key: object) -> Node:
    return gast.Subscript(holder, constant(key), gast.Load())


def call(callee: Node, *arguments: Node) -> Node:
    return gast.Call(callee, list(arguments), [])


def assign(target: Node, value: Node) -> Node:
    return gast.Assign([target], value, None)


def negation(operand: Node) -> Node:
    return gast.UnaryOp(gast.Not(), operand)


def joined(operator: Node, operands: Sequence[Node]) -> Node:
    """The operands joined by `and` or `or`; a lone one stands for itself."""
    return operands[0] if len(operands) == 1 else gast.BoolOp(operator, list(operands))


def parameter(name: str) -> Node:
    return gast.Name(name, gast.Param(), None, None)


def signature(names: Iterable[str]) -> Node:
    return gast.arguments([parameter(name) for name in names], [], None, [], [], None, [])


def definition(name: str, parameters: Iterable[str], body: list[Node]) -> Node:
    return gast.FunctionDef(name, signature(parameters), body or [gast.Pass()], [], None, None, [])


def parameters_of(function: Node) -> list[Node]:
    given = function.args
    every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [node for node in every if node is not None]


def blocks_of(statement: Node) -> Iterator[tuple[Node, str]]:
    """The statement lists of a control-flow statement, each as its holder and field name."""
    if isinstance(statement, (gast.If, *LOOPS, *TRIES, *WITHS)):
        yield statement, "body"
        for handler in getattr(statement, "handlers", ()):
            yield handler, "body"
        for field in ("orelse", "finalbody"):
            if hasattr(statement, field):
                yield statement, field


def prepend(function: Node, statements: list[Node]) -> None:
    """Opens a function or module with the statements, after its docstring."""
    first = function.body[0]
    is_text = isinstance(first, gast.Expr) and isinstance(first.value, gast.Constant)
    start = 1 if is_text and isinstance(first.value.value, str) else 0
    function.body[start:start] = located(statements, function)


def target_pattern(target: Node) -> object:
    """The form of an assignment target, as `observer.Pattern` describes it."""
    if isinstance(target, SEQUENCES):
        return tuple(target_pattern(element) for element in target.elts)
    return "*" if isinstance(target, gast.Starred) else None


def literal(value: object) -> Node:
    """Nested tuples of constants."""
    return tuple_of(map(literal, value)) if isinstance(value, tuple) else constant(value)


def located(built: Node, origin: Node) -> Node:
    """Gives the new nodes in a tree, or a list of trees, the first line of `origin`.

    They span one line because CPython reports a method call at the line where its name ends.
    """
    if not hasattr(origin, "lineno"):
        return built
    on_one_line = origin.end_lineno == origin.lineno
    end_column = origin.end_col_offset if on_one_line else origin.col_offset
    pending = list(built) if isinstance(built, list) else [built]
    while pending:
        node = pending.pop()
        if hasattr(node, "lineno"):
            continue
        if node._attributes:
            node.lineno = node.end_lineno = origin.lineno
            node.col_offset, node.end_col_offset = origin.col_offset, end_column
        pending.extend(ast.iter_child_nodes(node))
    return built


class Rewriter(ast.NodeTransformer):
    """Positions what it builds, and leaves annotations and patterns as the user wrote them."""

    def visit(self, node: Node) -> Node:
        return located(super().visit(node), node)

    def visit_all(self, nodes: Iterable[Node]) -> list[Node]:
        rewritten: list[Node] = []
        for node in nodes:
            result = None if node is None else self.visit(node)
            rewritten += result if isinstance(result, list) else [result]
        return rewritten

    def visit_fields(self, node: Node, *fields: str) -> Node:
        for field in fields:
            value = getattr(node, field)
            if isinstance(value, list):
                setattr(node, field, self.visit_all(value))
            elif value is not None:
                setattr(node, field, self.visit(value))
        return node

    def visit_header(self, node: Node) -> Node:
        """Rewrites what a `def`, `lambda` or `class` evaluates in the enclosing scope."""
        if not isinstance(node, gast.Lambda):
            self.visit_fields(node, "decorator_list")
        if isinstance(node, gast.ClassDef):
            return self.visit_fields(node, "bases", "keywords")
        self.visit_fields(node.args, "defaults", "kw_defaults")
        return node

    def visit_AnnAssign(self, node: Node) -> Node:
        return self.visit_fields(node, "target", "value")

    def visit_TypeAlias(self, node: Node) -> Node:
        return node

    def visit_match_case(self, node: Node) -> Node:
        return self.visit_fields(node, "guard", "body")

    def visit_Constant(self, node: Node) -> Node:
        return node
