"""Ufuncs called with options that the core ops lack, such as `where`."""

from typing import Any

import numpy as np

from autograph_runtime.passes.differentiate import terms
from autograph_runtime.passes.differentiate.expansions import pull_back_through
from autograph_runtime.passes.differentiate.primals import Primal, as_primal
from autograph_runtime.passes.differentiate.registry import ANY_UFUNC, NoDerivative, rule
from autograph_runtime.passes.differentiate.terms import Term


@rule(
    ANY_UFUNC,
    "np.log10(v * (w - w[0]) ** 2, out=np.zeros_like(v), where=w != w[0], order='C')",
    "np.arctan2(a, v, out=a, where=b > 0.5); a",
)
def _with_options(
    g: Term,
    result: Primal,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: object = None,
    casting: object = None,
    order: object = None,
) -> None:
    ufunc: np.ufunc = result.step.op.function  # type: ignore[attr-defined]
    if ufunc.signature or ufunc.nout != 1 or len(inputs) != ufunc.nin:
        raise NoDerivative("with these arguments")

    def compute(*inputs: Term, out: Any, where: Any) -> Term:
        mask = g.of(where).broadcast_to(g.shape)
        return terms.where(mask, ufunc(*inputs), 0 if out is None else out)

    operands = [as_primal(result, each) for each in inputs]
    pull_back_through(compute, g, operands, {"out": out, "where": where})
