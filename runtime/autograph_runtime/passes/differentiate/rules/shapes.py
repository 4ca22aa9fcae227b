"""Ops that rearrange, repeat or join items."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.passes.differentiate.broadcasting import unbroadcast
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import rule
from autograph_runtime.passes.differentiate.terms import Size, Term


@rule("transpose", "c.transpose(1, 2, 0)")
def _transpose(g: Term, out: Primal, array: Primal, axes: Sequence[int]) -> None:
    array.receive(lambda: g.transpose(np.argsort(axes).tolist()))


@rule("reshape", "c.reshape(3, -1)", "c.T.reshape(-1)")
def _reshape(g: Term, out: Primal, array: Primal, *sizes: Primal) -> None:
    array.receive(lambda: g.reshape(array.shape))


@rule("roll", "np.roll(c, -1, 1) + np.roll(v, 3)")
def _roll(g: Term, out: Primal, array: Primal, shift: Primal, axis: int) -> None:
    source = g if g.type.c_ordered else g.copy()
    array.receive(lambda: g.emit(ops.roll, source, array.size(axis) - shift, axis=axis))


@rule("broadcast_to", "np.broadcast_to(v[:, None], (2, 3, 4))")
@rule("full", "np.full((2, 3), s)")
def _stretch(g: Term, out: Primal, source: Primal, *sizes: Primal, **_: Any) -> None:
    source.receive(lambda: unbroadcast(g, source))


@rule("stack", "np.array([v, w, v])", "np.array([s, 1, t])")
def _stack(g: Term, out: Primal, *items: Primal, **_: Any) -> None:
    for place, item in enumerate(items):
        item.receive(partial(g.__getitem__, place))


@rule("concatenate", "np.concatenate([a, b[:, :2], a], axis=1)")
def _concatenate(g: Term, out: Primal, *arrays: Primal, axis: int) -> None:
    start: Size = 0
    for array in arrays:
        part = slice(start, start := start + array.size(axis))
        array.receive(partial(g.along, axis, part))
