"""NumPy's random draws, made natively from the user's own stream."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.loops.arithmetic import holds
from autograph_runtime.backends.native.operations import distributions
from autograph_runtime.backends.native.operations.arguments import (
    array_argument,
    has_axes,
    named_arguments,
    scalar_argument,
    shape_argument,
)
from autograph_runtime.backends.native.operations.searching import bisect
from autograph_runtime.backends.native.operations.streams import Stream
from autograph_runtime.backends.native.operations.traversal import (
    Variable,
    broadcast_shape,
    copy_items,
    each_index,
    fill_output,
    item_as,
    leave_bulk_to_kernel,
    stretched,
)
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.symbols import F64
from autograph_runtime.backends.native.values import Array, add, i64, product
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.template import fill
from autograph_runtime.graph.types import FLOAT, INT, array_type

_PARAMETERS: dict[str, dict[str, Any]] = {
    "random": {},
    "standard_normal": {},
    "standard_exponential": {},
    "normal": {"loc": 0.0, "scale": 1.0},
    "uniform": {"low": 0.0, "high": 1.0},
    "exponential": {"scale": 1.0},
    "integers": {"low": None, "high": None},
    **distributions.PARAMETERS,
}
"""With their defaults. `size`, and for some `dtype`, come after them."""
_LEGACY_NAMES = {
    "random_sample": "random",
    "rand": "random",
    "randn": "standard_normal",
    "randint": "integers",
}
_SURELY_ONE = 1e-9
"""Probabilities whose sum is this close to 1 pass NumPy's check, however it adds them up."""


@lowers(ops.draw)
def _draw(context: Context, node: Node) -> None:
    stream, method = Stream(context, node.inputs[0]), node.attrs["method"]
    if method in _ARRANGEMENTS:
        return _ARRANGEMENTS[method](context, node, stream)
    method = _LEGACY_NAMES.get(method, method)
    if method not in _PARAMETERS or not stream.supports(method, node.output.tensor.dtype):
        raise Decline(f"there is no native {node.attrs['method']}")
    return _distribution(context, node, stream, method)


def _distribution(context: Context, node: Node, stream: Stream, method: str) -> None:
    builder, dtype, given = context.builder, node.output.tensor.dtype, _arguments(node, method)
    dtypes = [
        (INT if method == "integers" or n == "n" else FLOAT).dtype for n in _PARAMETERS[method]
    ]
    arguments = [given[name] for name in _PARAMETERS[method]]
    parameters = [_parameter(context, *pair) for pair in zip(arguments, dtypes, strict=True)]
    arrays = [parameter for parameter in parameters if isinstance(parameter, Array)]
    if given["size"] is None:
        shape = broadcast_shape(builder, [array.shape for array in arrays])
    else:
        shape = shape_argument(context, given["size"])
    parameters = [stretched(context, p, shape) if isinstance(p, Array) else p for p in parameters]

    def parameters_at(indices: Sequence[ir.Value]) -> list[ir.Value]:
        return [
            item_as(context, p, indices, FLOAT.dtype) if isinstance(p, Array) else p
            for p in parameters
        ]

    if method in ("integers", "binomial"):
        leave_bulk_to_kernel(context, shape)
    if arrays:
        context.fall_back_unless(holds(builder, 0, "<", product(builder, shape)))
    with each_index(context, shape if arrays else ()) as indices:
        stream.check(method, *parameters_at(indices))
    fill_output(context, shape, lambda at: stream.draw(method, dtype, *parameters_at(at)))


def _arguments(node: Node, method: str) -> dict[str, Any]:
    if node.attrs["method"] in ("rand", "randn"):
        return {"size": fill(node.attrs["args"], node.inputs) or None}
    given = named_arguments(node, {**_PARAMETERS[method], "size": None, "dtype": None})
    if given["dtype"] is not None and np.dtype(given["dtype"]) != node.output.tensor.dtype:
        raise Decline("a float32 draw is returned as a Python float")
    if method == "integers" and given["high"] is None:
        given["low"], given["high"] = 0, given["low"]
    return given


def _parameter(context: Context, argument: Any, dtype: DType) -> Array | ir.Value:
    if not has_axes(argument) or dtype.kind != "f":
        return scalar_argument(context, argument, dtype)
    array = array_argument(context, argument)
    if not np.can_cast(array.dtype, dtype):
        raise Decline(f"a parameter is of {array.dtype}")
    return array


def _choice(context: Context, node: Node, stream: Stream) -> None:
    builder = context.builder
    given = named_arguments(node, {"a": None, "size": None, "replace": True, "p": None})
    if given["replace"] is not True or not stream.supports("integers", INT.dtype):
        raise Decline("there is no native choice without replacement")
    pool = array_argument(context, given["a"], ndim=1) if has_axes(given["a"]) else None
    count = pool.shape[0] if pool else scalar_argument(context, given["a"], INT.dtype)
    shape = [] if given["size"] is None else shape_argument(context, given["size"])
    stream.check("integers", i64(0), count)
    bounds = None if given["p"] is None else _cumulative(context, given["p"], count)

    def choose(_: Sequence[ir.Value]) -> ir.Value:
        if bounds is None:
            index = stream.draw("integers", INT.dtype, i64(0), count)
        else:
            uniform = Real(builder, stream.draw("random", FLOAT.dtype))
            index = bisect(context, bounds, FLOAT.dtype, lambda bound: bound <= uniform)
        return pool.load(builder, [index]) if pool else index

    fill_output(context, shape, choose)


def _cumulative(context: Context, argument: Any, count: ir.Value) -> Array:
    """The running sums of the probabilities, over their total."""
    builder, probabilities = context.builder, array_argument(context, argument, ndim=1)
    if probabilities.dtype != FLOAT.dtype:
        raise Decline(f"the probabilities are of {probabilities.dtype}")
    context.fall_back_unless(holds(builder, probabilities.shape[0], "==", count))
    sums = context.temporary(array_type(float, [None]), [count])
    running = Variable(builder, F64(0))
    with context.loop(count) as index:
        probability = Real(builder, probabilities.load(builder, [index]))
        context.fall_back_unless((probability >= 0).value)
        running.value = builder.fadd(running.value, probability.value)
        sums.store(builder, running.value, [index])
    total = Real(builder, running.value)
    context.fall_back_unless((abs(total - 1) < _SURELY_ONE).value)
    with context.loop(count) as index:
        sums.store(builder, (Real(builder, sums.load(builder, [index])) / total).value, [index])
    return sums


def _permutation(context: Context, node: Node, stream: Stream) -> None:
    builder, items = context.builder, named_arguments(node, {"x": None})["x"]
    source = array_argument(context, items, ndim=1) if has_axes(items) else None
    count = source.shape[0] if source else scalar_argument(context, items, INT.dtype)
    stream.check_span(count)
    result = context.allocate(node.output, [count])
    if source:
        copy_items(context, source, result)
    else:
        with context.loop(count) as index:
            result.store(builder, index, [index])
    _shuffle_items(context, stream, result)


def _shuffle(context: Context, node: Node, stream: Stream) -> None:
    items = array_argument(context, named_arguments(node, {"x": None})["x"], ndim=1)
    context.fall_back_unless(items.writeable)
    stream.check_span(items.shape[0])
    _shuffle_items(context, stream, items)
    context.bind(node.output, context.emitter.constants.constant(None, node.output.type))


def _shuffle_items(context: Context, stream: Stream, items: Array) -> None:
    builder, (count,) = context.builder, items.shape
    with context.loop(add(builder, count, -1)) as step:
        span = builder.sub(count, step)
        last, other = add(builder, span, -1), stream.masked_below(span)
        pair = items.load(builder, [last]), items.load(builder, [other])
        items.store(builder, pair[0], [other])
        items.store(builder, pair[1], [last])


_ARRANGEMENTS: dict[str, Callable[[Context, Node, Stream], None]] = {
    "choice": _choice,
    "permutation": _permutation,
    "shuffle": _shuffle,
}
