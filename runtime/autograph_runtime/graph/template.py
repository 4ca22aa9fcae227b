"""Argument lists and results that mix fixed Python data with a node's operands."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Operand:
    """Stands for a value, by its place among the operands."""

    index: int

    def __repr__(self) -> str:
        return f"${self.index}"


@dataclass(frozen=True, slots=True)
class Select:
    """The option that the operand `tag` picks."""

    tag: Operand
    options: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Rows:
    """A list whose items are `item`, a template over one entry from each of the `columns`."""

    columns: tuple[Operand, ...]
    item: Any


@dataclass(frozen=True, slots=True)
class Construct:
    """`function(*args)`, for an object that is not a plain container."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuild nested tuples, namedtuples, lists, dicts and slices with `function` of each leaf."""
    cls = type(tree)
    if cls is tuple or cls is list:
        return cls(map_leaves(function, item) for item in tree)
    if cls is dict:
        return {key: map_leaves(function, item) for key, item in tree.items()}
    if cls is slice:
        return slice(*(map_leaves(function, part) for part in (tree.start, tree.stop, tree.step)))
    if isinstance(tree, tuple) and hasattr(cls, "_fields"):
        return tuple.__new__(cls, (map_leaves(function, item) for item in tree))
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def fill(template: Any, operands: Sequence[Any]) -> Any:
    """A new copy of `template` with the operands in their places."""
    # Kernels do this on every call, so the usual argument lists take a short way.
    if type(template) is tuple:
        return tuple(
            [operands[t.index] if type(t) is Operand else fill(t, operands) for t in template]
        )
    if type(template) is dict and not template:
        return {}

    def filled(leaf: Any) -> Any:
        cls = type(leaf)
        if cls is Operand:
            return operands[leaf.index]
        if cls is Select:
            return fill(leaf.options[operands[leaf.tag.index]], operands)
        if cls is Rows:
            rows = zip(*fill(leaf.columns, operands), strict=True)
            return [fill(leaf.item, row) for row in rows]
        if cls is Construct:
            return leaf.function(*fill(leaf.args, operands))
        return leaf

    return map_leaves(filled, template)


def filler(template: Any) -> Callable[[Sequence[Any]], Any]:
    """A quick `fill` for arguments that the callee only reads: fixed parts are not copied."""
    if type(template) is Operand:
        return operator.itemgetter(template.index)
    if not any(type(leaf) in (Operand, Select, Rows, Construct) for leaf in leaves(template)):
        return lambda operands: template
    if type(template) is tuple:
        parts = list(map(filler, template))
        return lambda operands: tuple([part(operands) for part in parts])
    return functools.partial(fill, template)
