"""`inv`, `solve` and `det` of one matrix, by Gauss-Jordan elimination with partial pivoting."""

from typing import Any

import numpy as np

from autograph_runtime.backends.onnx.lowering import RULES, OnnxLowering
from autograph_runtime.backends.onnx.reductions import arg_extreme
from autograph_runtime.backends.onnx.tensors import Tensor, arange, where
from autograph_runtime.backends.portable.lowering import Unsupported
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.template import fill
from autograph_runtime.graph.types import BOOL, FLOAT, array_type

_STATE = (array_type(np.float64, [None, None]), FLOAT, BOOL)


def _eliminate(lowering: OnnxLowering, system: Tensor, order: Any) -> list[Tensor]:
    """The reduced system, the determinant of its left square, and whether that is regular."""
    numbers = arange(lowering.writer, 0, order, 1)

    def step(column: Tensor, system: Tensor, determinant: Tensor, regular: Tensor) -> list[Any]:
        candidates = where(numbers >= column, abs(system.take(column, 1)), -1)
        best = arg_extreme("ArgMax", candidates, 0).take(0)
        system = system.take(
            where(numbers == column, best, where(numbers == best, column, numbers))
        )
        pivot = system.take(column).take(column)
        row = system.take(column) / where(pivot == 0, 1, pivot)
        cleared = system - system.take(column, 1).new_axis(1) * row
        system = where((numbers == column).new_axis(1), row, cleared)
        determinant = determinant * where(best == column, pivot, -pivot)
        return [True, system, determinant, regular & (pivot != 0)]

    return lowering.repeat(order, True, [system.sized([None, None]), 1.0, True], _STATE, step)


@RULES.add("np.linalg.inv", "np.linalg.solve", "np.linalg.det")
def _linalg(lowering: OnnxLowering, node: Node, *operands: Any) -> Tensor:
    """Like NumPy, it works in float64 whatever the dtype."""
    given = fill(node.attrs["args"], [lowering.array(x, np.float64) for x in operands])
    plain = not node.attrs["kwargs"] and all(isinstance(each, Tensor) for each in given)
    if not plain or given[0].ndim != 2 or given[-1].ndim > 2:
        raise Unsupported(f"has {node.op.name} only of one matrix, given by position")
    matrix, dtype = given[0], node.output.tensor.dtype
    order = matrix.size(0)
    lowering.require(matrix.size(1) == order)
    if node.op.name == "np.linalg.det":
        return _eliminate(lowering, matrix, order)[1].astype(dtype)

    if node.op.name == "np.linalg.inv":
        numbers = arange(lowering.writer, 0, order, 1)
        sides = (numbers.new_axis(1) == numbers).astype(np.float64)
    else:
        sides = given[1] if given[1].ndim == 2 else given[1].new_axis(1)
        lowering.require(sides.size(0) == order)
    system, _, regular = _eliminate(lowering, lowering.concatenate([matrix, sides], 1), order)
    lowering.require(regular)
    columns = arange(lowering.writer, order, order + sides.size(1), 1)
    return system.take(columns if given[-1].ndim == 2 else order, 1).astype(dtype)
