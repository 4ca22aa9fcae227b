"""`sort` and `argsort` of a few items. Each goes to its rank, which is found without a branch.

Where NumPy's answer depends on its algorithm, as for ties in an unstable `argsort`, NumPy gives it.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.operations.arguments import array_argument, named_arguments
from autograph_runtime.backends.native.operations.traversal import Variable, each_index
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.terms import term
from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import Array, i64, known
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import array_type

_MOST_ITEMS = 48
"""The work grows with the square, and from about here takes longer than a call to NumPy."""


@lowers(*map(ops.library, (np.sort, np.argsort, np.ndarray.argsort)))
def _sort(context: Context, node: Node) -> None:
    builder, gives_places = context.builder, node.op.name.endswith("argsort")
    given = named_arguments(node, {"a": None, "axis": -1, "kind": None})
    source = array_argument(context, given["a"])
    is_whole = given["axis"] is None or (len(source.shape) == 1 and given["axis"] in (0, -1))
    if not is_whole or source.dtype.kind not in "iuf" or given["kind"] not in (None, "stable"):
        raise Decline("only a vector of real numbers is sorted natively")
    if node.output.tensor.dtype != (np.int64 if gives_places else source.dtype):
        raise Decline("the result does not have its declared dtype")
    count = source.size(builder)
    is_few = holds(builder, count, "<=", _MOST_ITEMS)
    if known(is_few) == 0:
        raise Decline("NumPy is faster on this many items")
    context.fall_back_unless(is_few)

    items = _in_line(context, source)
    result = context.allocate(node.output, [count])
    with context.loop(count) as place:
        rank, ties = _rank(context, items, count, place)
        if gives_places and given["kind"] is None:
            context.fall_back_unless(holds(builder, ties, "==", 0))
        item = place if gives_places else items.load(builder, [place])
        result.store(builder, item, [builder.add(rank, ties)])


def _in_line(context: Context, source: Array) -> Array:
    builder = context.builder
    items = context.temporary(array_type(source.dtype, [_MOST_ITEMS]))
    place = Variable(builder, i64(0))
    with each_index(context, source.shape) as indices:
        item = term(builder, source.load(builder, indices), source.dtype)
        if isinstance(item, Real):
            is_negative_zero = item.equals(0) & item.bits().is_negative()
            context.fall_back_unless((~(item.is_nan() | is_negative_zero)).value)
        items.store(builder, item.value, [place.increase(i64(1))])
    return items


def _rank(context: Context, items: Array, count: ir.Value, place: ir.Value) -> Sequence[ir.Value]:
    """How many items are smaller than the one at `place`, and how many earlier ones equal it."""
    builder = context.builder
    own = term(builder, items.load(builder, [place]), items.dtype)
    smaller, ties = Variable(builder, i64(0)), Variable(builder, i64(0))
    with context.loop(count) as index:
        other = term(builder, items.load(builder, [index]), items.dtype)
        is_tie = builder.and_(other.equals(own).value, holds(builder, index, "<", place))
        smaller.increase(builder.zext((other < own).value, I64))
        ties.increase(builder.zext(is_tie, I64))
    return smaller.value, ties.value
