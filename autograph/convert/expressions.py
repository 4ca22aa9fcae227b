"""Turns the control flow within expressions into operator calls.

    a if test else b            ag.if_exp(test, lambda: a, lambda: b)
    a or b                      ag.or_(a, lambda: b)
    a < b < c                   ag.and_(a < b, lambda: b < c)
    [f(x) for x in xs]          ag.comprehension("list", xs, lambda x, emit: emit(f(x)))

A deferred part that holds `:=` needs `nonlocal`, so it becomes a `def` ahead of its statement.
Where no statement can stand, or the part suspends, the expression stays Python.
"""

import ast
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.facts import Facts, closures_in, is_asynchronous, is_debug_test
from autograph.convert.nodes import Node, Rewriter
from autograph.convert.scopes import Scope, inner_parts, names_in

_KINDS = {
    gast.ListComp: "list",
    gast.SetComp: "set",
    gast.DictComp: "dict",
    gast.GeneratorExp: "generator",
}


@dataclass(frozen=True)
class Site:
    """Where an expression stands."""

    hoisted: list[Node] | None = None
    """Receives the definitions that must precede the statement, if there is one."""
    statement: Node | None = None
    in_body: bool = False
    """Whether the function's variables are reached through a closure here."""
    shadowed: frozenset[str] = frozenset()


class ExpressionLowering(Rewriter):
    def __init__(self, function: Scope, scopes: dict[Node, Scope], context: Context) -> None:
        self.function = function
        self.scopes = scopes
        self.context = context
        self.facts = Facts()
        self.site = Site()

    visit_FunctionDef = visit_AsyncFunctionDef = Rewriter.visit_header
    visit_Lambda = visit_ClassDef = Rewriter.visit_header

    @contextmanager
    def at(self, site: Site) -> Iterator[None]:
        outer, self.site = self.site, site
        yield
        self.site = outer

    def can_defer(self, parts: Sequence[Node]) -> bool:
        if any(map(self.facts.is_pinned, parts)):
            return False
        return self.site.hoisted is not None or not any(map(self.facts.assigns, parts))

    def closure(
        self,
        stem: str,
        parts: Sequence[Node],
        build: Callable[[], Node],
        parameters: Sequence[str] = (),
    ) -> Node:
        """A function that returns what `build` makes of the user's `parts`."""
        hoisted = self.site.hoisted
        needs_def = any(map(self.facts.assigns, parts))
        inner: list[Node] = []
        shadowed = self.site.shadowed.union(parameters)
        with self.at(Site(inner, self.site.statement, True, shadowed)):
            value = build()
        if hoisted is None or not needs_def:
            return self.context.thunk(value, parameters)
        name = self.context.unique_name(stem)
        body = self.context.body(name, parameters, [*inner, gast.Return(value)])
        hoisted.append(nodes.located(body, parts[0]))
        return nodes.load(name)

    def deferred(self, stem: str, part: Node, *, as_test: bool = False) -> Node:
        return self.closure(stem, [part], partial(self.test if as_test else self.visit, part))

    def test(self, node: Node) -> Node:
        """Lowers an expression of which only the truth matters, so each part is asked once."""
        if isinstance(node, gast.BoolOp):
            return nodes.located(self.visit_BoolOp(node, as_test=True), node)
        if isinstance(node, gast.Compare):
            return nodes.located(self.visit_Compare(node, as_test=True), node)
        if isinstance(node, gast.IfExp):
            return nodes.located(self.visit_IfExp(node, as_test=True), node)
        return self.visit(node)

    def visit_BoolOp(self, node: Node, as_test: bool = False) -> Node:
        first, *rest = node.values
        if is_debug_test(node) or not self.can_defer(rest):
            return self.generic_visit(node)
        names = ("both", "either") if as_test else ("and_", "or_")
        left = self.test(first) if as_test else self.visit(first)
        thunks = [self.deferred("operand", part, as_test=as_test) for part in rest]
        return self.context.operator(names[isinstance(node.op, gast.Or)], left, *thunks)

    def visit_UnaryOp(self, node: Node) -> Node:
        if isinstance(node.op, gast.Not):
            return self.context.operator("not_", self.test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: Node, as_test: bool = False) -> Node:
        if not self.can_defer([node.body, node.orelse]):
            return self.generic_visit(node)
        test = self.test(node.test)
        body = self.deferred("if_value", node.body, as_test=as_test)
        orelse = self.deferred("else_value", node.orelse, as_test=as_test)
        return self.context.operator("if_exp", test, body, orelse)

    def visit_Compare(self, node: Node, as_test: bool = False) -> Node:
        if len(node.ops) == 1 or not self.can_defer(node.comparators[1:]):
            return self.generic_visit(node)
        conjunction = "both" if as_test else "and_"
        return self._chain(conjunction, node.left, node.ops, node.comparators)

    def _chain(self, conjunction: str, left: Node, ops: list[Node], operands: list[Node]) -> Node:
        middle, *rest = operands
        if not rest:
            return gast.Compare(self.visit(left), ops, [self.visit(middle)])
        if not isinstance(middle, gast.Name | gast.Constant):
            # Parameters hold the two operands, so each is evaluated once and in order.
            arguments = [self.visit(left), self.visit(middle)]
            names = [self.context.name("left"), self.context.name("middle")]
            held_left, held_middle = map(nodes.load, names)
            build = partial(self._chain, conjunction, held_left, ops, [held_middle, *rest])
            return nodes.call(self.closure("comparison", rest, build, names), *arguments)
        build = partial(self._chain, conjunction, copy.copy(middle), ops[1:], rest)
        first = gast.Compare(self.visit(left), ops[:1], [self.visit(middle)])
        return self.context.operator(conjunction, first, self.closure("comparison", rest, build))

    def visit_ListComp(self, node: Node) -> Node:
        if not self._can_lower(node):
            return self._python_comprehension(node)
        iterable = self.visit(node.generators[0].iter)
        kind = nodes.constant(_KINDS[type(node)])
        return self.context.operator("comprehension", kind, iterable, self._expansion(node, 0))

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _can_lower(self, node: Node) -> bool:
        """Targets become parameters, new for each item, so none may be seen by another item."""
        parts = inner_parts(node)
        if is_asynchronous(node) or not self.can_defer(parts):
            return False
        unset = set(self.scopes[node].bound)
        if any(unset & self.scopes[inner].free for inner in closures_in(parts, self.function)):
            return False
        for position, clause in enumerate(node.generators):
            if not _is_plain_target(clause.target) or (position and unset & names_in(clause.iter)):
                return False
            names = names_in(clause.target)
            if not names <= unset and names - unset != {"_"}:
                return False
            unset -= names
            if unset and unset & names_in(*clause.ifs):
                return False
        return True

    def _python_comprehension(self, node: Node) -> Node:
        self.visit_fields(node.generators[0], "iter")
        shadowed = self.site.shadowed | self.scopes[node].bound
        with self.at(replace(self.site, hoisted=None, shadowed=shadowed)):
            for position, clause in enumerate(node.generators):
                self.visit_fields(clause, "target", "ifs", *(["iter"] if position else []))
            return self.visit_fields(node, *element_fields(node))

    def _expansion(self, node: Node, position: int) -> Node:
        """The `expand(item, emit)` of one `for` clause."""
        clause = node.generators[position]
        names = _leaf_names(clause.target)
        parameters = [
            self.context.name("unused", index + 1) if name in names[index + 1 :] else name
            for index, name in enumerate(names)
        ]
        build = partial(self._filtered, node, position, clause.ifs)
        parameters.append(self.context.name("emit"))
        expand = self.closure("expand", [node], build, parameters)
        if isinstance(clause.target, gast.Name):
            return expand
        pattern = nodes.literal(nodes.target_pattern(clause.target))
        return self.context.operator("unpacking", pattern, expand)

    def _filtered(self, node: Node, position: int, conditions: list[Node]) -> Node:
        if conditions:
            test = self.test(conditions[0])
            build = partial(self._filtered, node, position, conditions[1:])
            return self.context.operator("if_stmt", test, self.closure("selected", [node], build))
        emit = nodes.load(self.context.name("emit"))
        if position + 1 < len(node.generators):
            iterable = self.visit(node.generators[position + 1].iter)
            expand = self._expansion(node, position + 1)
            return self.context.operator("for_clause", iterable, expand, emit)
        element = [self.visit(getattr(node, field)) for field in element_fields(node)]
        return nodes.call(emit, element[0] if len(element) == 1 else nodes.tuple_of(element))


def element_fields(comprehension: Node) -> tuple[str, ...]:
    return ("key", "value") if isinstance(comprehension, gast.DictComp) else ("elt",)


def _is_plain_target(target: Node) -> bool:
    for node in ast.walk(target):
        if isinstance(node, gast.Attribute | gast.Subscript):
            return False
        if isinstance(node, gast.Starred) and not isinstance(node.value, gast.Name):
            return False
    return True


def _leaf_names(target: Node) -> list[str]:
    if isinstance(target, nodes.SEQUENCES):
        return [name for element in target.elts for name in _leaf_names(element)]
    return [target.value.id if isinstance(target, gast.Starred) else target.id]
