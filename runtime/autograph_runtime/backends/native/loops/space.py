"""The loops of a fused node at run time: their lengths, and how each array moves along them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import arithmetic, guesses, support
from autograph_runtime.backends.native.symbols import I8
from autograph_runtime.backends.native.values import (
    Array,
    Index,
    add,
    i64,
    known,
    multiply,
    product,
)
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import TensorType, array_type
from autograph_runtime.passes.fuse.iteration import (
    ARG_REDUCTIONS,
    Loops,
    Reference,
    can_iterate,
    iterated,
    loop_set,
    operand_references,
    output_loops,
    reduced_loops,
    reference,
)

Position: TypeAlias = Mapping[int, int]
"""An index for each of some unrolled loops."""


class Stream(NamedTuple):
    """An array as the loops see it."""

    dtype: np.dtype[Any]
    data: ir.Value
    strides: dict[int, ir.Value]
    """In bytes, for each loop that moves through it."""
    rotations: tuple[tuple[int, int, int], ...] = ()
    """Each a loop, the step at which the array's first item comes, and the loop's length."""

    def address(
        self, builder: ir.IRBuilder, indices: Mapping[int, Index], starts: Mapping[int, Index]
    ) -> ir.Value:
        """`starts` has, for some loops, an earlier step since which no rotation has wrapped."""
        moved = dict(indices)
        for loop, shift, length in self.rotations:
            wraps = arithmetic.holds(builder, starts.get(loop, indices[loop]), "<", shift)
            offset = arithmetic.choose(builder, wraps, length - shift, -shift)
            moved[loop] = add(builder, indices[loop], offset)
        pointer = self.data
        for loop in sorted(self.strides):
            offset = multiply(builder, moved[loop], self.strides[loop])
            if known(offset) != 0:
                pointer = builder.gep(pointer, [offset], inbounds=True, source_etype=I8)
        return pointer


def packed_strides(
    builder: ir.IRBuilder, extents: Mapping[int, ir.Value], loops: Iterable[int], itemsize: int
) -> tuple[dict[int, ir.Value], ir.Value]:
    """The strides of one block with an item for each step of `loops`, and its length in bytes."""
    strides, length = {}, i64(itemsize)
    for loop in sorted(loops, reverse=True):
        strides[loop] = length
        length = multiply(builder, length, extents[loop])
    return strides, length


class Space:
    """Making one emits the checks for the usual case, and then allocates the outputs."""

    def __init__(self, context: Context, node: Node) -> None:
        (self.block,) = node.blocks
        self.context, self.builder = context, context.builder
        pairs = zip(self.block.nodes, node.attrs["loops"], strict=True)
        self.members: dict[Node, Loops] = {n: loops for n, loops in pairs if can_iterate(n)}
        self.inputs = dict(zip(self.block.params, node.inputs, strict=True))
        self.extents: dict[int, ir.Value] = {}
        self.unrolled = set(node.attrs["unrolled"])
        self.arrays: dict[Reference, Array] = {}
        self.results: dict[Reference, Value] = {}
        """The outputs that the loops have to fill."""
        self.targets: list[Reference] = []
        """The inputs that are assigned to."""

        context.fall_back_unless(arithmetic.all_of(self.builder, self._usual_case()))
        for target in self.targets:
            guesses.assume_distinct_items(context, self.inputs[target.base])
        for result, output in zip(self.block.results, node.outputs, strict=True):
            self._allocate(result, output)
        self.streams = {place: stream_of(place, array) for place, array in self.arrays.items()}
        self._collapse()

    @property
    def rolled(self) -> list[int]:
        """The loops that are emitted as loops, from the outermost in."""
        return sorted(self.extents.keys() - self.unrolled)

    def rolled_among(self, loops: Iterable[int | None]) -> frozenset[int]:
        return frozenset(self.rolled).intersection(loops)

    def positions(self, loops: Iterable[int | None]) -> Iterator[Position]:
        """Every step of those of `loops` that are unrolled."""
        unrolled = sorted(self.unrolled.intersection(loops))
        ranges = [range(known(self.extents[loop]) or 0) for loop in unrolled]
        return (dict(zip(unrolled, at, strict=True)) for at in itertools.product(*ranges))

    def outer(self, value: Value) -> Value:
        """A parameter or constant of the block, as the context knows it."""
        return self.inputs.get(value, value)

    def _usual_case(self) -> Iterator[ir.Value]:
        builder = self.builder
        for member, loops in self.members.items():
            pairs = zip(loops, iterated(member).shape, strict=True)
            for loop, size in pairs:
                if loop is not None and size is not None:
                    self.extents.setdefault(loop, i64(size))
        compared: set[tuple[int | None, ir.Value]] = set()
        for member, loops in self.members.items():
            yield from self._preconditions(member, loops)
            for loop, size in self._sizes(member, loops):
                # An axis with no loop may have an unknown size: a source's, where its target has 1.
                extent = 1 if loop is None else self.extents.setdefault(loop, size)
                if (loop, size) not in compared:
                    compared.add((loop, size))
                    yield arithmetic.holds(builder, extent, "==", size)
            if member.op in ARG_REDUCTIONS or member.op is ops.reduce:
                yield from self._has_items(member, loops)
        if support.is_lone_search(list(self.members)):
            yield self._is_short(*next(iter(self.members.items())))

    def _is_short(self, search: Node, loops: Loops) -> ir.Value:
        builder = self.builder
        count = product(builder, list(self.extents.values()))
        row = product(
            builder, [self.extents[loop] for loop in sorted(reduced_loops(search, loops))]
        )
        has_few_items = arithmetic.holds(builder, count, "<", support.LONG_SEARCH)
        return arithmetic.choose(
            builder,
            has_few_items,
            has_few_items,
            arithmetic.holds(builder, row, "<", support.LONG_ROW),
        )

    def _has_items(self, reduction: Node, loops: Loops) -> Iterator[ir.Value]:
        if reduction.op in ARG_REDUCTIONS or reduction.attrs["ufunc"].identity is None:
            for loop in sorted(reduced_loops(reduction, loops)):
                yield arithmetic.holds(self.builder, 0, "<", self.extents[loop])

    def _sizes(self, member: Node, loops: Loops) -> Iterator[tuple[int | None, ir.Value]]:
        """Every size that the node takes from outside the block, with its loop."""
        if member.op is ops.full:
            yield from zip(loops, map(self._number, member.inputs[1:]), strict=True)
        elif member.op is ops.arange:
            yield loops[0], self._range_length(member)
        for place in operand_references(member, loops):
            if place.base in self.inputs and place.base.tensor.is_array:
                array = self.arrays[place] = self.context.array(self.inputs[place.base])
                yield from zip(place.loops, array.shape, strict=True)

    def _number(self, value: Value) -> ir.Value:
        return self.context.scalar(self.outer(value))

    def _range_length(self, member: Node) -> ir.Value:
        if member.output.tensor.size is not None:
            return i64(member.output.tensor.size)
        builder = self.builder
        start, stop, step = map(self._number, member.inputs)
        ascends = arithmetic.holds(builder, 0, "<", step)
        low, high = (
            arithmetic.choose(builder, ascends, *p) for p in ((start, stop), (stop, start))
        )
        stride = arithmetic.choose(builder, ascends, step, arithmetic.subtract(builder, 0, step))
        distance = arithmetic.larger(builder, arithmetic.subtract(builder, high, low), 0)
        return arithmetic.divide_up(builder, distance, arithmetic.larger(builder, stride, 1))

    def _preconditions(self, member: Node, loops: Loops) -> Iterator[ir.Value]:
        builder = self.builder
        if member.op is ops.full:
            for size in member.inputs[1:]:
                yield arithmetic.holds(builder, 0, "<=", self._number(size))
        elif member.op is ops.arange:
            yield from self._range_is_plain(member)
        elif member.op is ops.assign:
            target = reference(member.inputs[0], loops)
            if target.base in self.inputs and target not in self.targets:
                self.targets.append(target)
                yield self.context.array(self.inputs[target.base]).writeable
        elif any(not value.tensor.is_array for value in member.inputs) and member.effects.may_raise:
            operands = [
                None if value.tensor.is_array or value.is_constant else self._number(value)
                for value in member.inputs
            ]
            if (fails := scalars.precondition_fails(builder, member, operands)) is not None:
                yield builder.not_(fails)

    def _range_is_plain(self, member: Node) -> Iterator[ir.Value]:
        """NumPy works out the length in floats, which agrees with integers for small bounds."""
        builder, limit = self.builder, 2**48
        bounds = [self._number(value) for value in member.inputs]
        for bound in bounds:
            yield arithmetic.holds(builder, -limit, "<", bound)
            yield arithmetic.holds(builder, bound, "<", limit)
        if not member.inputs[2].constant:
            yield builder.icmp_signed("!=", bounds[2], i64(0))

    def _allocate(self, result: Value, output: Value) -> None:
        assert result.node is not None
        place = Reference(result, output_loops(result.node, self.members[result.node]))
        shape = [i64(1) if loop is None else self.extents[loop] for loop in place.loops]
        if len(self.members) == 1 and _makes_zeros(result.node):
            # The system hands out zeroed pages, which cost nothing until they are touched.
            self.context.allocate(output, shape, zeroed=True)
            return
        self.results[place] = output
        if output.tensor.is_array:
            self.arrays[place] = guesses.allocate(self.context, output, shape)
        else:
            self.arrays[place] = self.context.temporary(array_type(output.tensor.dtype, ()))

    def _collapse(self) -> None:
        """Run as one each pair of neighbouring loops that everything treats as one."""
        sets = {loop_set(loops) for loops in self.members.values()}
        sets |= {reduced_loops(member, loops) for member, loops in self.members.items()}
        sets |= {loop_set(place.loops) for place in self.arrays}
        sets |= {frozenset([loop]) for place in self.arrays for loop, _ in place.shifts}
        pairs = [
            (outer, inner)
            for outer, inner in itertools.pairwise(sorted(self.extents))
            if all((outer in loops) == (inner in loops) for loops in sets)
            and all(self._steps_evenly(place, outer, inner) for place in self.arrays)
        ]
        for outer, inner in pairs:
            length = self.extents.pop(outer)
            self.extents[inner] = multiply(self.builder, length, self.extents[inner])
            if outer not in self.unrolled:
                self.unrolled.discard(inner)
            self.unrolled.discard(outer)
            for stream in self.streams.values():
                stream.strides.pop(outer, None)
        # One vector of a long formula takes less time than its lanes do in turn.
        single = len(self.extents) == 1 and all(map(loop_set, self.members.values()))
        if single and any(support.cost(m) >= support.COSTLY for m in self.members if m.inputs):
            self.unrolled.clear()

    def _steps_evenly(self, place: Reference, outer: int, inner: int) -> bool:
        """Whether one step of `outer` moves the array as far as a whole run of `inner`."""
        if outer not in place.loops:
            return True
        first, second = place.loops.index(outer), place.loops.index(inner)
        # An output is laid out by its own type, which in a contraction is not that of the block.
        type_: TensorType = self.results.get(place, place.base).tensor
        if type_.contiguous and type_.order is not None:
            long_axes = [axis for axis in type_.order if type_.shape[axis] != 1]
            return (first, second) in itertools.pairwise(long_axes)
        array = self.arrays[place]
        stride, size = known(array.strides[second]), known(array.shape[second])
        if stride is None or size is None:
            return False
        return known(array.strides[first]) == stride * size


def _makes_zeros(node: Node) -> bool:
    item = node.inputs[0]
    return node.op is ops.full and item.is_constant and not any(np.asarray(item.constant).tobytes())


def stream_of(place: Reference, array: Array) -> Stream:
    pairs = zip(place.loops, array.strides, strict=True)
    strides = {loop: step for loop, step in pairs if loop is not None}
    lengths = dict(zip(place.loops, place.base.tensor.shape, strict=True))
    rotations = tuple((loop, shift, lengths[loop] or 0) for loop, shift in place.shifts)
    return Stream(array.dtype, array.data, strides, rotations)
