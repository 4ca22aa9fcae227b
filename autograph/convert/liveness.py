"""Which variables a block keeps to itself, and which may be unset where they are read.

Each statement is summarised once, bottom up, and the summaries are applied once, top down, so no
loop needs a fixed point. Sets of variables are bit masks. A captured variable is always live.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import gast

from autograph.convert import nodes
from autograph.convert.facts import JUMPS, closures_in, is_endless
from autograph.convert.jumps import Exits
from autograph.convert.nodes import Node
from autograph.convert.scopes import (
    Scope,
    annotations_of,
    inner_parts,
    name_bound_by,
    names_in,
    parts_in_scope,
)

_EVERYTHING = -1


@dataclass(frozen=True, slots=True)
class _Effect:
    reads: int = 0
    """Read before being set, on some path."""
    sets: int = 0
    """Set on every path that reaches the end."""
    binds: int = 0
    """Set or deleted on some path."""

    def then(self, later: "_Effect") -> "_Effect":
        reads = self.reads | later.reads & ~self.sets
        return _Effect(reads, self.sets | later.sets, self.binds | later.binds)

    def otherwise(self, other: "_Effect") -> "_Effect":
        return _Effect(self.reads | other.reads, self.sets & other.sets, self.binds | other.binds)

    def maybe(self) -> "_Effect":
        return _Effect(self.reads, 0, self.binds)


_NOTHING = _Effect()


class Liveness:
    def __init__(self, function: Scope, scopes: dict[Node, Scope], exits: Exits) -> None:
        self._scopes = scopes
        self._exits = exits
        self._names = sorted(function.locals)
        self._bits = {name: 1 << index for index, name in enumerate(self._names)}
        self._effects: dict[Node, _Effect] = {}
        self._temporaries: dict[tuple[Node, str], int] = {}
        self._set_before: dict[Node, int] = {}
        self._captured = 0
        self._deleted = 0
        self._caught = 0
        for closure in closures_in(function.node.body, function):
            self._captured |= self._mask(scopes[closure].free)
        self._block_effect(function.node.body)
        parameters = self._mask(parameter.id for parameter in nodes.parameters_of(function.node))
        self._walk(function.node, "body", 0, 0, parameters & ~self._caught)

    def temporaries(self, holder: Node, field: str) -> set[str]:
        """The variables whose values neither enter nor leave a block."""
        mask = self._temporaries[holder, field] & ~self._captured
        names = set()
        while mask:
            index = mask.bit_length() - 1
            names.add(self._names[index])
            mask ^= 1 << index
        return names

    def may_be_unset(self, name: str, statement: Node) -> bool:
        certain = self._set_before[statement] & ~self._deleted
        return bool(self._bits.get(name, 0) & ~certain)

    def _mask(self, names: Iterable[str]) -> int:
        return sum(self._bits.get(name, 0) for name in set(names))

    def _block_effect(self, block: Iterable[Node]) -> _Effect:
        return reduce(_Effect.then, map(self._effect, block), _NOTHING)

    def _effect(self, node: Node | None) -> _Effect:
        if node is None:
            return _NOTHING
        if node not in self._effects:
            is_compound = any(nodes.blocks_of(node))
            self._effects[node] = self._compound(node) if is_compound else self._simple(node)
        return self._effects[node]

    def _compound(self, node: Node) -> _Effect:
        body = self._entry(node).then(self._block_effect(node.body))
        orelse = self._block_effect(getattr(node, "orelse", ()))
        if isinstance(node, gast.If):
            return self._header(node).then(body.otherwise(orelse))
        if isinstance(node, nodes.LOOPS):
            trip = body.then(self._effect(self._exits.until.get(node)))
            runs_once = is_endless(node) and node not in self._exits.python
            return self._header(node).then(trip if runs_once else trip.maybe()).then(orelse.maybe())
        if isinstance(node, nodes.WITHS):
            # The manager may swallow an exception from any point of the body.
            return self._header(node).then(body.maybe())
        paths = reduce(_Effect.otherwise, map(self._handler, node.handlers), body.then(orelse))
        cleanup = self._block_effect(node.finalbody)
        return cleanup.maybe().then(paths).then(cleanup)

    def _handler(self, handler: Node) -> _Effect:
        self._caught |= self._entry(handler).binds
        caught = self._effect(handler.type).maybe().then(self._entry(handler))
        return caught.then(self._block_effect(handler.body))

    def _header(self, statement: Node) -> _Effect:
        """What a compound statement evaluates before any of its blocks."""
        if isinstance(statement, nodes.WITHS):
            return self._effect(statement.items[0].context_expr)
        return self._effect(getattr(statement, "test", None) or getattr(statement, "iter", None))

    def _entry(self, holder: Node) -> _Effect:
        return self._effect(entry_target(holder))

    def _simple(self, node: Node) -> _Effect:
        if isinstance(node, gast.Name):
            return self._name(node)
        if isinstance(node, gast.BoolOp):
            return self._short_circuit(node.values[:1], node.values[1:])
        if isinstance(node, gast.Compare):
            return self._short_circuit([node.left, node.comparators[0]], node.comparators[1:])
        if isinstance(node, gast.IfExp):
            branches = self._effect(node.body).otherwise(self._effect(node.orelse))
            return self._effect(node.test).then(branches)
        if isinstance(node, gast.AnnAssign) and isinstance(node.target, gast.Name):
            return _NOTHING
        # All reads are taken to come first, which errs towards live.
        parts = list(map(self._effect, parts_in_scope(node)))
        reads, sets, binds = self._own_effect(node)
        for part in parts:
            reads, sets, binds = reads | part.reads, sets | part.sets, binds | part.binds
        return _Effect(reads, sets, binds)

    def _own_effect(self, node: Node) -> tuple[int, int, int]:
        """What a node reads, sets and binds, its parts aside."""
        if isinstance(node, (*JUMPS, gast.Raise)):
            return 0, _EVERYTHING, 0
        if isinstance(node, gast.AugAssign):
            return self._effect(node.target).binds, 0, 0
        if isinstance(node, gast.TypeAlias):
            self._captured |= self._mask(names_in(node))
        elif isinstance(node, nodes.DEFINITIONS):
            self._captured |= self._mask(names_in(*annotations_of(node)))
        reads = self._mask(self._scopes[node].free) if node in self._scopes else 0
        if isinstance(node, nodes.COMPREHENSIONS):
            inner = self._block_effect(inner_parts(node))
            return reads, 0, inner.binds & reads
        bound = self._bits.get(name_bound_by(node) or "", 0)
        return reads, bound, bound

    def _name(self, node: Node) -> _Effect:
        bit = self._bits.get(node.id, 0)
        if isinstance(node.ctx, gast.Load):
            return _Effect(reads=bit)
        if isinstance(node.ctx, gast.Del):
            self._deleted |= bit
            return _Effect(reads=bit, binds=bit)
        return _Effect(sets=bit, binds=bit)

    def _short_circuit(self, always: list[Node], sometimes: list[Node]) -> _Effect:
        return self._block_effect(always).then(self._block_effect(sometimes).maybe())

    def _walk(self, holder: Node, field: str, after: int, on_exit: int, already_set: int) -> None:
        """`after` is live at the block's end, and `on_exit` wherever it is left early."""
        block = getattr(holder, field)
        entry = self._entry(holder) if field == "body" else _NOTHING
        whole = entry.then(self._block_effect(block))
        self._temporaries[holder, field] = whole.binds & ~(whole.reads | after | on_exit)
        live_after = []
        for statement in reversed(block):
            live_after.append(after)
            effect = self._effect(statement)
            after = effect.reads | after & ~effect.sets
        already_set |= entry.sets
        for statement in block:
            self._walk_statement(statement, live_after.pop(), on_exit, already_set)
            already_set |= self._effect(statement).sets & ~self._caught

    def _walk_statement(self, statement: Node, after: int, on_exit: int, already_set: int) -> None:
        already_set |= self._header(statement).sets
        self._set_before[statement] = already_set
        if isinstance(statement, nodes.LOOPS):
            trip = self._entry(statement).then(self._block_effect(statement.body))
            again = self._header(statement) if isinstance(statement, gast.While) else _NOTHING
            after |= again.then(trip).reads | self._block_effect(statement.orelse).reads
            after |= self._effect(self._exits.until.get(statement)).reads
            if statement in self._exits.python:
                on_exit |= after
        elif isinstance(statement, nodes.WITHS):
            on_exit |= after
        elif isinstance(statement, nodes.TRIES):
            self._walk_try(statement, after, on_exit, already_set)
            return
        for holder, field in nodes.blocks_of(statement):
            self._walk(holder, field, after, on_exit, already_set)

    def _walk_try(self, statement: Node, after: int, on_exit: int, already_set: int) -> None:
        self._walk(statement, "finalbody", after, on_exit, already_set)
        cleanup = self._block_effect(statement.finalbody).reads
        after, on_exit = after | cleanup, on_exit | cleanup
        body_sets = self._block_effect(statement.body).sets & ~self._caught
        self._walk(statement, "orelse", after, on_exit, already_set | body_sets)
        on_error = on_exit | after
        for handler in statement.handlers:
            self._walk(handler, "body", after, on_exit, already_set)
            on_error |= self._handler(handler).reads
        after |= self._block_effect(statement.orelse).reads
        self._walk(statement, "body", after, on_error, already_set)


def entry_target(holder: Node) -> Node | None:
    """What `for`, `with` or `except` assigns as its body begins."""
    if isinstance(holder, gast.For | gast.AsyncFor):
        return holder.target
    if isinstance(holder, nodes.WITHS):
        return holder.items[0].optional_vars
    return holder.name if isinstance(holder, gast.ExceptHandler) else None
