"""Checks what a derivative assumes: that an outer array which the function writes has one name."""

import itertools

import numpy as np

from autograph.trace.core.context import refuse, trace
from autograph.trace.core.guards import Input
from autograph_runtime.graph.aliasing import OUTSIDE, Aliasing, Buffers
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Position, Value
from autograph_runtime.graph.types import ListType
from autograph_runtime.passes.differentiate import Derivative


def require_apart(derivative: Derivative, where: Position) -> None:
    """Only the finished graph tells what a loop around the gradient may pass to it."""
    state = trace()
    aliasing = Aliasing(Graph("trace", state.body))
    inputs = {
        entry.value: entry for entry in state.guards.inputs if type(entry.example) is np.ndarray
    }
    for written, other in itertools.product(derivative.written, derivative.captured):
        if written is other:
            continue
        first, second = (_memory(aliasing, value) for value in (written, other))
        pairs = itertools.product(
            *(
                [entry for value, entry in inputs.items() if value in each]
                for each in (first, second)
            )
        )
        if first & second or not all(itertools.starmap(_guard_apart, pairs)):
            refuse(
                "the function writes to an array that it may also reach by another name.",
                "Pass the gradient a copy of that array.",
                where,
            )


def _memory(aliasing: Aliasing, value: Value) -> Buffers:
    is_list = isinstance(value.type, ListType)
    return (aliasing.reachable(value) if is_list else aliasing.origins(value)) - {OUTSIDE}


def _guard_apart(first: Input, second: Input) -> bool:
    guards, (one, other) = trace().guards, (first.source, second.source)
    test = f"not {guards.bind(np.may_share_memory)}({one.variable}, {other.variable})"
    guards.require(test, f"`{one.path}` overlaps `{other.path}`")
    return not np.may_share_memory(first.example, second.example)
