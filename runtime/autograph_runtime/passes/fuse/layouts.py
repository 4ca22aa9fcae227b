"""Guesses the order of the arrays whose types leave it open.

NumPy lays a result out like its operands. So once one order is open, as after most calls of the
long tail, so are all that follow from it, and only NumPy's kernels could make those arrays.

A node with such an operand or result gets the attribute `guess`. It states: if the operands have
these orders and no unknown size is below 2, then NumPy gives the results those orders. A back end
that tests the premise may rely on the conclusion. A wrong guess costs only time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import AlwaysRaises, Block, Node, Value
from autograph_runtime.graph.types import Order, TensorType, c_order, laid_out, layout_of
from autograph_runtime.ops.fused import fused
from autograph_runtime.ops.inference import asking_numpy, stand_in
from autograph_runtime.ops.subscripts import of_plain_call
from autograph_runtime.passes.fuse.iteration import is_itemwise, source_axes

_EINSUM = ops.library(np.einsum)
_FOLLOW_ONE = (ops.view, ops.real, ops.imag, ops.reduce, ops.accumulate, ops.gather)
_FOLLOW_SEVERAL = (ops.matmul, ops.concatenate, _EINSUM)
_WINDOWS = ops.library(np.lib.stride_tricks.sliding_window_view)


class Guess(NamedTuple):
    """An order for each input and output. None stands where the type says it, or nothing does."""

    inputs: tuple[Order | None, ...]
    outputs: tuple[Order | None, ...]

    def __repr__(self) -> str:
        def spelled(orders: Iterable[Order | None]) -> str:
            return ",".join("".join(map(str, order or "_")) for order in orders)

        return f"{spelled(self.inputs)}->{spelled(self.outputs)}"


def is_open(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.order is None


def wins_tie(node: Node, place: int, outer: int, inner: int) -> bool:
    """Whether NumPy is sure to put one axis of an input outside another that has the same stride.

    It leaves such axes as they come, so a transpose on the way may change their order.
    """
    if node.op is _EINSUM and (subscripts := of_plain_call(node)):
        letters = subscripts.operands[place]
        return subscripts.every.index(letters[outer]) < subscripts.every.index(letters[inner])
    if node.op is fused:
        return outer < inner and all(each.op is not ops.transpose for each in node.blocks[0].nodes)
    return False


class Layouts:
    """The guesses for a graph. Making it marks the graph's nodes, in place."""

    def __init__(self, graph: Graph) -> None:
        self._orders: dict[Value, Order | None] = {}
        self._visit(graph.body)

    def mark(self, node: Node) -> None:
        guess = Guess(*(tuple(map(self._orders.get, each)) for each in (node.inputs, node.outputs)))
        if any([*guess.inputs, *guess.outputs]):
            node.attrs = {**node.attrs, "guess": guess}

    def _order(self, value: Value) -> Order | None:
        if not isinstance(value.type, TensorType):
            return None
        return self._orders.get(value, value.type.order)

    def _follow(self, values: Iterable[Value], sources: Iterable[Value]) -> None:
        for value, source in zip(values, sources, strict=True):
            if is_open(value) and not self._orders.get(value):
                self._orders[value] = self._order(source)

    def _visit(self, block: Block) -> None:
        for node in block.nodes:
            if node.op is ops.for_ or node.op is ops.while_:
                (body,), count = node.blocks, len(node.outputs)
                self._follow(body.params[::-1][:count], node.inputs[::-1][:count])
            for inner in node.blocks:
                self._visit(inner)
                self._follow(node.outputs, inner.results[len(inner.results) - len(node.outputs) :])
            if node.blocks:
                continue
            is_derived = is_itemwise(node) or node.op in (*_FOLLOW_ONE, *_FOLLOW_SEVERAL)
            for output in filter(is_open, node.outputs):
                self._orders[output] = (
                    self._derived(node) if is_derived else self._of_other(node, output.tensor)
                )
            if is_derived or node.op is ops.assign:
                self.mark(node)

    def _derived(self, node: Node) -> Order | None:
        """What the op's own type rule gives under the premise."""
        operands = []
        for value in node.inputs:
            if (order := self._order(value)) is None:
                return None
            if (type_ := value.tensor).is_array:
                if node.op not in _FOLLOW_ONE:
                    type_ = replace(type_, shape=tuple(1 if n == 1 else 2 for n in type_.shape))
                value = Value(laid_out(type_, order, contiguous=False))
            operands.append(value)
        try:
            if node.op is _EINSUM:
                return _of_trial(node, operands)
            result = node.op.infer(replace(node, inputs=operands))[0]
        except AlwaysRaises:
            return None
        assert isinstance(result, TensorType)
        return result.order

    def _of_other(self, node: Node, result: TensorType) -> Order | None:
        first = self._order(node.inputs[0]) if node.inputs else None
        if (axes := source_axes(node)) is not None:
            if first is None:
                return None
            added = [place for place, axis in enumerate(axes) if axis is None]
            return (*added, *(axes.index(axis) for axis in first if axis in axes))
        if node.op is ops.broadcast_to:
            return None
        if node.op is _WINDOWS:
            return _of_windows(node, first, result) if first else None
        is_like_first = isinstance(node.op, ops.Library) and len(first or ()) == result.ndim
        return first if is_like_first else c_order(result.ndim)


def _of_trial(node: Node, operands: Sequence[Value]) -> Order | None:
    assert isinstance(node.op, ops.Library)
    if node.attrs["writes"]:
        return None
    with asking_numpy():
        result = node.op.unchecked_kernel(node)(*(stand_in(value.tensor) for value in operands))
    return layout_of(result)[0] if np.ndim(result) == node.output.tensor.ndim else None


def _of_windows(node: Node, source: Order, result: TensorType) -> Order | None:
    """Each axis of the window has the stride of the axis that it slides along."""
    slid = node.attrs["kwargs"].get("axis")
    if not isinstance(slid, tuple) or not set(slid) <= set(source):
        return None
    behind = [*range(len(source)), *slid]
    if len(behind) != result.ndim:
        return None
    return tuple(sorted(range(result.ndim), key=lambda axis: source.index(behind[axis])))
