"""Reductions and scans, by any ufunc that has partial derivatives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.passes.differentiate.idioms import repeat
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import NoDerivative, rule
from autograph_runtime.passes.differentiate.rules.elementwise import PARTIALS, evaluate, times
from autograph_runtime.passes.differentiate.terms import Term, product, where, zeros

_SELECTIONS = (np.maximum, np.minimum, np.fmax, np.fmin)


@rule(
    "reduce",
    "c.sum((0, 2))",
    "c.max(1, keepdims=True) + c.min()",
    "c.prod((0, 1)) + (v * [1, 0, 1]).prod()",
    "np.logaddexp.reduce(a) + np.hypot.reduce(a, 1) + np.subtract.reduce(v)",
)
def _reduce(
    g: Term, out: Primal, x: Primal, ufunc: np.ufunc, axes: Sequence[int], keepdims: bool, **_: Any
) -> None:
    def kept(term: Term) -> Term:
        return term if keepdims or not term.ndim else term.expand(axes)

    if ufunc is np.add:
        x.receive(lambda: kept(g).broadcast_to(x.shape))
    elif ufunc in _SELECTIONS:
        chosen = x.equals(kept(out))
        if ufunc in (np.maximum, np.minimum):
            chosen = chosen | np.isnan(x)  # A NaN is the result, though it equals nothing.
        ties = chosen.cast(g.dtype).sum(axes, keepdims=True)
        x.receive(lambda: where(chosen, kept(g) / ties, 0))
    else:
        x.receive(lambda: _as_last_of_scan(ufunc, g if keepdims else g.expand(axes), x, axes))


def _as_last_of_scan(ufunc: np.ufunc, g: Term, x: Term, axes: Sequence[int]) -> Term:
    """Unlike dividing a product by each factor, this holds where factors are zero."""
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    sizes = [x.size(axis) for axis in order]
    shape = [product(sizes[: len(axes)]), *sizes[len(axes) :]]
    line = x.transpose(order).reshape(shape)
    cotangent = zeros(g.builder, g.dtype, shape)
    cotangent[-1:] = g.transpose(order).reshape([1, *shape[1:]])
    by_line = _reverse_scan(ufunc, cotangent, line.accumulate(ufunc, 0), line)
    return by_line.reshape(sizes).transpose(np.argsort(order).tolist())


@rule(
    "accumulate",
    "c.cumsum(1)",
    "c.cumprod(2) + (v * [1, 0, 1]).cumprod()",
    "np.maximum.accumulate(a) + np.logaddexp.accumulate(v)",
)
def _accumulate(g: Term, out: Primal, x: Primal, ufunc: np.ufunc, axis: int, **_: Any) -> None:
    if ufunc is np.add:
        x.receive(lambda: g.flip(axis).accumulate(np.add, axis).flip(axis))
        return
    g, result, items = (term.move_axis(axis, 0) for term in (g, out, x))
    x.receive(lambda: _reverse_scan(ufunc, g.copy(), result, items).move_axis(0, axis))


def _reverse_scan(ufunc: np.ufunc, g: Term, out: Term, x: Term) -> Term:
    """Turn `g`, in place, into the cotangent of `x`, where `out[i] = ufunc(out[i - 1], x[i])`."""
    if ufunc.__name__ not in PARTIALS:
        raise NoDerivative(f"by `{ufunc.__name__}`")

    def step(place: Term) -> None:
        operands = out[place], out[place - 1], x[place]
        earlier, own = (times(g[place], evaluate(p, *operands)) for p in PARTIALS[ufunc.__name__])
        g.add_at(place - 1, earlier)
        g[place] = own

    repeat(g.builder, (x.size(0) - 1, 0, -1), step)
    return g
