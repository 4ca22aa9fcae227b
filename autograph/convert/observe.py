"""Rewrites converted code to report to an observer. `observer.py` lists the rewrites."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.expressions import element_fields
from autograph.convert.facts import is_debug_test
from autograph.convert.nodes import Node, Rewriter, constant
from autograph.convert.scopes import Scope, analyse_scopes, mangled, name_bound_by
from autograph.convert.source import Definition
from autograph.convert.statements import deleted_targets
from autograph_runtime.errors import ConversionError

OBSERVER = "observer"
HELD = "Held"
"""The stems of the names by which observed code reaches its observer and `held.Held`."""

_OPERATORS = {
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


def observe(root: Node, definition: Definition, context: Context) -> None:
    _StatementObserver(root, definition, context).visit_scope(root)


class _ExpressionObserver(Rewriter):
    def __init__(self, root: Node, definition: Definition, context: Context) -> None:
        self.context = context
        self.filename = definition.filename
        self.class_name = definition.class_name
        self.scopes = analyse_scopes(root)
        self.scope = self.scopes[root]
        self.owned: defaultdict[Scope | None, set[str]] = defaultdict(set)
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
        if self.is_outer(node.id):
            outer = nodes.attribute(self.observer(), "outer")
            return gast.Subscript(outer, self.spelling(node.id), node.ctx)
        if isinstance(node.ctx, gast.Load) and self.is_owned(node.id):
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
        name = constant(_OPERATORS[type(operator)])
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
        left = self.held(self.visit(node.left))
        links = [
            self.held(self.visit(operand), constant(_OPERATORS[type(operator)]))
            for operator, operand in zip(node.ops, node.comparators, strict=True)
        ]
        return nodes.attribute(gast.Compare(left, [gast.Lt() for _ in links], links), "value")

    def visit_BoolOp(self, node: Node) -> Node:
        if is_debug_test(node):
            return self.generic_visit(node)
        operands = [self.held(operand) for operand in self.visit_all(node.values)]
        return nodes.attribute(gast.BoolOp(node.op, operands), "value")

    def truth(self, test: Node) -> Node:
        if isinstance(test, gast.BoolOp) and not is_debug_test(test):
            test.values = list(map(self.truth, test.values))
            return test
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
        return self.report("new", self.generic_visit(node))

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


class _StatementObserver(_ExpressionObserver):
    def visit_scope(self, node: Node) -> Node:
        with self.within(node):
            self.visit_fields(node, "body")
            if isinstance(node, nodes.DEFINITIONS):
                nodes.prepend(node, self.opening(node))
            elif isinstance(node, gast.Lambda) and node.args.kwarg is not None:
                name = node.args.kwarg.id
                adopted = self.report("new", nodes.load(name))
                body = nodes.call(self.context.thunk(node.body, [name]), adopted)
                node.body = nodes.located(body, node)
        return node

    def opening(self, function: Node) -> list[Node]:
        statements = []
        watched = {name for name in self.scope.nonlocals if not self.is_outer(name)}
        if watched:
            statements.append(gast.Nonlocal(sorted(watched)))
        for method, names in (("own", self.owned[self.scope]), ("watch", watched)):
            if names:
                cells = self.context.thunk(nodes.tuple_of(map(nodes.load, sorted(names))))
                statements.append(gast.Expr(self.report(method, cells)))
        if function.args.kwarg is not None:
            name = function.args.kwarg.id
            statements.append(nodes.assign(nodes.store(name), self.report("new", nodes.load(name))))
        return statements

    def visit_Lambda(self, node: Node) -> Node:
        return self.visit_scope(self.visit_header(node))

    def visit_FunctionDef(self, node: Node) -> Node:
        return [self.visit_Lambda(node), *self.published(node)]

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def published(self, binder: Node) -> list[Node]:
        """Passes on an outer name that a statement can bind only as a local."""
        name = name_bound_by(binder)
        if name is None or not self.is_outer(name):
            return []
        return [nodes.assign(self.visit(nodes.store(name)), nodes.load(name))]

    def visit_Global(self, node: Node) -> Node:
        return gast.Pass()

    def visit_Nonlocal(self, node: Node) -> Node:
        """A function declares its names anew in its opening, ahead of `watch`."""
        node.names = [name for name in node.names if not self.is_outer(name)]
        return node if node.names and self.scope.is_class else gast.Pass()

    def visit_Import(self, node: Node) -> Node:
        return [node, *(statement for alias in node.names for statement in self.published(alias))]

    def visit_ImportFrom(self, node: Node) -> Node:
        statements = []
        for alias in node.names:
            place = self.spelling(node.module or ""), constant(node.level)
            value = self.report("imported", *place, self.spelling(alias.name))
            statements.append(self.assignment(nodes.store(alias.asname or alias.name), value))
        return statements

    def assignment(self, target: Node, value: Node) -> Node:
        value = self.unpacked(value, target)
        return nodes.assign(self.target(target), value)

    def visit_Assign(self, node: Node) -> Node:
        value = self.visit(node.value)
        if len(node.targets) == 1:
            return self.assignment(node.targets[0], value)
        if not any(isinstance(target, nodes.SEQUENCES) for target in node.targets):
            return gast.Assign(self.visit_all(node.targets), value, None)
        name = self.context.name("assigned")
        copies = [self.assignment(target, nodes.load(name)) for target in node.targets]
        release = gast.Delete([gast.Name(name, gast.Del(), None, None)])
        return [nodes.assign(nodes.store(name), value), *copies, release]

    def visit_AugAssign(self, node: Node) -> Node:
        if not isinstance(node.target, gast.Name):
            self.visit_Attribute(node.target, "updating")
            return self.visit_fields(node, "value")
        name = constant("i" + _OPERATORS[type(node.op)].rstrip("_"))
        operands = self.visit_all([nodes.load(node.target.id), node.value])
        return self.assignment(node.target, self.report("operate", name, *operands))

    def visit_Delete(self, node: Node) -> Node:
        statements = []
        for target in deleted_targets(node.targets):
            if isinstance(target, gast.Name) and self.is_owned(target.id):
                statements.append(gast.Expr(self.visit(nodes.load(target.id))))
            statements.append(gast.Delete([self.visit(target)]))
        return statements or gast.Pass()

    def visit_Raise(self, node: Node) -> Node:
        if node.exc is None:
            return [gast.Expr(self.report("reraising")), node]
        given = [node.exc] if node.cause is None else [node.exc, node.cause]
        return gast.Raise(self.report("raising", *self.visit_all(given)), None)

    def visit_Assert(self, node: Node) -> Node:
        node.test = self.truth(node.test)
        return self.visit_fields(node, "msg")

    visit_If = visit_While = _ExpressionObserver.visit_IfExp

    def entered(self, holder: Node, field: str, block: list[Node]) -> list[Node]:
        """Rewrites the target in `holder.field`, and the block that runs once it is assigned."""
        target = getattr(holder, field)
        if not isinstance(target, nodes.SEQUENCES):
            self.visit_fields(holder, field)
            return self.visit_all(block)
        name = self.context.name("drawn")
        setattr(holder, field, nodes.located(nodes.store(name), target))
        unpacking = nodes.located(self.assignment(target, nodes.load(name)), target)
        return [unpacking, *self.visit_all(block)]

    def visit_For(self, node: Node) -> Node:
        node.iter = self.drawn_from(node.iter, isinstance(node, gast.AsyncFor))
        node.body = self.entered(node, "target", node.body)
        return self.visit_fields(node, "orelse")

    visit_AsyncFor = visit_For

    def unstaged(self, keyword: str, statement: Node) -> Node:
        manager = gast.withitem(self.report("unstaged", constant(keyword)), None)
        return gast.With([manager], [statement], None)

    def visit_With(self, node: Node) -> Node:
        *earlier, last = node.items
        self.visit_all(earlier)
        self.visit_fields(last, "context_expr")
        node.body = self.entered(last, "optional_vars", node.body)
        return self.unstaged("with", node)

    visit_AsyncWith = visit_With

    def visit_Try(self, node: Node) -> Node:
        self.generic_visit(node)
        return node if node in self.context.cleanups else self.unstaged("try", node)

    visit_TryStar = visit_Try

    def visit_ExceptHandler(self, node: Node) -> Node:
        self.visit_fields(node, "type", "body")
        node.body[:0] = nodes.located(self.published(node.name), node)
        return node

    def visit_Match(self, node: Node) -> Node:
        raise ConversionError.at(
            self.filename,
            node.lineno,
            "`match` cannot be traced in a class body or beside locals() or eval().",
            "Move it into a function of its own.",
        )
