"""Takes held values apart, for phi nodes and for memory, and puts them together again.

The *parts* of a value are the IR values that its type does not imply. A *record* holds them in
memory, where the support library boxes and unboxes them. The items of a list are records too.
"""

import functools
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native.support import abi
from autograph_runtime.backends.native.symbols import I1, I8, I64, POINTER
from autograph_runtime.backends.native.values import (
    TRUE,
    Array,
    Complex,
    Held,
    Index,
    List,
    Object,
    advance,
    contiguous_strides,
    i64,
    is_native,
    multiply,
    register_type,
)
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import INT, ListType, TensorType, Type, array_type

_INTEGER_FIELDS = ("count", "length", "capacity")


def is_inline(type_: Type) -> bool:
    """Whether values of this type are plain numbers in registers. All others have an owner."""
    return isinstance(type_, TensorType) and not type_.is_array and is_native(type_.dtype)


def bytes_type(count: int | None) -> TensorType:
    return array_type(np.uint8, [count])


def word_count(type_: Type) -> int:
    if not isinstance(type_, TensorType):
        return 1
    if type_.is_array:
        return abi.ARRAY_RECORD.index("sizes") + 2 * type_.ndim
    return 2 if is_inline(type_) and type_.dtype.itemsize > abi.WORD else 1


@functools.lru_cache(1024)
def part_places(type_: Type) -> tuple[tuple[int, ir.Type], ...]:
    """Each part's offset in a record, and its type in a register."""
    if not isinstance(type_, TensorType) or not (type_.is_array or is_inline(type_)):
        return ((0, POINTER),)
    if not type_.is_array:
        offsets = (0, type_.dtype.itemsize // 2) if type_.dtype.kind == "c" else (0,)
        return tuple((offset, register_type(type_.dtype)) for offset in offsets)
    places = [(abi.OFFSETS["owner"], POINTER), (abi.OFFSETS["items"], POINTER)]
    if not type_.writeable:
        places.append((abi.OFFSETS["writeable"], I1))
    words = [axis for axis, size in enumerate(type_.shape) if size is None]
    if not type_.contiguous:
        words += range(type_.ndim, 2 * type_.ndim)
    return (*places, *((abi.OFFSETS["sizes"] + abi.WORD * word, I64) for word in words))


def parts_of(held: Held, type_: Type) -> list[ir.Value]:
    """`type_` may be vaguer than the type that `held` was made with."""
    if isinstance(held, Object | List):
        return [held.owner]
    if not isinstance(held, Array):
        return list(held) if isinstance(held, Complex) else [held]
    assert isinstance(type_, TensorType)
    sizes = [size for size, known in zip(held.shape, type_.shape, strict=True) if known is None]
    flags = [] if type_.writeable else [held.writeable]
    return [held.owner, held.data, *flags, *sizes, *(() if type_.contiguous else held.strides)]


def assemble(builder: ir.IRBuilder, parts: Sequence[ir.Value], type_: Type) -> Held:
    if isinstance(type_, ListType):
        return List(*parts)
    if is_inline(type_):
        return Complex(*parts) if len(parts) == 2 else parts[0]
    if not (isinstance(type_, TensorType) and type_.is_array):
        return Object(*parts)
    remaining = iter(parts)
    owner, data = next(remaining), next(remaining)
    writeable = TRUE if type_.writeable else next(remaining)
    shape = tuple(next(remaining) if size is None else i64(size) for size in type_.shape)
    strides = tuple(remaining)
    if type_.contiguous:
        strides = contiguous_strides(builder, shape, type_.order or (), type_.dtype.itemsize)
    return Array(type_.dtype, data, shape, strides, owner, writeable)


def store(builder: ir.IRBuilder, held: Held, record: ir.Value, type_: Type, start: int = 0) -> None:
    """Write the record that begins `start` bytes after `record`."""
    for part, (offset, part_type) in zip(parts_of(held, type_), part_places(type_), strict=True):
        stored = builder.zext(part, I8) if part_type == I1 else part
        builder.store(stored, advance(builder, record, start + offset))


def load(builder: ir.IRBuilder, record: ir.Value, type_: Type, start: int = 0) -> Held:
    parts = []
    for offset, part_type in part_places(type_):
        address = advance(builder, record, start + offset)
        if part_type == I1:
            parts.append(builder.icmp_unsigned("!=", builder.load(address, typ=I8), I8(0)))
        else:
            parts.append(builder.load(address, typ=part_type))
    return assemble(builder, parts, type_)


def load_field(builder: ir.IRBuilder, structure: ir.Value, name: str) -> ir.Value:
    address = advance(builder, structure, abi.OFFSETS[name])
    return builder.load(address, typ=I64 if name in _INTEGER_FIELDS else POINTER)


def store_field(builder: ir.IRBuilder, value: ir.Value, structure: ir.Value, name: str) -> None:
    builder.store(value, advance(builder, structure, abi.OFFSETS[name]))


def list_record(builder: ir.IRBuilder, items: List, element: Type, index: Index) -> ir.Value:
    offset = multiply(builder, index, abi.WORD * word_count(element))
    return advance(builder, load_field(builder, items.owner, "data"), offset)


class Merge:
    """The phi nodes, at the start of `block`, for values of `types` that arrive by several edges.

    Edges may be added before or after `values` is called, as a loop's back edge is.
    """

    def __init__(self, block: ir.Block, types: Sequence[Type]) -> None:
        self.block = block
        self._types = types
        builder = ir.IRBuilder(block)
        self._phis = [[builder.phi(part) for _, part in part_places(type_)] for type_ in types]

    @classmethod
    def after(
        cls, builder: ir.IRBuilder, name: str, values: Sequence[Value], counters: int = 0
    ) -> "Merge":
        """A new block that merges some i64 counters, and then these values."""
        types = [INT] * counters + [value.type for value in values]
        return cls(builder.append_basic_block(name), types)

    def add_edge(self, source: ir.Block, values: Sequence[Held]) -> None:
        for phis, held, type_ in zip(self._phis, values, self._types, strict=True):
            for phi, part in zip(phis, parts_of(held, type_), strict=True):
                phi.add_incoming(part, source)

    def jump(self, builder: ir.IRBuilder, values: Sequence[Held]) -> None:
        self.add_edge(builder.block, values)
        builder.branch(self.block)

    def values(self, builder: ir.IRBuilder) -> list[Held]:
        """Move the builder into the block, and give the merged values."""
        builder.position_at_end(self.block)
        pairs = zip(self._phis, self._types, strict=True)
        return [assemble(builder, phis, type_) for phis, type_ in pairs]
