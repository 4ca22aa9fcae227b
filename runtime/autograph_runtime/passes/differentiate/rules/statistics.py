"""Reductions with the options that the core ops lack, and statistics."""

import functools
from typing import Any

import numpy as np

from autograph_runtime.passes.differentiate import terms
from autograph_runtime.passes.differentiate.expansions import expansion
from autograph_runtime.passes.differentiate.idioms import (
    axes_of,
    call,
    concatenate,
    diagonal_mask,
    like,
    reduce_from,
)
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import rule
from autograph_runtime.passes.differentiate.terms import Term, apply, clip, product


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
    result = reduce_from(neutral, ufunc, items, axes_of(axis, a.ndim), keepdims)
    return result if initial is None else apply(ufunc, result, initial)


def _total(
    ufunc: np.ufunc,
    skips_nan: bool,
    a: Term,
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
    a: Term,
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
    a: Term,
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
    a: Term,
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
    moment: Term = (squares / (included.sum(axes, keepdims) - ddof)) ** power
    return moment


def _scan(
    ufunc: np.ufunc, skips_nan: bool, a: Term, axis: int | None = None, dtype: object = None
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
    expansion(f"np.cum{_name} np.cumulative_{_name}", "{}(a, axis=1, out=b)")(
        functools.partial(_scan, _ufunc, False)
    )
    expansion(f"np.nancum{_name}", "{}(a + [0, np.nan, 0])")(functools.partial(_scan, _ufunc, True))


@expansion("np.average", "{}(a, 0, v) + {}(a, weights=b)")
def _average(
    a: Term, axis: object = None, weights: Term | None = None, *, keepdims: bool = False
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
    scale: float, a: Term, q: Term, axis: object = None, *, keepdims: bool = False
) -> Term:
    axes = axes_of(axis, a.ndim)
    others = [each for each in range(a.ndim) if each not in axes]
    count = product([a.size(each) for each in axes])
    lines = a.transpose([*axes, *others]).reshape([count, *map(a.size, others)])
    ordered = call(like(lines), np.sort, lines, 0)
    place = q.ravel() * scale * (count - 1)
    below = apply(np.floor, place).cast(np.intp)
    low, high = ordered[below], ordered[clip(below + 1, 0, count - 1)]
    result = low + (high - low) * (place - below).expand(range(1, lines.ndim))
    result = result.expand([each + 1 for each in axes]) if keepdims else result
    return result.reshape([*q.shape, *result.shape[1:]])


expansion("np.quantile", "{}(c, [0.3, t], (0, 2))")(functools.partial(_quantile, 1))
expansion("np.percentile", "{}(c, 30)")(functools.partial(_quantile, 0.01))


@expansion("np.median", "{}(c) + {}(c, 1, keepdims=True)")
def _median(a: Term, axis: object = None, *, keepdims: bool = False) -> Term:
    return _quantile(1, a, a.of(0.5), axis, keepdims=keepdims)


@expansion("np.cov", "{}(a) + {}(b, rowvar=False, ddof=0) + {}(v, bias=True)", "{}(v, w)")
def _covariance(
    m: Term,
    y: Term | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Term:
    parts = [x[None] if x.ndim == 1 else x if rowvar else x.mT for x in (m, y) if x is not None]
    rows = concatenate(parts, 0)
    centred = rows - _mean(False, rows, -1, keepdims=True)
    freedom = rows.size(-1) - (int(not bias) if ddof is None else ddof)
    matrix = centred @ centred.H / freedom
    return matrix[0, 0] if rows.type.shape[0] == 1 else matrix


@expansion("np.corrcoef", "{}(v, w)")
def _correlation(x: Term, y: Term | None = None, rowvar: bool = True) -> Term:
    matrix = _covariance(x, y, rowvar)
    if not matrix.ndim:
        return matrix / matrix
    scales = matrix[diagonal_mask(matrix)].real ** 0.5
    return matrix / scales / scales[:, None]


@expansion("python.math.fsum", "math.fsum(v)")
def _exact_sum(items: Term) -> Term:
    return items.sum([0])


@rule("np.bincount", "np.bincount([0, 2, 0], v, 4)")
def _bincount(g: Term, out: Primal, x: Primal, weights: Primal, minlength: Any = 0) -> None:
    weights.receive(lambda: g[x])
