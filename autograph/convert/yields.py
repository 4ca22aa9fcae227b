"""Turns a generator function into one that hands each item to a consumer.

    def evens(n):                       def evens(n, *, consume):
        for i in range(n):                  for i in range(n):
            yield 2 * i         ->              if consume(2 * i):
                                                    return

The consumer says whether it has had enough. With no `yield` left, its control flow can be staged.
"""

import ast

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.nodes import Node, Rewriter

# Their clean-up would see the consumer's exceptions.
_GUARDS = (ast.Try, ast.TryStar, ast.With)
# A generator turns a `StopIteration` into a `RuntimeError`, which a function does not.
_ABOUT_STOPPING = ("next", "StopIteration")


def can_push(function: ast.AST) -> bool:
    """Whether each `yield` is a statement of its own, outside any `try` and `with`."""
    parts = list(ast.walk(function))
    statements = {part.value for part in parts if isinstance(part, ast.Expr)}
    guarded = {inner for part in parts if isinstance(part, _GUARDS) for inner in ast.walk(part)}
    yields = {part for part in parts if isinstance(part, ast.Yield | ast.YieldFrom)}
    stops = any(isinstance(part, ast.Name) and part.id in _ABOUT_STOPPING for part in parts)
    return yields <= statements and yields.isdisjoint(guarded) and not stops


def push_items(function: Node, context: Context) -> None:
    """Rewrites in place. The consumer becomes the last keyword-only parameter."""
    consumer = context.name("consume")
    function.args.kwonlyargs.append(nodes.located(nodes.parameter(consumer), function))
    function.args.kw_defaults.append(None)
    _Pushing(consumer, context.name("yielded")).visit_fields(function, "body")


class _Pushing(Rewriter):
    def __init__(self, consumer: str, item: str) -> None:
        self._consumer, self._item = consumer, item

    def visit_Expr(self, node: Node) -> Node:
        if isinstance(node.value, gast.Yield):
            return self._push(node.value.value or nodes.constant(None))
        if isinstance(node.value, gast.YieldFrom):
            body = [self._push(nodes.load(self._item))]
            return gast.For(nodes.store(self._item), node.value.value, body, [], None)
        return node

    def _push(self, item: Node) -> Node:
        return gast.If(nodes.call(nodes.load(self._consumer), item), [gast.Return(None)], [])

    def visit_FunctionDef(self, node: Node) -> Node:
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef
