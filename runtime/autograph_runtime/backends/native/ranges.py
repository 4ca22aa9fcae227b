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
from autograph_runtime.backends.native.counters import carried_values, change_of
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

    def meet(self, other: "Range") -> "Range":
        """Where the two have nothing in common the code is dead, and either will do."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(low, high) if low <= high else self


ANY = Range(-(2**63), 2**63 - 1)
ARITHMETIC: dict[Op, Callable[[int, int], int]] = {
    ops.NUMBER_OPS[function]: function for function in (operator.add, operator.sub, operator.mul)
}
_MODULO, _MASK, _DIVIDE, _SHIFT = (
    ops.NUMBER_OPS[getattr(operator, name)] for name in ("mod", "and_", "floordiv", "rshift")
)
_MOST_TRIPS = 2**58
"""Of all the loops in one call together. Python would need centuries for them."""
_ORDERINGS = {"py.lt": (True, 1), "py.le": (True, 0), "py.gt": (False, 1), "py.ge": (False, 0)}
"""Whether the first operand is the smaller, and by how much at least."""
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
        self._stops: dict[Value, Value] = {}
        """For each index that counts up from 0 or more, its limit, which is thus positive."""
        self.exact: set[Node] = set()
        """Sums, differences and products of ints that cannot overflow, and idle remainders."""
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

    def wraps_only_at_ends(self, value: Value) -> bool:
        """Whether it is like `(i + 1) % n`, in a loop over `range(n)`."""
        if value.node is None or value.node.op is not _MODULO or value.type != INT:
            return False
        number, divisor = value.node.inputs
        loops = (counter for counter, stop in self._stops.items() if stop is divisor)
        return any(change_of(counter, number) for counter in loops)

    def _block(self, block: Block) -> None:
        for node in block.nodes:
            if node.op is ops.for_:
                self._for(node)
            elif node.op is ops.while_:
                self._while(node)
            elif node.op is ops.cond or node.op is ops.try_:
                for nested in node.blocks:
                    self._block(nested)
                first, second = (map(self.of, nested.results) for nested in node.blocks)
                self._ranges.update(zip(node.outputs, map(Range.union, first, second), strict=True))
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
        if start.low >= 0 and step.low > 0:
            self._stops[body.params[0]] = node.inputs[1]
        self._bound_counters(node, min(self.most_trips(node), _MOST_TRIPS))
        self._block(body)

    def _while(self, node: Node) -> None:
        (body,) = node.blocks
        self._bound_counters(node, _MOST_TRIPS)
        for param, first, following, _ in carried_values(node):
            if param.type == INT:
                tested = self._given(node.inputs[0], first).union(
                    self._given(body.results[0], following)
                )
                self._ranges[param] = self.of(param).meet(tested)
        self._block(body)

    def _bound_counters(self, loop: Node, own_trips: int) -> None:
        for param, first, following, output in carried_values(loop):
            if param.type != INT:
                continue
            change = change_of(param, following)
            trips = own_trips if change else _MOST_TRIPS
            change = change or change_of(param, following, through_loops=True)
            if change is not None:
                before = self.of(first)
                reach = Range(
                    before.low + trips * min(change.low, 0),
                    before.high + trips * max(change.high, 0),
                )
                self._ranges[param] = self._ranges[output] = Range(*map(_clamp, reach))

    def _given(self, test: Value, value: Value) -> Range:
        """Bounds on an int wherever `test` is true."""
        node = test.node
        if node is None:
            return ANY
        if node.op is ops.convert and node.inputs[0].tensor.dtype.kind == "b":
            return self._given(node.inputs[0], value)
        if node.op is ops.cond:
            place = node.outputs.index(test)
            when_true, when_false = (block.results[place] for block in node.blocks)
            is_and = when_false is node.inputs[0] or _is_false(when_false)
            if is_and:
                return self._given(node.inputs[0], value).meet(self._given(when_true, value))
        elif node.op.name in _ORDERINGS and all(each.type == INT for each in node.inputs):
            is_less, gap = _ORDERINGS[node.op.name]
            smaller, larger = node.inputs if is_less else reversed(node.inputs)
            if value is smaller:
                return Range(ANY.low, _clamp(self.of(larger).high - gap))
            if value is larger:
                return Range(_clamp(self.of(smaller).low + gap), ANY.high)
        return ANY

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


def _is_false(value: Value) -> bool:
    return value.is_constant and not value.constant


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
