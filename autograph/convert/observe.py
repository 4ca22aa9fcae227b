"""Rewrites converted code to report to an observer. `observer.py` lists the rewrites."""

import ast

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.nodes import Node, constant
from autograph.convert.observe_expressions import OPERATOR_NAMES, ExpressionObserver
from autograph.convert.scopes import (
    IMPLICIT_IN_CLASS,
    name_bound_by,
)
from autograph.convert.source import Definition
from autograph.convert.statements import deleted_targets
from autograph_runtime.errors import ConversionError


def observe(root: Node, definition: Definition, free: tuple[str, ...], context: Context) -> None:
    """Rewrites the root in place. `free` names its free variables."""
    rewriter = _StatementObserver(root, definition, context)
    for scope in rewriter.scopes.values():
        # `outer` goes by name alone.
        for name in scope.globals.intersection(free):
            problem = f"`{name}` is both a global and a variable of an enclosing function."
            raise ConversionError.at(definition.filename, scope.node.lineno, problem, "Rename one.")
    rewriter.visit_scope(root)


class _StatementObserver(ExpressionObserver):
    def visit_scope(self, node: Node) -> Node:
        with self.within(node):
            if self.scope.is_class:
                node.body = self.class_body(node.body)
                return node
            self.visit_fields(node, "body")
            if isinstance(node, nodes.DEFINITIONS):
                nodes.prepend(node, self.opening(node))
            elif isinstance(node, gast.Lambda) and node.args.kwarg is not None:
                name = node.args.kwarg.id
                adopted = self.report("new", nodes.load(name))
                body = nodes.call(self.context.thunk(node.body, [name]), adopted)
                node.body = nodes.located(body, node)
        return node

    def class_body(self, body: list[Node]) -> list[Node]:
        bindings = [set(filter(None, map(name_bound_by, ast.walk(part)))) for part in body]
        unbound = self.unbound[self.scope] = self.scope.locals & set().union(*bindings)
        unbound -= IMPLICIT_IN_CLASS
        rewritten = []
        for statement, names in zip(body, bindings, strict=True):
            if not isinstance(statement, gast.Assign | gast.AnnAssign):
                unbound -= names
            rewritten += self.visit_all([statement])
            unbound -= names
        return rewritten

    def opening(self, function: Node) -> list[Node]:
        statements = [gast.Expr(self.report("enter"))]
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
        name = constant("i" + OPERATOR_NAMES[type(node.op)].rstrip("_"))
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

    visit_If = visit_While = ExpressionObserver.visit_IfExp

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
