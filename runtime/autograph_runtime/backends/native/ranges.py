"""Bounds on the Python ints of a graph, which spare index and overflow checks.

LLVM proves many of the same facts, but only after we have built every check's cold path and it has
read them, which is most of the time that a scalar loop takes to compile.
"""

import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Op, Value
from autograph_runtime.graph.types import INT, TensorType


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def union(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))


ANY = Range(-(2**63), 2**63 - 1)
ARITHMETIC: dict[Op, Callable[[int, int], int]] = {
    ops.NUMBER_OPS[function]: function for function in (operator.add, operator.sub, operator.mul)
}
_ADD, _SUBTRACT, _MODULO, _MASK, _DIVIDE, _SHIFT = (
    ops.NUMBER_OPS[getattr(operator, name)]
    for name in ("add", "sub", "mod", "and_", "floordiv", "rshift")
)
_MAX_COUNTER_DEPTH = 32
_CHECKED = {
    operator.add: ir.IRBuilder.sadd_with_overflow,
    operator.sub: ir.IRBuilder.ssub_with_overflow,
    operator.mul: ir.IRBuilder.smul_with_overflow,
}
_UNCHECKED = {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
}


def without_overflow(builder: ir.IRBuilder, node: Node, *operands: ir.Value) -> ir.Value:
    """The result of a node in `ARITHMETIC` that is known to fit."""
    return _UNCHECKED[ARITHMETIC[node.op]](builder, *operands, flags=["nsw"])


def with_overflow(
    builder: ir.IRBuilder, node: Node, *operands: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """The wrapped result of a node in `ARITHMETIC`, and whether it overflowed."""
    pair = _CHECKED[ARITHMETIC[node.op]](builder, *operands)
    return builder.extract_value(pair, 0), builder.extract_value(pair, 1)


class Ranges:
    def __init__(self, graph: Graph) -> None:
        self._ranges: dict[Value, Range] = {}
        self.exact: set[Node] = set()
        """The sums, differences and products of ints that cannot overflow."""
        self.in_bounds: set[tuple[Value, Value, int]] = set()
        """Each (index, array, axis) that a check before its loop has found in `range(size)`."""
        self._block(graph.body)

    def of(self, value: Value) -> Range:
        if value.is_constant and isinstance(value.constant, int):
            return Range(value.constant, value.constant)
        return self._ranges.get(value) or _type_range(value)

    def most_trips(self, loop: Node) -> int:
        low, high = self.of(loop.blocks[0].params[0])
        return high - low + 1

    def _block(self, block: Block) -> None:
        for node in block.nodes:
            if node.op is ops.for_:
                self._for(node)
            elif node.op is ops.cond or node.op is ops.try_ or node.op is ops.while_:
                for nested in node.blocks:
                    self._block(nested)
                if node.op is not ops.while_:
                    first, second = (map(self.of, nested.results) for nested in node.blocks)
                    self._ranges.update(
                        zip(node.outputs, map(Range.union, first, second), strict=True)
                    )
            elif len(node.outputs) == 1 and node.output.type == INT:
                found = self._computed(node)
                # An int that leaves this range is refused, so no later node sees it.
                if found.within(ANY):
                    self._ranges[node.output] = found
                elif node.op in ARITHMETIC:
                    self._ranges[node.output] = Range(*(_clamp(end) for end in found))

    def _for(self, node: Node) -> None:
        (body,) = node.blocks
        start, stop, step = map(self.of, node.inputs[:3])
        low = start.low if step.low >= 0 else min(start.low, stop.low + 1)
        high = start.high if step.high <= 0 else max(start.high, stop.high - 1)
        if step.low >= 0 and stop.high > low:
            high = stop.high - 1
        if step.high <= 0 and stop.low < high:
            low = stop.low + 1
        self._ranges[body.params[0]] = Range(_clamp(low), _clamp(high))
        trips = self.most_trips(node)
        carried = zip(body.params[1:], node.inputs[3:], body.results[1:], node.outputs, strict=True)
        for param, first, following, output in carried:
            change = _change(param, following, 0) if param.type == INT else None
            if change is not None:
                before = self.of(first)
                reach = Range(
                    before.low + trips * min(change.low, 0),
                    before.high + trips * max(change.high, 0),
                )
                self._ranges[param] = self._ranges[output] = Range(*map(_clamp, reach))
        self._block(body)

    def _computed(self, node: Node) -> Range:
        if node.op is ops.size:
            array = node.inputs[0].tensor
            size = array.shape[node.attrs["axis"]]
            most = ANY.high // max(array.dtype.itemsize, 1)
            return Range(0, most) if size is None else Range(size, size)
        if node.op is ops.list_length:
            return Range(0, ANY.high // 8)
        if node.op is ops.convert:
            return self.of(node.inputs[0])
        if len(node.inputs) != 2 or any(value.type != INT for value in node.inputs):
            return ANY
        left, right = map(self.of, node.inputs)
        if node.op in ARITHMETIC:
            found = corners(ARITHMETIC[node.op], left, right)
            if all(bounds.within(ANY) for bounds in (left, right, found)):
                self.exact.add(node)
            return found
        if node.op is _MODULO and right.low >= 0:
            return Range(0, max(right.high - 1, 0))
        if node.op is _MASK and right.low >= 0:
            return Range(0, right.high)
        if node.op is _DIVIDE and right.low > 0:
            return corners(operator.floordiv, left, right)
        if node.op is _SHIFT and right.low >= 0:
            return corners(operator.rshift, left, right)
        return ANY


def _clamp(number: int) -> int:
    return max(ANY.low, min(number, ANY.high))


def corners(function: Callable[[int, int], int], left: Range, right: Range) -> Range:
    values = list(itertools.starmap(function, itertools.product(left, right)))
    return Range(min(values), max(values))


def _type_range(value: Value) -> Range:
    type_ = value.type
    if not isinstance(type_, TensorType) or type_.dtype.kind not in "biu":
        return ANY
    if type_.dtype.kind == "b":
        return Range(0, 1)
    limits = np.iinfo(type_.dtype)
    return Range(int(limits.min), int(limits.max))


def _change(counter: Value, value: Value, depth: int) -> Range | None:
    """Bounds on `value - counter`, where only constants are added to the counter on any path."""
    if value is counter:
        return Range(0, 0)
    node = value.node
    if node is None or depth > _MAX_COUNTER_DEPTH:
        return None
    if node.op is ops.cond:
        place = node.outputs.index(value)
        one, other = (_change(counter, block.results[place], depth + 8) for block in node.blocks)
        return one and other and one.union(other)
    if node.op in (_ADD, _SUBTRACT) and type(step := node.inputs[1].constant) is int:
        inner = _change(counter, node.inputs[0], depth + 1)
        return inner and corners(ARITHMETIC[node.op], inner, Range(step, step))
    return None
