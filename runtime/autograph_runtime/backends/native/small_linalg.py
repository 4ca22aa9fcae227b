"""`np.linalg` on small matrices of known size, in registers.

A matrix is a list of rows, each a list of IR values, all float32 or all float64. Results have the
same type, though the work is done in float64, as in NumPy. `failed` is an i1 that is set exactly
where NumPy raises `LinAlgError`; the result is then meaningless.

Whether a nearly singular matrix meets a pivot of exactly zero depends on the order of rounding,
which only LAPACK knows. So the inline code answers only where the matrix is far from singular and
everything is finite, and a rarely taken branch hands the rest to NumPy's own loop. Every emitter
therefore adds basic blocks, and leaves the builder at the end of a new one. None needs the GIL.
"""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import numpy_loops
from autograph_runtime.backends.native.formula import Mask, Real, sqrt, where
from autograph_runtime.backends.native.symbols import F64, I1, I32, I64, stack_array, stack_slot

Matrix = list[list[ir.Value]]

MAX_SIZE = 8

_GUFUNCS = {"inv": "inv", "solve": "solve", "det": "det", "cholesky": "cholesky_lo"}
# A limit on the product, over all columns, of how much smaller the pivot is than the column was.
# For a matrix that rounding errors could make singular, that product is near 2**52 or above.
_MAX_SHRINKAGE = 2.0**36
# No product of MAX_SIZE numbers within this factor of 1 overflows or underflows.
_MAX_PIVOT_SCALE = 2.0 ** (1020 // MAX_SIZE)


def supports(name: str, size: int) -> bool:
    """Whether there is an emitter for `np.linalg.<name>` of a `size` by `size` matrix."""
    return name in _GUFUNCS and 1 <= size <= MAX_SIZE and _loop(name) is not None


def emit_inv(builder: ir.IRBuilder, matrix: Matrix) -> tuple[Matrix, ir.Value]:
    """The inverse, and `failed`."""
    identity = [[F64(entry) for entry in row] for row in np.eye(len(matrix)).tolist()]
    inverse, trusted = _solve(builder, _widen(builder, matrix), identity)
    return _unless_trusted("inv", [matrix], inverse, trusted)


def emit_solve(builder: ir.IRBuilder, matrix: Matrix, right: Matrix) -> tuple[Matrix, ir.Value]:
    """The solution for each of one or more columns of `right`, and `failed`."""
    solution, trusted = _solve(builder, _widen(builder, matrix), _widen(builder, right))
    return _unless_trusted("solve", [matrix, right], solution, trusted)


def emit_det(builder: ir.IRBuilder, matrix: Matrix) -> ir.Value:
    """The determinant."""
    elimination = _Elimination(builder, _widen(builder, matrix))
    determinant, trusted = elimination.sign, elimination.trusted
    for pivot in elimination.pivots:
        determinant *= pivot
        trusted &= (abs(pivot) < _MAX_PIVOT_SCALE) & (abs(pivot) > 1 / _MAX_PIVOT_SCALE)
    result, _ = _unless_trusted("det", [matrix], [[determinant.value]], trusted)
    return result[0][0]


def emit_cholesky(builder: ir.IRBuilder, matrix: Matrix) -> tuple[Matrix, ir.Value]:
    """The lower factor, computed from the lower triangle alone, and `failed`."""
    original = _widen(builder, matrix)
    size = len(original)
    columns = [_pack(builder, column) for column in zip(*original, strict=True)]
    factor = [[F64(0)] * size for _ in range(size)]
    shrinkage = Real(builder, F64(1))
    for step in range(size):
        root = sqrt(_lane(columns[step], step))  # NaN for a negative pivot, which ends all trust.
        shrinkage *= Real(builder, original[step][step]) / (root * root)
        scaled = columns[step] / _spread(root, like=columns[step])
        factor[step][step] = root.value
        for later in range(step + 1, size):
            entry = _lane(scaled, later)
            factor[later][step] = entry.value
            columns[later] -= scaled * _spread(entry, like=scaled)
    return _unless_trusted("cholesky", [matrix], factor, abs(shrinkage) < _MAX_SHRINKAGE)


class _Elimination:
    """Gaussian elimination with partial pivoting.

    Each row is one vector, which keeps the code quadratic in the size. Afterwards `rows` holds the
    upper triangle, with leftovers below it, and `right` has been through the same steps.
    """

    def __init__(self, builder: ir.IRBuilder, matrix: Matrix, right: Matrix | None = None) -> None:
        self.rows = [_pack(builder, row) for row in matrix]
        self.right = [_pack(builder, row) for row in right or []]
        self.pivots: list[Real] = []
        self.sign = Real(builder, F64(1))

        column_sizes = functools.reduce(operator.add, map(abs, self.rows))
        shrinkage = Real(builder, F64(1))
        for step in range(len(matrix)):
            self._raise_largest(step)
            self.pivots.append(_lane(self.rows[step], step))
            reciprocal = 1 / self.pivots[step]
            shrinkage *= _lane(column_sizes, step) * reciprocal
            self._clear_below(step, reciprocal)
        self.trusted = abs(shrinkage) < _MAX_SHRINKAGE

    def _raise_largest(self, step: int) -> None:
        for later in range(step + 1, len(self.rows)):
            larger = abs(_lane(self.rows[later], step)) > abs(_lane(self.rows[step], step))
            self.sign = where(larger, -self.sign, self.sign)
            for side in filter(None, (self.rows, self.right)):
                upper, lower = side[step], side[later]
                side[step], side[later] = where(larger, lower, upper), where(larger, upper, lower)

    def _clear_below(self, step: int, reciprocal: Real) -> None:
        for later in range(step + 1, len(self.rows)):
            multiple = _lane(self.rows[later], step) * reciprocal
            for side in filter(None, (self.rows, self.right)):
                side[later] -= side[step] * _spread(multiple, like=side[step])


def _solve(builder: ir.IRBuilder, matrix: Matrix, right: Matrix) -> tuple[Matrix, Mask]:
    elimination = _Elimination(builder, matrix, right)
    solution = elimination.right
    for step in reversed(range(len(matrix))):
        solution[step] /= _spread(elimination.pivots[step], like=solution[step])
        for earlier in range(step):
            multiple = _lane(elimination.rows[earlier], step)
            solution[earlier] -= solution[step] * _spread(multiple, like=solution[step])

    # The first row has met every other, so an infinity or NaN anywhere has reached it.
    columns = range(len(right[0]))
    total = functools.reduce(operator.add, (_lane(solution[0], column) for column in columns))
    entries = [[_lane(row, column).value for column in columns] for row in solution]
    return entries, elimination.trusted & (abs(total) < math.inf)


def _unless_trusted(
    name: str, operands: list[Matrix], result: Matrix, trusted: Mask
) -> tuple[Matrix, ir.Value]:
    """`result` where it is trusted and LAPACK's elsewhere, in the operands' type, and `failed`."""
    builder, inline_block = trusted.builder, trusted.builder.block
    with builder.if_then((~trusted).value, likely=False):
        lapack_result, lapack_failed = _call_lapack(builder, name, operands, result)
        lapack_block = builder.block

    def merge(inline: ir.Value, lapack: ir.Value) -> ir.Value:
        merged = builder.phi(inline.type)
        merged.add_incoming(inline, inline_block)
        merged.add_incoming(lapack, lapack_block)
        return merged

    failed = merge(I1(0), lapack_failed)
    rows = [list(map(merge, *pair)) for pair in zip(result, lapack_result, strict=True)]
    element = operands[0][0][0].type
    return [[builder.fptrunc(entry, element) for entry in row] for row in rows], failed


def _call_lapack(
    builder: ir.IRBuilder, name: str, operands: list[Matrix], shaped_like: Matrix
) -> tuple[Matrix, ir.Value]:
    loop = _loop(name)
    if loop is None:
        raise ValueError(f"NumPy's loop for {name} was not found")
    height, width = len(shaped_like), len(shaped_like[0])
    pointers = [
        stack_array(builder, F64, [entry for row in _widen(builder, operand) for entry in row])
        for operand in operands
    ]
    pointers.append(stack_slot(builder, F64, height * width))
    dimensions = [1, *(len(operand[0]) for operand in operands)]
    strides = [0] * len(pointers)
    for matrix in operands if name == "det" else [*operands, shaped_like]:
        strides += [8 * len(matrix[0]), 8]
    failed = loop.emit_linalg_call(builder, pointers, dimensions, strides)

    def load(index: int) -> ir.Value:
        return builder.load(builder.gep(pointers[-1], [I64(index)], source_etype=F64), typ=F64)

    return [
        [load(row * width + column) for column in range(width)] for row in range(height)
    ], failed


def _loop(name: str) -> numpy_loops.Loop | None:
    return numpy_loops.find_linalg(_GUFUNCS[name], [np.float64] * (3 if name == "solve" else 2))


def _widen(builder: ir.IRBuilder, matrix: Matrix) -> Matrix:
    return [[builder.fpext(entry, F64) for entry in row] for row in matrix]


def _pack(builder: ir.IRBuilder, entries: Sequence[ir.Value]) -> Real:
    vector = ir.VectorType(F64, len(entries))(ir.Undefined)
    for index, entry in enumerate(entries):
        vector = builder.insert_element(vector, entry, I32(index))
    return Real(builder, vector)


def _lane(vector: Real, index: int) -> Real:
    return Real(vector.builder, vector.builder.extract_element(vector.value, I32(index)))


def _spread(scalar: Real, like: Real) -> Real:
    """`scalar` in every lane of a vector as long as `like`."""
    single = _pack(scalar.builder, [scalar.value]).value
    first_lane = ir.VectorType(I32, like.value.type.count)(None)
    return Real(scalar.builder, scalar.builder.shuffle_vector(single, single, first_lane))
