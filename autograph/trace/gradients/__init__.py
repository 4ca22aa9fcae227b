"""Gradients in a trace. The function is traced where it is called, and its nodes are reversed."""

from typing import Any

from autograph.gradients import CustomVjp, Gradient, custom_vjp, grad, value_and_grad
from autograph.trace.concretize import concrete
from autograph.trace.emit import natively
from autograph.trace.registry import models


@models(grad)
def _grad(fn: Any, argnums: Any = 0) -> Gradient:
    gradient: Gradient = natively(Gradient, fn, concrete(argnums, "argnums"), False, False)
    return gradient


@models(value_and_grad)
def _value_and_grad(fn: Any, argnums: Any = 0, has_aux: Any = False) -> Gradient:
    argnums, has_aux = concrete((argnums, has_aux), "argnums and has_aux")
    gradient: Gradient = natively(Gradient, fn, argnums, True, bool(has_aux))
    return gradient


@models(custom_vjp)
def _custom_vjp(fn: Any, backward: Any) -> CustomVjp:
    return CustomVjp(fn, backward)
