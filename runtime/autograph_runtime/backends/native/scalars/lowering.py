"""Lowers the arithmetic nodes whose operands have no axes."""

from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars import items, python
from autograph_runtime.backends.native.scalars.terms import DType, constant
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import Scalar, i64, is_native
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import INT
from autograph_runtime.ops.inference import may_not_fit

if TYPE_CHECKING:
    from autograph_runtime.backends.native.context import Context


def stored_item(context: "Context", value: Value, dtype: DType) -> Scalar:
    """`value` as `array[i] = value` converts it. If it does not fit, the node's kernel decides."""
    if not is_native(dtype):
        raise Decline(f"native code does not compute with {dtype}")
    if type(value.constant) is int and not may_not_fit(value, dtype):
        return constant(value.constant, dtype)
    result = items.assigned(context.builder, context.scalar(value), value.tensor, dtype)
    _check(context, result)
    return result.value


def _check(context: "Context", result: items.Computed, is_failure: bool = False) -> None:
    if result.unusual is not None:
        go_on_if = context.require if is_failure else context.fall_back_unless
        go_on_if(context.builder.not_(result.unusual))


def _bind(context: "Context", result: items.Computed, is_failure: bool = False) -> None:
    _check(context, result, is_failure)
    for output, item in zip(context.node.outputs, result.values, strict=True):
        if output.tensor.is_array:
            context.allocate(output).store(context.builder, item)
        else:
            context.bind(output, item)


def _unsupported(node: Node) -> Decline:
    operands = ", ".join(str(value.type) for value in node.inputs)
    return Decline(f"there is no native {node.op.name}({operands})")


@lowers(ops.Elementwise, ops.where, ops.astype)
def _elementwise(context: "Context", node: Node) -> None:
    if node.outputs[0].tensor.ndim or not items.supports(node):
        raise _unsupported(node)
    operands = [None if type(v.constant) is int else context.scalar(v) for v in node.inputs]
    _bind(context, items.compute(context.builder, node, operands))


@lowers(ops.NumberOp)
def _number(context: "Context", node: Node) -> None:
    if not python.supports_number(node):
        raise _unsupported(node)
    operands = [
        i64((v.constant + 2**63) % 2**64 - 2**63) if type(v.constant) is int else context.scalar(v)
        for v in node.inputs
    ]
    _bind(context, python.compute_number(context.builder, node, operands), python.is_failure(node))


@lowers(ops.convert)
def _truncate(context: "Context", node: Node) -> None:
    """`int(x)` with one test, where a cast to NumPy's int64 also needs a value for the others."""
    builder, source = context.builder, node.inputs[0].tensor
    if node.output.type != INT or source.dtype.char not in "fd":
        raise Decline("it does not truncate a float")
    number: ir.Value = context.scalar(node.inputs[0])
    magnitude = builder.call(context.module.declare_intrinsic("llvm.fabs", [number.type]), [number])
    fits = builder.fcmp_ordered("<", magnitude, number.type(2.0**63))
    with context.emitter.unless(fits) as following:
        context.require(builder.fcmp_ordered("==", number, number.type(-(2.0**63))))
        builder.branch(following)
    context.bind(node.output, builder.fptosi(number, I64))


@lowers(ops.convert)
def _convert(context: "Context", node: Node) -> None:
    operand = context.scalar(node.inputs[0])
    native = is_native(node.output.tensor.dtype)
    result = python.convert(context.builder, node, operand) if native else None
    if result is None:
        raise _unsupported(node)
    _bind(context, result, is_failure=node.output.type == INT)


@lowers(ops.real, ops.imag)
def _part(context: "Context", node: Node) -> None:
    if node.output.tensor.is_array:
        raise Decline("a part of an array is a view")
    real, imag = context.scalar(node.inputs[0])
    context.bind(node.output, real if node.op is ops.real else imag)
