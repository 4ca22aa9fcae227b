"""Arguments and results as trees: tuples, lists, dicts and dataclasses, with leaves in them."""

import dataclasses
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from autograph.trace.control.branches import distribute
from autograph.trace.core.context import position, site, trace
from autograph.trace.core.emit import lift, type_in_trace
from autograph.trace.core.kinds import fields_of, is_transparent, make_instance
from autograph.trace.core.values import Choice, Staged, Symbolic
from autograph.trace.python import attributes, lists, mappings, sequences
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import TensorType

Result = TypeVar("Result")


@dataclasses.dataclass(eq=False)
class Tree:
    value: Any
    path: str
    children: dict[Any, "Tree"] | None = None
    """None for a leaf. A list whose length only the run knows is one."""

    def leaves(self) -> Iterator["Tree"]:
        if self.children is None:
            yield self
        for child in (self.children or {}).values():
            yield from child.leaves()

    def rebuilt(self, leaves: Mapping["Tree", Any], role: str) -> Any:
        """New containers with these leaves, and the same leaves otherwise."""
        if self.children is None:
            return leaves.get(self, self.value)
        items = {key: child.rebuilt(leaves, role) for key, child in self.children.items()}
        role += self.path
        if isinstance(self.value, tuple):
            return tuple.__new__(type(self.value), items.values())
        if isinstance(self.value, list):
            return lists.born(list(items.values()), role)
        if isinstance(self.value, dict):
            return lists.born(items, role)
        instance = make_instance(type(self.value), items)
        trace().journal.record_birth(instance, frozenset([hash((site(), role))]))
        return instance


def tree_of(value: Any, path: str, chosen: Mapping[int, Any] | None = None) -> Tree:
    """`chosen` has the option to take for each choice, by its id."""
    value = (chosen or {}).get(id(value), value)
    parts = _parts(value)
    if parts is None:
        return Tree(value, path)
    is_instance = not isinstance(value, tuple | list | dict)
    children = {
        key: tree_of(part, path + (f".{key}" if is_instance else f"[{key!r}]"), chosen)
        for key, part in parts.items()
    }
    return Tree(value, path, children)


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, tuple) or type(value) is list:
        return dict(enumerate(sequences.items_of(value)))
    if type(value) is dict and (keys := mappings.keys(value)) is not None:
        return {key: mappings.get(value, key) for key in keys}
    cls = type(value)
    has_fields = dataclasses.is_dataclass(cls) or cls is types.SimpleNamespace
    if has_fields and not isinstance(value, Symbolic) and is_transparent(cls):
        return {name: attributes.get(value, name) for name in fields_of(value)}
    return None


def with_trees(
    function: Callable[[list[Tree]], Result],
    values: Mapping[str, Any],
    chosen: Mapping[int, Any] | None = None,
) -> Result:
    """Trace the function of the values' trees, once for each structure that they may have."""
    trees = [tree_of(value, path, chosen) for path, value in values.items()]
    leaves = (leaf.value for tree in trees for leaf in tree.leaves())
    choice = next((leaf for leaf in leaves if isinstance(leaf, Choice)), None)
    if choice is None:
        return function(trees)
    result: Result = distribute(
        lambda option: with_trees(function, values, {**(chosen or {}), id(choice): option}), choice
    )
    return result


def has_kind(value: Any, kinds: str) -> bool:
    """Whether the value is a number or an array, with one of these kinds of dtype."""
    type_ = type_in_trace(value)
    return isinstance(type_, TensorType) and type_.dtype.kind in kinds


def stand_in(value: Any) -> Staged:
    """The same number or memory under a name of its own, which is never taken for a constant."""
    source, builder = lift(value), trace().builder
    builder.position = position()
    if source.tensor.is_array:
        return as_data(builder.value(ops.view, source, index=(ops.Slice(),) * source.tensor.ndim))
    return as_data(builder.value(ops.convert, source, type=source.type))


def as_data(value: Value) -> Staged:
    trace().changeable.add(value)
    return Staged(value)
