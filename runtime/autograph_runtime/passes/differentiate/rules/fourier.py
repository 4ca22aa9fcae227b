"""Fourier transforms. The adjoint of one is its inverse, with the opposite scaling."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph_runtime.passes.differentiate.expansions import expansion
from autograph_runtime.passes.differentiate.idioms import any_layout, call
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import rule
from autograph_runtime.passes.differentiate.terms import Term, arange, where, zeros

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}
_EXAMPLES = "{0}(c) + {0}(c, norm='ortho')", "{0}(a, 6, 0, 'forward')", "{0}(a.ravel(), 5)"


def _transform(function: Callable[..., Any], a: Term, n: Any, axis: int, norm: Any) -> Term:
    dtype = np.result_type(a.dtype, np.complex64)
    shape = list(a.type.shape)
    shape[axis] = None
    type_ = any_layout(np.finfo(dtype).dtype if function is np.fft.irfft else dtype, tuple(shape))
    return call(type_, function, a, n, axis, norm)


def _cut_or_padded(g: Term, a: Term, axis: int) -> Term:
    """Undo what `n` did to the operand."""
    result = zeros(g.builder, g.dtype, a.shape)
    result.along(axis, slice(g.size(axis)))[...] = g.along(axis, slice(a.size(axis)))
    return result


def _define(function: Callable[..., Any], adjoint: Callable[..., Any]) -> None:
    name = f"np.fft.{function.__name__}"

    @rule(name, *(example.format(name) for example in _EXAMPLES))
    def pull_back(
        g: Term, out: Primal, a: Primal, n: Any = None, axis: int = -1, norm: str | None = None
    ) -> None:
        size = g.size(axis) if function is np.fft.irfft else a.size(axis) if n is None else n
        pulled = _transform(adjoint, g, size, axis, _OPPOSITE[norm])
        if function is np.fft.irfft:
            # Each frequency stands for its mirror image too, but for the first and a middle one.
            bins = arange(g.builder, pulled.size(axis))
            mirrored = ((bins > 0) & (bins * 2 < size)).expand(range(1, a.ndim - axis % a.ndim))
            pulled = where(mirrored, pulled * 2, pulled)
        a.receive(lambda: _cut_or_padded(pulled, a, axis))


_define(np.fft.fft, np.fft.ifft)
_define(np.fft.ifft, np.fft.fft)
_define(np.fft.rfft, np.fft.ifft)
_define(np.fft.irfft, np.fft.rfft)


@expansion("np.fft.hfft", "{}(v + 1j * w, 5)")
def _hfft(a: Term, n: Any = None, axis: int = -1, norm: str | None = None) -> Term:
    return _transform(np.fft.irfft, a.conj(), n, axis, _OPPOSITE[norm])


@expansion("np.fft.ihfft", "{}(a)")
def _ihfft(a: Term, n: Any = None, axis: int = -1, norm: str | None = None) -> Term:
    return _transform(np.fft.rfft, a, n, axis, _OPPOSITE[norm]).conj()


def _axis_by_axis(
    last: Callable[..., Any],
    others: Callable[..., Any],
    usual_axes: Sequence[int] | None,
    a: Term,
    s: Any = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> Term:
    axes = axes or usual_axes or range(-(a.ndim if s is None else len(s)), 0)
    sizes = [None] * len(axes) if s is None else s
    functions = [*[others] * (len(axes) - 1), last]
    steps = list(zip(functions, sizes, axes, strict=True))
    result: Term = a
    for function, size, axis in steps if last is np.fft.irfft else reversed(steps):
        whole = type(size) is int and size == -1
        result = _transform(function, result, a.size(axis) if whole else size, axis, norm)
    return result


for _last, _others in (("fft", "fft"), ("ifft", "ifft"), ("rfft", "fft"), ("irfft", "ifft")):
    for _suffix, _axes in (("2", (-2, -1)), ("n", None)):
        _functions = getattr(np.fft, _last), getattr(np.fft, _others)
        expansion(f"np.fft.{_last}{_suffix}", "{}(c).sum(0)[0, :2] + {}(a, (2, 4), (1, 0))[0, :2]")(
            functools.partial(_axis_by_axis, *_functions, _axes)
        )
