"""Adds nodes to the graph being traced."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autograph.trace.core.context import fail, position, producers, refuse, trace
from autograph.trace.core.limits import MAX_NODES
from autograph.trace.core.values import Leaked, Staged, Symbolic
from autograph_runtime import ops
from autograph_runtime.graph.nodes import AlwaysRaises, Block, Node, Op, Value
from autograph_runtime.graph.types import TensorType, Type, type_of

_FOLDABLE = (ops.Elementwise, ops.NumberOp, type(ops.convert), type(ops.real))


def type_in_trace(value: Any) -> Type:
    """The type of a staged value, or of a constant."""
    return value.type if isinstance(value, Staged) else type_of(value)


def lift(value: Any) -> Value:
    """The graph value of a staged value or a constant. An array must not be one of the user's."""
    if isinstance(value, Value):
        return value
    if isinstance(value, Staged):
        return value.value
    if isinstance(value, Symbolic):
        raise Leaked
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return trace().builder.value(ops.constant, value=value)


def emit(op: Op, /, *operands: Any, **attrs: Any) -> Any:
    """Stage `op`. Returns its one output, or else the tuple of them.

    Arithmetic on constants gives a constant. If NumPy would reject operands of these types, its
    error is raised as the user's.
    """
    node = emit_node(op, [lift(operand) for operand in operands], **attrs)
    outputs = _folded(node) or [Staged(output) for output in node.outputs]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def emit_node(
    op: Op, inputs: Sequence[Value], blocks: Sequence[Block] = (), /, **attrs: Any
) -> Node:
    state = trace()
    state.node_count += 1
    if state.node_count > MAX_NODES:
        refuse(
            f"unrolling makes more than {MAX_NODES} nodes.",
            "Keep the data in arrays and loop over a range, so that the loop is staged.",
        )
    builder = state.builder
    builder.position = position()
    try:
        node = builder.node(op, inputs, blocks, **attrs)
    except AlwaysRaises as failure:
        error = failure.error
    else:
        note_effects(node)
        return node
    fail(error)


def note_effects(node: Node) -> None:
    state, effects = trace(), node.effects
    if effects.writes or effects.keeps:
        may_change(node.inputs[place] for place in effects.writes + effects.keeps)
    if effects.may_raise or node.errstate or (state.before_raising and state.history.errors_raise):
        state.raising_nodes += 1
        nodes = state.builder.block.nodes
        nodes.pop()
        hooks, state.before_raising = state.before_raising, []
        try:
            for hook in hooks:
                hook()
        finally:
            state.before_raising = hooks
        nodes.append(node)


def may_change(values: Iterable[Value]) -> None:
    """From here on, these arrays and the ones that they view cannot serve as constants."""
    state, pending = trace(), list(values)
    while pending:
        value = pending.pop()
        if value in state.changeable or (
            isinstance(value.type, TensorType) and not value.type.is_array
        ):
            continue
        if value in state.evaluated and state.open_loops:
            refuse(
                "this changes an array whose items Python has needed earlier in the loop.",
                "Keep those values in a Python list or tuple.",
            )
        state.changeable.add(value)
        pending += producers(value)


def _folded(node: Node) -> list[Any] | None:
    if not isinstance(node.op, _FOLDABLE) or not all(value.is_constant for value in node.inputs):
        return None
    if any(value.tensor.is_array for value in (*node.inputs, *node.outputs)):
        return None
    try:
        with np.errstate(all="raise"):
            result = node.op.kernel(node)(*(value.constant for value in node.inputs))
    except Exception:
        return None  # It stays in the graph, to warn or raise on every run.
    trace().builder.block.nodes.pop()
    return list(result) if len(node.outputs) > 1 else [result]


def natively(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function now, on values that are known. Its errors are the user's."""
    try:
        return function(*args, **kwargs)
    except Leaked:
        raise
    except Exception as error:
        failure = error
    fail(failure)


def undefined(type_: Type) -> Value:
    return trace().builder.value(ops.undefined, type=type_)
