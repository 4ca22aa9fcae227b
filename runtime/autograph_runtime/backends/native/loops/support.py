"""Which nodes a native loop can compute, what they cost, and when NumPy's kernel is faster."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.native import mathlib, scalars
from autograph_runtime.backends.native.loops.combiners import can_combine
from autograph_runtime.backends.native.values import is_native
from autograph_runtime.graph.nodes import Node
from autograph_runtime.ops.fused import rotate
from autograph_runtime.passes.fuse.iteration import ARG_REDUCTIONS, REDUCTIONS, iterated

MEMORY_COST = 2
"""Costs are in cheap vector instructions per item."""
COSTLY = 20
"""That of a transcendental function."""

_DIVISIONS = ("floor_divide", "remainder", "divmod", "fmod")
_COSTS = {
    **dict.fromkeys(("divide", "reciprocal", "sqrt"), 6),
    **dict.fromkeys((*_DIVISIONS, "gcd", "lcm"), COSTLY),
    **dict.fromkeys((*mathlib.NAMES, "float_power"), COSTLY),
}
_VECTORISED_ONLY_IN_NUMPY = ("arcsinh", "arccosh", "arctanh")
_CALLBACK_ITEMS = 256
"""Up to this many items, even scalar code takes less time than a call to a NumPy kernel."""
LONG_SEARCH = 4096
LONG_ROW = 96
_LONG_COLUMN = 64


def supports(node: Node) -> bool:
    """Whether a node that iterates over arrays belongs in a native loop."""
    if not all(is_native(value.tensor.dtype) for value in [*node.inputs, *node.outputs]):
        return False
    if node.op in ARG_REDUCTIONS:
        return can_combine(np.maximum, iterated(node).dtype) and not _searches_columns(node)
    if node.op is ops.assign:
        return _casts_quietly(node.inputs[1].tensor.dtype, node.inputs[0].tensor.dtype)
    if node.op is ops.reduce:
        dtype = node.output.tensor.dtype
        quiet = _casts_quietly(node.inputs[0].tensor.dtype, dtype)
        return quiet and can_combine(node.attrs["ufunc"], dtype)
    if node.op in (ops.full, ops.arange, rotate):
        return True
    if node.op.name in _VECTORISED_ONLY_IN_NUMPY:
        return (node.output.tensor.size or _CALLBACK_ITEMS) < _CALLBACK_ITEMS
    if node.op.name == "power" and node.output.tensor.dtype.kind == "i":
        # A negative exponent raises, and only a scalar one can be checked before the loop.
        return not node.inputs[1].tensor.is_array and scalars.supports(node)
    return scalars.supports(node)


def _searches_columns(node: Node) -> bool:
    """Whether a search takes long strides for long, where NumPy's transposed copy does better."""
    source, axis = iterated(node), node.attrs["axis"]
    innermost = [each for each in source.order or () if source.shape[each] != 1][-1:]
    return innermost != [axis] and (source.shape[axis] or LONG_SEARCH) > _LONG_COLUMN


def _casts_quietly(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    return source.kind != "c" or target.kind in "cb"


def cost(node: Node) -> int:
    name, kind = node.op.name, node.inputs[0].tensor.dtype.kind
    by_constant = node.inputs[-1].is_constant and not node.inputs[-1].tensor.ndim
    if name == "power" and by_constant and node.inputs[-1].constant == 2:
        return 1
    if name in _DIVISIONS and by_constant and iterated(node).dtype.kind != "f":
        return 4
    if kind == "c":
        return 3 * COSTLY if name == "exp" else COSTLY if name in ("absolute", "divide") else 3
    return _COSTS.get(name, 1)


def is_lone_search(members: Sequence[Node]) -> bool:
    """Whether NumPy wins on long rows, by stopping at the first hit or in one pass for two."""
    if len(members) != 1 or members[0].op not in REDUCTIONS:
        return False
    (node,) = members
    stops_early = node.op is ops.reduce and node.attrs["ufunc"] in (np.logical_and, np.logical_or)
    is_whole = node.output.tensor.size == 1
    return node.op in ARG_REDUCTIONS or (
        stops_early and is_whole and iterated(node).dtype.kind == "b"
    )
