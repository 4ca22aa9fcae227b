"""How values cross into and out of XLA's control flow, which wants one shape on every path.

A value is packed as an array, as None, or for a list as `(items, length)`. Its form is the same
structure of shapes and dtypes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

from autograph_runtime.backends.xla.lowering import Stack, UnknownSize, XlaLowering
from autograph_runtime.backends.xla.stacks import with_capacity


def pack(lowering: XlaLowering, operand: Any) -> Any:
    if isinstance(operand, Stack):
        return operand.items, lowering.array(operand.length, np.int64)
    return None if operand is None else lowering.array(operand)


def form_of(packed: Any) -> Any:
    return jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), packed)


def common_form(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if not isinstance(first, tuple) or not isinstance(second, tuple):
        if first != second:
            raise UnknownSize
        return first
    buffers = [items for items, _ in (first, second) if items is not None]
    if len({items.shape[1:] for items in buffers}) > 1:
        raise UnknownSize
    return max(buffers, key=lambda items: items.shape[0], default=None), first[1]


def fitted(packed: Any, form: Any) -> Any:
    if isinstance(form, tuple):
        items, length = packed or (None, np.int64(0))
        return fitted(items, form[0]), length
    if packed is None:
        return None if form is None else jnp.zeros(form.shape, form.dtype)
    return packed if packed.shape == form.shape else with_capacity(packed, form.shape[0])


@dataclass(frozen=True)
class Traced:
    """A block, lowered once so that its results' forms are known before it is placed."""

    run: Callable[..., tuple[list[Any], Any]]
    """From packed arguments to the packed results, and the status if it `checks` anything."""
    forms: list[Any]
    checks: bool
    results: Sequence[Any]
    """Only for what is known of them: their arrays mean nothing outside the block."""


def trace(
    lowering: XlaLowering,
    build: Callable[..., Sequence[Any]],
    forms: Sequence[Any] = (),
    status: Any = None,
) -> Traced:
    """`build` lowers the block, from packed arguments of these forms, starting at `status`."""
    results: list[Any] = []

    def lowered(*arguments: Any) -> tuple[list[Any], Any]:
        outer, lowering.status = lowering.status, status
        try:
            with lowering.under(None):
                results.extend(build(*arguments))
            changed = lowering.status is not status
            return [pack(lowering, each) for each in results], lowering.status if changed else None
        finally:
            lowering.status = outer

    jaxpr, outputs = jax.make_jaxpr(lowered, return_shape=True)(*forms)
    structure, flat_run = jax.tree.structure(outputs), jax.extend.core.jaxpr_as_fun(jaxpr)

    def run(*arguments: Any) -> Any:
        return jax.tree.unflatten(structure, flat_run(*jax.tree.leaves(arguments)))

    return Traced(run, form_of(outputs[0]), outputs[1] is not None, results)
