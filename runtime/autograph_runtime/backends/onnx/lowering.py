"""ONNX as an engine: its primitives, its control flow and its way of failing.

ONNX has no `raise`. A check is a `Gather` that is out of range when the check fails. It gives the
token, a zero on which the next check, every loop and the model's outputs depend, so that a runtime
can neither drop a check nor put it off.
"""

import functools
import linecache
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from autograph_runtime.backends.onnx import reductions, ufuncs
from autograph_runtime.backends.onnx.tensors import (
    BOOL,
    INT64,
    Tensor,
    Writer,
    element_type,
    range_length,
    where,
)
from autograph_runtime.backends.portable.integers import counter
from autograph_runtime.backends.portable.lowering import (
    Fails,
    Lowering,
    Rules,
    Size,
    Unsupported,
    is_known,
    unpacked,
)
from autograph_runtime.backends.portable.preparing import Complain
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import INT, ListType, TensorType, Type

RULES = Rules()
_LONGEST_QUOTE = 60
Trip = Callable[..., Sequence[Any]]


class OnnxLowering(Lowering):
    rules = RULES
    dtypes = frozenset(map(np.dtype, "?bhilBHILefd"))

    def __init__(self, complain: Complain) -> None:
        super().__init__()
        self.writer = Writer(ufuncs.apply)
        self.token = self.no_checks = self.writer.constant(0, INT64)
        self.complain = complain
        self._reached: Tensor | None = None
        """In a subgraph, a bool that no optimiser knows."""

    def lower(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        """It goes on past what is wrong, to find every such line."""
        at = node.position
        source = linecache.getline(at.filename, at.line).strip()
        self.writer.label = f"{os.path.basename(at.filename)}:{at.line} ({source[:_LONGEST_QUOTE]})"
        try:
            outputs = super().lower(node, operands)
        except Unsupported as refusal:
            self.complain(at, f"ONNX {refusal.problem}.", refusal.remedy)
        except Fails:
            if self._reached is None:
                self.complain(at, "this raises on every run.", "Export for other arguments.")
            else:
                # A check that is known to fail would fail when the model is loaded.
                self.stop_unless(self._reached != self._reached)
        else:
            pairs = zip(node.outputs, outputs, strict=True)
            return [_typed(output, value) for value, output in pairs]
        return [self.placeholder(value.type) for value in node.outputs]

    def declare(self, type_: Type) -> Tensor:
        element = _element(type_)
        return self.writer.fresh(element.dtype, element.shape, isinstance(type_, ListType))

    def placeholder(self, type_: Type) -> Tensor:
        declared = self.declare(type_)
        if declared.is_sequence:
            self.writer.node("SequenceEmpty", [], [declared], dtype=element_type(declared.dtype))
            return declared
        # Without a size of 0, nothing that follows fails merely for being given a placeholder.
        sizes = [1 if size is None else size for size in declared.sizes]
        return self.writer.constant(0, declared.dtype).expand(sizes).sized(declared.sizes)

    def stop_unless(self, holds: Tensor) -> None:
        self.token = self.writer.vector([0]).take(where(holds, self.token, 1))

    def constant(self, value: np.ndarray[Any, Any]) -> Tensor:
        return self.writer.constant(value)

    def cast(self, array: Tensor, dtype: Any) -> Tensor:
        return array.astype(dtype)

    def apply(self, ufunc: np.ufunc, *arrays: Tensor) -> Tensor:
        return ufuncs.apply(ufunc, *arrays)

    def where(self, test: Tensor, first: Any, second: Any) -> Tensor:
        return where(test, first, second)

    def reduce(self, ufunc: np.ufunc, array: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
        return reductions.reduce(ufunc, array, axes, keepdims)

    def size(self, array: Tensor, axis: int) -> Size:
        return array.size(axis)

    def reshape(self, array: Tensor, sizes: Sequence[Size]) -> Tensor:
        return array.reshape(sizes)

    def expand(self, array: Tensor, sizes: Sequence[Size]) -> Tensor:
        return array.expand(sizes)

    def concatenate(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return arrays[0].op("Concat", *arrays[1:], axis=axis)

    def subgraph(
        self, params: Sequence[Tensor], reached: Tensor, build: Callable[[], Sequence[Any]]
    ) -> onnx.GraphProto:
        """Its last result is the token."""
        outer, self._reached = (self.token, self._reached), reached
        with self.writer.nested() as nodes:
            results = [self.array(result) for result in build()]
            outputs = [self.copy(result) for result in (*results, self.token)]
        self.token, self._reached = outer
        inputs = [param.declaration() for param in params]
        return helper.make_graph(nodes, "block", inputs, [each.declaration() for each in outputs])

    def copy(self, tensor: Tensor, name: str | None = None) -> Tensor:
        output = self.writer.fresh(tensor.dtype, tensor.sizes, tensor.is_sequence)
        output = replace(output, name=name or output.name)
        self.writer.node("Identity", [tensor], [output])
        return output

    def repeat(
        self, count: Any, go_on: Any, initial: Sequence[Any], types: Sequence[Type], trip: Trip
    ) -> list[Tensor]:
        """A loop of at most `count` trips. `trip(number, *carried)` gives `(go_on, *carried)`."""
        number, going, token = (self.writer.fresh(dtype, ()) for dtype in (INT64, BOOL, INT64))
        params = [self.declare(type_) for type_ in types]

        def body() -> list[Any]:
            self.token = token
            return list(trip(number, *params))

        graph = self.subgraph([number, going, *params, token], going, body)
        limit = None if count is None else self.array(count, INT64)
        inputs = [limit, self.array(go_on), *map(self.array, initial), self.token]
        return self.control("Loop", inputs, types, body=graph)

    def control(
        self, op: str, inputs: Sequence[Tensor | None], types: Sequence[Type], **graphs: Any
    ) -> list[Tensor]:
        outputs, self.token = [self.declare(type_) for type_ in types], self.writer.fresh(INT64, ())
        self.writer.node(op, inputs, [*outputs, self.token], **graphs)
        return outputs


def _element(type_: Type) -> TensorType:
    """What has no ONNX type has been complained of, and anything may stand for it."""
    element = type_.element if isinstance(type_, ListType) else type_
    if not isinstance(element, TensorType):
        return INT
    return element if element.dtype in OnnxLowering.dtypes else replace(element, dtype=INT64)


def _typed(output: Any, value: Value) -> Any:
    """The graph's types know more of sizes than the primitives keep track of."""
    if isinstance(output, Tensor) and isinstance(value.type, TensorType):
        return output.sized(value.type.shape)
    return output


@RULES.add("undefined")
def _undefined(lowering: OnnxLowering, node: Node) -> Tensor:
    return lowering.placeholder(node.output.type)


@RULES.add("cond")
def _cond(lowering: OnnxLowering, node: Node, test: Any) -> Any:
    if is_known(test):
        return unpacked(lowering.block(node.blocks[0 if test else 1]))
    then, otherwise = (
        lowering.subgraph([], test, functools.partial(lowering.block, block))
        for block in node.blocks
    )
    types = [output.type for output in node.outputs]
    return unpacked(lowering.control("If", [test], types, then_branch=then, else_branch=otherwise))


@RULES.add("while")
def _while(lowering: OnnxLowering, node: Node, go_on: Any, *initial: Any) -> Any:
    def trip(_: Tensor, *carried: Tensor) -> list[Any]:
        return lowering.block(node.blocks[0], carried)

    types = [output.type for output in node.outputs]
    return unpacked(lowering.repeat(None, go_on, initial, types, trip))


@RULES.add("for")
def _for(lowering: OnnxLowering, node: Node, *operands: Any) -> Any:
    start, stop, step = map(lowering.integer, operands[:3])
    lowering.require(step != 0)

    def trip(number: Tensor, *carried: Tensor) -> list[Any]:
        index = counter(number * step + start, *operands[:3])
        return lowering.block(node.blocks[0], [index, *carried])

    types = [output.type for output in node.outputs]
    count = range_length(start, stop, step)
    return unpacked(lowering.repeat(count, True, operands[3:], types, trip))
