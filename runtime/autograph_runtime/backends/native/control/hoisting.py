"""Checks all the indices of a simple loop before it starts.

    for i in range(start, stop):            if all indices are in bounds at both ends:
        out[i] = a[i - 1] + a[i + k]            the loop without checks, which LLVM can vectorise
                                            else:
                                                the loop as it was

An index that is affine in the loop's own lies between its values on the first and the last trip.
The early check only chooses a version, so errors and negative indices keep their meaning.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.ranges import ANY, ARITHMETIC, Range, Ranges, with_overflow
from autograph_runtime.backends.native.values import TRUE, Array
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

MAX_NODES = 120
"""A longer body gains too little to be compiled twice."""


class HoistedChecks:
    """The checks of one loop body. It is false unless all of them can move, and some should."""

    def __init__(self, body: Block, ranges: Ranges) -> None:
        self._ranges = ranges
        self._counter = body.params[0]
        nodes = list(body.walk())
        self._inner = {*body.params, *(output for node in nodes for output in node.outputs)}
        self._degrees: dict[Value, int] = {self._counter: 1}
        self._accesses = list(dict.fromkeys(a for node in nodes for a in self._unproven(node)))
        movable = all(
            array not in self._inner and self._degree(index) <= 1
            for index, array, _ in self._accesses
        )
        varies = movable and any(self._degree(index) for index, _, _ in self._accesses)
        self._is_worthwhile = varies and len(nodes) <= MAX_NODES

    def __bool__(self) -> bool:
        return self._is_worthwhile

    def emit(self, emitter: "Emitter", first: ir.Value, last: ir.Value) -> ir.Value:
        """Whether every index is in bounds while the loop's index is between these two."""
        builder, passed = emitter.builder, TRUE
        for end in (first, last):
            computed = {self._counter: end}
            for node in self._arithmetic():
                operands = [self._operand(emitter, value, computed) for value in node.inputs]
                computed[node.output], overflows = with_overflow(builder, node, *operands)
                if node not in self._ranges.exact:
                    passed = builder.and_(passed, builder.not_(overflows))
            for index, array, axis in self._accesses:
                held = emitter.held(array)
                assert isinstance(held, Array)
                place = self._operand(emitter, index, computed)
                passed = builder.and_(passed, builder.icmp_unsigned("<", place, held.shape[axis]))
        return passed

    @contextmanager
    def assumed(self) -> Iterator[None]:
        """Emit the body without the checks."""
        ranges = self._ranges
        exact, in_bounds = ranges.exact, ranges.in_bounds
        ranges.exact = exact | set(self._arithmetic())
        ranges.in_bounds = in_bounds | set(self._accesses)
        yield
        ranges.exact, ranges.in_bounds = exact, in_bounds

    def _unproven(self, node: Node) -> Iterator[tuple[Value, Value, int]]:
        if node.op is ops.load or node.op is ops.store:
            array = node.inputs[0]
            indices = node.inputs[len(node.inputs) - array.tensor.ndim :]
            for axis, (index, size) in enumerate(zip(indices, array.tensor.shape, strict=True)):
                bounds = self._ranges.of(index)
                is_proven = size is not None and bounds.within(Range(-size, size - 1))
                # A negative index would always fail the early check. LLVM hoists the usual one.
                if not is_proven and bounds.high >= 0:
                    yield index, array, axis

    def _degree(self, value: Value) -> int:
        """The degree of a polynomial in the loop's index, or 2 for anything else."""
        if value not in self._degrees:
            node, degree = value.node, 2
            if value.is_constant or value not in self._inner:
                degree = 0 if value.type == INT and self._ranges.of(value).within(ANY) else 2
            elif node is not None and node.op in ARITHMETIC:
                degrees = [self._degree(operand) for operand in node.inputs]
                degree = sum(degrees) if ARITHMETIC[node.op] is operator.mul else max(degrees)
            self._degrees[value] = degree
        return self._degrees[value]

    def _arithmetic(self) -> list[Node]:
        """The nodes in the loop that compute the indices, each after its operands."""
        inside = (value for value in self._degrees if value in self._inner)
        return [value.node for value in inside if value.node and value.node.op in ARITHMETIC]

    @staticmethod
    def _operand(emitter: "Emitter", value: Value, computed: dict[Value, ir.Value]) -> ir.Value:
        return computed[value] if value in computed else emitter.held(value)
