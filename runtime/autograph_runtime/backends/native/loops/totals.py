"""Outputs in which reductions add up, because the loops come back to each item many times."""

from typing import NamedTuple

from llvmlite import ir

from autograph_runtime.backends.native.loops import hints
from autograph_runtime.backends.native.loops.combiners import Combiner
from autograph_runtime.backends.native.values import Index, advance, load_item, product, store_item


class Totals(NamedTuple):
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
        with hints.counted(builder, 0, chunk_count) as chunk:
            partial = self.partial(builder, chunk)
            with hints.counted(builder, 0, self.size, independent=True) as index:
                addresses = [self._item(builder, data, index) for data in (self.data, partial)]
                items = [load_item(builder, address, dtype) for address in addresses]
                store_item(builder, self.combiner.combine(builder, *items), addresses[0], dtype)

    def _item(self, builder: ir.IRBuilder, data: ir.Value, *factors: Index) -> ir.Value:
        return advance(builder, data, product(builder, [*factors, self.combiner.dtype.itemsize]))
