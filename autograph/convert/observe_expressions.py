"""Rewrites expressions to report to an observer. `observer.py` lists the rewrites."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.expressions import element_fields
from autograph.convert.facts import is_debug_test
from autograph.convert.nodes import Node, Rewriter, constant
from autograph.convert.scopes import Scope, analyse_scopes, mangled
from autograph.convert.source import Definition

OBSERVER = "observer"
HELD = "Held"
"""The stems of the names by which observed code reaches its observer and `held.Held`."""

OPERATOR_NAMES = {
    gast.Add: "add",
    gast.Sub: "sub",
    gast.Mult: "mul",
    gast.MatMult: "matmul",
    gast.Div: "truediv",
    gast.FloorDiv: "floordiv",
    gast.Mod: "mod",
    gast.Pow: "pow",
    gast.LShift: "lshift",
    gast.RShift: "rshift",
    gast.BitAnd: "and_",
    gast.BitOr: "or_",
    gast.BitXor: "xor",
    gast.UAdd: "pos",
    gast.USub: "neg",
    gast.Invert: "invert",
    gast.Eq: "eq",
    gast.NotEq: "ne",
    gast.Lt: "lt",
    gast.LtE: "le",
    gast.Gt: "gt",
    gast.GtE: "ge",
    gast.Is: "is_",
    gast.IsNot: "is_not",
    gast.In: "in_",
    gast.NotIn: "not_in",
}


class ExpressionObserver(Rewriter):
    def __init__(self, root: Node, definition: Definition, context: Context) -> None:
        self.context = context
        self.filename = definition.filename
        self.class_name = definition.class_name
        self.scopes = analyse_scopes(root)
        self.scope = self.scopes[root]
        self.owned: defaultdict[Scope | None, set[str]] = defaultdict(set)
        self.unbound: defaultdict[Scope, set[str]] = defaultdict(set)
        """The names that a class body has yet to bind, which it reads from the globals."""
        for scope in self.scopes.values():
            for name in scope.nonlocals:
                self.owned[scope.owner(name)].add(name)

    @contextmanager
    def within(self, node: Node) -> Iterator[None]:
        outer = self.scope, self.class_name
        self.scope = self.scopes[node]
        if self.scope.is_class:
            self.class_name = node.name
        yield
        self.scope, self.class_name = outer

    def observer(self) -> Node:
        return nodes.load(self.context.name(OBSERVER))

    def report(self, method: str, *arguments: Node) -> Node:
        return nodes.call(nodes.attribute(self.observer(), method), *arguments)

    def held(self, *arguments: Node) -> Node:
        return nodes.call(nodes.load(self.context.name(HELD)), self.observer(), *arguments)

    def spelling(self, name: str) -> Node:
        return constant(mangled(name, self.class_name))

    def is_outer(self, name: str) -> bool:
        is_reserved = name in (self.context.operators, "__debug__")
        return not is_reserved and self.scope.owner(name) is None

    def is_owned(self, name: str) -> bool:
        owner = self.scope.owner(name)
        return owner is not None and name in self.owned[owner]

    def visit_Name(self, node: Node) -> Node:
        is_early = isinstance(node.ctx, gast.Load) and node.id in self.unbound[self.scope]
        if is_early or self.is_outer(node.id):
            outer = nodes.attribute(self.observer(), "outer")
            return gast.Subscript(outer, self.spelling(node.id), node.ctx)
        is_users = node.id not in (
            *self.context.generated_names,
            self.context.operators,
            "__debug__",
        )
        if isinstance(node.ctx, gast.Load) and (is_users or self.is_owned(node.id)):
            return self.report("read", node, self.spelling(node.id))
        return node

    def visit_NamedExpr(self, node: Node) -> Node:
        self.visit_fields(node, "value")
        if not self.is_outer(node.target.id):
            return node
        stored = nodes.attribute(self.held(node.value), "stored")
        return nodes.call(stored, self.spelling(node.target.id))

    def visit_Attribute(self, node: Node, method: str = "at") -> Node:
        if not self.context.is_operator(node):
            self.generic_visit(node)
            node.value = nodes.located(self.report(method, node.value), node)
        return node

    visit_Subscript = visit_Attribute

    def operation(self, operator: Node, *operands: Node) -> Node:
        name = constant(OPERATOR_NAMES[type(operator)])
        return self.report("operate", name, *self.visit_all(operands))

    def visit_BinOp(self, node: Node) -> Node:
        return self.operation(node.op, node.left, node.right)

    def visit_UnaryOp(self, node: Node) -> Node:
        if isinstance(node.op, gast.Not):
            return nodes.negation(self.truth(node.operand))
        if isinstance(node.operand, gast.Constant):
            return node
        return self.operation(node.op, node.operand)

    def visit_Compare(self, node: Node) -> Node:
        if len(node.ops) == 1:
            return self.operation(node.ops[0], node.left, node.comparators[0])
        return nodes.attribute(self.chain(node), "value")

    def chain(self, node: Node) -> Node:
        left = self.held(self.visit(node.left))
        links = [
            self.held(self.visit(operand), constant(OPERATOR_NAMES[type(operator)]))
            for operator, operand in zip(node.ops, node.comparators, strict=True)
        ]
        return gast.Compare(left, [gast.Lt() for _ in links], links)

    def visit_BoolOp(self, node: Node) -> Node:
        if is_debug_test(node):
            return self.generic_visit(node)
        operands = [self.held(operand) for operand in self.visit_all(node.values)]
        return nodes.attribute(gast.BoolOp(node.op, operands), "value")

    def truth(self, test: Node) -> Node:
        if isinstance(test, gast.BoolOp) and not is_debug_test(test):
            test.values = list(map(self.truth, test.values))
            return test
        if isinstance(test, gast.Compare) and len(test.ops) > 1:
            return nodes.located(self.chain(test), test)
        return nodes.located(self.report("truth", self.visit(test)), test)

    def iterated(self, iterable: Node) -> Node:
        return nodes.located(self.report("iterate", self.visit(iterable)), iterable)

    def visit_IfExp(self, node: Node) -> Node:
        node.test = self.truth(node.test)
        return self.visit_fields(node, "body", "orelse")

    def visit_Starred(self, node: Node) -> Node:
        node.value = self.iterated(node.value)
        return node

    visit_YieldFrom = visit_Starred

    def visit_keyword(self, node: Node) -> Node:
        self.generic_visit(node)
        if node.arg is None:
            node.value = nodes.located(self.report("keywords", node.value), node.value)
        return node

    def visit_List(self, node: Node) -> Node:
        stars = (place for place, item in enumerate(node.elts) if isinstance(item, gast.Starred))
        first = next(stars, len(node.elts))
        node.elts, later = node.elts[:first], node.elts[first:]
        made = self.report("new", self.generic_visit(node))
        for is_starred, run in itertools.groupby(later, lambda item: type(item) is gast.Starred):
            items = list(run)
            for part in (item.value for item in items) if is_starred else [nodes.tuple_of(items)]:
                made = self.report("extended", made, self.visit(part))
        return made

    def visit_Call(self, node: Node) -> Node:
        is_routed = isinstance(node.func, gast.Call) and self.context.is_operator(node.func.func)
        if not is_routed or [type(arg) for arg in node.args] != [gast.Starred]:
            return self.generic_visit(node)
        (star,) = node.args
        star.value = nodes.located(self.report("arguments", self.visit(star.value)), star)
        return self.visit_fields(node, "func", "keywords")

    def visit_Set(self, node: Node) -> Node:
        return self.report("new_set", *self.visit_all(node.elts))

    def visit_Dict(self, node: Node) -> Node:
        pairs = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                items = nodes.attribute(self.report("keywords", self.visit(value)), "items")
                pairs.append(gast.Starred(nodes.call(items), gast.Load()))
            else:
                pairs.append(nodes.tuple_of(self.visit_all([key, value])))
        return self.report("new_dict", *pairs)

    def visit_JoinedStr(self, node: Node) -> Node:
        return self.report("text", *self.visit_all(node.values))

    def visit_FormattedValue(self, node: Node) -> Node:
        conversion = constant(None if node.conversion == -1 else chr(node.conversion))
        value, spec = self.visit_all([node.value, node.format_spec or constant("")])
        return self.report("formatted", value, conversion, spec)

    def target(self, node: Node) -> Node:
        """An assignment target, to receive what `unpack` returns."""
        if isinstance(node, gast.Starred):
            return self.target(node.value)
        if isinstance(node, nodes.SEQUENCES):
            node.elts = list(map(self.target, node.elts))
            return node
        return self.visit(node)

    def unpacked(self, value: Node, target: Node) -> Node:
        if not isinstance(target, nodes.SEQUENCES):
            return value
        return self.report("unpack", value, nodes.literal(nodes.target_pattern(target)))

    def visit_GeneratorExp(self, node: Node) -> Node:
        first = node.generators[0]
        first.iter = self.drawn_from(first.iter, first.is_async)
        with self.within(node):
            clauses = []
            for clause in node.generators:
                if clause is not first:
                    clause.iter = self.drawn_from(clause.iter, clause.is_async)
                clauses += self.clauses_for(clause)
            node.generators = nodes.located(clauses, node)
            return self.visit_fields(node, *element_fields(node))

    def drawn_from(self, iterable: Node, is_async: bool) -> Node:
        return self.visit(iterable) if is_async else self.iterated(iterable)

    def clauses_for(self, clause: Node) -> list[Node]:
        conditions = list(map(self.truth, clause.ifs))
        if not isinstance(clause.target, nodes.SEQUENCES):
            clause.target, clause.ifs = self.target(clause.target), conditions
            return [clause]
        item = self.context.unique_name("drawn")
        parts = nodes.tuple_of([self.unpacked(nodes.load(item), clause.target)])
        return [
            gast.comprehension(nodes.store(item), clause.iter, [], clause.is_async),
            gast.comprehension(self.target(clause.target), parts, conditions, 0),
        ]

    def visit_ListComp(self, node: Node) -> Node:
        return self.report("new", self.visit_GeneratorExp(node))

    visit_SetComp = visit_DictComp = visit_ListComp
