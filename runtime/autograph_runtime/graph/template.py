"""Argument lists and results that mix fixed Python data with a node's operands."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

_CONTAINERS = (tuple, list, dict, slice)
_MAX_SPELLED_ITEMS = 32
_MAX_SPELLED_DEPTH = 4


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
    # Kernels do this on every call, so the usual flat result is not rebuilt.
    for item in tree if type(tree) is tuple else [tree]:
        if isinstance(item, _CONTAINERS):
            map_leaves(found.append, item)
        else:
            found.append(item)
    return found


def fill(template: Any, operands: Sequence[Any]) -> Any:
    """A new copy of `template` with the operands in their places."""
    if type(template) is tuple:
        return tuple(
            [operands[t.index] if type(t) is Operand else fill(t, operands) for t in template]
        )

    def filled(leaf: Any) -> Any:
        cls = type(leaf)
        if cls is Operand:
            return operands[leaf.index]
        if cls is Select:
            return fill(leaf.options[operands[leaf.tag.index]], operands)
        if cls is Rows:
            rows = zip(*fill(leaf.columns, operands), strict=True)
            return list(itertools.starmap(caller(_unchanged, [leaf.item], {}), rows))
        if cls is Construct:
            return leaf.function(*fill(leaf.args, operands))
        return leaf

    return map_leaves(filled, template)


def _unchanged(value: Any) -> Any:
    return value


def is_fixed(template: Any) -> bool:
    return not any(type(leaf) in (Operand, Select, Rows, Construct) for leaf in leaves(template))


def is_shareable(template: Any) -> bool:
    """Whether `fill` gives the same objects every time, in containers that cannot change."""
    if type(template) is tuple:
        return all(map(is_shareable, template))
    return not isinstance(template, _CONTAINERS) and is_fixed(template)


def caller(
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    shares: Callable[[Any], bool] = is_shareable,
) -> Callable[..., Any]:
    """A function of the operands that fills all three templates and makes the call.

    The parts that `shares` accepts are not copied for each call. It is as quick as a call written
    by hand, since it is one. All objects are bound to made-up names, never pasted into its source.
    """
    names: dict[str, Any] = {"__name__": __name__, "fill": fill}

    def bound(value: Any) -> str:
        name = f"fixed_{len(names)}"
        names[name] = value
        return name

    def spelled(template: Any, depth: int = 0) -> str:
        cls = type(template)
        if cls is Operand:
            return f"operands[{template.index:d}]"
        if shares(template):
            return bound(template)
        parts = template.args if cls is Construct else template
        is_short = type(parts) in (tuple, list) and len(parts) <= _MAX_SPELLED_ITEMS
        if not is_short or depth == _MAX_SPELLED_DEPTH:
            return f"fill({bound(template)}, operands)"
        items = "".join(f"{spelled(part, depth + 1)}, " for part in parts)
        maker = bound(template.function) if cls is Construct else ""
        return f"[{items}]" if cls is list else f"{maker}({items})"

    arguments = [spelled(arg) for arg in args]
    if kwargs:
        pairs = ", ".join(f"{bound(key)}: {spelled(value)}" for key, value in kwargs.items())
        arguments.append(f"**{{{pairs}}}")
    callee = spelled(function) if type(function) is Operand else bound(function)
    call: Callable[..., Any] = eval(_compiled(f"{callee}({', '.join(arguments)})"), names)
    return call


@functools.lru_cache(maxsize=256)
def _compiled(call: str) -> CodeType:
    return compile(f"lambda *operands: {call}", "<call>", "eval")
