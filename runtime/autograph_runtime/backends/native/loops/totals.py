"""Where reductions add up: in registers, or else in their outputs."""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.loops import hints
from autograph_runtime.backends.native.loops.combiners import Combiner
from autograph_runtime.backends.native.symbols import stack_slot
from autograph_runtime.backends.native.values import (
    Complex,
    Index,
    Scalar,
    advance,
    known,
    load_item,
    product,
    register_type,
    store_item,
)

_FEW_ITEMS = 16


class Total:
    """A running reduction, in stack slots that LLVM turns into registers."""

    def __init__(self, builder: ir.IRBuilder, combiner: Combiner, in_blocks: bool = False) -> None:
        self._builder, self._dtype, self._wide = builder, combiner.dtype, combiner.widened
        self._type = register_type(self._wide.dtype)
        self._slots = [stack_slot(builder, self._type) for _ in _parts(combiner.identity())]
        self._set(self._wide.identity())
        self._lost: list[ir.Value] = []
        """For each slot, what rounding has taken from `add_block`."""
        if in_blocks and combiner.needs_blocks:
            self._lost = [stack_slot(builder, self._type) for _ in self._slots]
        for slot in self._lost:
            builder.store(self._type(0), slot)

    def finish(self) -> Scalar:
        builder = self._builder
        for slot, lost in zip(self._slots, self._lost, strict=False):
            rounded, error = (builder.load(each, typ=self._type) for each in (slot, lost))
            # An infinite total makes the error NaN.
            is_known = builder.fcmp_ordered("ord", error, error)
            builder.store(builder.select(is_known, builder.fadd(rounded, error), rounded), slot)
        return scalars.cast(builder, self._get(), self._wide.dtype, self._dtype)

    def add(self, item: Scalar) -> None:
        item = scalars.cast(self._builder, item, self._dtype, self._wide.dtype)
        self._set(self._wide.accumulate(self._builder, self._get(), item))

    def add_block(self, item: Scalar) -> None:
        """Add a partial result. A total `in_blocks` keeps the error, by Knuth's two-sum."""
        builder = self._builder
        item = scalars.cast(builder, item, self._dtype, self._wide.dtype)
        before = self._get()
        self._set(after := self._wide.combine(builder, before, item))
        for lost, a, b, total in zip(self._lost, *map(_parts, (before, item, after)), strict=False):
            of_b = builder.fsub(total, a)
            error = builder.fadd(builder.fsub(a, builder.fsub(total, of_b)), builder.fsub(b, of_b))
            builder.store(builder.fadd(builder.load(lost, typ=self._type), error), lost)

    def _get(self) -> Scalar:
        parts = [self._builder.load(slot, typ=self._type) for slot in self._slots]
        return Complex(*parts) if len(parts) == 2 else parts[0]

    def _set(self, item: Scalar) -> None:
        for slot, part in zip(self._slots, _parts(item), strict=True):
            self._builder.store(part, slot)


def _parts(item: Scalar) -> Sequence[ir.Value]:
    return item if isinstance(item, Complex) else [item]


class Totals(NamedTuple):
    """An output to each of whose items the loops come back many times."""

    combiner: Combiner
    size: ir.Value
    data: ir.Value
    """The output's items, which are contiguous."""
    partials: ir.Value | None
    """If several chunks add to the same items, a copy of the output for each chunk."""

    def reset(self, builder: ir.IRBuilder, data: ir.Value) -> None:
        combiner = self.combiner
        with hints.counted(builder, 0, self.size) as index:
            address = self._item(builder, data, index)
            store_item(builder, combiner.identity(), address, combiner.dtype)

    def partial(self, builder: ir.IRBuilder, chunk: Index) -> ir.Value:
        return self._item(builder, self.partials, chunk, self.size)

    def gather(self, builder: ir.IRBuilder, chunk_count: ir.Value) -> None:
        """Add the chunks' copies to the output, in order."""
        dtype = self.combiner.dtype
        if 0 < (known(self.size) or 0) <= _FEW_ITEMS:
            # These may have hundreds of chunks, too many to add up in float32.
            with hints.counted(builder, 0, self.size) as index:
                total = Total(builder, self.combiner, in_blocks=True)
                with hints.counted(builder, 0, chunk_count, hints.SCALAR) as chunk:
                    address = self._item(builder, self.partial(builder, chunk), index)
                    total.add_block(load_item(builder, address, dtype))
                store_item(builder, total.finish(), self._item(builder, self.data, index), dtype)
            return
        with hints.counted(builder, 0, chunk_count) as chunk:
            partial = self.partial(builder, chunk)
            with hints.counted(builder, 0, self.size, independent=True) as index:
                addresses = [self._item(builder, data, index) for data in (self.data, partial)]
                items = [hints.load_to_replace(builder, address, dtype) for address in addresses]
                combined = self.combiner.combine(builder, *items)
                store_item(builder, combined, addresses[0], dtype)

    def _item(self, builder: ir.IRBuilder, data: ir.Value, *factors: Index) -> ir.Value:
        return advance(builder, data, product(builder, [*factors, self.combiner.dtype.itemsize]))
