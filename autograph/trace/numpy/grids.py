"""Arrays of indices: `np.indices`, and `np.mgrid` and `np.ogrid` of integer slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged
from autograph.trace.numpy.arrays import as_dtype, cast, counting, tensor_of
from autograph.trace.numpy.indexing import pick, put
from autograph.trace.numpy.registry import decline_unless, rule
from autograph.trace.numpy.sizes import as_size, as_sizes, minus, plus
from autograph_runtime import ops
from autograph_runtime.graph.types import INT


def along_axis(vector: Staged, axis: int, ndim: int) -> Any:
    return pick(vector, tuple(slice(None) if place == axis else None for place in range(ndim)))


def _dense(sizes: Sequence[Any], starts: Sequence[Any], dtype: np.dtype[Any]) -> Any:
    grid = emit(ops.empty, len(sizes), *sizes, dtype=dtype)
    for axis, (size, start) in enumerate(zip(sizes, starts, strict=True)):
        steps = cast(counting(plus(start, size), start), dtype)
        put(grid, axis, along_axis(steps, axis, len(sizes)))
    return grid


@rule(np.indices)
def _indices(dimensions: Any, dtype: Any = int) -> Any:
    decline_unless(isinstance(dimensions, tuple | list) and dimensions)
    decline_unless(as_dtype(dtype) in (np.int64, np.float64))
    return _dense(as_sizes(dimensions), [0] * len(dimensions), as_dtype(dtype))


def dense_grid(key: Any) -> Any:
    """`np.mgrid[key]`."""
    starts, stops = _bounds(key)
    return _dense(list(map(minus, stops, starts)), starts, INT.dtype)


def open_grid(key: Any) -> Any:
    """`np.ogrid[key]`."""
    starts, stops = _bounds(key)
    return tuple(
        along_axis(counting(stop, start), axis, len(key))
        for axis, (start, stop) in enumerate(zip(starts, stops, strict=True))
    )


def _bounds(key: Any) -> tuple[list[Any], list[Any]]:
    decline_unless(isinstance(key, tuple) and key)
    decline_unless(all(isinstance(part, slice) and part.step is None for part in key))
    starts = [0 if part.start is None else part.start for part in key]
    stops = [part.stop for part in key]
    decline_unless(all(tensor_of(bound) == INT for bound in [*starts, *stops]))
    return list(map(as_size, starts)), list(map(as_size, stops))
