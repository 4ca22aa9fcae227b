"""Random draws, made natively from the user's own stream."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import draws, scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.operations import streams
from autograph_runtime.backends.native.operations.traversal import (
    broadcast_shape,
    each_index,
    item_as,
    native_array,
    stretched,
)
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import Array, advance, i64, is_wide_integer, product
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.template import fill
from autograph_runtime.graph.types import INT, ObjectType, TensorType, type_of

_PARAMETERS: dict[str, dict[str, Any]] = {
    "random": {},
    "standard_normal": {},
    "standard_exponential": {},
    "normal": {"loc": 0.0, "scale": 1.0},
    "uniform": {"low": 0.0, "high": 1.0},
    "exponential": {"scale": 1.0},
    "integers": {"low": None, "high": None},
}
"""With their defaults. Each method takes `size` and `dtype` after them."""
_LEGACY_NAMES = {
    **{name: name for name in ("random", "standard_normal", "normal", "uniform")},
    "random_sample": "random",
    "rand": "random",
    "randn": "standard_normal",
    "randint": "integers",
}


@lowers(ops.draw)
def _draw(context: Context, node: Node) -> None:
    builder, generator, output = context.builder, node.inputs[0].type, node.output
    cls = generator.cls if isinstance(generator, ObjectType) else None
    is_legacy, offset = cls is np.random.RandomState, streams.offset(cls)
    method = _LEGACY_NAMES.get(node.attrs["method"], "") if is_legacy else node.attrs["method"]
    if (
        offset is None
        or method not in _PARAMETERS
        or not draws.supports(method, output.tensor.dtype)
    ):
        raise Decline(f"there is no native {node.attrs['method']} for {generator}")
    dtype, given = output.tensor.dtype, _arguments(node, method)
    parameters = [_parameter(context, given[name], dtype) for name in _PARAMETERS[method]]
    shape = _shape(context, given.get("size"), parameters)
    parameters = [stretched(context, p, shape) if isinstance(p, Array) else p for p in parameters]

    def parameters_at(indices: Sequence[ir.Value]) -> list[ir.Value]:
        return [
            item_as(context, p, indices, dtype) if isinstance(p, Array) else p for p in parameters
        ]

    varies = any(isinstance(parameter, Array) for parameter in parameters)
    if varies:
        context.fall_back_unless(holds(builder, 0, "<", product(builder, shape)))
    with each_index(context, shape if varies else ()) as indices:
        _check(context, method, is_legacy, parameters_at(indices))
    result = context.allocate(output, shape) if output.tensor.is_array else None
    source = advance(builder, context.object(node.inputs[0]), offset)
    emit = _emit_legacy if is_legacy else draws.emit
    with each_index(context, shape) as indices:
        item = emit(builder, method, dtype, source, *parameters_at(indices))
        if result:
            result.store(builder, item, indices)
        else:
            context.bind(output, item)


def _arguments(node: Node, method: str) -> Mapping[str, Any]:
    """By name. Each is a `Value`, a Python object, or for `size` a sequence of those."""
    args, kwargs = fill((node.attrs["args"], node.attrs["kwargs"]), node.inputs)
    if node.attrs["method"] in ("rand", "randn"):
        return {"size": args or None}
    names = [*_PARAMETERS[method], "size", "dtype"]
    if len(args) > len(names) or not set(kwargs) <= set(names[len(args) :]):
        raise Decline("there are options")
    given: dict[str, Any] = _PARAMETERS[method] | dict(zip(names, args, strict=False)) | kwargs
    if method == "integers" and given["high"] is None:
        given["low"], given["high"] = 0, given["low"]
    return given


def _parameter(context: Context, argument: Any, dtype: DType) -> Array | ir.Value:
    type_ = argument.type if isinstance(argument, Value) else type_of(argument)
    usable = isinstance(type_, TensorType) and np.can_cast(type_.dtype, dtype)
    if not usable or is_wide_integer(argument) or isinstance(argument, np.ndarray):
        raise Decline(f"a parameter is {type_}")
    if not isinstance(argument, Value):
        return scalars.constant(argument, dtype)
    if argument.tensor.ndim and dtype.kind == "f":
        return native_array(context, argument)
    return scalars.cast(context.builder, context.scalar(argument), argument.tensor.dtype, dtype)


def _shape(context: Context, size: Any, parameters: Sequence[Array | ir.Value]) -> list[ir.Value]:
    if size is None:
        shapes = [parameter.shape for parameter in parameters if isinstance(parameter, Array)]
        return broadcast_shape(context.builder, shapes)
    sizes = size if isinstance(size, tuple | list) else [size]
    shape = [i64(_parameter(context, each, INT.dtype)) for each in sizes]
    for length in shape:
        context.require(holds(context.builder, 0, "<=", length))
    return shape


def _check(context: Context, method: str, is_legacy: bool, parameters: list[ir.Value]) -> None:
    builder = context.builder
    context.fall_back_unless(draws.emit_is_valid(builder, method, *parameters))
    if is_legacy and method == "integers":
        span = builder.sub(parameters[1], parameters[0])
        context.fall_back_unless(builder.icmp_unsigned("<=", span, I64(streams.LARGEST_SPAN)))


def _emit_legacy(
    builder: ir.IRBuilder, method: str, dtype: DType, source: ir.Value, *parameters: ir.Value
) -> ir.Value:
    if method == "integers":
        low, high = parameters
        return builder.add(low, streams.legacy_integer(builder, source, builder.sub(high, low)))
    if method == "standard_normal":
        return streams.legacy_normal(builder, source)
    if method == "normal":
        loc, scale = (Real(builder, parameter) for parameter in parameters)
        return (loc + scale * Real(builder, streams.legacy_normal(builder, source))).value
    return draws.emit(builder, method, dtype, source, *parameters)
