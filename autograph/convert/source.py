"""Finds the definition that a code object was compiled from.

A definition is accepted only if compiling it gives that code again, so an edited file is never
mistaken for the running function.
"""

import __future__

import ast
import dis
import inspect
import linecache
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

from autograph_runtime.errors import ConversionError

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Key = tuple[str, int]
"""The name and first line of a function."""

_NAMING = frozenset(dis.hasname + dis.haslocal + dis.hasfree)


@dataclass(frozen=True)
class Definition:
    node: FunctionNode
    filename: str
    class_name: str | None
    """The innermost enclosing class, which mangles private names."""
    statement: ast.stmt
    """The top-level statement that holds the definition."""


def find_definition(function: FunctionType) -> Definition:
    code = function.__code__
    filename = code.co_filename
    if filename.startswith("<frozen "):
        filename = function.__globals__.get("__file__", filename)
    has_text = False
    # The cached text may be the one that was imported, so the disk is asked second.
    for _ in range(2):
        text = "".join(linecache.getlines(filename, function.__globals__))
        has_text |= bool(text)
        try:
            definition = _parsed(filename, text, future_flags(code)).definition_of(code)
        except (SyntaxError, ValueError):
            definition = None
        if definition is not None:
            return definition
        linecache.checkcache(filename)
    # `eval` shares its file name with the text of `python -c`.
    if has_text and filename != "<string>":
        problem = f"the source of `{code.co_name}` no longer matches the code that is running."
        remedy = "If the file was edited, reload its module or restart Python."
        raise ConversionError.at(filename, code.co_firstlineno, problem, remedy)
    raise ConversionError(
        f"{filename}:{code.co_firstlineno}: the source of `{code.co_name}` cannot be found.\n"
        "Define it in a file or a notebook cell, or wrap it in autograph.py_function."
    )


def future_flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


class _Statement(NamedTuple):
    """The functions in one top-level statement."""

    definitions: defaultdict[_Key, list[Definition]]
    codes: defaultdict[_Key, list[CodeType]]


class _File:
    """Parsed whole, but searched and compiled only where a function is wanted."""

    def __init__(self, filename: str, text: str, flags: int) -> None:
        self.filename = filename
        self.flags = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.tree = ast.parse(text, filename)
        self._statements: dict[ast.stmt, _Statement] = {}

    def definition_of(self, code: CodeType) -> Definition | None:
        key = code.co_name, code.co_firstlineno
        nearby = [self._read(each) for each in self.tree.body if _spans(each, code.co_firstlineno)]
        definition = _at_position([d for each in nearby for d in each.definitions[key]], code)
        if definition is None:
            return None
        compiled = self._read(definition.statement).codes[key]
        if code in compiled:
            return definition
        # A notebook compiles each statement alone, so that no name is known to be imported.
        if code in self._compiled([definition.statement])[key]:
            return definition
        if any("@pytest_ar" in inner.co_names for inner in _codes_in(code)):
            asserts = _assert_lines(definition.node)
            if any(_same_but_for_asserts(fresh, code, asserts) for fresh in compiled):
                return definition
        # A function may import a name that it declares global.
        return definition if code in self._compiled(self.tree.body)[key] else None

    def _read(self, statement: ast.stmt) -> _Statement:
        if statement not in self._statements:
            # Whether a name is imported changes how its methods are called.
            imports = [each for each in self.tree.body if _may_import(each) or each is statement]
            definitions = self._definitions_in(statement)
            self._statements[statement] = _Statement(definitions, self._compiled(imports))
        return self._statements[statement]

    def _definitions_in(self, statement: ast.stmt) -> defaultdict[_Key, list[Definition]]:
        definitions = defaultdict(list)
        pending: list[tuple[ast.AST, str | None]] = [(statement, None)]
        while pending:
            node, class_name = pending.pop()
            if isinstance(node, FunctionNode):
                found = Definition(node, self.filename, class_name, statement)
                definitions[getattr(node, "name", "<lambda>"), _first_line(node)].append(found)
            for child in ast.iter_child_nodes(node):
                if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt):
                    pending.append((child, node.name))
                else:
                    pending.append((child, class_name))
        return definitions

    def _compiled(self, statements: list[ast.stmt]) -> defaultdict[_Key, list[CodeType]]:
        module = ast.Module(statements, [])
        codes = defaultdict(list)
        for code in _codes_in(compile(module, self.filename, "exec", self.flags, True)):
            codes[code.co_name, code.co_firstlineno].append(code)
        return codes


_parsed = lru_cache(maxsize=16)(_File)


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _spans(statement: ast.stmt, line: int) -> bool:
    return line <= (statement.end_lineno or 0) and _first_line(statement) <= line


def _may_import(statement: ast.stmt) -> bool:
    return not isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Assign | ast.Expr)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _at_position(candidates: list[Definition], code: CodeType) -> Definition | None:
    """Of the lambdas that share a line, the innermost whose body holds the code's instructions."""
    if len(candidates) <= 1:
        return candidates[0] if candidates else None
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def fit(candidate: Definition) -> tuple[int, int, int]:
        body = candidate.node.body
        assert isinstance(body, ast.expr)
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return sum(start <= first and last <= end for first, last in spans), *start

    best = max(candidates, key=fit)
    if fit(best)[0]:
        return best
    # Python 3.12 keeps no columns for `lambda: 1`. Any lambda that compiles to the code will do.
    return next((each for each in candidates if _compiles_to(each, code)), None)


def _compiles_to(definition: Definition, code: CodeType) -> bool:
    assert isinstance(definition.node, ast.Lambda)
    module = compile(ast.Expression(definition.node), "", "eval", future_flags(code), True)
    # Any lambdas among the defaults come first.
    *_, own = (constant for constant in module.co_consts if isinstance(constant, CodeType))
    return own.replace(co_flags=own.co_flags | code.co_flags & inspect.CO_NESTED) == code


def _assert_lines(function: FunctionNode) -> set[int]:
    asserts = (node for node in ast.walk(function) if isinstance(node, ast.Assert))
    return {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}


def _same_but_for_asserts(fresh: CodeType, running: CodeType, asserts: set[int]) -> bool:
    """pytest compiles its own version of each `assert`, which keeps only the names in it."""
    written, compiled = _operations(fresh), _operations(running)
    names = {operand for _, _, operand in compiled}
    if any(is_name and operand not in names for _, is_name, operand in written):
        return False
    return all(line in asserts for line, _, _ in written ^ compiled)


def _operations(root: CodeType) -> set[tuple[int, bool, str]]:
    """The names, constants and operators on each line: its number, whether a name, and which."""
    found = set()
    for code in _codes_in(root):
        for step in dis.get_instructions(code):
            line = step.positions.lineno if step.positions else None
            if line is None or step.argval is None or isinstance(step.argval, CodeType):
                continue
            if step.opcode in _NAMING:
                names = step.argval if isinstance(step.argval, tuple) else [step.argval]
                found |= {(line, True, name) for name in names}
            elif step.opcode in dis.hasconst or step.opname.endswith(("_OP", "_SMALL_INT")):
                is_set = isinstance(step.argval, frozenset)
                operand = sorted(map(repr, step.argval)) if is_set else step.argval
                found.add((line, False, repr(operand)))
    return found
