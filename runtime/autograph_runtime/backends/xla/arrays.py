"""The rules for array ops that are particular to XLA."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_runtime.backends.portable.arrays import combining, require_items
from autograph_runtime.backends.portable.integers import difference
from autograph_runtime.backends.portable.lowering import Array, Unsupported, is_known
from autograph_runtime.backends.xla.lowering import RULES, Stack, UnknownSize, XlaLowering
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import ListType

_SCANS: dict[np.ufunc, Any] = {
    np.add: lax.cumsum,
    np.multiply: lax.cumprod,
    np.maximum: lax.cummax,
    np.minimum: lax.cummin,
    np.logical_or: lambda array, axis: lax.cummax(array.astype(np.uint8), axis),
    np.logical_and: lambda array, axis: lax.cummin(array.astype(np.uint8), axis),
}


@RULES.add("undefined")
def _undefined(lowering: XlaLowering, node: Node) -> Any:
    if isinstance(node.output.type, ListType):
        return Stack(None, 0, 0)
    type_ = node.output.tensor
    return jnp.zeros(type_.shape, type_.dtype) if type_.is_static else None


@RULES.add("size")
def _size(lowering: XlaLowering, node: Node, array: Any) -> Any:
    axis = node.attrs["axis"]
    if isinstance(array, Stack):
        return array.items.shape[axis] if axis else array.length
    return array.shape[axis]


@RULES.add("transpose")
def _transpose(lowering: XlaLowering, node: Node, array: Any) -> Array:
    return jnp.transpose(array, node.attrs["axes"])


@RULES.add("real", "imag")
def _part(lowering: XlaLowering, node: Node, operand: Any) -> Array:
    return getattr(lowering.array(operand), node.op.name)


@RULES.add("py.complex")
def _complex(lowering: XlaLowering, node: Node, *parts: Any) -> Array:
    if len(parts) == 1:
        return lowering.array(parts[0], complex)
    if any(value.tensor.dtype.kind == "c" for value in node.inputs):
        raise Unsupported("makes a complex number only of real parts")
    return lax.complex(*(lowering.array(part, float) for part in parts))


@RULES.add("math.erf", "math.erfc")
def _error_function(lowering: XlaLowering, node: Node, number: Any) -> Array:
    function = lax.erf if node.op.name == "math.erf" else lax.erfc
    return function(lowering.array(number, float))


@RULES.add("arange")
def _arange(lowering: XlaLowering, node: Node, start: Any, stop: Any, step: Any) -> Array:
    span = difference(stop, start)
    if span is None or not is_known(step):
        raise UnknownSize
    lowering.require(step != 0)
    return lax.iota(np.int64, len(range(0, span, step))) * step + lowering.integer(start)


@RULES.add("argmax", "argmin")
def _arg_reduce(lowering: XlaLowering, node: Node, operand: Any) -> Array:
    array, axis = lowering.array(operand), node.attrs["axis"]
    if array.dtype.kind == "c":
        raise Unsupported(f"has no {node.op.name} of complex numbers")
    require_items(lowering, array, [axis])
    return getattr(jnp, node.op.name)(array, axis, keepdims=node.attrs["keepdims"])


@RULES.add("accumulate")
def _accumulate(lowering: XlaLowering, node: Node, operand: Any) -> Array:
    array = lowering.array(operand, node.output.tensor.dtype)
    return _SCANS[combining(node)](array, node.attrs["axis"]).astype(array.dtype)


@RULES.add("matmul")
def _matmul(lowering: XlaLowering, node: Node, *operands: Any) -> Array:
    left, right = (lowering.array(operand, node.output.tensor.dtype) for operand in operands)
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)
