"""Matrix products."""

from autograph_runtime.passes.differentiate.broadcasting import unbroadcast
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import rule
from autograph_runtime.passes.differentiate.terms import Term


@rule("matmul", "a @ b[:, :2]", "(v @ w) * (a @ v) * (w @ b)", "c @ a + b @ c", "c @ v + w @ c")
def _matmul(g: Term, out: Primal, left: Primal, right: Primal) -> None:
    if g.ndim and not g.type.contiguous and g.type.order is None:
        g = g.copy()  # BLAS cannot read a broadcast.
    if left.ndim == right.ndim == 1:
        left.receive(lambda: g * right.conj())
        right.receive(lambda: g * left.conj())
    elif right.ndim == 1:
        left.receive(lambda: g[..., None] * right.conj())
        right.receive(lambda: _weighted_rows(g, left))
    elif left.ndim == 1:
        left.receive(lambda: _weighted_rows(g, right.mT))
        right.receive(lambda: left.conj()[:, None] * g[..., None, :])
    else:
        left.receive(lambda: unbroadcast(g @ right.H, left, out, core=2))
        right.receive(lambda: _by_right_matrix(g, out, left, right))


def _weighted_rows(weights: Term, matrices: Term) -> Term:
    if matrices.ndim == 2:
        return weights @ matrices.conj()
    return (weights[..., None] * matrices.conj()).sum(range(weights.ndim))


def _by_right_matrix(g: Term, out: Term, left: Term, right: Term) -> Term:
    sizes = left.type.shape[-1], g.type.shape[-1]
    if right.ndim == 2 < left.ndim and all(sizes):
        # One long product does the sum over the batch as well.
        return left.reshape([-1, left.size(-1)]).H @ g.reshape([-1, g.size(-1)])
    return unbroadcast(left.H @ g, right, out, core=2)
