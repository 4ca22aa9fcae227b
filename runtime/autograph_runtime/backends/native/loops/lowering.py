"""The lowerings of the ops that fusion makes."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import arithmetic, support, terms
from autograph_runtime.backends.native.loops.detours import take_snapshot
from autograph_runtime.backends.native.loops.launch import Launch
from autograph_runtime.backends.native.loops.space import Space, Stream
from autograph_runtime.backends.native.loops.vector_copies import reads_come_first
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.values import NULL, Array, i64
from autograph_runtime.graph.nodes import Node
from autograph_runtime.ops.fused import broadcast_size, check_shapes, fused, split_shapes
from autograph_runtime.passes.fuse.iteration import Reference, can_iterate


@lowers(fused)
def emit_fused(context: Context, node: Node) -> None:
    for member in filter(can_iterate, node.blocks[0].nodes):
        if not support.supports(member):
            raise Decline(f"NumPy's own kernel computes {member.op.name}")
    context.fall_back_unless(arithmetic.all_of(context.builder, reads_come_first(context, node)))
    space = Space(context, node)
    program = terms.translate(space)
    if program.stores:
        _count_work(space)
        Launch(space, program, _overlapping(space, node.attrs["overlaps"])).emit()
    for place, output in space.results.items():
        if not output.tensor.is_array:
            context.bind(output, space.arrays[place].load(context.builder))


def _count_work(space: Space) -> None:
    """A nest can take far longer than the sizes of its arrays suggest, as over all pairs."""
    if all(stream.strides.keys() < space.extents.keys() for stream in space.streams.values()):
        shape = tuple(space.extents.values())
        space.context.emitter.pacing.before_work([Array(np.dtype(bool), NULL, shape, shape)])


def _overlapping(space: Space, pairs: Sequence[tuple[int, int]]) -> dict[Reference, list[Stream]]:
    """For each target, the arrays that it may overlap. Far smaller ones are copied instead."""
    params = space.block.params
    found: defaultdict[Reference, list[Stream]] = defaultdict(list)
    # Straight-line code reads everything before it writes anything.
    for target in space.targets if space.rolled else []:
        bases = {params[other] for written, other in pairs if params[written] is target.base}
        for place in [place for place in space.streams if place.base in bases and place != target]:
            if space.rolled_among(place.loops) < space.rolled_among(target.loops):
                take_snapshot(space, place)
            else:
                found[target].append(space.streams[place])
    return found


@lowers(broadcast_size)
def _broadcast_size(context: Context, node: Node) -> None:
    context.bind(node.output, _joint_size(context.builder, *map(context.scalar, node.inputs)))


@lowers(check_shapes)
def _check_shapes(context: Context, node: Node) -> None:
    builder = context.builder
    shapes = split_shapes(node, map(context.scalar, node.inputs))
    tests = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=i64(1)):
        joint = functools.reduce(functools.partial(_joint_size, builder), sizes)
        for size in sizes:
            fits = arithmetic.holds(builder, size, "==", joint)
            if not node.attrs["mask"]:
                fits = builder.or_(fits, arithmetic.holds(builder, size, "==", 1))
            tests.append(fits)
    context.fall_back_unless(arithmetic.all_of(builder, tests))


def _joint_size(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return arithmetic.choose(builder, arithmetic.holds(builder, first, "==", 1), second, first)
