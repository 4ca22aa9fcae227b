"""The few functions of NumPy's long tail that are written out for ONNX."""

import inspect
import math
from typing import Any

import numpy as np

from autograph_runtime.backends.onnx.lowering import RULES, OnnxLowering
from autograph_runtime.backends.onnx.tensors import BOOL, INT64, Tensor, where
from autograph_runtime.backends.portable.lowering import Unsupported, is_known, unpacked
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.template import fill


def _arguments(lowering: OnnxLowering, node: Node, operands: Any, **options: Any) -> list[Any]:
    """The array, and then the value of each option, which must be known. There may be no others."""
    given = [operand if is_known(operand) else lowering.array(operand) for operand in operands]
    args, kwargs = fill((node.attrs["args"], node.attrs["kwargs"]), given)
    # Methods and `where` may have no signature, but each takes what some function takes.
    name = node.op.name.rpartition(".")[2]
    signature = inspect.signature(np.nonzero if name == "where" else getattr(np, name))
    (_, array), *others = signature.bind(*args, **kwargs).arguments.items()
    plain = all(name in options and isinstance(value, int | str) for name, value in others)
    if not plain or not isinstance(array, Tensor):
        raise Unsupported(f"has no {node.op.name} for these arguments")
    return [array, *(options | dict(others)).values()]


def _ascending(array: Tensor, axis: int) -> Tensor:
    """The order of the items. `TopK` keeps equal ones in theirs."""
    writer = array.writer
    values, places = (writer.fresh(dtype, array.sizes) for dtype in (array.dtype, INT64))
    count = writer.vector([array.size(axis)])
    writer.node("TopK", [array, count], [values, places], axis=axis, largest=0)
    return places


@RULES.add("np.sort", "np.argsort", "np.ndarray.argsort")
def _sort(lowering: OnnxLowering, node: Node, *operands: Any) -> Tensor:
    """A stable sort serves for every kind. NaN goes last."""
    array, axis, *_ = _arguments(lowering, node, operands, axis=-1, kind=None, stable=None)
    items, axis = array.comparable(), axis % array.ndim
    if items.dtype == INT64:
        places = _ascending(items, axis)
    else:
        missing = np.isnan(items)
        places = _ascending(where(missing, np.inf, items), axis)
        flags = missing.astype(INT64).op("GatherElements", places, axis=axis)
        places = places.op("GatherElements", _ascending(flags, axis), axis=axis)
    return array.op("GatherElements", places, axis=axis) if node.op.name == "np.sort" else places


@RULES.add("np.round", "np.around", "np.ndarray.round")
def _round(lowering: OnnxLowering, node: Node, *operands: Any) -> Any:
    array, decimals = _arguments(lowering, node, operands, decimals=0)
    if array.dtype.kind != "f":
        raise Unsupported(f"has no {node.op.name} for {array.dtype}")
    scale = 10.0 ** abs(decimals)
    return np.rint(array * scale) / scale if decimals >= 0 else np.rint(array / scale) * scale


@RULES.add("np.nonzero", "np.ndarray.nonzero", "np.where", "np.flatnonzero", "np.argwhere")
def _nonzero(lowering: OnnxLowering, node: Node, *operands: Any) -> Any:
    if len(node.attrs["args"]) != 1:
        raise Unsupported(f"has no {node.op.name} for these arguments")
    (array,) = _arguments(lowering, node, operands)
    if node.op.name == "np.flatnonzero":
        array = array.reshape([math.prod(array.shape)])
    if not array.ndim:
        raise Unsupported(f"has no {node.op.name} of a single number")
    found = lowering.array(array, BOOL).op("NonZero", dtype=INT64, ndim=2)
    if node.op.name == "np.argwhere":
        return found.transpose([1, 0])
    return unpacked([found.take(axis) for axis in range(array.ndim)])
