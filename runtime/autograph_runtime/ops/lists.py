"""Lists whose length is known only at run time. Indices and errors are Python's.

Only these ops change a list. Any other op that is given one reads it and lets go of it, so a back
end may hand such an op a copy.
"""

import operator
from collections.abc import Sequence

import numpy as np

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op, Value
from autograph_runtime.graph.types import INT, ListType, TensorType, Type, array_type, covers
from autograph_runtime.ops.inference import known_ints


def element_type(value: Value) -> Type:
    if not isinstance(value.type, ListType):
        raise TypeError(f"expected a list, not {value.type}")
    return value.type.element


def _require_items(element: Type, items: Sequence[Value]) -> None:
    for item in items:
        if not covers(element, item.type):
            raise TypeError(f"a list of {element} cannot hold {item.type}")


class New(Op):
    """`[*items]`, as a list of `element`."""

    def infer(self, node: Node) -> Sequence[Type]:
        _require_items(node.attrs["element"], node.inputs)
        return [ListType(node.attrs["element"])]

    def kernel(self, node: Node) -> Kernel:
        return lambda *items: list(items)

    def effects(self, node: Node) -> Effects:
        return Effects(views=tuple(range(len(node.inputs))), reads_items=False)


class Length(Op):
    def infer(self, node: Node) -> Sequence[Type]:
        element_type(node.inputs[0])
        return [INT]

    def kernel(self, node: Node) -> Kernel:
        return len


class Append(Op):
    """`list_append(items, item)`."""

    def infer(self, node: Node) -> Sequence[Type]:
        _require_items(element_type(node.inputs[0]), node.inputs[1:])
        return []

    def kernel(self, node: Node) -> Kernel:
        return list.append

    def effects(self, node: Node) -> Effects:
        return Effects(writes=(0,), keeps=(1,))


class Get(Op):
    """`list_get(items, index)`."""

    def infer(self, node: Node) -> Sequence[Type]:
        known_ints(node.inputs[1:])
        return [element_type(node.inputs[0])]

    def kernel(self, node: Node) -> Kernel:
        return operator.getitem

    def effects(self, node: Node) -> Effects:
        return Effects(views=(0,), may_raise=True)


class Pop(Get):
    """`list_pop(items, index)`."""

    def kernel(self, node: Node) -> Kernel:
        return list.pop

    def effects(self, node: Node) -> Effects:
        return Effects(views=(0,), writes=(0,), may_raise=True)


class Set(Op):
    """`list_set(items, index, item)`."""

    def infer(self, node: Node) -> Sequence[Type]:
        known_ints(node.inputs[1:2])
        _require_items(element_type(node.inputs[0]), node.inputs[2:])
        return []

    def kernel(self, node: Node) -> Kernel:
        return operator.setitem

    def effects(self, node: Node) -> Effects:
        return Effects(writes=(0,), keeps=(2,), may_raise=True)


class Insert(Set):
    """`list_insert(items, index, item)`."""

    def kernel(self, node: Node) -> Kernel:
        return list.insert


class Stack(Op):
    """`np.array(items, dtype)`. The list may be empty only if its items have no axes."""

    def infer(self, node: Node) -> Sequence[Type]:
        element = element_type(node.inputs[0])
        if not isinstance(element, TensorType):
            raise TypeError(f"cannot stack {element}")
        return [array_type(node.attrs["dtype"], [None, *element.shape])]

    def kernel(self, node: Node) -> Kernel:
        dtype = node.attrs["dtype"]
        return lambda items: np.array(items, dtype)

    def effects(self, node: Node) -> Effects:
        element = element_type(node.inputs[0])
        safe = isinstance(element, TensorType) and element.is_static
        return Effects(may_raise=not safe or element.dtype != node.attrs["dtype"])  # type: ignore[union-attr]


list_new = New("list_new")
list_length = Length("list_length")
list_append = Append("list_append")
list_get = Get("list_get")
list_pop = Pop("list_pop")
list_set = Set("list_set")
list_insert = Insert("list_insert")
list_stack = Stack("list_stack")
