"""Traces a call of a `custom_vjp` function, and tells any gradient around it how to reverse it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.trace.control.paths import trace_path
from autograph.trace.core.context import invoke, position, refuse, trace
from autograph.trace.core.emit import emit, lift
from autograph.trace.core.values import Choice, is_array, is_opaque, is_tensor
from autograph.trace.gradients.trees import Tree, as_data, has_kind, stand_in, tree_of, with_trees
from autograph.trace.objects.host import host_call
from autograph_runtime import ops
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Position, Value
from autograph_runtime.graph.types import TensorType, array_type
from autograph_runtime.ops import Reach
from autograph_runtime.passes.differentiate import CustomCall

if TYPE_CHECKING:
    from autograph.gradients import CustomVjp


def call_custom(custom: "CustomVjp", args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    trace().custom_vjp = position()
    if not trace().open_gradients:
        return invoke(custom.function, *args, **kwargs)
    if kwargs:
        refuse(
            "under a gradient, a custom_vjp function takes no keyword arguments.",
            "Pass them by position.",
        )
    return with_trees(lambda trees: _marked(custom, *trees), {"args": tuple(args)})


def _marked(custom: "CustomVjp", args: Tree) -> Any:
    state = trace()
    inputs = {leaf: leaf.value.value for leaf in args.leaves() if is_tensor(leaf.value)}
    if not inputs:
        return invoke(custom.function, *args.value)
    stand_ins = {leaf: stand_in(leaf.value) for leaf in inputs}
    result = tree_of(invoke(custom.function, *args.rebuilt(stand_ins, "argument")), "result")
    if any(isinstance(leaf.value, Choice) or is_opaque(leaf.value) for leaf in result.leaves()):
        refuse(
            "the type of this custom_vjp function's result is not known while tracing.",
            "Return the same type on every path, and give a py_function its `returns`.",
        )
    outputs = {leaf: _new(leaf.value) for leaf in result.leaves() if has_kind(leaf.value, "fciub")}
    first, last = next(iter(stand_ins.values())).value.node, state.builder.block.nodes[-1]
    assert first is not None
    backward = _Backward(custom.backward, args, list(inputs), result, list(outputs), last.position)
    state.custom_calls[first] = CustomCall(last, [*inputs.values()], [*outputs.values()], backward)
    return result.rebuilt({leaf: as_data(value) for leaf, value in outputs.items()}, "result")


def _new(item: Any) -> Value:
    """The result may be an argument, but its cotangent must be told from that argument's."""
    own = (
        emit(ops.astype, item, dtype=item.tensor.dtype, order="K")
        if is_array(item)
        else stand_in(item)
    )
    return lift(own)


def _unboxed(gradient: Any, argument: TensorType) -> Value:
    """What Python has computed for `backward`, as an array with the argument's number of axes."""
    options = {"dtype": argument.dtype.name, "order": "C"}
    array = host_call(np.array, [gradient], options, reach=Reach.RESULT, keeps=False)
    type_ = array_type(np.dtype(argument.dtype.name), [None] * argument.ndim)
    return lift(emit(ops.unbox, array, type=type_, what="the gradient that `backward` returns"))


@dataclass
class _Backward:
    """Traces the user's `backward` when the reverse sweep comes to the call."""

    function: Any
    args: Tree
    inputs: list[Tree]
    result: Tree
    outputs: list[Tree]
    where: Position

    def __call__(
        self, builder: Builder, cotangents: list[Value], outputs: list[Value], inputs: list[Value]
    ) -> list[Value | None]:
        def filled(tree: Tree, leaves: list[Tree], values: list[Value], role: str) -> Any:
            return tree.rebuilt(dict(zip(leaves, map(as_data, values), strict=True)), role)

        def run() -> list[Value | None]:
            answer = invoke(
                self.function,
                filled(self.result, self.outputs, cotangents, "cotangent"),
                filled(self.result, self.outputs, outputs, "output"),
                *filled(self.args, self.inputs, inputs, "input"),
            )
            alone = len(self.args.value) == 1 and not (type(answer) is tuple and len(answer) == 1)
            found = self._matched(self.args, tree_of((answer,) if alone else answer, "gradients"))
            return [found.get(leaf) for leaf in self.inputs]

        path = trace_path(run)
        if path.changes:
            self._refuse("assigns to a variable outside it", "Let it write into an array instead.")
        builder.block.nodes += path.block.nodes
        gradients: list[Value | None] = path.result if path.live else [None] * len(inputs)
        return gradients

    def _matched(self, argument: Tree, gradient: Tree) -> dict[Tree, Value]:
        if gradient.value is None:
            return {}
        if argument.children is None and has_kind(gradient.value, "fciu"):
            return {argument: lift(gradient.value)}
        if is_opaque(gradient.value) and is_tensor(argument.value):
            return {argument: _unboxed(gradient.value, argument.value.tensor)}
        wanted, given = argument.children, gradient.children
        if wanted is None or given is None or wanted.keys() != given.keys():
            self._refuse(
                f"returns `{gradient.path}` in another structure than `{argument.path}` has",
                "Return a tuple with a gradient, or None, for each argument.",
            )
        assert wanted is not None and given is not None
        parts = (self._matched(wanted[key], given[key]) for key in wanted)
        return {leaf: value for part in parts for leaf, value in part.items()}

    def _refuse(self, problem: str, remedy: str) -> None:
        refuse(f"the `backward` of this custom_vjp {problem}.", remedy, self.where)
