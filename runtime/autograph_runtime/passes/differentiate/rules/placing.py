"""Functions of the long tail that write given values into some items of an array.

The same write of the values' serial numbers tells which value each item got, or 0 if none.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph_runtime.ops.long_tail import set_flat
from autograph_runtime.passes.differentiate.idioms import call_to_write
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import rule
from autograph_runtime.passes.differentiate.terms import arange, zeros


def _take_back(
    function: Callable[..., None], array: Primal, before: list[Any], values: Primal, *after: Any
) -> None:
    """For `function(array, *before, values, *after)`."""
    builder, buffer = array.builder, array.buffer()
    origins = zeros(builder, np.dtype(np.intp), array.shape)
    serials = (arange(builder, values.count) + 1).reshape(values.shape)
    call_to_write(function, origins, *before, serials, *after)
    totals = zeros(builder, buffer.dtype, [values.count + 1])
    totals.add_at(origins, buffer)
    buffer[origins > 0] = 0
    values.receive(lambda: totals[1:].reshape(values.shape))


@rule(
    "python.set_flat",
    "a.flat[::4] += s; b.T.flat[[0, 5, 0]] = v; a.flat[:5] = w; a @ b",
)
def _set_flat(g: Any, out: Any, array: Primal, key: Any, value: Primal) -> None:
    _take_back(set_flat, array, [key], value)


@rule("np.put", "np.put(a, [0, 10, 0], v, 'wrap'); a")
@rule("np.ndarray.put", "a.put([1, 4], s); a")
def _put(g: Any, out: Any, a: Primal, ind: Any, v: Primal, mode: str = "raise") -> None:
    _take_back(np.put, a, [ind], v, mode)


@rule("np.put_along_axis", "np.put_along_axis(a, b.argsort()[:, :2], v[:, None], 1); a")
def _put_along_axis(
    g: Any, out: Any, arr: Primal, indices: Any, values: Primal, axis: int | None
) -> None:
    _take_back(np.put_along_axis, arr, [indices], values, axis)


@rule("np.place", "np.place(a, b > 0.5, v); a")
def _place(g: Any, out: Any, arr: Primal, mask: Any, vals: Primal) -> None:
    _take_back(np.place, arr, [mask], vals)


@rule("np.putmask", "np.putmask(a, b > 0.5, a * v); a")
def _putmask(g: Any, out: Any, a: Primal, mask: Any, values: Primal) -> None:
    _take_back(np.putmask, a, [mask], values)


@rule("np.copyto", "np.copyto(a, v * s, where=b > 0.5); np.copyto(b, t); a @ b")
def _copyto(
    g: Any, out: Any, dst: Primal, src: Primal, casting: object = None, where: Any = True
) -> None:
    _take_back(np.copyto, dst, [], src, "unsafe", where)
