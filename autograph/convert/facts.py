"""Questions about syntax. Answers are remembered, so asking at every depth stays linear."""

from collections.abc import Iterable, Iterator

import gast

from autograph.convert.nodes import (
    COMPREHENSIONS,
    FUNCTIONS,
    LOOPS,
    TRIES,
    Node,
    blocks_of,
)
from autograph.convert.scopes import Scope, inner_parts, parts_in_scope

Jumps = frozenset[type]
"""Some of `gast.Break`, `gast.Continue` and `gast.Return`."""

JUMPS = (gast.Break, gast.Continue, gast.Return)
_SUSPENDING = (gast.Yield, gast.YieldFrom, gast.Await, gast.AsyncFor, gast.AsyncWith)
_CONSUMERS = frozenset(
    {"all", "any", "dict", "frozenset", "list", "max", "min", "set", "sorted", "sum", "tuple"}
)


class Facts:
    def __init__(self) -> None:
        self._pinned: dict[Node, bool] = {}
        self._assigns: dict[Node, bool] = {}
        self._jumps: dict[Node, Jumps] = {}
        self._leaves: dict[Node, bool] = {}

    def is_pinned(self, node: Node) -> bool:
        """Whether the node works only in its function's own frame.

        It does if it suspends, or if it jumps out of `finally`, which discards an exception.
        """
        if node not in self._pinned:
            self._pinned[node] = (
                isinstance(node, _SUSPENDING)
                or (isinstance(node, COMPREHENSIONS) and is_asynchronous(node))
                or (isinstance(node, TRIES) and bool(self.jumps(node.finalbody)))
                or any(map(self.is_pinned, _evaluated_parts(node)))
            )
        return self._pinned[node]

    def assigns(self, node: Node) -> bool:
        """Whether an expression holds a `:=`."""
        if node not in self._assigns:
            is_walrus = isinstance(node, gast.NamedExpr)
            self._assigns[node] = is_walrus or any(map(self.assigns, _evaluated_parts(node)))
        return self._assigns[node]

    def jumps(self, block: Iterable[Node]) -> Jumps:
        """The kinds of jump that may leave the block."""
        return frozenset().union(*map(self._jumps_from, block))

    def _jumps_from(self, statement: Node) -> Jumps:
        if isinstance(statement, JUMPS):
            return frozenset({type(statement)})
        if statement not in self._jumps:
            found: Jumps = frozenset()
            for holder, field in blocks_of(statement):
                inner = self.jumps(getattr(holder, field))
                is_loop_body = isinstance(statement, LOOPS) and field == "body"
                found |= inner & {gast.Return} if is_loop_body else inner
            self._jumps[statement] = found
        return self._jumps[statement]

    def always_leaves(self, block: Iterable[Node]) -> bool:
        """Whether control never reaches the end of the block."""
        for statement in block:
            if statement not in self._leaves:
                self._leaves[statement] = self._always_leaves(statement)
            if self._leaves[statement]:
                return True
        return False

    def _always_leaves(self, statement: Node) -> bool:
        if isinstance(statement, gast.If):
            return self.always_leaves(statement.body) and self.always_leaves(statement.orelse)
        if isinstance(statement, LOOPS):
            never_ends = is_endless(statement) or self.always_leaves(statement.orelse)
            return never_ends and gast.Break not in self.jumps(statement.body)
        if isinstance(statement, gast.Try):
            paths = [statement.body + statement.orelse]
            paths += [handler.body for handler in statement.handlers]
            return all(map(self.always_leaves, paths))
        return isinstance(statement, (*JUMPS, gast.Raise))


def _evaluated_parts(node: Node) -> list[Node]:
    inner = inner_parts(node) if isinstance(node, COMPREHENSIONS) else []
    return parts_in_scope(node) + inner


def _walk_frame(parts: Iterable[Node]) -> Iterator[Node]:
    """Every node of the parts, other than the bodies of functions and classes."""
    pending = list(parts)
    while pending:
        node = pending.pop()
        yield node
        pending += _evaluated_parts(node)


def is_endless(loop: Node) -> bool:
    is_literal = isinstance(loop, gast.While) and isinstance(loop.test, gast.Constant)
    return is_literal and bool(loop.test.value)


def is_asynchronous(comprehension: Node) -> bool:
    return any(clause.is_async for clause in comprehension.generators)


def is_debug_test(node: Node) -> bool:
    """Whether this is `__debug__ and ...`, which the compiler decides."""
    if not isinstance(node, gast.BoolOp) or not isinstance(node.op, gast.And):
        return False
    first = node.values[0]
    return len(node.values) == 2 and isinstance(first, gast.Name) and first.id == "__debug__"


def builtin_called(node: Node, scope: Scope) -> str | None:
    """The name that the node calls, unless that is a local variable."""
    is_named_call = isinstance(node, gast.Call) and isinstance(node.func, gast.Name)
    return node.func.id if is_named_call and scope.owner(node.func.id) is None else None


def inspects_frame(function: Scope) -> bool:
    """Whether a function looks its variables up by name, so that they must stay in its frame."""
    for node in _walk_frame(inner_parts(function.node)):
        name = builtin_called(node, function)
        if name in ("locals", "vars", "dir") and not node.args:
            return True
        if name in ("eval", "exec") and all(isinstance(a, gast.Constant) for a in node.args[1:2]):
            return True
        if isinstance(node, gast.Attribute) and node.attr == "f_locals":
            return True
    return False


def consumed_arguments(node: Node, scope: Scope) -> list[Node]:
    """The generator and key of a call such as `max(...)`, which do not outlive the call."""
    name = builtin_called(node, scope)
    if name not in _CONSUMERS:
        return []
    keys = [word.value for word in node.keywords if word.arg == "key" and name != "dict"]
    return [*node.args[:1], *keys]


def closures_in(parts: Iterable[Node], scope: Scope) -> Iterator[Node]:
    """The functions, classes and generators in the parts that may run after them."""
    consumed = set()
    for node in _walk_frame(parts):
        consumed.update(consumed_arguments(node, scope))
        is_closure = isinstance(node, (*FUNCTIONS, gast.ClassDef, gast.GeneratorExp))
        if is_closure and node not in consumed:
            yield node
