"""Turns a graph into a model: its inputs, outputs and captured arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from autograph_runtime.backends.onnx.lowering import OnnxLowering
from autograph_runtime.backends.onnx.tensors import INT64, Tensor
from autograph_runtime.backends.portable.lowering import Unsupported
from autograph_runtime.backends.portable.preparing import Complain, without_python
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Position, Value
from autograph_runtime.graph.types import TensorType
from autograph_runtime.passes import optimize
from autograph_runtime.passes.functionalize import functionalize

OPSET, IR_VERSION = 21, 10
_LARGEST_MODEL = 2**31 - 2**26
"""Protocol buffers hold 2 GiB, of which some is left for the nodes."""


@dataclass(frozen=True)
class Names:
    """What a graph's inputs and results are called."""

    inputs: list[str]
    results: list[str]
    rebound: list[str]
    """The captured names whose new values follow the `results`."""


def to_model(
    graph: Graph,
    names: Names,
    captured: Mapping[int, Any],
    definition: Position,
    complain: Complain,
) -> onnx.ModelProto:
    """`captured` gives values to some inputs, by place. After a complaint the model is unfit."""
    pure = functionalize(without_python(optimize(graph), "ONNX", complain))
    body = pure.graph.body
    changed = [*names.rebound, *(names.inputs[place] for place in pure.written)]
    lowering = OnnxLowering(complain)
    interface = _Interface(lowering, definition, taken=set(names.inputs))
    arguments = [
        interface.captured(param, name, captured[place], name in changed)
        if place in captured
        else interface.input(param, name)
        for place, (param, name) in enumerate(zip(body.params, names.inputs, strict=True))
    ]
    results = lowering.block(body, arguments)
    lowering.writer.label = "output"
    outputs = [*names.results, *(f"updated_{name}" for name in changed)]
    for value, result, name in zip(body.results, results, outputs, strict=True):
        interface.output(value, result, name)
    if not results:
        problem = "this function returns no array or number, and writes to none."
        complain(definition, problem, "Return what the model is to compute.")
    return interface.model(graph.name)


class _Interface:
    def __init__(self, lowering: OnnxLowering, definition: Position, taken: set[str]) -> None:
        self._lowering, self._definition, self._taken = lowering, definition, taken
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, param: Value, name: str) -> Tensor:
        tensor = replace(self._lowering.declare(param.type), name=name)
        # An object is complained of where it is used.
        if isinstance(param.type, TensorType) and self._has_onnx_type(param, name):
            axes = enumerate(tensor.sizes)
            sizes = [f"{name}_{axis}" if size is None else size for axis, size in axes]
            self._inputs.append(tensor.declaration(sizes))
        return tensor

    def captured(self, param: Value, name: str, value: Any, changes: bool) -> Tensor:
        """One that changes is also an input, so that its next value can be fed back."""
        if changes:
            tensor = self.input(param, name)
        else:
            tensor = replace(self._lowering.declare(param.type), name=name)
        if isinstance(param.type, TensorType) and self._has_onnx_type(param, name):
            array = np.asarray(value, param.type.dtype)
            return self._lowering.writer.embedded(array, tensor)
        return tensor

    def output(self, value: Value, result: Any, name: str) -> None:
        if not self._has_onnx_type(value, name):
            return
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        lowering, declared = self._lowering, self._lowering.declare(value.type)
        tensor = lowering.array(result, declared.dtype)
        if lowering.token is not lowering.no_checks and not tensor.is_sequence:
            sizes = tensor.op("Shape", dtype=INT64, ndim=1) + lowering.token
            tensor = tensor.op("Reshape", sizes, allowzero=1)
        self._outputs.append(lowering.copy(tensor.sized(declared.sizes), name).declaration())

    def _has_onnx_type(self, value: Value, name: str) -> bool:
        try:
            self._lowering.check_type(value.type)
        except Unsupported as refusal:
            problem = f"ONNX {refusal.problem}, as `{name}` needs."
            where = value.node.position if value.node and not value.is_constant else None
            self._lowering.complain(where or self._definition, problem, refusal.remedy)
            return False
        return True

    def model(self, name: str) -> onnx.ModelProto:
        writer = self._lowering.writer
        if sum(len(tensor.raw_data) for tensor in writer.initializers) > _LARGEST_MODEL:
            raise AutographError.at(
                self._definition.filename,
                self._definition.line,
                "the captured arrays do not fit in an ONNX file, which holds 2 GiB.",
                "Pass the largest as arguments.",
            )
        used = set(_used_names(writer.nodes)) | {each.name for each in self._inputs}
        initializers = [tensor for tensor in writer.initializers if tensor.name in used]
        graph = helper.make_graph(writer.nodes, name, self._inputs, self._outputs, initializers)
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="autograph",
        )


def _used_names(nodes: Any) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _used_names(attribute.g.node)
