"""Argument lists and results that mix fixed Python data with a node's operands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Operand:
    """Stands for a value, by its place among the operands."""

    index: int

    def __repr__(self) -> str:
        return f"${self.index}"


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
    """A new copy of `template` with each `Operand` replaced."""
    return map_leaves(
        lambda leaf: operands[leaf.index] if type(leaf) is Operand else leaf, template
    )
