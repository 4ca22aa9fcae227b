"""Rules that say how to compute a function from simpler ones, and leave the rest to those."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from autograph_runtime import ops
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import Function, NoDerivative, rule
from autograph_runtime.passes.differentiate.terms import Term
from autograph_runtime.passes.differentiate.transform import differentiate


def expansion(names: str, *examples: str) -> Callable[[Function], Function]:
    """Register a function with the signature of the named ones. `{}` in an example is the name.

    It gives their first result, and may do so in a wider dtype.
    """

    def register(compute: Function) -> Function:
        def pull_back(g: Any, out: Any, /, *args: Any, **kwargs: Any) -> None:
            if isinstance(g, list) and any(each is not None for each in g[1:]):
                raise NoDerivative("but for its first result")
            pull_back_through(compute, g[0] if isinstance(g, list) else g, args, kwargs)

        own = inspect.signature(compute).parameters.values()
        leading = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_ONLY) for n in ("_g", "_out")]
        pull_back.__signature__ = inspect.Signature([*leading, *own])  # type: ignore[attr-defined]
        for name in names.split():
            rule(name, *(example.replace("{}", name) for example in examples))(pull_back)
        return compute

    return register


def pull_back_through(compute: Callable[..., Term], g: Term, args: Any, kwargs: Any) -> None:
    builder = g.builder
    primals = [leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, Primal)]
    terms = {id(primal): _stand_in(primal) for primal in primals}
    args, kwargs = map_leaves(lambda leaf: terms.get(id(leaf), leaf), (args, kwargs))
    start = len(builder.block.nodes)
    result = compute(*args, **kwargs)
    active = [primal for primal in primals if primal.active]
    sources = [terms[id(primal)].value for primal in active]
    derivative = differentiate(builder, start, sources, result.value, g.value, {})
    for primal, cotangent in zip(active, derivative.cotangents, strict=True):
        primal.receive(functools.partial(Term, builder, cotangent))


def _stand_in(primal: Primal) -> Term:
    """Two arguments may be one value, but each needs a cotangent of its own."""
    if not primal.active:
        return Term(primal.builder, primal.value)
    if primal.type.is_array:
        return primal.emit(ops.view, primal, index=(ops.Slice(),) * primal.ndim)
    return primal.emit(ops.convert, primal, type=primal.type)
