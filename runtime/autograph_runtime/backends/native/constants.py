"""Holds constants and placeholders. Objects are bound by symbol, and their owners are immortal."""

from typing import Any

from llvmlite import ir

from autograph_runtime.backends.native import records
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.sites import SiteTable
from autograph_runtime.backends.native.support import abi
from autograph_runtime.backends.native.symbols import I1, POINTER, declare_data
from autograph_runtime.backends.native.values import (
    Array,
    Held,
    Object,
    i64,
    is_wide_integer,
    literal,
)
from autograph_runtime.graph.types import INT, TensorType, Type


class Constants:
    def __init__(self, builder: ir.IRBuilder, table: SiteTable) -> None:
        self._builder = builder
        self._table = table
        self._symbols: dict[object, ir.Value] = {}

    def constant(self, value: Any, type_: Type) -> Held:
        if type_ == INT and is_wide_integer(value):
            raise Decline("an int constant does not fit in 64 bits")
        if not isinstance(type_, TensorType):
            return Object(self._owner(value))
        if not type_.is_array:
            inline = records.is_inline(type_)
            return literal(value, type_.dtype) if inline else Object(self._owner(value))
        array = value if value.flags.aligned else value.copy(order="K")
        data = self._symbol(("items", id(array)), abi.address_of(array))
        shape, strides = (tuple(map(i64, sizes)) for sizes in (array.shape, array.strides))
        writeable = I1(int(value.flags.writeable))
        return Array(type_.dtype, data, shape, strides, self._owner(array), writeable)

    def undefined(self, type_: Type) -> Held:
        """Zeros, with an owner that boxes as None."""
        places = records.part_places(type_)
        parts = [
            self._owner(None, abi.OwnerKind.UNDEFINED) if part_type == POINTER else part_type(0)
            for _, part_type in places
        ]
        return records.assemble(self._builder, parts, type_)

    def _owner(self, value: object, kind: abi.OwnerKind = abi.OwnerKind.BUFFER) -> ir.Value:
        key = (kind, id(value))
        if key in self._symbols:
            return self._symbols[key]
        fields = {"count": abi.IMMORTAL, "kind": kind.value, "object": self._table.keep(value)}
        return self._symbol(key, self._table.keep_words([fields.get(f, 0) for f in abi.OWNER]))

    def _symbol(self, key: object, address: int) -> ir.Value:
        if key not in self._symbols:
            name = f"constant.{len(self._symbols)}"
            self._symbols[key] = declare_data(self._builder.module, name, address)
        return self._symbols[key]
