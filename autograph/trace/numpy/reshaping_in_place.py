"""`array.shape = sizes`, which changes the array object itself, under all its names.

Names that the tracer knows of share one `Staged`, so it is enough to change that. Any array that
the run may know under a further name is refused.
"""

from typing import Any

from autograph.trace.core.context import trace
from autograph.trace.core.values import Staged
from autograph.trace.numpy.arrays import reshaped
from autograph.trace.numpy.registry import decline_unless
from autograph.trace.numpy.sizes import as_shape
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Value

_MAKE_VIEWS = (ops.view, ops.reshape, ops.transpose)
"""The result shares memory with the operand, but is another object."""


def set_shape(array: Staged, shape: Any) -> None:
    # NumPy raises for another layout, unless the new sizes happen to suit its strides.
    decline_unless(array.tensor.c_contiguous and _has_no_unseen_name(array.value))
    array.value = reshaped(array, as_shape(shape)).value


def _has_no_unseen_name(value: Value) -> bool:
    state, maker = trace(), value.node
    nodes = state.builder.block.nodes
    if maker is None or maker not in nodes or state.before_raising or state.open_gradients:
        return False
    if len(maker.outputs) > 1 or maker.effects.io or _may_pass_on_objects(maker):
        return False
    for node in state.builder.block.walk():
        if value in node.inputs and _may_pass_on_objects(node):
            return False
        if any(value in block.results for block in node.blocks):
            return False
    return True


def _may_pass_on_objects(node: Node) -> bool:
    effects = node.effects
    may_return_operand = effects.views and node.op not in _MAKE_VIEWS
    return bool(node.blocks or effects.keeps or effects.reaches_outside or may_return_operand)
