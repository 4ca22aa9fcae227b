"""Traces a call of a gradient: the function itself, and then the reverse of its nodes."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.trace.control.branches import distribute
from autograph.trace.core.context import fail, invoke, position, refuse, send, trace
from autograph.trace.core.emit import emit, lift, type_in_trace
from autograph.trace.core.signals import Refusal
from autograph.trace.core.values import Choice, Staged, is_opaque
from autograph.trace.gradients.overlap import require_apart
from autograph.trace.gradients.scipy_special import register_formulas
from autograph.trace.gradients.trees import Tree, has_kind, with_trees
from autograph.trace.gradients.variables import Variables, described, left_unchanged
from autograph_runtime import ops
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import FLOAT, TensorType, scalar_type
from autograph_runtime.passes.differentiate import differentiate
from autograph_runtime.passes.differentiate.placeholders import fill_those_passed_to

if TYPE_CHECKING:
    from autograph.gradients import Gradient


def call_gradient(gradient: "Gradient", args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    several = isinstance(gradient.argnums, tuple)
    numbers = gradient.argnums if several else (gradient.argnums,)
    if not all(-len(args) <= number < len(args) for number in numbers):
        problem = (
            f"argnums is {gradient.argnums}, but the call has {len(args)} positional arguments"
        )
        fail(TypeError(problem))
    places = [number % len(args) for number in numbers]
    distinct = list(dict.fromkeys(places))

    def trace_for(trees: list[Tree]) -> Any:
        chosen = dict(zip(distinct, trees, strict=True))
        result, leaves = _differentiated(gradient, chosen, args, kwargs)
        gradients = tuple(chosen[place].rebuilt(leaves, "gradient") for place in places)
        answer = gradients if several else gradients[0]
        return (result, answer) if gradient.with_value else answer

    return with_trees(trace_for, {f"args[{place}]": args[place] for place in distinct})


def _differentiated(
    gradient: "Gradient", trees: Mapping[int, Tree], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Any, dict[Tree, Any]]:
    """The function's result, and the gradient for each leaf."""
    state = trace()
    register_formulas()
    variables = Variables(trees.values())
    start = len(state.builder.block.nodes)
    given = {place: tree.rebuilt(variables.stand_ins, "stand-in") for place, tree in trees.items()}
    state.open_gradients += 1
    try:
        with left_unchanged(tuple(given.values())):
            args = [given.get(place, arg) for place, arg in enumerate(args)]
            result = invoke(gradient.function, *args, **kwargs)
    finally:
        state.open_gradients -= 1
    loss = _as_loss(distribute(_first_of_two, result) if gradient.has_aux else result)
    seed = lift(loss.tensor.dtype.type(1))
    state.builder.position = position()
    try:
        derivative = differentiate(
            state.builder, start, variables.sources, loss, seed, state.custom_calls
        )
    except StagingError as error:
        send(Refusal(error))
    state.final_checks.append(lambda: fill_those_passed_to(derivative.captured, state.body))
    if derivative.written:
        state.final_checks.append(functools.partial(require_apart, derivative, position()))
    return result, variables.gradients(derivative.cotangents)


def _first_of_two(result: Any) -> Any:
    if not isinstance(result, tuple | list) or invoke(len, result) != 2:
        refuse(
            f"with has_aux the result must be (value, aux), but it is {described(result)}.",
            "Return a pair, or leave has_aux out.",
        )
    return invoke(operator.getitem, result, 0)


def _as_loss(result: Any) -> Value:
    if isinstance(result, Choice):
        return lift(distribute(lambda option: _as_double(_as_loss(option)), result))
    if type(result) is int:
        return lift(float(result))
    if is_opaque(result):
        return lift(emit(ops.unbox, result, type=FLOAT, what="the result"))
    type_ = type_in_trace(result)
    if not has_kind(result, "f") or (isinstance(type_, TensorType) and type_.ndim):
        made_by = result.value.node if isinstance(result, Staged) else None
        origin = f", from `{made_by.op.name}`" if made_by else ""
        refuse(
            f"a gradient needs one float as the result, but this is {described(result)}{origin}.",
            "Reduce it to one float, as `.sum()` does. Return anything else with has_aux=True.",
            made_by.position if made_by else None,
        )
    return lift(result)


def _as_double(loss: Value) -> Any:
    return emit(ops.convert, loss, type=scalar_type(np.float64))
