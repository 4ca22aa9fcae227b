"""The leaves of the arguments that a gradient is taken by.

The function gets stand-ins for them. Those name the same memory, so its writes happen as ever, but
the same array reached by another name is a constant to the derivative.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from autograph.trace.core.context import refuse, trace
from autograph.trace.core.emit import type_in_trace
from autograph.trace.core.values import Staged, StagedList, is_opaque
from autograph.trace.gradients.trees import Tree, as_data, has_kind, stand_in, tree_of
from autograph.trace.python import lists
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Value
from autograph_runtime.graph.types import TensorType
from autograph_runtime.ops.lists import element_type


class Variables:
    def __init__(self, trees: Iterable[Tree]) -> None:
        leaves = (leaf for tree in trees for leaf in tree.leaves() if leaf.value is not None)
        self.stand_ins = {leaf: _stand_in_for(leaf) for leaf in leaves}
        self.sources = [value for each in self.stand_ins.values() for value in _values_of(each)]

    def gradients(self, cotangents: Sequence[Value]) -> dict[Tree, Any]:
        """Given the cotangents of the sources, the gradient for each leaf."""
        remaining, gradients = iter(cotangents), dict[Tree, Any]()
        for leaf, variable in self.stand_ins.items():
            own = [next(remaining) for _ in _values_of(variable)]
            if isinstance(variable, StagedList):
                gradients[leaf] = _gradient_of_list(variable, own, leaf.path)
            else:
                gradients[leaf] = _like(variable.tensor, own[0], cotangents.count(own[0]) > 1)
        return gradients


def _values_of(leaf: Any) -> list[Value]:
    if isinstance(leaf, StagedList):
        return leaf.columns
    return [leaf.value] if isinstance(leaf, Staged) else []


def _stand_in_for(leaf: Tree) -> Any:
    def for_item(item: Any) -> Any:
        tree = tree_of(item, f"{leaf.path}[...]")
        return tree.rebuilt(Variables([tree]).stand_ins, "item")

    if isinstance(leaf.value, StagedList) and "[...]" not in leaf.path:
        return _mapped(leaf.value, for_item, f"stand-in {leaf.path}")
    if not has_kind(leaf.value, "f"):
        refuse(
            f"a gradient needs floats, but `{leaf.path}` is {described(leaf.value)}.",
            "Convert it to floats, or pass it as an argument that argnums leaves out.",
        )
    return stand_in(leaf.value)


def _gradient_of_list(variable: StagedList, columns: list[Value], path: str) -> Any:
    def for_item(item: Any) -> Any:
        tree = tree_of(item, path)
        leaves = [leaf for leaf in tree.leaves() if leaf.value is not None]
        types = (Value(element_type(column)).tensor for column in variable.columns)
        pairs = zip(leaves, types, strict=False)
        return tree.rebuilt(
            {leaf: _like(type_, leaf.value.value) for leaf, type_ in pairs}, "slope"
        )

    return _mapped(replace(variable, columns=columns), for_item, f"gradient {path}")


def _mapped(items: StagedList, function: Callable[[Any], Any], role: str) -> StagedList:
    mapped = lists.mapped(items, function, role)
    if not isinstance(mapped, StagedList):
        refuse(
            "Python is given a list that a gradient is taken by, or that holds one.",
            "Give it a copy of the list, or an array.",
        )
    return mapped


def _like(wanted: TensorType, cotangent: Value, shared: bool = False) -> Staged:
    """A gradient has the type of its argument, and an array is the caller's own."""
    builder, node = trace().builder, cotangent.node
    if not wanted.is_array:
        return as_data(builder.value(ops.convert, cotangent, type=wanted))
    is_new = node is not None and not node.blocks and not node.effects.views and not shared
    if not (is_new and cotangent.tensor.is_array and cotangent.tensor.dtype == wanted.dtype):
        cotangent = builder.value(ops.astype, cotangent, dtype=wanted.dtype, order="C")
    return as_data(cotangent)


def described(value: Any) -> str:
    if is_opaque(value):
        return "an object that only Python can look into"
    type_ = type_in_trace(value)
    name = "list" if isinstance(value, StagedList) else type(value).__name__
    return str(type_) if isinstance(type_, TensorType) else f"of type {name}"


@contextmanager
def left_unchanged(containers: tuple[Any, ...]) -> Iterator[None]:
    """The function has copies of its arguments' containers, so a change to one would be lost."""

    def contents() -> dict[str, list[Value]]:
        return {leaf.path: _values_of(leaf.value) for leaf in tree_of(containers, "").leaves()}

    before, start = contents(), len(trace().builder.block.nodes)
    yield
    others = {v for values in before.values() for v in values if not isinstance(v.type, TensorType)}
    nodes = Block(nodes=trace().builder.block.nodes[start:]).walk() if others else ()
    written = (node.inputs[place] for node in nodes for place in node.effects.writes)
    if before != contents() or not others.isdisjoint(written):
        refuse(
            "the function changes a list, dict or dataclass that it is differentiated by.",
            "Let it change a copy. Writing into the arrays in it is fine.",
        )
