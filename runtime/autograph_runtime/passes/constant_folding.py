"""Computes numbers whose operands are all constants, unless that would warn or raise.

    %0 = py.mul(2, 3)
    %1 = py.truediv(%0, 0)      ->      %1 = py.truediv(6, 0)

Arrays are not folded, since each run must make its own. `simplify` applies this as it goes.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import BOOL, TensorType, type_of

_FOLDED = (ops.convert, ops.real, ops.imag, ops.load, ops.reduce, ops.argmax, ops.argmin)
_EXPLOSIVE = ("py.pow", "py.lshift", "math.factorial", "math.comb", "math.perm")
"""These can take any amount of time and memory, in a branch that never runs."""
_INT_BITS = 64


def folded(node: Node, inputs: Sequence[Value]) -> list[Any] | None:
    """What the node gives for these inputs, or None if that is left to the run."""
    if not all(value.is_constant for value in inputs) or not _is_foldable(node):
        return None
    operands = [value.constant for value in inputs]
    if node.op.name in _EXPLOSIVE and type(operands[-1]) is int and operands[-1] > _INT_BITS:
        return None
    try:
        with np.errstate(all="raise"):
            result = node.op.kernel(node)(*operands)
    except (ArithmeticError, ValueError, IndexError, TypeError, AutographError):
        return None
    results = [result] if len(node.outputs) == 1 else list(result)
    if any(type(item) is int and item.bit_length() >= _INT_BITS for item in results):
        return None
    return results if [*map(type_of, results)] == [v.type for v in node.outputs] else None


def _is_foldable(node: Node) -> bool:
    if not all(isinstance(v.type, TensorType) and not v.type.is_array for v in node.outputs):
        return False
    if isinstance(node.op, ops.Elementwise):
        return node.op.name == node.op.ufunc.__name__
    if isinstance(node.op, ops.NumberOp):
        deprecated = node.op.function is operator.invert and node.inputs[0].type == BOOL
        return not deprecated
    if node.op is ops.convert and node.inputs[0].tensor.dtype.kind == "c":
        return node.output.tensor.dtype.kind in "bc"
    return node.op in _FOLDED
