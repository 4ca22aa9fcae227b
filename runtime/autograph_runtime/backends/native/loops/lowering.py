"""The lowerings of the ops that fusion makes."""

import functools
import itertools
from collections.abc import Hashable

from llvmlite import ir

from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import arithmetic, overlap, terms
from autograph_runtime.backends.native.loops.launch import Launch
from autograph_runtime.backends.native.loops.space import Space, Stream
from autograph_runtime.backends.native.registry import lowers
from autograph_runtime.backends.native.values import i64
from autograph_runtime.graph.nodes import Node
from autograph_runtime.ops.fused import broadcast_size, check_shapes, fused, split_shapes


@lowers(fused)
def _fused(context: Context, node: Node) -> None:
    space = Space(context, node)
    program = terms.translate(space)
    streams: dict[Hashable, Stream] = dict(space.streams.items())
    detours = list(overlap.detours(space, node.attrs["overlaps"]))
    for detour in detours:
        streams[detour] = detour.stream
        for store in program.stores:
            if store.stream == detour.target:
                store.stream = detour
    if program.stores:
        Launch(space, program).emit(streams)
    for detour in detours:
        detour.finish()
    for place, output in space.results.items():
        if not output.tensor.is_array:
            context.bind(output, space.arrays[place].load(context.builder))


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
