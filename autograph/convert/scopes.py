"""Which scope each name belongs to."""

import ast
from dataclasses import dataclass, field

import gast

from autograph.convert.nodes import COMPREHENSIONS, DEFINITIONS, FUNCTIONS, Node, parameters_of

SCOPES = (*FUNCTIONS, *COMPREHENSIONS, gast.ClassDef)
IMPLICIT_IN_CLASS = frozenset({"__module__", "__qualname__", "__annotations__"})


@dataclass(eq=False)
class Scope:
    node: Node
    parent: "Scope | None"
    children: list["Scope"] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    mentioned: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    nonlocals: set[str] = field(default_factory=set)
    free: set[str] = field(default_factory=set)
    """The names that this scope, or one within it, may take from an enclosing function."""

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, gast.ClassDef)

    @property
    def locals(self) -> set[str]:
        return self.bound - self.globals - self.nonlocals

    def owner(self, name: str) -> "Scope | None":
        """The scope of the variable that `name` means here; None if it is outside the tree."""
        scope: Scope | None = self
        while scope is not None:
            if scope is self or not scope.is_class:
                if name in scope.globals:
                    return None
                if name in scope.bound and name not in scope.nonlocals:
                    return scope
            elif name == "__class__":
                return scope
            if any(variable.name == name for variable in getattr(scope.node, "type_params", ())):
                return scope
            scope = scope.parent
        return None


def analyse_scopes(root: Node) -> dict[Node, Scope]:
    """The scope of a function and of each function, class and comprehension in it."""
    scopes: dict[Node, Scope] = {}
    _open(root, None, scopes)
    return scopes


def _open(node: Node, parent: Scope | None, scopes: dict[Node, Scope]) -> Scope:
    scope = scopes[node] = Scope(node, parent)
    if isinstance(node, FUNCTIONS):
        scope.bound.update(parameter.id for parameter in parameters_of(node))
    elif scope.is_class:
        scope.bound.update(IMPLICIT_IN_CLASS)
    pending = inner_parts(node)
    while pending:
        part = pending.pop()
        if isinstance(part, gast.NamedExpr):
            _statement_scope(scope).bound.add(part.target.id)
            scope.mentioned.add(part.target.id)
            pending.append(part.value)
            continue
        _record(part, scope)
        if isinstance(part, SCOPES):
            scope.children.append(_open(part, scope, scopes))
        pending += parts_in_scope(part)
    used = scope.mentioned.union(scope.nonlocals, *(child.free for child in scope.children))
    scope.free = used if scope.is_class else used - scope.locals - scope.globals
    return scope


def _record(node: Node, scope: Scope) -> None:
    if isinstance(node, gast.Name):
        scope.mentioned.add(node.id)
    elif isinstance(node, gast.Global):
        scope.globals.update(node.names)
    elif isinstance(node, gast.Nonlocal):
        scope.nonlocals.update(node.names)
    if (name := name_bound_by(node)) is not None:
        scope.bound.add(name)
        scope.mentioned.add(name)


def _statement_scope(scope: Scope) -> Scope:
    while isinstance(scope.node, COMPREHENSIONS) and scope.parent is not None:
        scope = scope.parent
    return scope


def name_bound_by(node: Node) -> str | None:
    """The name that this very node binds or deletes."""
    name = None
    if isinstance(node, gast.Name) and not isinstance(node.ctx, gast.Load):
        name = node.id
    elif isinstance(node, (*DEFINITIONS, gast.ClassDef, gast.MatchAs, gast.MatchStar)):
        name = node.name
    elif isinstance(node, gast.MatchMapping):
        name = node.rest
    elif isinstance(node, gast.alias):
        name = node.asname or node.name.partition(".")[0]
    return name


def inner_parts(node: Node) -> list[Node]:
    """What a function, class or comprehension evaluates in its own scope."""
    if isinstance(node, gast.Lambda):
        return [node.body]
    if not isinstance(node, COMPREHENSIONS):
        return list(node.body)
    parts = []
    for position, clause in enumerate(node.generators):
        parts += [*([clause.iter] if position else []), clause.target, *clause.ifs]
    return parts + ([node.key, node.value] if isinstance(node, gast.DictComp) else [node.elt])


def parts_in_scope(node: Node) -> list[Node]:
    """The children of a node that are evaluated in the scope where the node stands."""
    if isinstance(node, COMPREHENSIONS):
        return [node.generators[0].iter]
    if isinstance(node, gast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords, *node.type_params]
    if not isinstance(node, FUNCTIONS):
        return list(ast.iter_child_nodes(node))
    parts = [*node.args.defaults, *node.args.kw_defaults]
    if isinstance(node, DEFINITIONS):
        parts += [*node.decorator_list, *annotations_of(node)]
    return [part for part in parts if part is not None]


def annotations_of(function: Node) -> list[Node]:
    given = [parameter.annotation for parameter in parameters_of(function)]
    return [part for part in (*given, function.returns, *function.type_params) if part is not None]


def names_in(*trees: Node) -> set[str]:
    """Every variable name in the trees, whatever its scope."""
    names = set()
    for tree in trees:
        for node in ast.walk(tree):
            if isinstance(node, gast.Name):
                names.add(node.id)
            elif isinstance(node, gast.Global | gast.Nonlocal):
                names.update(node.names)
            elif isinstance(node, gast.TypeVar | gast.TypeVarTuple | gast.ParamSpec):
                names.add(node.name)
            elif (name := name_bound_by(node)) is not None:
                names.add(name)
    return names


def mangled(name: str, class_name: str | None) -> str:
    """A private name as the compiler spells it within a class."""
    stem = (class_name or "").lstrip("_")
    is_private = name.startswith("__") and not name.endswith("__") and "." not in name
    return f"_{stem}{name}" if stem and is_private else name
