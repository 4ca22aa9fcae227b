"""The arguments of nodes that keep the user's own call as templates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.operations.traversal import native_array
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.values import Array, Scalar, is_wide_integer
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.template import fill, leaves
from autograph_runtime.graph.types import INT, TensorType, Type, type_of


def named_arguments(node: Node, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """By parameter. Each is a `Value`, fixed Python data or a nest of both."""
    args, kwargs = fill((node.attrs["args"], node.attrs["kwargs"]), node.inputs)
    names = list(defaults)
    if len(args) > len(names) or not set(kwargs) <= set(names[len(args) :]):
        raise Decline("there are options")
    return {**defaults, **dict(zip(names, args, strict=False)), **kwargs}


def type_of_argument(argument: Any) -> Type:
    return argument.type if isinstance(argument, Value) else type_of(argument)


def has_axes(argument: Any) -> bool:
    type_ = type_of_argument(argument)
    return isinstance(argument, list | tuple) or (isinstance(type_, TensorType) and type_.ndim > 0)


def scalar_argument(context: Context, argument: Any, dtype: DType) -> Scalar:
    """An argument that casts safely to `dtype`."""
    type_ = type_of_argument(argument)
    usable = isinstance(type_, TensorType) and np.can_cast(type_.dtype, dtype)
    if not usable or is_wide_integer(argument) or isinstance(argument, np.ndarray):
        raise Decline(f"an argument is {type_}")
    if not isinstance(argument, Value):
        return scalars.constant(argument, dtype)
    return scalars.cast(context.builder, context.scalar(argument), argument.tensor.dtype, dtype)


def array_argument(context: Context, argument: Any, ndim: int | None = None) -> Array:
    """An array, or a fixed list of small Python numbers as one."""
    if isinstance(argument, Value):
        array = native_array(context, argument)
    elif all(type(leaf) in (int, float) and abs(leaf) < 2**53 for leaf in leaves(argument)):
        fixed = np.array(argument)
        held = context.emitter.constants.constant(fixed, type_of(fixed))
        assert isinstance(held, Array)
        array = held
    else:
        raise Decline("an argument is not an array")
    if ndim not in (None, len(array.shape)):
        raise Decline(f"an argument has {len(array.shape)} axes")
    return array


def shape_argument(context: Context, size: Any) -> list[ir.Value]:
    sizes = size if isinstance(size, tuple | list) else [size]
    shape = [scalar_argument(context, each, INT.dtype) for each in sizes]
    for length in shape:
        context.require(holds(context.builder, 0, "<=", length))
    return shape
