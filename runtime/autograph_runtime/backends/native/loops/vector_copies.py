"""Leaves to NumPy the copies whose result depends on the order in which it makes them.

NumPy reads the source of an assignment first if it overlaps the target, except between vectors that
run the same way with different strides. So `grid[:, 3] = grid[2]` reads an item after writing it.
"""

from collections.abc import Iterator

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops import arithmetic, overlap
from autograph_runtime.backends.native.loops.arithmetic import choose, holds, subtract
from autograph_runtime.backends.native.loops.space import Stream, stream_of
from autograph_runtime.backends.native.values import known, multiply
from autograph_runtime.graph.nodes import Node
from autograph_runtime.passes.fuse.iteration import operand_references


def reads_come_first(context: Context, fused: Node) -> Iterator[ir.Value]:
    """A test for each copy between vectors that may overlap."""
    (block,) = fused.blocks
    inputs = dict(zip(block.params, fused.inputs, strict=True))
    pairs = {(block.params[one], block.params[other]) for one, other in fused.attrs["overlaps"]}
    for member, loops in zip(block.nodes, fused.attrs["loops"], strict=True):
        if member.op is not ops.assign or len(loops) != 1 or not member.inputs[1].tensor.ndim:
            continue
        (loop,), (target, source) = loops, operand_references(member, loops)
        moves = loop is not None and loop in target.loops and loop in source.loops
        if moves and not source.shifts and (target.base, source.base) in pairs:
            into, out_of = (context.array(inputs[place.base]) for place in (target, source))
            streams = stream_of(target, into), stream_of(source, out_of)
            yield _is_orderly(context.builder, loop, into.shape[target.loops.index(loop)], *streams)


def _is_orderly(
    builder: ir.IRBuilder, loop: int, count: ir.Value, written: Stream, read: Stream
) -> ir.Value:
    one, other = written.strides[loop], read.strides[loop]
    alike = holds(builder, one, "==", other)
    if known(alike):
        return alike
    opposed = builder.xor(holds(builder, one, "<", 0), holds(builder, other, "<", 0))
    apart = overlap.is_harmless(builder, {loop: count}, written, read)
    crosses = _cross_in_step(
        builder, count, overlap.distance_of(builder, written, read), one, other
    )
    return builder.or_(builder.or_(alike, opposed), builder.or_(apart, crosses))


def _cross_in_step(
    builder: ir.IRBuilder, count: ir.Value, distance: ir.Value, one: ir.Value, other: ir.Value
) -> ir.Value:
    """Whether they share just one item, at the same index, as in `a[i:, i] = a[i, i:]`."""
    short, long = arithmetic.smaller(builder, one, other), arithmetic.larger(builder, one, other)
    gain = arithmetic.larger(builder, subtract(builder, long, short), 1)
    lead = choose(builder, holds(builder, other, "<", one), distance, builder.neg(distance))
    index = builder.sdiv(lead, gain)
    tests = [
        holds(builder, 0, "<", short),
        holds(builder, multiply(builder, count, short), "<=", long),
        holds(builder, multiply(builder, index, gain), "==", lead),
        builder.icmp_unsigned("<", index, count),
    ]
    return arithmetic.all_of(builder, tests)
