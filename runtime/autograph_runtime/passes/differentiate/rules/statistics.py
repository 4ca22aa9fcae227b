"""Reductions with the options that the core ops lack, order statistics and numerical methods."""

import functools
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.passes.differentiate import terms
from autograph_runtime.passes.differentiate.expansions import expansion
from autograph_runtime.passes.differentiate.idioms import any_layout, axes_of, call, like
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import NoDerivative, rule
from autograph_runtime.passes.differentiate.terms import Term, arange, product


def _included(a: Term, where: Any, skips_nan: bool) -> Term:
    mask = a.of(where).broadcast_to(a.shape)
    return mask & ~np.isnan(a) if skips_nan else mask


def _reduced(
    ufunc: np.ufunc,
    neutral: float,
    skips_nan: bool,
    a: Term,
    axis: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Term:
    items = terms.where(_included(a, where, skips_nan), a, neutral)
    result = items.reduce(ufunc, axes_of(axis, a.ndim), keepdims)
    return result if initial is None else ufunc(result, initial)


def _total(
    ufunc: np.ufunc,
    skips_nan: bool,
    a: Primal,
    axis: object = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Term:
    return _reduced(ufunc, ufunc.identity, skips_nan, a, axis, keepdims, initial, where)


def _extreme(
    ufunc: np.ufunc,
    skips_nan: bool,
    a: Primal,
    axis: object = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Term:
    neutral = -np.inf if ufunc is np.maximum else np.inf
    return _reduced(ufunc, neutral, skips_nan, a, axis, keepdims, initial, where)


def _mean(
    skips_nan: bool,
    a: Primal,
    axis: object = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Term:
    count = _included(a, where, skips_nan).sum(axes_of(axis, a.ndim), keepdims)
    return _total(np.add, skips_nan, a, axis, keepdims=keepdims, where=where) / count


def _spread(
    power: float,
    skips_nan: bool,
    a: Primal,
    axis: object = None,
    dtype: object = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Term:
    included, axes = _included(a, where, skips_nan), axes_of(axis, a.ndim)
    deviation = terms.where(included, a - _mean(skips_nan, a, axis, keepdims=True, where=where), 0)
    squares = (deviation * deviation.conj()).real.sum(axes, keepdims)
    return (squares / (included.sum(axes, keepdims) - ddof)) ** power


def _scan(
    ufunc: np.ufunc, skips_nan: bool, a: Primal, axis: int | None = None, dtype: object = None
) -> Term:
    items = terms.where(_included(a, True, skips_nan), a, ufunc.identity)
    return items.ravel().accumulate(ufunc, 0) if axis is None else items.accumulate(ufunc, axis)


for _name, _compute, _options in (
    ("sum", functools.partial(_total, np.add), ", initial=s"),
    ("prod", functools.partial(_total, np.multiply), ", initial=s"),
    ("max", functools.partial(_extreme, np.maximum), ", initial=s"),
    ("min", functools.partial(_extreme, np.minimum), ", initial=s"),
    ("mean", _mean, ""),
    ("var", functools.partial(_spread, 1), ", ddof=1"),
    ("std", functools.partial(_spread, 0.5), ""),
):
    _example = f"{{}}(c, 1, where=b > 0.2{_options})"
    expansion(f"np.{_name} np.ndarray.{_name}", _example)(functools.partial(_compute, False))
    expansion(f"np.nan{_name}", "{}(c + [0, np.nan, 0], 2)")(functools.partial(_compute, True))
for _name, _ufunc in (("sum", np.add), ("prod", np.multiply)):
    expansion(f"np.cum{_name} np.cumulative_{_name}", "{}(a, axis=1)")(
        functools.partial(_scan, _ufunc, False)
    )
    expansion(f"np.nancum{_name}", "{}(a + [0, np.nan, 0])")(functools.partial(_scan, _ufunc, True))


@expansion("np.average", "{}(a, 0, v) + {}(a, weights=b)")
def _average(
    a: Primal, axis: object = None, weights: Primal | None = None, *, keepdims: bool = False
) -> Term:
    axes = axes_of(axis, a.ndim)
    if weights is None:
        return _mean(False, a, axis, keepdims=keepdims)
    scales: Term = weights
    if weights.ndim != a.ndim:
        scales = weights.transpose(np.argsort(axes).tolist())
        scales = scales.expand([each for each in range(a.ndim) if each not in axes])
    return (a * scales).sum(axes, keepdims) / scales.sum(axes, keepdims)


def _quantile(
    scale: float, a: Primal, q: Primal, axis: object = None, *, keepdims: bool = False
) -> Term:
    axes = axes_of(axis, a.ndim)
    others = [each for each in range(a.ndim) if each not in axes]
    count = product([a.size(each) for each in axes])
    lines = a.transpose([*axes, *others]).reshape([count, *map(a.size, others)])
    ordered = call(like(lines), np.sort, lines, 0)
    place = q.ravel() * scale * (count - 1)
    below = np.floor(place).cast(np.intp)
    low, high = ordered[below], ordered[np.minimum(below + 1, count - 1)]
    result = low + (high - low) * (place - below).expand(range(1, lines.ndim))
    result = result.expand([each + 1 for each in axes]) if keepdims else result
    return result.reshape([*q.shape, *result.shape[1:]])


expansion("np.quantile", "{}(c, [0.3, t], (0, 2))")(functools.partial(_quantile, 1))
expansion("np.percentile", "{}(c, 30)")(functools.partial(_quantile, 0.01))


@expansion("np.median", "{}(c) + {}(c, 1, keepdims=True)")
def _median(a: Primal, axis: object = None, *, keepdims: bool = False) -> Term:
    return _quantile(1, a, a.of(0.5), axis, keepdims=keepdims)


@expansion("np.cov", "{}(a) + {}(b, rowvar=False, ddof=0) + {}(v, bias=True)")
def _covariance(
    m: Primal, *, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Term:
    rows = m if rowvar or m.ndim == 1 else m.mT
    centred = rows - _mean(False, rows, -1, keepdims=True)
    freedom = rows.size(-1) - (int(not bias) if ddof is None else ddof)
    return centred @ (centred.conj() if m.ndim == 1 else centred.H) / freedom


@expansion("np.diff", "{}(a, 2, 0, prepend=s, append=b)")
def _diff(
    a: Primal,
    n: int = 1,
    axis: int = -1,
    prepend: Primal | None = None,
    append: Primal | None = None,
) -> Term:
    edge = [1 if each == axis % a.ndim else a.size(each) for each in range(a.ndim)]
    parts = [p if p.ndim else p.broadcast_to(edge) for p in (prepend, a, append) if p is not None]
    dtype = np.result_type(*(part.dtype for part in parts))
    joined = a.emit(ops.concatenate, *(part.cast(dtype) for part in parts), axis=axis % a.ndim)
    result: Term = joined if n else a
    for _ in range(n):
        result = result.along(axis, slice(1, None)) - result.along(axis, slice(-1))
    return result


@expansion("np.trapezoid", "{}(a, v) + {}(a, dx=s, axis=0) + {}(a, b)")
def _trapezoid(y: Primal, x: Primal | None = None, dx: Any = 1.0, axis: int = -1) -> Term:
    heights = y.move_axis(axis, -1)
    widths = dx if x is None else _diff(x if x.ndim == 1 else x.move_axis(axis, -1))
    return ((heights[..., 1:] + heights[..., :-1]) * widths / 2).sum([-1])


@expansion("np.interp", "{}(c, v.cumsum(), w)")
def _interp(x: Primal, xp: Primal, fp: Primal) -> Term:
    points = np.minimum(np.maximum(x.ravel(), xp[0]), xp[-1])
    found = call(any_layout(np.intp, points.type.shape), np.searchsorted, xp, points, "right")
    above = np.minimum(found, xp.size(0) - 1)
    below = np.maximum(above - 1, 0)
    width = xp[above] - xp[below]
    share = (points - xp[below]) / terms.where(width.equals(0), 1, width)
    return (fp[below] + (fp[above] - fp[below]) * share).reshape(x.shape)


@expansion("np.polyval", "{}(v, a)")
def _polyval(p: Primal, x: Primal) -> Term:
    if p.ndim != 1:
        raise NoDerivative("with coefficients of several axes")
    return (x[..., None] ** arange(p.builder, p.size(0)).flip(0) * p).sum([-1])


@expansion("np.polynomial.polynomial.polyval", "{}(a, v)")
def _rising_polyval(x: Primal, c: Primal) -> Term:
    return _polyval(c.flip(0), x)


@expansion("np.linspace", "{}(s, t, 4) + {}(0, s, 4, endpoint=False)")
def _linspace(start: Primal, stop: Primal, num: Any = 50, endpoint: bool = True) -> Term:
    span = stop - start
    steps = arange(start.builder, num).expand(range(1, span.ndim + 1))
    return start + span * (steps / np.maximum(num - int(endpoint), 1))


@expansion("np.sinc", "{}(v * [1, 0, 1])")
def _sinc(x: Primal) -> Term:
    angle = x * np.pi
    near_zero = np.absolute(angle) < 1e-2
    safe, square = terms.where(near_zero, 1, angle), angle * angle
    return terms.where(
        near_zero, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), np.sin(safe) / safe
    )


@expansion("np.nan_to_num", "{}(v + [0, np.nan, 0])")
def _nan_to_num(x: Primal, *, nan: float = 0, posinf: object = None, neginf: object = None) -> Term:
    return terms.where(np.isfinite(x), x, 0)


@rule("np.bincount", "np.bincount([0, 2, 0], v, 4)")
def _bincount(g: Term, out: Primal, x: Primal, weights: Primal, minlength: Any = 0) -> None:
    weights.receive(lambda: g[x])
