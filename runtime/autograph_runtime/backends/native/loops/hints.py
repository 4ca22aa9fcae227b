"""Counted loops, and what LLVM is told about the innermost one so that it vectorises well."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.loops import arithmetic
from autograph_runtime.backends.native.loops.schedule import Sweep
from autograph_runtime.backends.native.loops.support import COSTLY
from autograph_runtime.backends.native.symbols import I1, I32, I64
from autograph_runtime.backends.native.values import Index, Scalar, i64, known, load_item

Hints = Sequence[Sequence[Any]]

ROLLED: Hints = [["llvm.loop.unroll.disable"]]
_ONE_LANE = ["llvm.loop.vectorize.width", I32(1)]
SCALAR: Hints = [*ROLLED, _ONE_LANE]
_HUGE_COST = 300
_LONGEST_SHUFFLE = 8
"""Up to this stride, LLVM loads whole vectors and picks the items out of them."""
_WRITTEN_OUT = 8
"""A cheap loop with at most this many steps is left for LLVM to write out."""


def for_outer(gap: int | None) -> Hints:
    """Once the loops inside it are written out, LLVM may vectorise an outer loop."""
    return ROLLED if gap is not None and gap <= _LONGEST_SHUFFLE else SCALAR


def for_innermost(sweep: Sweep, cost: int, length: int | None, gap: int | None) -> Hints:
    """`gap` is the longest stride of any array, in items, if they are all known."""
    costly = any(term.cost >= COSTLY for term in sweep.terms)
    # Totals that would go through memory at each step then stay in registers.
    sums_columns = any(max(r.loops, default=-1) > max(r.reduced) for r in sweep.reductions)
    limit = 2 * _WRITTEN_OUT if sums_columns else _WRITTEN_OUT
    if length is not None and length <= limit and not costly:
        return []
    if (gap is None or gap > _LONGEST_SHUFFLE) and cost < COSTLY and not costly:
        # Gathering takes longer than the little arithmetic that it would speed up.
        return [_ONE_LANE, ["llvm.loop.unroll.count", I32(4)]]
    hints = list(ROLLED)
    sizes = [term.dtype.itemsize for term in [*sweep.terms, *sweep.restored] if term.loops]
    widest = max(sizes, default=8)
    lanes = host.vector_bytes() // widest
    if any(r.combiner.widened != r.combiner for r in sweep.reductions) and gap == 1:
        # Otherwise the double-precision total would halve the lanes of all that leads up to it.
        hints.append(["llvm.loop.vectorize.width", I32(lanes)])
    interleave = 1 if cost >= _HUGE_COST else 4 if sweep.reductions and cost < COSTLY else 2
    if length is not None:
        interleave = max(1, min(interleave, length // (4 * lanes)))
    hints.append(["llvm.loop.interleave.count", I32(interleave)])
    if costly and gap == 1 and widest >= 4 and "avx512f" in host.features():
        # Masking the last vector beats a scalar tail, and needs no second copy of the body.
        hints.append(["llvm.loop.vectorize.predicate.enable", I1(1)])
    return hints


def load_to_replace(builder: ir.IRBuilder, address: ir.Value, dtype: np.dtype[Any]) -> Scalar:
    """An item that may be chosen and stored back. `freeze` hides where it came from.

    LLVM would store just the lanes that change, which is slow on AMD's CPUs before AVX-512.
    """
    item = load_item(builder, address, dtype)
    if isinstance(item, ir.Value) and dtype.itemsize >= 4 and "avx512f" not in host.features():
        item = ir.Instruction(builder.block, item.type, "freeze", [item])
        builder._insert(item)
    return item


@contextmanager
def counted(
    builder: ir.IRBuilder,
    start: Index,
    stop: Index,
    hints: Hints = ROLLED,
    step: int = 1,
    independent: bool = False,
) -> Iterator[ir.Value]:
    """`for index in range(start, stop, step)`.

    `independent` promises that no step reads or writes memory that another step writes, apart from
    stack slots that become registers. The body must then be a single basic block.
    """
    before = builder.block
    body, done = builder.append_basic_block("loop"), builder.append_basic_block("done")
    entered = arithmetic.holds(builder, start, "<", stop)
    if known(entered):
        builder.branch(body)
    else:
        builder.cbranch(entered, body, done)
    builder.position_at_end(body)
    index = builder.phi(I64)
    yield index
    following = builder.add(index, i64(step), flags=["nuw", "nsw"])
    index.add_incoming(i64(start), before)
    index.add_incoming(following, builder.block)
    back_edge = builder.cbranch(builder.icmp_signed("<", following, i64(stop)), body, done)

    module = builder.module
    nodes = [module.add_metadata(list(hint)) for hint in hints]
    if independent:
        group = _Distinct(module, [], name=str(len(module.metadata)))
        for instruction in body.instructions:
            if isinstance(instruction, ir.LoadInstr | ir.StoreInstr | ir.CallInstr):
                instruction.set_metadata("llvm.access.group", group)
        nodes.append(module.add_metadata(["llvm.loop.parallel_accesses", group]))
    identity = _Distinct(module, [], name=str(len(module.metadata)))
    identity.operands = (identity, *nodes)
    back_edge.set_metadata("llvm.loop", identity)
    builder.position_at_end(done)


class _Distinct(ir.MDValue):  # type: ignore[misc]
    """Metadata that is not merged with its equals. llvmlite has no way to ask for that."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def descr(self, parts: list[str]) -> None:
        parts.append("distinct ")
        super().descr(parts)
