"""`inv`, `solve`, `det` and `cholesky`: inline for a small known size, else LAPACK by pointer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import numpy_loops, small_linalg
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.operations.arguments import array_argument, named_arguments
from autograph_runtime.backends.native.operations.traversal import (
    each_index,
    item_as,
    same_sizes,
    subarray,
)
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.values import FALSE, Array, i64, known
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import array_type

_GUFUNCS = {"inv": "inv", "solve": "solve", "det": "det", "cholesky": "cholesky_lo"}


@lowers(*(ops.library(getattr(np.linalg, name)) for name in _GUFUNCS))
def _linalg(context: Context, node: Node) -> None:
    builder, name, output = context.builder, node.op.name.rpartition(".")[2], node.output
    operands = _operands(context, node, 2 if name == "solve" else 1)
    if name == "solve" and max(len(operands[1].shape), 2) != len(operands[0].shape):
        raise Decline("the operands are broadcast")
    batch, (height, width) = operands[0].shape[:-2], operands[0].shape[-2:]
    context.fall_back_unless(holds(builder, 0, "<", height))
    context.require(holds(builder, height, "==", width))
    if not output.tensor.is_array:
        result = context.temporary(array_type(output.tensor.dtype, ()))
    else:
        result = context.allocate(output, batch if name == "det" else operands[-1].shape)
    if name == "solve":
        if len(operands[1].shape) == 1:
            operands[1], result = _as_column(operands[1]), _as_column(result)
        context.fall_back_unless(same_sizes(builder, operands[1].shape[:-1], [*batch, height]))

    with each_index(context, batch) as indices:
        matrices = [subarray(builder, array, indices) for array in (*operands, result)]
        emit = _inline if _is_small(name, matrices) else _call_lapack
        context.fall_back_unless(builder.not_(emit(context, name, matrices)))
    if not output.tensor.is_array:
        context.bind(output, result.load(builder))


def _operands(context: Context, node: Node, count: int) -> list[Array]:
    given = named_arguments(node, dict.fromkeys("ab"[:count]))
    operands = [array_argument(context, argument) for argument in given.values()]
    if len(operands[0].shape) < 2:
        raise Decline("the operand is not a matrix")
    return operands


def _as_column(vector: Array) -> Array:
    return replace(vector, shape=(*vector.shape, i64(1)), strides=(*vector.strides, i64(0)))


def _is_small(name: str, matrices: Sequence[Array]) -> bool:
    sizes = [known(size) or 0 for matrix in matrices for size in matrix.shape]
    return matrices[-1].dtype.kind == "f" and all(small_linalg.supports(name, n) for n in sizes)


def _inline(context: Context, name: str, matrices: Sequence[Array]) -> ir.Value:
    """Fill in the last matrix from the others. The result says whether NumPy would raise."""
    builder, (*operands, result) = context.builder, matrices

    def entries(matrix: Array) -> small_linalg.Matrix:
        rows, columns = (range(known(size) or 0) for size in matrix.shape)
        return [[item_as(context, matrix, [i, j], result.dtype) for j in columns] for i in rows]

    if name == "det":
        result.store(builder, small_linalg.emit_det(builder, entries(operands[0])))
        return FALSE
    rows, failed = getattr(small_linalg, f"emit_{name}")(builder, *map(entries, operands))
    for i, row in enumerate(rows):
        for j, entry in enumerate(row):
            result.store(builder, entry, [i, j])
    return failed


def _call_lapack(context: Context, name: str, matrices: Sequence[Array]) -> ir.Value:
    dtypes = [matrix.dtype for matrix in matrices]
    # NumPy converts any other dtype to one of these first.
    wide = all(dtype.char in "dD" for dtype in dtypes)
    loop = numpy_loops.find_linalg(_GUFUNCS[name], dtypes) if wide else None
    if loop is None:
        raise Decline(f"LAPACK is not called natively for {dtypes[0]}")
    failed = loop.emit_linalg_call(
        context.builder,
        [matrix.data for matrix in matrices],
        [1, *(matrix.shape[1] for matrix in matrices[:-1])],
        [0] * len(matrices) + [stride for matrix in matrices for stride in matrix.strides],
    )
    return FALSE if name == "det" else failed
