"""Differences, integrals, interpolation, polynomials and a few functions of single items."""

from typing import Any

import numpy as np

from autograph_runtime.passes.differentiate import terms
from autograph_runtime.passes.differentiate.expansions import expansion
from autograph_runtime.passes.differentiate.idioms import any_layout, call, concatenate
from autograph_runtime.passes.differentiate.registry import NoDerivative
from autograph_runtime.passes.differentiate.terms import Term, apply, arange, clip


@expansion("np.diff", "{}(a, 2, 0, prepend=s, append=b)")
def _diff(
    a: Term,
    n: int = 1,
    axis: int = -1,
    prepend: Term | None = None,
    append: Term | None = None,
) -> Term:
    edge = [1 if each == axis % a.ndim else a.size(each) for each in range(a.ndim)]
    parts = [p if p.ndim else p.broadcast_to(edge) for p in (prepend, a, append) if p is not None]
    result = concatenate(parts, axis) if n else a
    for _ in range(n):
        result = result.along(axis, slice(1, None)) - result.along(axis, slice(-1))
    return result


@expansion("np.trapezoid", "{}(a, v) + {}(a, dx=s, axis=0) + {}(a, b)")
def _trapezoid(y: Term, x: Term | None = None, dx: Any = 1.0, axis: int = -1) -> Term:
    heights = y.move_axis(axis, -1)
    widths = dx if x is None else _diff(x if x.ndim == 1 else x.move_axis(axis, -1))
    return ((heights[..., 1:] + heights[..., :-1]) * widths / 2).sum([-1])


@expansion("np.interp", "{}(c, v.cumsum(), w)", "{}(c, v.cumsum(), w, left=0, right=s)")
def _interp(x: Term, xp: Term, fp: Term, left: Any = None, right: Any = None) -> Term:
    points = clip(x.ravel(), xp[0], xp[-1])
    found = call(any_layout(np.intp, points.type.shape), np.searchsorted, xp, points, "right")
    above = clip(found, 0, xp.size(0) - 1)
    below = apply(np.maximum, above - 1, 0)
    width = xp[above] - xp[below]
    share = (points - xp[below]) / terms.where(width.equals(0), 1, width)
    result = (fp[below] + (fp[above] - fp[below]) * share).reshape(x.shape)
    result = result if left is None else terms.where(x < xp[0], left, result)
    return result if right is None else terms.where(x > xp[-1], right, result)


@expansion("np.polyval", "{}(v, a)")
def _polyval(p: Term, x: Term) -> Term:
    if p.ndim != 1:
        raise NoDerivative("with coefficients of several axes")
    return (x[..., None] ** arange(p.builder, p.size(0)).flip(0) * p).sum([-1])


@expansion("np.polynomial.polynomial.polyval", "{}(a, v)")
def _rising_polyval(x: Term, c: Term) -> Term:
    return _polyval(c.flip(0), x)


@expansion("np.linspace", "{}(s, t, 4) + {}(0, s, 4, endpoint=False)")
def _linspace(start: Term, stop: Term, num: Any = 50, endpoint: bool = True) -> Term:
    span = stop - start
    steps = arange(start.builder, num).expand(range(1, span.ndim + 1))
    return start + span * (steps / apply(np.maximum, start.of(num) - int(endpoint), 1))


@expansion("np.logspace", "{}(s, t, 4) + {}(0, s, 4, False, base=t)")
def _logspace(
    start: Term, stop: Term, num: Any = 50, endpoint: bool = True, base: Term | None = None
) -> Term:
    if base is not None and base.ndim:
        raise NoDerivative("with several bases")
    return apply(np.power, 10.0 if base is None else base, _linspace(start, stop, num, endpoint))


@expansion("np.geomspace", "{}(s, t, 4) + {}(-1, -s, 4, endpoint=False)")
def _geomspace(start: Term, stop: Term, num: Any = 50, endpoint: bool = True) -> Term:
    if start.is_complex or stop.is_complex:
        raise NoDerivative("of complex numbers")
    growth = _linspace(start.of(0.0), apply(np.log, stop / start), num, endpoint)
    return start * apply(np.exp, growth)


@expansion("np.angle", "{}(v + 1j * w) + {}(w - 1j * s, deg=True) + {}(v)")
def _angle(z: Term, deg: bool = False) -> Term:
    angle = apply(np.arctan2, z.imag if z.is_complex else 0, z.real)
    return apply(np.degrees, angle) if deg else angle


@expansion("np.unwrap", "{}(a * 9, axis=0)")
def _unwrap(p: Term, discont: object = None, axis: int = -1, *, period: object = None) -> Term:
    """All that it adds are whole periods."""
    return apply(np.positive, p)


@expansion("np.sinc", "{}(v * [1, 0, 1])")
def _sinc(x: Term) -> Term:
    angle = x * np.pi
    near_zero = np.absolute(angle) < 1e-2
    safe, square = terms.where(near_zero, 1, angle), angle * angle
    return terms.where(
        near_zero, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), np.sin(safe) / safe
    )


@expansion("np.nan_to_num", "{}(v + [0, np.nan, 0])")
def _nan_to_num(x: Term, *, nan: float = 0, posinf: object = None, neginf: object = None) -> Term:
    return terms.where(np.isfinite(x), x, 0)


@expansion("np.ediff1d", "{}(a)")
def _flat_diff(ary: Term) -> Term:
    return _diff(ary.ravel())


@expansion("np.gradient", "{}(v) + {}(a, s, axis=0)")
def _gradient(f: Term, spacing: Term | None = None, *, axis: int | None = None) -> Term:
    if (f.ndim > 1 and not isinstance(axis, int)) or (spacing is not None and spacing.ndim):
        raise NoDerivative("along several axes, or with uneven spacing")
    slopes = _diff(f, axis=axis or 0).move_axis(axis or 0, 0)
    padded = concatenate([slopes[:1], slopes, slopes[-1:]], 0)
    means = ((padded[1:] + padded[:-1]) / 2).move_axis(0, axis or 0)
    return means if spacing is None else means / spacing


@expansion("np.vander", "{}(v) + {}(w, 3, True)")
def _vander(x: Term, N: Any = None, increasing: bool = False) -> Term:
    powers = arange(x.builder, x.size(0) if N is None else N)
    return x[:, None] ** (powers if increasing else powers.flip(0))


@expansion("np.clip np.ndarray.clip", "{}(c, v / 2, s) + {}(a, max=t)")
def _clip(
    a: Term, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Term:
    result: Term = a
    for ufunc, bound in zip([np.maximum, np.minimum] * 2, (a_min, a_max, min, max), strict=True):
        result = result if bound is None else apply(ufunc, result, bound)
    return result
