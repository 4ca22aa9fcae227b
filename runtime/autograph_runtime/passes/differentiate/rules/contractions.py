"""`einsum`, the products that it can spell, and convolutions."""

import functools
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.types import INT
from autograph_runtime.passes.differentiate.broadcasting import unbroadcast
from autograph_runtime.passes.differentiate.expansions import expansion
from autograph_runtime.passes.differentiate.idioms import any_layout, call
from autograph_runtime.passes.differentiate.primals import Primal, as_primal
from autograph_runtime.passes.differentiate.registry import NoDerivative, rule
from autograph_runtime.passes.differentiate.terms import Term, apply, arange, zeros

_LETTERS = string.ascii_letters


def _einsum(inputs: Sequence[str], output: str, operands: Sequence[Term]) -> Term:
    """The sizes of the result are left unknown, since a letter may broadcast."""
    dtype = np.result_type(*(operand.dtype for operand in operands))
    type_ = any_layout(dtype, (None,) * len(output))
    subscripts = f"{','.join(inputs)}->{output}"
    return call(type_, np.einsum, subscripts, *operands, optimize=len(operands) > 2)


def _spelled_out(subscripts: str, operands: Sequence[Term]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with no `...` and nothing implied."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = left.split(",")
    if not arrow:
        output = "..." + "".join(sorted(c for c in set(left) if c.isalpha() and left.count(c) == 1))
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)
    counts = [o.ndim - len(i.replace("...", "")) for i, o in zip(inputs, operands, strict=True)]
    dots = spare[: max(counts)]
    inputs = [i.replace("...", dots[len(dots) - n :]) for i, n in zip(inputs, counts, strict=True)]
    return inputs, output.replace("...", dots)


@rule(
    "np.einsum",
    "np.einsum('...ij,jk,k->...i', c, a, v)",
    "np.einsum('ii,j', a, v) + np.einsum('kii->i', c) + np.einsum('ij,ij->j', a[:1], b * 1j)",
)
def _by_einsum(
    g: Term, out: Primal, subscripts: Any, *arrays: Any, optimize: object = False
) -> None:
    if not isinstance(subscripts, str):
        raise NoDerivative("without a string of subscripts")
    operands = [as_primal(out, array) for array in arrays]
    inputs, output = _spelled_out(subscripts, operands)

    def by_operand(place: int) -> Term:
        operand, own = operands[place], inputs[place]
        others = [other.conj() for other in operands[:place] + operands[place + 1 :]]
        known = [output, *inputs[:place], *inputs[place + 1 :]]
        letters = list(dict.fromkeys(own))
        shared = "".join(letter for letter in letters if letter in "".join(known))
        summed = [at for at, letter in enumerate(letters) if letter not in shared]
        pulled = _einsum(known, shared, [g, *others]).expand(summed)
        if len(letters) == len(own):
            return unbroadcast(pulled, operand).broadcast_to(operand.shape)
        # A repeated letter reads a diagonal.
        result = zeros(g.builder, pulled.dtype, operand.shape)
        grids = [
            arange(g.builder, operand.size(axis)).expand(
                [at for at, other in enumerate(letters) if other != letter]
            )
            for axis, letter in enumerate(own)
        ]
        result.add_at(tuple(grids), pulled)
        return result

    for place, operand in enumerate(operands):
        operand.receive(functools.partial(by_operand, place))


@expansion("np.tensordot np.linalg.tensordot", "{}(c, a, axes=([2, 1], [0, 1])) * {}(a, b)")
def _tensordot(a: Term, b: Term, axes: object = 2) -> Term:
    pairs: Any = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = _LETTERS[: a.ndim], list(_LETTERS[a.ndim : a.ndim + b.ndim])
    for mine, theirs in zip(*map(np.atleast_1d, pairs), strict=True):
        right[theirs] = left[mine]
    both = left + "".join(right)
    return _einsum([left, "".join(right)], "".join(c for c in both if both.count(c) == 1), [a, b])


@expansion("np.dot np.ndarray.dot", "{}(c, c) + {}(v, s)")
def _dot(a: Term, b: Term) -> Term:
    return _tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@expansion("np.inner", "{}(c, a)")
def _inner(a: Term, b: Term) -> Term:
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@expansion("np.vdot", "{}(a + 1j * b, b)")
def _vdot(a: Term, b: Term) -> Term:
    return a.ravel().conj() @ b.ravel()


@expansion("np.vecdot np.linalg.vecdot", "{}(c + 1j, v)")
def _vecdot(x1: Term, x2: Term, *, axis: int = -1) -> Term:
    return (x1.conj().move_axis(axis, -1) * x2.move_axis(axis, -1)).sum([-1])


if hasattr(np, "matvec"):

    @expansion("np.matvec", "{}(c, v)")
    def _matvec(x1: Term, x2: Term) -> Term:
        return (x1 @ x2[..., None])[..., 0]

    @expansion("np.vecmat", "{}(v + 1j * w, c)")
    def _vecmat(x1: Term, x2: Term) -> Term:
        return (x1.conj()[..., None, :] @ x2)[..., 0, :]


@expansion("np.outer np.linalg.outer", "{}(v, w)")
def _outer(a: Term, b: Term) -> Term:
    return a.ravel()[:, None] * b.ravel()


@expansion("np.kron", "{}(a[:2], v)")
def _kron(a: Term, b: Term) -> Term:
    ndim = max(a.ndim, b.ndim)
    left, right = (x.expand(range(ndim - x.ndim)) for x in (a, b))
    blocks = left.expand(range(1, 2 * ndim, 2)) * right.expand(range(0, 2 * ndim, 2))
    return blocks.reshape(list(map(operator.mul, left.shape, right.shape)))


@expansion("np.cross np.linalg.cross", "{}(c, v)")
def _cross(a: Term, b: Term, *, axis: int = -1) -> Term:
    left, right = a.move_axis(axis, -1), b.move_axis(axis, -1)
    if {left.type.shape[-1], right.type.shape[-1]} - {3, None}:
        raise NoDerivative("of vectors of two items")
    first, second = (a.of(np.array(at)) for at in ([1, 2, 0], [2, 0, 1]))
    crossed = left[..., first] * right[..., second] - left[..., second] * right[..., first]
    return crossed.move_axis(-1, axis)


@expansion("np.trace np.ndarray.trace", "{}(c, 1, 2, 1)")
def _trace(a: Term, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Term:
    type_ = any_layout(a.dtype, (None,) * (a.ndim - 1))
    return call(type_, np.diagonal, a, offset, axis1, axis2).sum([-1])


@expansion("np.linalg.trace", "{}(c)")
def _trace_of_last(x: Term, *, offset: int = 0) -> Term:
    return _trace(x, offset, -2, -1)


@expansion("np.linalg.multi_dot", "{}([v, a, b])")
def _multi_dot(arrays: Any) -> Term:
    if not isinstance(arrays, list | tuple) or not all(isinstance(a, Term) for a in arrays):
        raise NoDerivative("of anything but a plain list of arrays")
    result: Term = functools.reduce(operator.matmul, arrays)
    return result


def _full_convolution(g: Term, a: Term, v: Term, mode: str, rounds_up: bool = False) -> Term:
    """The cotangent of the full result, of which `mode` keeps a part."""
    if mode == "full":
        return g
    sizes = [g.of(x.size(0)) for x in (a, v)]
    shorter = apply(np.minimum, *sizes).to(INT)
    start = shorter - 1
    if mode == "same":
        start = (start + (sizes[0] < sizes[1]).to(INT) * int(rounds_up)) // 2
    full = zeros(g.builder, g.dtype, [sizes[0] + sizes[1] - 1])
    full[start : start + g.size(0)] = g
    return full


def _correlated(full: Term, kernel: Term) -> Term:
    type_ = any_layout(np.result_type(full.dtype, kernel.dtype), (None,))
    return call(type_, np.correlate, full, kernel, "valid")


_MODES = [
    f"{{0}}(a.ravel(), v[:2], '{m}') * {{0}}(w[:2], b.ravel() + 1j, '{m}')"
    for m in ("full", "same", "valid")
]


@rule("np.convolve", *(example.format("np.convolve") for example in _MODES))
def _convolve(g: Term, out: Primal, a: Primal, v: Primal, mode: str = "full") -> None:
    full = _full_convolution(g, a, v, mode)
    a.receive(lambda: _correlated(full, v))
    v.receive(lambda: _correlated(full, a))


@rule("np.correlate", *(example.format("np.correlate") for example in _MODES))
def _correlate(g: Term, out: Primal, a: Primal, v: Primal, mode: str = "valid") -> None:
    full = _full_convolution(g, a, v, mode, rounds_up=True)
    a.receive(lambda: _correlated(full, v.conj().flip(0)))
    v.receive(lambda: _correlated(full, a).conj().flip(0))
