"""Checks the indices of a simple loop before it starts.

    for i in range(start, stop):            if all indices are in bounds at both ends:
        out[i] = a[i - 1] + a[i + k]            the loop without checks, which LLVM can vectorise
                                            else:
                                                the loop as it was

An index that is affine in the loop's own lies between its values on the first and the last trip.
The early check only chooses a version, so errors and negative indices keep their meaning. Other
indices stay checked in both.

Stencils leave their arrays at the ends, and say so by `(i + 1) % n`, by `if i > 0` or by a negative
index. Such a loop has a *margin* of trips at each end that run apart, so that the rest can pass.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.counters import change_of
from autograph_runtime.backends.native.ranges import ANY, ARITHMETIC, Range, Ranges, with_overflow
from autograph_runtime.backends.native.values import TRUE, Array
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

MAX_NODES = 120
"""A longer body gains too little to be compiled twice."""
MAX_MARGIN = 4


class Access(NamedTuple):
    place: Value
    array: Value
    axis: int


class HoistedChecks:
    """The checks of one loop body. It is false unless moving them is worth a second version."""

    def __init__(self, body: Block, ranges: Ranges) -> None:
        self._ranges = ranges
        self._counter = body.params[0]
        nodes = list(body.walk())
        self._inner = {*body.params, *(output for node in nodes for output in node.outputs)}
        self._degrees: dict[Value, int] = {self._counter: 1}
        self._accesses: dict[Access, None] = {}
        self.margin = 0
        self._collect(body, {self._counter}, is_guarded=False)
        varies = any(self._degree(access.place) for access in self._accesses)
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
                if node.op not in ARITHMETIC:
                    computed[node.output] = operands[0]
                    passed = builder.and_(passed, builder.icmp_unsigned("<", *operands))
                    continue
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

    def _collect(self, block: Block, counting: set[Value], is_guarded: bool) -> None:
        """`counting` is what comes from the loop's index. A test of that guards its branches."""
        for node in block.nodes:
            for access in self._unproven(node):
                self._consider(access, is_guarded)
            for nested in node.blocks:
                guards = node.op is ops.cond and node.inputs[0] in counting
                self._collect(nested, counting, is_guarded or guards)
            results = [result for nested in node.blocks for result in nested.results]
            if node.op is not ops.load and not counting.isdisjoint([*node.inputs, *results]):
                counting.update(node.outputs)

    def _consider(self, access: Access, is_guarded: bool) -> None:
        index = access.place
        if access.array in self._inner or self._degree(index) > 1:
            return
        wraps = self._ranges.wraps_only_at_ends(index)
        unwrapped = index.node.inputs[0] if index.node and wraps else index
        shift = change_of(self._counter, unwrapped)
        distance = None if shift is None else abs(shift.low)
        if distance is not None and distance <= MAX_MARGIN:
            if is_guarded or wraps or -MAX_MARGIN <= self._ranges.of(index).low < 0:
                self.margin = max(self.margin, distance)
        elif is_guarded and self._degree(index):
            # The guard may keep it in bounds on any number of trips.
            return
        self._accesses[access] = None

    def _unproven(self, node: Node) -> Iterator[Access]:
        if node.op is ops.load or node.op is ops.store:
            array = node.inputs[0]
            indices = node.inputs[len(node.inputs) - array.tensor.ndim :]
            for axis, (index, size) in enumerate(zip(indices, array.tensor.shape, strict=True)):
                bounds = self._ranges.of(index)
                is_proven = size is not None and bounds.within(Range(0, size - 1))
                wraps = index in self._inner and self._ranges.wraps_only_at_ends(index)
                # A negative index would always fail the early check. LLVM hoists the usual one.
                if (wraps or not is_proven) and bounds.high >= 0:
                    yield Access(index, array, axis)

    def _degree(self, value: Value) -> int:
        """The degree of a polynomial in the loop's index, or 2 for anything else."""
        if value not in self._degrees:
            node, degree = value.node, 2
            if value.is_constant or value not in self._inner:
                degree = 0 if value.type == INT and self._ranges.of(value).within(ANY) else 2
            elif node is not None and node.op in ARITHMETIC:
                degrees = [self._degree(operand) for operand in node.inputs]
                degree = sum(degrees) if ARITHMETIC[node.op] is operator.mul else max(degrees)
            elif node is not None and self._ranges.wraps_only_at_ends(value):
                degree = max(map(self._degree, node.inputs))
            self._degrees[value] = degree
        return self._degrees[value]

    def _arithmetic(self) -> list[Node]:
        """The nodes in the loop that compute the indices, each after its operands."""
        inside = (v for v, degree in self._degrees.items() if v in self._inner and degree <= 1)
        return [value.node for value in inside if value.node and not value.is_constant]

    @staticmethod
    def _operand(emitter: "Emitter", value: Value, computed: dict[Value, ir.Value]) -> ir.Value:
        return computed[value] if value in computed else emitter.held(value)
