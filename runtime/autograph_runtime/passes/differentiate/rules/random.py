"""Draws that are a shift and a scaling of a standard one, which the derivative holds fixed."""

import functools
from typing import Any

import numpy as np

from autograph_runtime.graph.template import fill
from autograph_runtime.passes.differentiate.broadcasting import unbroadcast
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import NoDerivative, rule
from autograph_runtime.passes.differentiate.terms import Term

_PARAMETERS = {
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), ("loc", "scale")),
    "lognormal": ("mean", "sigma"),
    "exponential": ("scale",),
    "uniform": ("low", "high"),
}
_DEFAULTS = {"loc": 0.0, "scale": 1.0, "low": 0.0, "high": 1.0, "mean": 0.0, "sigma": 1.0}


@rule("draw")
def _draw(
    g: Term, out: Primal, *operands: Primal, method: str, args: Any, kwargs: Any, **_: Any
) -> None:
    if method not in _PARAMETERS:
        raise NoDerivative(f"for `{method}`")
    named = dict(zip(_PARAMETERS[method], fill(args, operands), strict=False))
    given = _DEFAULTS | named | fill(kwargs, operands)
    if method == "uniform":
        share = (out - given["low"]) / (given["high"] - given["low"])
        partials = {"low": 1 - share, "high": share}
    elif method == "lognormal":
        partials = {"mean": out, "sigma": out * (np.log(out) - given["mean"]) / given["sigma"]}
    else:
        partials = {"loc": 1.0, "scale": (out - given["loc"]) / given["scale"]}
    for name, partial in partials.items():
        if isinstance(parameter := given[name], Primal):
            parameter.receive(functools.partial(unbroadcast, g * partial, parameter))
