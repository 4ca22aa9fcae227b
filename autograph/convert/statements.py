"""Turns control-flow statements, free of jumps by now, into bodies and operator calls.

for x in xs:                def loop_body(x):
    square = x * x              nonlocal total
    total += square             square = x * x
                                total += square
                            ag.for_stmt(xs, loop_body)
"""

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.expressions import ExpressionLowering, Site
from autograph.convert.jumps import Exits
from autograph.convert.liveness import Liveness, entry_target
from autograph.convert.nodes import Node
from autograph.convert.scopes import Scope, analyse_scopes


def lower_statements(function: Node, exits: Exits, context: Context) -> None:
    scopes = analyse_scopes(function)
    original = scopes[function]
    lowering = _StatementLowering(original, scopes, exits, context)
    function.body = lowering.block(function.body, in_body=False)
    temporaries = lowering.temporaries | {function: original.locals}
    _declare(analyse_scopes(function)[function], original, temporaries, context)


class _StatementLowering(ExpressionLowering):
    def __init__(
        self, function: Scope, scopes: dict[Node, Scope], exits: Exits, context: Context
    ) -> None:
        super().__init__(function, scopes, context)
        self.exits = exits
        self.liveness = Liveness(function, scopes, exits)
        self.temporaries: dict[Node, set[str]] = {}

    def block(self, block: list[Node], *, in_body: bool) -> list[Node]:
        lowered: list[Node] = []
        for statement in block:
            stays_python = statement in self.exits.python or isinstance(statement, gast.TryStar)
            with self.at(Site(lowered, statement, in_body)):
                if stays_python and any(nodes.blocks_of(statement)):
                    rewritten = [self.python_statement(statement)]
                else:
                    rewritten = self.visit_all([statement])
            lowered += rewritten
        return lowered

    def python_statement(self, statement: Node) -> Node:
        headers = [name for name in ("test", "iter", "target", "items") if hasattr(statement, name)]
        self.visit_fields(statement, *headers)
        for holder, field in nodes.blocks_of(statement):
            if isinstance(holder, gast.ExceptHandler):
                self.visit_fields(holder, "type")
            setattr(holder, field, self.block(getattr(holder, field), in_body=self.site.in_body))
        return statement

    def body(self, name: str, holder: Node, field: str = "body", receives: str = "") -> Node:
        """Defines a block as a function, which takes one argument if `receives` names it."""
        if not getattr(holder, field):
            return nodes.constant(None)
        temporaries = set() if self.context.share_all else self.liveness.temporaries(holder, field)
        statements = self.block(getattr(holder, field), in_body=True)
        parameters = []
        if receives:
            target = entry_target(holder)
            if target is not None and getattr(target, "id", None) in temporaries:
                parameters = [target.id]
            else:
                parameters = [self.context.name(receives)]
                statements = self.entered(holder, parameters[0], statements)
        function = self.context.body(name, parameters, statements)
        self.temporaries[function] = temporaries
        assert self.site.hoisted is not None
        self.site.hoisted.append(nodes.located(function, holder))
        return nodes.load(name)

    def entered(self, holder: Node, parameter: str, statements: list[Node]) -> list[Node]:
        """The statements, after the assignment of the parameter to the holder's target."""
        target = entry_target(holder)
        if target is None:
            return statements
        opening: list[Node] = []
        with self.at(Site(opening, self.site.statement, in_body=True)):
            binding = nodes.assign(self.visit(target), nodes.load(parameter))
        if isinstance(holder, gast.ExceptHandler):
            # Python unbinds the name of a caught exception, however the handler ends.
            unbinding = gast.Delete([gast.Name(target.id, gast.Del(), None, None)])
            cleanup = [nodes.assign(nodes.store(target.id), nodes.constant(None)), unbinding]
            statements = [gast.Try(statements, [], [], cleanup)]
            self.context.cleanups.add(statements[0])
        return [*opening, binding, *statements]

    def operator_statement(self, name: str, *arguments: Node) -> Node:
        given = list(arguments)
        while isinstance(given[-1], gast.Constant) and given[-1].value is None:
            given.pop()
        return gast.Expr(self.context.operator(name, *given))

    def visit_If(self, node: Node) -> Node:
        test = self.test(node.test)
        body = self.body(self.context.name("if_body"), node)
        orelse = self.body(self.context.name("else_body"), node, "orelse")
        return self.operator_statement("if_stmt", test, body, orelse)

    def visit_While(self, node: Node) -> Node:
        test = self.deferred("loop_test", node.test, as_test=True)
        body = self.body(self.context.name("loop_body"), node)
        return self.operator_statement("while_stmt", test, body, self.until(node))

    def visit_For(self, node: Node) -> Node:
        iterable = self.visit(node.iter)
        body = self.body(self.context.name("loop_body"), node, receives="item")
        return self.operator_statement("for_stmt", iterable, body, self.until(node))

    def until(self, loop: Node) -> Node:
        test = self.exits.until.get(loop)
        return nodes.constant(None) if test is None else self.deferred("until", test, as_test=True)

    def visit_With(self, node: Node) -> Node:
        manager = self.visit(node.items[0].context_expr)
        body = self.body(self.context.name("with_body"), node, receives="entered")
        return self.operator_statement("with_stmt", manager, body)

    def visit_Try(self, node: Node) -> Node:
        body = self.body(self.context.name("try_body"), node)
        handlers = []
        for ordinal, handler in enumerate(node.handlers, start=1):
            catches = nodes.constant(None)
            if handler.type is not None:
                catches = self.deferred("catches", handler.type)
            name = self.context.name("except_body", ordinal)
            handlers.append(nodes.tuple_of([catches, self.body(name, handler, receives="caught")]))
        orelse = self.body(self.context.name("else_body"), node, "orelse")
        cleanup = self.body(self.context.name("finally_body"), node, "finalbody")
        return self.operator_statement("try_stmt", body, nodes.tuple_of(handlers), orelse, cleanup)

    def needs_check(self, node: Node) -> bool:
        """An empty cell raises NameError, where the user's local raised UnboundLocalError."""
        site = self.site
        if not isinstance(node, gast.Name) or not site.in_body or node.id in site.shadowed:
            return False
        is_users = node.id not in self.context.generated_names
        return is_users and self.liveness.may_be_unset(node.id, site.statement)

    def checked(self, name: str) -> Node:
        return self.context.operator("local", self.context.thunk(nodes.load(name)))

    def visit_Name(self, node: Node) -> Node:
        is_load = isinstance(node.ctx, gast.Load)
        return self.checked(node.id) if is_load and self.needs_check(node) else node

    def visit_AugAssign(self, node: Node) -> Node:
        checks = [gast.Expr(self.checked(node.target.id))] if self.needs_check(node.target) else []
        return [*checks, self.generic_visit(node)]

    def visit_Delete(self, node: Node) -> Node:
        statements = []
        for target in deleted_targets(node.targets):
            if self.needs_check(target):
                statements.append(gast.Expr(self.checked(target.id)))
            statements.append(gast.Delete([self.visit(target)]))
        return statements or gast.Pass()


def deleted_targets(targets: list[Node]) -> list[Node]:
    """The targets of `del`, without their brackets."""
    flat = []
    for target in targets:
        flat += deleted_targets(target.elts) if isinstance(target, nodes.SEQUENCES) else [target]
    return flat


def _declare(
    scope: Scope, original: Scope, temporaries: dict[Node, set[str]], context: Context
) -> set[str]:
    """Makes each name in a body mean the user's variable. Returns the names it takes from outside.

    A scope that owns a variable but never assigns it says so with a bare annotation.
    """
    node = scope.node
    inner = (_declare(child, original, temporaries, context) for child in scope.children)
    if node is not original.node and node not in context.bodies:
        is_comprehension = isinstance(node, nodes.COMPREHENSIONS)
        return scope.free.union(*inner) - scope.bound if is_comprehension else scope.free
    used = scope.mentioned.union(*inner)
    own = temporaries.get(node, set())
    parameters = {parameter.id for parameter in nodes.parameters_of(node)}
    declarations = []
    if node in context.bodies:
        shared = (scope.bound & original.bound) - own - parameters
        for kind, names in (
            (gast.Global, shared & original.globals),
            (gast.Nonlocal, shared - original.globals),
        ):
            declarations += [kind(sorted(names))] if names else []
    for name in sorted((used & own) - scope.bound):
        declarations.append(gast.AnnAssign(nodes.store(name), nodes.load("object"), None, 1))
    if declarations:
        nodes.prepend(node, declarations)
    return used - own - parameters
