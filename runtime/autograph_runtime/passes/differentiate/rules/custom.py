"""Derivatives that the user gives."""

from collections.abc import Sequence
from typing import Any

from autograph_runtime.passes.differentiate.forward import zeros_like
from autograph_runtime.passes.differentiate.idioms import refuse_if
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.region import CustomCall, custom_call
from autograph_runtime.passes.differentiate.registry import refusal, rule
from autograph_runtime.passes.differentiate.terms import Term


@rule(custom_call.name)
def _custom(
    g: Sequence[Term | None], out: Sequence[Primal], *operands: Primal, call: CustomCall, **_: Any
) -> None:
    step, storage = operands[0].step, operands[0].scope.sweep.storage
    inputs, hidden = operands[: len(call.inputs)], operands[len(call.inputs) :]
    outputs, leaked = out[: len(call.outputs)], g[len(call.outputs) :]
    if any(operand.active for operand in hidden) or any(each is not None for each in leaked):
        raise refusal(
            step,
            "the gradient enters or leaves this custom_vjp other than by arguments and result.",
            "Pass the value as an argument, or return it.",
        )
    if any(operand.active and operand.source in storage.written_by(step) for operand in inputs):
        raise refusal(
            step, "this custom_vjp function writes to its argument.", "Let it work on a copy."
        )
    cotangents = [
        _own(zeros_like(output) if cotangent is None else cotangent, output)
        for cotangent, output in zip(g, outputs, strict=False)
    ]
    builder = operands[0].builder
    values = ([term.value for term in terms] for terms in (cotangents, outputs, inputs))
    for operand, gradient in zip(inputs, call.backward(builder, *values), strict=True):
        operand.receive_nothing()
        if gradient is not None and operand.active:
            _give(operand, Term(builder, gradient))


def _own(cotangent: Term, output: Term) -> Term:
    """A cotangent that the user's function is free to change."""
    return cotangent.copy() if output.type.is_array else cotangent


def _give(operand: Primal, gradient: Term) -> None:
    problem = "`backward` returns a gradient whose shape is not that of its argument."
    remedy = "Sum it over the axes along which the argument was broadcast."
    if gradient.ndim != operand.ndim:
        raise refusal(operand.step, problem, remedy)
    for given, wanted in zip(gradient.shape, operand.shape, strict=True):
        if isinstance(given, Term) or isinstance(wanted, Term):
            size = gradient.of(given)
            refuse_if(size.differs(wanted), problem, remedy)
        elif given != wanted:
            raise refusal(operand.step, problem, remedy)
    operand.receive(gradient.copy)
