"""Finds a graph's inputs in the arguments of a call, and checks the values that it has fixed."""

import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.template import map_leaves
from autograph_runtime.saved.description import Description, Marker, Part

_PLAIN = {"tuple": tuple, "list": list, "dict": dict, "set": set}
_TABLES = {"ints": int, "floats": float}


class Mismatch(Exception):
    """The graph does not cover the call. The message says why."""


def bind_arguments(
    description: Description, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments by name. One that was fixed, and has no default, may be left out."""
    name, parameters = description.graph.name, description.parameters
    positional = [parameter.name for parameter in parameters if not parameter.keyword_only]
    if len(args) > len(positional):
        raise TypeError(f"{name}() takes {len(positional)} positional arguments, not {len(args)}")
    given = dict(zip(positional, args, strict=False))
    for key in kwargs:
        if key in given:
            raise TypeError(f"{name}() got multiple values for argument {key!r}")
        if all(parameter.name != key for parameter in parameters):
            raise TypeError(f"{name}() got an unexpected keyword argument {key!r}")
    given |= kwargs
    if len(given) == len(parameters):
        return given
    fixed = {part.key: part.fixed for part in description.parts if part.access == "argument"}
    for parameter in parameters:
        has_default = parameter.default is not Marker.NOTHING
        default = parameter.default if has_default else fixed[parameter.name]
        if given.setdefault(parameter.name, default) is Marker.NOTHING:
            raise TypeError(f"{name}() is missing the argument {parameter.name!r}")
    return given


def gather_inputs(description: Description, arguments: Mapping[str, Any]) -> list[Any]:
    """The graph's inputs, whatever their types."""
    values: list[Any] = []
    inputs: list[Any] = [None] * len(description.graph.body.params)
    apart: dict[int, Part] = {}
    for part in description.parts:
        if part.parent is not None:
            value = _within(values[part.parent], part)
        else:
            value = description.state if part.access == "state" else arguments[part.key]
        check_part(part, type(value), value)
        if part.apart and apart.setdefault(id(value), part) is not part:
            raise Mismatch(f"`{part.path}` and `{apart[id(value)].path}` are one object")
        if part.input is not None:
            inputs[part.input] = value
        values.append(value)
    return inputs


def _within(parent: Any, part: Part) -> Any:
    if part.access == "item":
        try:
            return parent[part.key]
        except (LookupError, TypeError):
            return Marker.ABSENT
    if part.access == "fields":
        return parent if type(parent) is dict else getattr(parent, "__dict__", Marker.ABSENT)
    if part.access in _TABLES:
        cls = _TABLES[part.access]
        if set(map(type, parent)) != {cls} or (cls is int and max(map(abs, parent)) >> 63):
            raise Mismatch(f"`{part.path}` is not a list of {part.access}")
        return np.array(parent, cls)
    return len(parent) if part.access == "length" else tuple(parent)


def check_part(part: Part, cls: type | None, value: Any) -> None:
    if value is Marker.ABSENT and part.fixed is not value:
        raise Mismatch(f"`{part.path}` is missing")
    if part.fixed is Marker.ABSENT and value is not part.fixed:
        raise Mismatch(f"`{part.path}` is there, but was absent when the function was saved")
    if part.fixed is not Marker.NOTHING and not _is_same(value, part.fixed):
        raise Mismatch(f"`{part.path}` is {value!r:.80}, but was fixed at {part.fixed!r:.80}")
    if part.kind is not None and not _is_of_kind(cls or object, part):
        found = (cls or object).__name__
        raise Mismatch(f"`{part.path}` is of type {found}, not {part.class_name or part.kind}")


def _is_of_kind(cls: type, part: Part) -> bool:
    """The user's class may not exist where the file is loaded, so a plain one can stand for it."""
    if part.kind == "object":
        return cls in (dict, types.SimpleNamespace) or cls.__name__ == part.class_name
    plain = _PLAIN[str(part.kind)]
    return cls is plain or (issubclass(cls, plain) and cls.__name__ == part.class_name)


def _is_same(value: Any, fixed: Any) -> bool:
    """As for a guard, 1, 1.0 and True differ, and so do 0.0 and -0.0."""
    return value is fixed or bool(map_leaves(_identity, value) == map_leaves(_identity, fixed))


def _identity(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray | np.generic):
        return type(leaf), leaf.dtype, leaf.shape, leaf.tobytes()
    return type(leaf), repr(leaf) if type(leaf) in (float, complex) else leaf
