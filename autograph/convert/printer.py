"""Prints a converted tree with astor, handing the syntax that it gets wrong to `ast.unparse`."""

import ast
import warnings

import gast

from autograph.convert.nodes import Node
from autograph_runtime.errors import ConversionError

# astor looks up node classes that Python 3.12 deprecates.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import astor

_MAX_INDENTATION = 99


class _Generator(astor.SourceGenerator):  # type: ignore[misc]
    def unparsed_statement(self, node: Node) -> None:
        # Only the first line of a text can be indented safely: the others may be inside a string.
        nested = node
        for _ in range(self.indentation):
            nested = ast.If(ast.Constant(True), [nested], [])
        lines = ast.unparse(ast.fix_missing_locations(nested)).split("\n")
        self.statement(node, "\n".join(lines[self.indentation :]).lstrip())

    visit_Match = visit_TryStar = visit_TypeAlias = unparsed_statement

    def unparsed_expression(self, node: Node) -> None:
        self.write(ast.unparse(node))

    visit_JoinedStr = visit_TemplateStr = visit_Dict = visit_Subscript = unparsed_expression
    visit_Starred = unparsed_expression

    def visit_FunctionDef(self, node: Node, is_async: bool = False) -> None:
        if getattr(node, "type_params", None):
            self.newline(extra=1)
            self.unparsed_statement(node)
        else:
            super().visit_FunctionDef(node, is_async)

    def visit_ClassDef(self, node: Node) -> None:
        if getattr(node, "type_params", None):
            self.newline(extra=2)
            self.unparsed_statement(node)
        else:
            super().visit_ClassDef(node)

    def visit_Lambda(self, node: Node) -> None:
        with self.delimit(node) as delimiters:
            astor.code_gen.set_precedence(delimiters.p, node.body)
            self.write("lambda " if any(ast.iter_child_nodes(node.args)) else "lambda")
            self.visit_arguments(node.args)
            self.write(": ", node.body)


def to_source(tree: Node, filename: str) -> str:
    _check_indentation(tree, filename)
    if isinstance(tree, gast.Lambda):
        tree = gast.Expr(tree)
    text: str = astor.to_source(
        gast.gast_to_ast(tree), pretty_source="".join, source_generator_class=_Generator
    )
    return text.strip("\n") + "\n"


def to_lines(tree: Node, filename: str) -> list[tuple[str, int | None]]:
    """Each line of `to_source`, with the line of the user's that its statement came from."""
    text = to_source(tree, filename)
    if isinstance(tree, gast.Lambda):
        return [(line, tree.lineno) for line in text.split("\n")[:-1]]
    statements = (
        [node for node in ast.walk(root) if isinstance(node, kind)]
        for root, kind in ((ast.parse(text), ast.stmt), (tree, gast.stmt))
    )
    origins: dict[int, int] = {}
    # Inner statements come later, and take their lines from the outer ones.
    for printed, original in zip(*statements, strict=True):
        last = printed.end_lineno or printed.lineno
        origins.update(dict.fromkeys(range(printed.lineno, last + 1), original.lineno))
    return [
        (line, origins.get(number) if line else None)
        for number, line in enumerate(text.split("\n")[:-1], start=1)
    ]


def _check_indentation(tree: Node, filename: str) -> None:
    """Each `elif` becomes a nested body, and Python reads only so many levels of text."""
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > _MAX_INDENTATION:
            problem = f"the converted text would be indented more than {_MAX_INDENTATION} levels."
            raise ConversionError.at(filename, node.lineno, problem, "Split this `elif` chain.")
        for child in ast.iter_child_nodes(node):
            if isinstance(child, gast.stmt):
                is_elif = isinstance(child, gast.If) and getattr(node, "orelse", None) == [child]
                is_level = is_elif or isinstance(node, gast.Module)
                pending.append((child, depth if is_level else depth + 1))
            elif isinstance(child, gast.ExceptHandler):
                pending.append((child, depth))
