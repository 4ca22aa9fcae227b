"""Hands a rule the arguments of a call of NumPy's long tail, as the user wrote them."""

import inspect
from collections.abc import Callable
from typing import Any

from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.template import fill, leaves
from autograph_runtime.passes.differentiate.primals import Primal, as_primal
from autograph_runtime.passes.differentiate.registry import NoDerivative
from autograph_runtime.passes.differentiate.terms import Term


def apply_to_call(
    pull_back: Callable[..., None], step: Node, operands: list[Primal], g: Any, result: Any
) -> None:
    """A parameter declared as a term gets one. Of the others, only one declared `Any` may."""
    args, kwargs = list(fill(step.attrs["args"], operands)), fill(step.attrs["kwargs"], operands)
    signature = inspect.signature(pull_back)
    if step.attrs["writes"] and step.outputs:
        target = _take_out(step, operands, args, kwargs)
        g = target.buffer().copy()
        target.buffer()[...] = 0
        if "where" in kwargs and "out" in list(signature.parameters)[2:]:
            kwargs["out"] = target
    try:
        bound = signature.bind(g, result, *args, **kwargs)
    except TypeError:
        raise NoDerivative("with these arguments") from None
    for name, argument in list(bound.arguments.items())[2:]:
        annotation = signature.parameters[name].annotation
        if annotation in (Term, Primal) or (annotation == Term | None and argument is not None):
            bound.arguments[name] = as_primal(operands[0], argument)
        elif annotation is not Any and any(isinstance(leaf, Term) for leaf in leaves(argument)):
            raise NoDerivative(f"whose `{name}` is known only at run time")
    pull_back(*bound.args, **bound.kwargs)


def _take_out(
    step: Node, operands: list[Primal], args: list[Any], kwargs: dict[str, Any]
) -> Primal:
    """Remove the array that receives the result from the arguments, and give it."""
    place: int = step.attrs["writes"][0]
    target = operands[place]
    given = leaves(kwargs.pop("out") if "out" in kwargs else args.pop() if len(args) > 1 else ())
    if len(step.attrs["writes"]) > 1 or [*map(id, given)] != [id(target)]:
        raise NoDerivative("where it writes to its argument")
    return target
