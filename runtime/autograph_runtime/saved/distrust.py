"""A pass that removes what back ends take on trust from the tracer, and no verifier can prove.

    %a: float64[3] = undefined()    becomes    %a = empty(3)
    %n: int = call(len, ...)                   %n = unbox(call(len, ...))

It also adds to each library call and draw the views and writes that its function may have.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.template import Operand, leaves
from autograph_runtime.graph.types import OBJECT, ListType, ObjectType, TensorType, Type
from autograph_runtime.ops import traits

_SPARE_GENERATORS = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}


def distrusted(graph: Graph) -> Graph:
    return _Distrust().graph(graph)


def _is_only_passed_on(type_: Type) -> bool:
    """Whether native code never looks inside a value of this type."""
    return isinstance(type_, ObjectType) and type_.cls not in _SPARE_GENERATORS


class _Distrust(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is ops.undefined and (placeholder := self._placeholder(node.attrs["type"])):
            return [placeholder]
        if node.op is ops.call and not _is_only_passed_on(type_ := node.attrs["type"]):
            attrs = {**node.attrs, "type": OBJECT}
            result = self.builder.value(ops.call, *self.lookup(node.inputs), **attrs)
            return [self.builder.value(ops.unbox, result, type=type_, what="this call's result")]
        if node.op is ops.draw:
            writes = _places(node, (node.attrs["args"], node.attrs["kwargs"]))
            shuffles = node.attrs["method"] == "shuffle"
            node = replace(node, attrs={**node.attrs, "writes": tuple(writes if shuffles else ())})
        if isinstance(node.op, ops.Library):
            node = replace(node, attrs={**node.attrs, **_claims(node, node.op)})
        return self.copy(node)

    def _placeholder(self, type_: Type) -> Value | None:
        if isinstance(type_, ListType):
            return self.builder.value(ops.list_new, element=type_.element)
        if isinstance(type_, ObjectType):
            make = _SPARE_GENERATORS.get(type_.cls)  # type: ignore[arg-type]
            return None if make is None else self.constant(make(0))
        if not type_.is_array:
            return None
        sizes = [self.constant(size or 0) for size in type_.shape]
        placeholder = self.builder.value(ops.empty, *sizes, dtype=type_.dtype, order=type_.order)
        placeholder.type = type_
        return placeholder


def _places(node: Node, template: object) -> list[int]:
    """The inputs in the template that name memory."""
    places = (leaf.index for leaf in leaves(template) if type(leaf) is Operand)
    return [place for place in places if _names_memory(node.inputs[place].type)]


def _names_memory(type_: Type) -> bool:
    return not isinstance(type_, TensorType) or type_.is_array


def _claims(node: Node, op: ops.Library) -> dict[str, tuple[int, ...]]:
    args, kwargs = node.attrs["args"], node.attrs["kwargs"]
    named = traits.named_arguments(op.function, args, kwargs)
    writes = [*node.attrs["writes"], *_places(node, named.get("out"))]
    if traits.writes_first(op.name, named) or traits.has(op.name, traits.UPDATES_FIRST):
        writes += _places(node, args[:1] or kwargs)
    views = writes if traits.is_fresh(op.name) else _places(node, (args, kwargs))
    return {
        "views": tuple(dict.fromkeys([*node.attrs["views"], *views])),
        "writes": tuple(dict.fromkeys(writes)),
    }
