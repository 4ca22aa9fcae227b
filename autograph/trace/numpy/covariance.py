"""`np.cov` and `np.corrcoef` of a known number of real variables, by NumPy's own steps."""

from typing import Any

import numpy as np

from autograph.trace.core.concretize import concrete_if_possible
from autograph.trace.core.context import trace
from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array
from autograph.trace.numpy.arrays import cast, transposed, ufunc, with_axes
from autograph.trace.numpy.indexing import pick
from autograph.trace.numpy.joining import concatenate
from autograph.trace.numpy.reductions import mean
from autograph.trace.numpy.registry import decline_unless, rule
from autograph.trace.numpy.shapes import atleast_2d, diagonal
from autograph.trace.numpy.sizes import as_flag, as_size, larger, minus, size_of
from autograph_runtime import ops


def _variables(m: Any, y: Any, rowvar: Any) -> Staged:
    """A matrix with a row for each variable. One variable would give a scalar."""
    if is_array(m) and m.tensor.ndim == 2 and y is None:
        # The count decides the result's rank, which the generic rule has to know too.
        concrete_if_possible(size_of(m, 0 if as_flag(rowvar) else 1))
    decline_unless(not trace().open_gradients)
    parts = [with_axes(part) for part in ([m] if y is None else [m, y])]
    decline_unless(all(np.can_cast(part.tensor.dtype, np.float64) for part in parts))
    decline_unless(all(part.tensor.ndim <= 2 for part in parts))
    rows = [atleast_2d(cast(part, np.float64)) for part in parts]
    if not as_flag(rowvar):
        decline_unless(y is None and parts[0].tensor.ndim == 2)
        rows = [transposed(rows[0], (1, 0))]
    decline_unless(all(part.tensor.shape[0] for part in rows))
    matrix: Staged = rows[0] if y is None else concatenate(rows)
    decline_unless(matrix.tensor.shape[0] != 1)
    return matrix


@rule(np.cov)
def _cov(
    m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None, **options: Any
) -> Any:
    rows = _variables(m, y, rowvar)
    decline_unless(not options)
    lost = int(not as_flag(bias)) if ddof is None else as_size(ddof)
    freedom = larger(minus(size_of(rows, 1), lost), 0)
    centred = ufunc(np.subtract, rows, mean(rows, 1, keepdims=True))
    products = emit(ops.matmul, centred, transposed(centred, (1, 0)))
    return ufunc(np.multiply, products, ufunc(np.divide, 1, freedom))


@rule(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, **options: Any) -> Any:
    decline_unless(set(options) <= {"dtype"})
    covariance = _cov(x, y, rowvar, **options)
    spread = ufunc(np.sqrt, diagonal(covariance))
    by_rows = ufunc(np.divide, covariance, pick(spread, (slice(None), None)))
    return ufunc(np.minimum, ufunc(np.maximum, ufunc(np.divide, by_rows, spread), -1.0), 1.0)
