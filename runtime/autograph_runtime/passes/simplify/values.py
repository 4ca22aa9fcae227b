"""Rules for nodes without blocks.

    %a = full(0.0, %n)
    %b = exp(%a)
    %s = size(%b, axis=0)       ->      %n
    %v = stack(%x, %y)
    %i = load(%v, 1)            ->      %y, if nothing writes %v
    %f = convert(%i)  # to float
    %g = convert(%f)  # back    ->      %y

A rule only redirects the users of a value. A node that may raise stays, used or not.
"""

import operator
from collections.abc import Sequence

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Op, Value
from autograph_runtime.graph.types import BOOL, INT, Kind
from autograph_runtime.ops.indexing import subscript
from autograph_runtime.ops.shapes import reshaped_view
from autograph_runtime.passes.simplify.simplifier import NOT, Rule, Simplifier, made_by

_LONGEST_SEARCH = 64
"""How many nodes to look back through for a size, which keeps the sweep linear."""

_Axis = tuple[Value, int]


def _size(simplifier: Simplifier, node: Node) -> Sequence[Value]:
    origin = _origin((simplifier.lookup(node.inputs)[0], node.attrs["axis"]), [_LONGEST_SEARCH])
    if isinstance(origin, Value):
        return [origin]
    array, axis = origin
    if array.tensor.shape[axis] is not None:
        return [simplifier.constant(array.tensor.shape[axis])]
    return [simplifier.builder.value(ops.size, array, axis=axis)]


def _origin(where: _Axis, budget: list[int]) -> _Axis | Value:
    """The earliest axis, or the int, that this axis has its size from."""
    array, axis = where
    node = array.node
    budget[0] -= 1
    if node is None or array.tensor.shape[axis] is not None or budget[0] < 0:
        return where
    if node.op in (ops.empty, ops.full, ops.broadcast_to):
        size = node.inputs[axis - array.tensor.ndim]
        measured = made_by(size, ops.size)
        return (measured.inputs[0], measured.attrs["axis"]) if measured else size
    origins = {_origin(source, budget) for source in _axes_alike(node, axis)}
    return origins.pop() if len(origins) == 1 else where


def _axes_alike(node: Node, axis: int) -> list[_Axis]:
    """The operands' axes that are broadcast to give this axis of the result."""
    if isinstance(node.op, ops.Elementwise) or node.op in (ops.where, ops.astype, ops.accumulate):
        from_end = axis - node.outputs[0].tensor.ndim
        long = [v for v in node.inputs if v.tensor.ndim >= -from_end]
        return [(v, v.tensor.ndim + from_end) for v in long if v.tensor.shape[from_end] != 1]
    if node.op is ops.transpose:
        return [(node.inputs[0], node.attrs["axes"][axis])]
    if node.op is ops.reduce:
        axes = range(node.inputs[0].tensor.ndim)
        kept = [each for each in axes if node.attrs["keepdims"] or each not in node.attrs["axes"]]
        return [(node.inputs[0], kept[axis])]
    if node.op is ops.matmul and all(value.tensor.ndim == 2 for value in node.inputs):
        return [(node.inputs[axis], axis)]
    if node.op is ops.view:
        return _viewed_axis(node, axis)
    return []


def _viewed_axis(view: Node, axis: int) -> list[_Axis]:
    sources: list[list[_Axis]] = []
    source_axis = 0
    for part in subscript(view.attrs["index"], view.inputs[1:]):
        if part is None or isinstance(part, slice):
            sources.append([(view.inputs[0], source_axis)] if part == slice(None) else [])
        source_axis += part is not None
    return sources[axis]


def _reshape(simplifier: Simplifier, node: Node) -> Sequence[Value] | None:
    """Spells out the copy that a reshape is sure to make, so that it can fuse."""
    array, *sizes = simplifier.lookup(node.inputs)
    source, result = node.inputs[0].tensor, node.output.tensor
    is_decided = source.contiguous and source.is_static and not node.effects.may_raise
    if source.c_ordered or not (is_decided and result.is_static) or reshaped_view(source, result):
        return None
    copy = simplifier.builder.value(ops.astype, array, dtype=source.dtype, order="C")
    return [simplifier.builder.value(ops.reshape, copy, *sizes)]


def _roll(simplifier: Simplifier, node: Node) -> Sequence[Value]:
    builder, (array, moved), axis = (
        simplifier.builder,
        simplifier.lookup(node.inputs),
        node.attrs["axis"],
    )
    sizes = [
        builder.value(ops.size, array, axis=each) if size is None else simplifier.constant(size)
        for each, size in enumerate(array.tensor.shape)
    ]
    if sizes[axis].is_constant and moved.is_constant:
        kept = simplifier.constant(sizes[axis].constant - moved.constant)
    else:
        kept = builder.value(ops.NUMBER_OPS[operator.sub], sizes[axis], moved)

    def part(whole: Value, bound: Value, is_tail: bool) -> Value:
        index = [ops.Slice()] * len(sizes)
        index[axis] = ops.Slice(is_tail, not is_tail)
        return builder.value(ops.view, whole, bound, index=tuple(index))

    result = builder.value(ops.empty, *sizes, dtype=array.tensor.dtype)
    for is_tail in (True, False):
        builder.node(ops.assign, [part(result, moved, is_tail), part(array, kept, not is_tail)])
    return [result]


def _load(simplifier: Simplifier, node: Node) -> Sequence[Value] | None:
    array, *indices = simplifier.lookup(node.inputs)
    stacked = made_by(array, ops.stack)
    if not stacked or len(indices) != 1 or not indices[0].is_constant:
        return None
    count = len(stacked.inputs)
    if indices[0].constant not in range(-count, count):
        return None
    item = stacked.inputs[indices[0].constant]
    if item.tensor.is_array or item.tensor.dtype != node.output.tensor.dtype:
        return None
    if simplifier.aliasing.is_written(node.inputs[0]):
        return None
    return [_converted(simplifier, item, node) or _convert_anew(simplifier, item, node)]


def _convert(simplifier: Simplifier, node: Node) -> Sequence[Value] | None:
    simpler = _converted(simplifier, simplifier.lookup(node.inputs)[0], node)
    return None if simpler is None else [simpler]


def _converted(simplifier: Simplifier, operand: Value, node: Node) -> Value | None:
    """`operand` in the type of the node's output, if there is a shortcut to that."""
    target = node.output.tensor
    if operand.type == target:
        return operand
    if made_by(operand, ops.undefined):
        return simplifier.builder.value(ops.undefined, type=target)
    inner = made_by(operand, ops.convert)
    if inner is None:
        return None
    source = inner.inputs[0]
    if source.tensor.is_array or source.tensor.dtype != operand.tensor.dtype:
        return None
    if source.type == target:
        return source
    # Python's constructors do not mind the kind of their operand. NumPy's do.
    direct = target.kind is Kind.NUMBER and source.tensor.dtype.kind != "c"
    return _convert_anew(simplifier, source, node) if direct else None


def _convert_anew(simplifier: Simplifier, operand: Value, node: Node) -> Value:
    return simplifier.builder.value(ops.convert, operand, type=node.output.type)


def _not(simplifier: Simplifier, node: Node) -> Sequence[Value] | None:
    (operand,) = simplifier.lookup(node.inputs)
    return [simplifier.negate(operand)] if operand.type == BOOL else None


def _with_neutral(neutral: int | bool, commutes: bool = True) -> Rule:
    """Drops `x + 0` and its like, for Python's ints and bools, where they are exact."""
    type_ = BOOL if isinstance(neutral, bool) else INT

    def rule(simplifier: Simplifier, node: Node) -> Sequence[Value] | None:
        left, right = simplifier.lookup(node.inputs)
        if left.type != type_ or right.type != type_:
            return None
        if right.constant == neutral:
            return [left]
        return [right] if commutes and left.constant == neutral else None

    return rule


RULES: dict[Op, Rule] = {
    ops.size: _size,
    ops.reshape: _reshape,
    ops.roll: _roll,
    ops.load: _load,
    ops.convert: _convert,
    NOT: _not,
    ops.NUMBER_OPS[operator.add]: _with_neutral(0),
    ops.NUMBER_OPS[operator.sub]: _with_neutral(0, commutes=False),
    ops.NUMBER_OPS[operator.mul]: _with_neutral(1),
    ops.NUMBER_OPS[operator.floordiv]: _with_neutral(1, commutes=False),
    ops.NUMBER_OPS[operator.and_]: _with_neutral(True),
    ops.NUMBER_OPS[operator.or_]: _with_neutral(False),
}
