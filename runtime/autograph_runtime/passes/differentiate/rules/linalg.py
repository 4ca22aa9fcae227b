"""Solvers, determinants and factorisations, of one matrix or a stack.

`cholesky` and `eigh` read one triangle of their operand, so only that triangle gets a cotangent.
"""

from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Value
from autograph_runtime.passes.differentiate.broadcasting import unbroadcast
from autograph_runtime.passes.differentiate.expansions import expansion
from autograph_runtime.passes.differentiate.forward import zeros_like
from autograph_runtime.passes.differentiate.idioms import (
    any_layout,
    axes_of,
    call,
    call_for_several,
    diagonal_mask,
    either,
    like,
    reduce_from,
    refuse_if,
)
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import NoDerivative, rule
from autograph_runtime.passes.differentiate.scope import Sweep
from autograph_runtime.passes.differentiate.storage import reads_part
from autograph_runtime.passes.differentiate.terms import Term, apply, where

_COMPLEX = "(a + 1j * b)"


def _solve(matrix: Term, right: Term) -> Term:
    """`right` has the shape of the solution."""
    return call(like(right, matrix), np.linalg.solve, matrix, right)


def _inverse(matrix: Term) -> Term:
    return call(like(matrix), np.linalg.inv, matrix)


def _real_dtype(term: Term) -> np.dtype[Any]:
    return np.finfo(term.dtype).dtype


def _from_diagonal(left: Term, diagonal: Term, right: Term) -> Term:
    return (left * diagonal[..., None, :]) @ right


def _into_triangle(cotangent: Term, upper: bool) -> Term:
    """From the cotangent of a Hermitian matrix to that of the triangle that stands for it."""
    inside = diagonal_mask(cotangent, np.less if upper else np.greater)
    diagonal = where(diagonal_mask(cotangent), cotangent.real, 0)
    return where(inside, cotangent + cotangent.H, diagonal)


def _reciprocal_gaps(values: Term) -> Term:
    gaps = values[..., None, :] - values[..., None]
    return where(gaps.equals(0), 0, 1 / where(gaps.equals(0), 1, gaps))


def _refuse_ties(values: Term, vectors: Primal, by_columns: Term) -> None:
    """The vectors of equal values can be chosen freely, so they have no derivative.

    Even a zero cotangent does not show that one is unused: that of `v * log(w) @ v.T` is zero at
    the identity. So it is trusted only where the function picks among the vectors.
    """
    gaps = np.absolute(values[..., None, :] - values[..., None])
    length = (values * values).sum([-1], keepdims=True) ** 0.5
    rounding = 8 * np.finfo(values.dtype).eps * length
    tied = (gaps <= rounding[..., None]) & diagonal_mask(gaps, np.not_equal)
    if _is_only_subscripted(vectors.scope.sweep, vectors.source):
        tied = tied & by_columns.differs(0).reduce(np.logical_or, [-2], keepdims=True)
    refuse_if(
        tied.reduce(np.logical_or, range(tied.ndim)),
        "the gradient passes through the vectors of a repeated eigenvalue or singular value.",
        "Add small, distinct numbers to the diagonal, or use autograph.custom_vjp.",
    )


def _is_only_subscripted(sweep: Sweep, value: Value) -> bool:
    return all(
        reads_part(step) or (step.op is ops.transpose and _is_only_subscripted(sweep, step.output))
        for step in sweep.region.walk()
        if value in step.inputs and sweep.activity.is_on_path(step)
    )


def _or_zeros(cotangents: list[Term | None], outputs: list[Primal]) -> list[Term]:
    pairs = zip(cotangents, outputs, strict=True)
    return [zeros_like(output) if cotangent is None else cotangent for cotangent, output in pairs]


@rule("np.linalg.solve", "np.linalg.solve(c, v)", "np.linalg.solve(a + 1j * b, c)")
def _by_solve(g: Term, out: Primal, a: Primal, b: Primal) -> None:
    solution, g = (out[..., None], g[..., None]) if b.ndim == 1 else (out, g)
    pulled = _solve(a.H, g)
    a.receive(lambda: unbroadcast(-pulled @ solution.H, a, core=2))
    b.receive(
        lambda: unbroadcast(pulled[..., 0] if b.ndim == 1 else pulled, b, core=min(b.ndim, 2))
    )


@rule("np.linalg.inv", "np.linalg.inv(c)", f"np.linalg.inv{_COMPLEX}")
def _by_inverse(g: Term, out: Primal, a: Primal) -> None:
    a.receive(lambda: -(out.H @ g @ out.H))


@rule(
    "np.linalg.det",
    "np.linalg.det(c) / 9",
    "np.linalg.det(a * [1, 0, 1])",
    "np.linalg.det([[s, t], [1, s]])",
)
def _by_determinant(g: Term, out: Primal, a: Primal) -> None:
    matrix, determinant = Term(a.builder, a.value), Term(a.builder, out.value)
    singular = determinant.equals(0).reduce(np.logical_or, range(out.ndim))
    cofactors = either(
        singular,
        lambda: _cofactors(matrix).copy(),
        lambda: (determinant[..., None, None] * _inverse(matrix).mT).copy(),
    )
    a.receive(lambda: g[..., None, None] * cofactors.conj())


def _cofactors(matrix: Term) -> Term:
    u, s, vh = _thin_svd(matrix)
    sign = _sign(u @ vh)
    others = where(diagonal_mask(matrix), 1, s[..., None, :]).reduce(np.multiply, [-1])
    return sign[..., None, None] * _from_diagonal(u, others, vh).conj()


def _sign(matrix: Term) -> Term:
    batch = matrix.type.shape[:-2]
    types = [any_layout(matrix.dtype, batch), any_layout(_real_dtype(matrix), batch)]
    return call_for_several(types, np.linalg.slogdet, matrix)[0]


@rule("np.linalg.slogdet", "np.linalg.slogdet(c)[1]", f"np.add(*np.linalg.slogdet{_COMPLEX})")
def _by_log_determinant(g: list[Term | None], out: list[Primal], a: Primal) -> None:
    by_sign, scale = _or_zeros(g, out)
    if a.is_complex:
        scale = scale + 1j * (by_sign * out[0].conj()).imag
    a.receive(lambda: scale[..., None, None] * _inverse(a).H)


@rule("np.linalg.cholesky", "np.linalg.cholesky(c)", "np.linalg.cholesky(b + 0.2j * a, upper=True)")
def _by_cholesky(g: Term, out: Primal, a: Primal, *, upper: bool = False) -> None:
    lower, g = (out.H, g.H) if upper else (out, g)
    inner = lower.H @ g
    inner = where(
        diagonal_mask(inner, np.greater), inner, where(diagonal_mask(inner), inner / 2, 0)
    )
    a.receive(lambda: _into_triangle(_solve(lower.H, _solve(lower.H, inner).H).H, upper))


@rule("np.linalg.eigh", "np.linalg.eigh(c)[0]", f"abs(np.linalg.eigh({_COMPLEX}, 'U')[1]) ** 2")
def _by_eigh(g: list[Term | None], out: list[Primal], a: Primal, UPLO: str = "L") -> None:
    values, vectors = out
    inner = where(diagonal_mask(a), _or_zeros(g[:1], out[:1])[0][..., None], 0)
    if g[1] is not None:
        _refuse_ties(values, vectors, g[1])
        inner = inner + _reciprocal_gaps(values) * (vectors.H @ g[1])
    a.receive(lambda: _into_triangle(vectors @ inner @ vectors.H, UPLO.upper() == "U"))


@expansion("np.linalg.eigvalsh", "{}(c)")
def _eigenvalues(a: Term, UPLO: str = "L") -> Term:
    types = [any_layout(_real_dtype(a), a.type.shape[:-1]), like(a)]
    return call_for_several(types, np.linalg.eigh, a, UPLO)[0]


def _thin_svd(a: Term) -> list[Term]:
    *batch, rows, columns = a.type.shape
    rank = None if rows is None or columns is None else min(rows, columns)
    types = [
        any_layout(a.dtype, (*batch, rows, rank)),
        any_layout(_real_dtype(a), (*batch, rank)),
        any_layout(a.dtype, (*batch, rank, columns)),
    ]
    return call_for_several(types, np.linalg.svd, a, False)


@expansion("np.linalg.svdvals", "{}(c[:, :2])")
def _singular_values(x: Term) -> Term:
    return _thin_svd(x)[1]


@rule(
    "np.linalg.svd",
    "np.linalg.svd(a + 1j * b, compute_uv=False)",
    "u, _, vh = np.linalg.svd(c[:, :2], False); u @ vh",
    "np.linalg.svd(a[:, :2], full_matrices=False)[0] ** 2",
)
def _by_svd(
    g: Any, out: Any, a: Primal, full_matrices: bool = True, compute_uv: bool = True
) -> None:
    if not compute_uv or (g[0] is None and g[2] is None):
        u, _, vh = _thin_svd(a)
        a.receive(lambda: _from_diagonal(u, g[1] if compute_uv else g, vh))
        return
    rows, columns = a.type.shape[-2:]
    if full_matrices and (rows is None or rows != columns):
        raise NoDerivative("with full_matrices=True")
    (u, s, vh), (by_u, by_s, by_vh) = out, _or_zeros(g, out)
    _refuse_ties(s, u, by_u)
    _refuse_ties(s, vh, by_vh.mT)
    left, right = u.H @ by_u, vh @ by_vh.H
    skew_left, skew_right = left - left.H, right - right.H
    inner = _reciprocal_gaps(s * s) * (skew_left * s[..., None, :] + s[..., None] * skew_right)
    reciprocals = where(s.equals(0), 0, 1 / where(s.equals(0), 1, s))
    diagonal = by_s[..., None] + skew_left * reciprocals[..., None] / 2
    total = u @ where(diagonal_mask(inner), diagonal, inner) @ vh
    # Nothing is outside a square factor but rounding errors, which a tiny `s` would magnify.
    excess = a.of(a.size(-2)) - a.size(-1)
    outside_u = _from_diagonal(where(excess > 0, by_u - u @ left, 0), reciprocals, vh)
    outside_v = _from_diagonal(u, reciprocals, where(excess < 0, by_vh - right.H @ vh, 0))
    a.receive(lambda: total + outside_u + outside_v)


@rule("np.linalg.qr", "q, r = np.linalg.qr(c[:, :, :2]); q.sum(1)[..., None] * r")
def _by_qr(g: list[Term | None], out: list[Primal], a: Primal) -> None:
    rows, columns = a.type.shape[-2:]
    if a.is_complex or (rows is not None and columns is not None and rows < columns):
        raise NoDerivative("of a complex or wide matrix")
    if rows is None or columns is None:
        refuse_if(
            a.of(a.size(-2)) < a.size(-1),
            "the gradient passes through `np.linalg.qr`, which has no derivative of a wide matrix.",
            "Give it one with autograph.custom_vjp.",
        )
    (q, r), (by_q, by_r) = out, _or_zeros(g, out)
    inner = r @ by_r.mT - by_q.mT @ q
    mirrored = where(diagonal_mask(inner, np.greater_equal), inner, inner.mT)
    a.receive(lambda: _solve(r, (by_q + q @ mirrored).mT).mT)


@rule("np.linalg.pinv", "np.linalg.pinv(a[:2]) + np.linalg.pinv(b[:, :2]).T")
def _by_pseudoinverse(
    g: Term, out: Primal, a: Primal, rcond: object = None, *, rtol: object = None
) -> None:
    if rcond is not None or rtol is not None:
        lost, whole = (
            _matrix_norm(x, (x.ndim - 2, x.ndim - 1), "fro", False) for x in (a - a @ out @ a, a)
        )
        cut = lost > whole * np.finfo(a.dtype).eps ** 0.5
        refuse_if(
            cut.reduce(np.logical_or, range(cut.ndim)),
            "the gradient cannot follow a cutoff that drops singular values that are not zero.",
            "Leave the cutoff out, or write it with np.linalg.svd.",
        )
    by_rows = (g.H - a @ (out @ g.H)) @ out @ out.H
    by_columns = out.H @ out @ (g.H - g.H @ out @ a)
    a.receive(lambda: by_rows + by_columns - out.H @ g @ out.H)


@expansion("np.linalg.lstsq", "{}(a[:, :2], v)[0]")
def _least_squares(a: Term, b: Term, rcond: float | None = None) -> Term:
    return call(like(a.mT), np.linalg.pinv, a, rtol=rcond) @ b


@expansion("np.linalg.matrix_power", "{}(c / 2, 5) + {}(a, -2) + {}(b, 0)")
def _matrix_power(a: Term, n: int) -> Term:
    if n < 0:
        return _matrix_power(_inverse(a), -n)
    if n < 2:
        return a if n else zeros_like(a)
    half = _matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


def _extreme(sizes: Term, order: float, axes: Any, keepdims: bool) -> Term:
    if order > 0:
        return reduce_from(-np.inf, np.maximum, sizes, axes, keepdims)
    return sizes.reduce(np.minimum, axes, keepdims)


def _vector_norm(x: Term, axes: Any, order: Any, keepdims: bool) -> Term:
    sizes = apply(np.absolute, x)
    if order in (np.inf, -np.inf):
        return _extreme(sizes, order, axes, keepdims)
    if order == 0:
        return apply(np.sign, sizes).sum(axes, keepdims)
    norm: Term = (sizes**order).sum(axes, keepdims) ** (1 / order)
    return norm


def _matrix_norm(x: Term, axes: Any, order: Any, keepdims: bool) -> Term:
    if order in (None, "fro", "f"):
        return _vector_norm(x, axes, 2, keepdims)
    matrices = x.transpose([*(axis for axis in range(x.ndim) if axis not in axes), *axes])
    if order in ("nuc", 2, -2):
        parts = _thin_svd(matrices)[1]
    else:
        parts = np.absolute(matrices).sum([-2 if order in (1, -1) else -1])
    norm = parts.sum([-1]) if order == "nuc" else _extreme(parts, order, [-1], keepdims=False)
    return norm.expand(axes) if keepdims else norm


@expansion(
    "np.linalg.norm",
    "{}(c) + {}(v, 3) + {}(c, np.inf, 1) + {}(a + 1j * b, 1, 0)",
    "{}(a, 'nuc') + {}(a, 2) + {}(c, -1, (2, 1), True) + {}(b, np.inf)",
)
def _norm(x: Term, ord: object = None, axis: object = None, keepdims: bool = False) -> Term:
    axes = axes_of(axis, x.ndim)
    if len(axes) == 2:
        return _matrix_norm(x, axes, ord, keepdims)
    return _vector_norm(x, axes, 2 if ord is None else ord, keepdims)


@expansion("python.math.dist", "math.dist(v, w)")
def _distance(p: Term, q: Term) -> Term:
    return _vector_norm(p - q, [0], 2, keepdims=False)


@expansion("np.linalg.vector_norm", "{}(c, axis=(0, 2), ord=1.5)")
def _of_vectors(x: Term, *, axis: object = None, keepdims: bool = False, ord: object = 2) -> Term:
    return _vector_norm(x, axes_of(axis, x.ndim), ord, keepdims)


@expansion("np.linalg.matrix_norm", "{}(c)")
def _of_matrices(x: Term, *, keepdims: bool = False, ord: object = "fro") -> Term:
    return _matrix_norm(x, axes_of((-2, -1), x.ndim), ord, keepdims)
