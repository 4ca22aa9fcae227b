"""Converts the text of a module, without running it."""

import ast
import unicodedata
from collections.abc import Iterator

import gast

from autograph.convert import nodes
from autograph.convert.context import Context
from autograph.convert.limits import converting
from autograph.convert.nodes import Node
from autograph.convert.pipeline import check_private_names, convert_function
from autograph.convert.printer import to_lines, to_source
from autograph.convert.scopes import names_in, parts_in_scope
from autograph_runtime.errors import ConversionError


def convert_source(text: str, filename: str, name: str | None = None) -> str:
    """The module with every function converted, or only the function or `Class.method` named."""
    with converting(filename, 1):
        return to_source(_converted(text, filename, name), filename)


def convert_lines(
    text: str, filename: str, name: str | None
) -> tuple[range, list[tuple[str, int | None]]]:
    """The numbers of the lines converted, and each new line with the number of its origin."""
    with converting(filename, 1):
        tree = _converted(text, filename, name)
        whole = range(1, len(text.removesuffix("\n").split("\n")) + 1)
        span = whole if name is None else range(tree.lineno, tree.end_lineno + 1)
        return span, to_lines(tree, filename)


def _converted(text: str, filename: str, name: str | None) -> Node:
    module = _parse(text, filename)
    operators = Context(names_in(module)).operators
    functions = list(_outermost_functions(module.body, ""))
    if name is not None:
        functions = [_named(functions, name, filename)]
    for path, function in functions:
        class_name = path.split(".")[-2] if "." in path else None
        check_private_names(function, class_name, filename)
        context = Context(names_in(function), operators)
        convert_function(function, context, in_class=class_name is not None)
    if name is not None:
        return functions[0][1]
    if functions:
        _import_operators(module, operators)
    return module


def _parse(text: str, filename: str) -> Node:
    try:
        # Some errors, such as `break` outside a loop, are found only after parsing.
        compile(text, filename, "exec", dont_inherit=True)
    except SyntaxError as error:
        remedy = "Fix the syntax error first."
        raise ConversionError.at(filename, error.lineno or 1, error.msg, remedy) from None
    except ValueError as error:
        raise ConversionError(f"{filename}: {error}") from None
    return gast.ast_to_gast(ast.parse(text, filename))


def _outermost_functions(parts: list[Node], prefix: str) -> Iterator[tuple[str, Node]]:
    """The functions and lambdas that no function encloses, each with its dotted path."""
    for part in parts:
        if isinstance(part, gast.Assign) and isinstance(part.value, gast.Lambda):
            yield prefix + getattr(part.targets[0], "id", "<lambda>"), part.value
            continue
        if isinstance(part, nodes.DEFINITIONS):
            yield prefix + part.name, part
        elif isinstance(part, gast.Lambda):
            yield prefix + "<lambda>", part
        elif isinstance(part, gast.ClassDef):
            yield from _outermost_functions(part.body, f"{prefix}{part.name}.")
        elif isinstance(part, nodes.COMPREHENSIONS):
            yield from _outermost_functions(list(ast.iter_child_nodes(part)), prefix)
        elif not isinstance(part, gast.AnnAssign):
            yield from _outermost_functions(parts_in_scope(part), prefix)
        elif part.value is not None:
            yield from _outermost_functions([nodes.assign(part.target, part.value)], prefix)


def _named(functions: list[tuple[str, Node]], name: str, filename: str) -> tuple[str, Node]:
    """Of several definitions of a name, the last one stands, as in Python."""
    known = {path: function for path, function in functions if not path.endswith("<lambda>")}
    path = unicodedata.normalize("NFKC", name)
    if path not in known:
        choices = f"It has: {', '.join(known)}." if known else "It defines no functions."
        raise ConversionError(f"{filename} has no function {name!r}. {choices}")
    return path, known[path]


def _import_operators(module: Node, name: str) -> None:
    """Adds the import after the docstring and the `__future__` imports, which must come first."""
    position = int(gast.get_docstring(module) is not None)
    while getattr(module.body[position], "module", None) == "__future__":
        position += 1
    statement = gast.ImportFrom("autograph", [gast.alias("operators", name)], 0)
    module.body.insert(position, nodes.located(statement, module.body[position]))
