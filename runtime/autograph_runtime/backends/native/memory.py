"""Emits allocation and reference counting. `lifetimes` decides where they go."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime.backends.native import lifetimes, records
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.support import abi
from autograph_runtime.backends.native.symbols import (
    I1,
    I64,
    POINTER,
    VOID,
    declare_function,
    stack_slot,
)
from autograph_runtime.backends.native.values import (
    FALSE,
    NULL,
    Array,
    Held,
    Index,
    List,
    Object,
    advance,
    contiguous_strides,
    i64,
    known,
    refined_shape,
)
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import TensorType

if TYPE_CHECKING:
    from autograph_runtime.backends.native.context import Context
    from autograph_runtime.backends.native.emitter import Emitter

_STACK_OWNER = ir.LiteralStructType([I64, I64, POINTER, POINTER, I64])
_STACK_ALIGNMENT = 16


class Memory:
    def __init__(self, emitter: "Emitter") -> None:
        self._emitter = emitter
        self._builder = emitter.builder
        self._stack_arrays: dict[Value, Array] = {}
        self._stack_room = lifetimes.STACK_FRAME_BYTES

    def retain(self, held: Held) -> None:
        assert isinstance(held, Array | Object | List)
        count = records.load_field(self._builder, held.owner, "count")
        records.store_field(self._builder, self._builder.add(count, i64(1)), held.owner, "count")

    def release(self, held: Held) -> None:
        assert isinstance(held, Array | Object | List)
        items = held.data if isinstance(held, Array) else NULL
        self._emitter.support.call("release", held.owner, items)

    def allocate(
        self,
        context: "Context",
        type_: TensorType,
        shape: Sequence[Index] | None,
        strides: Sequence[Index] | None = None,
        zeroed: bool = False,
        output: Value | None = None,
    ) -> Array:
        """An array for `output`, or without one, a temporary."""
        if type_.dtype.hasobject or not type_.dtype.itemsize:
            raise Decline(f"native code does not allocate arrays of {type_.dtype}")
        if output in self._emitter.lifetimes.on_stack:
            array = self.stack_array(output)
        elif output is None and lifetimes.fits_stack(type_) and self._stack_room > 0:
            self._stack_room -= lifetimes.byte_size(type_)
            array = self._new_stack_array(type_)
        else:
            return self._heap_array(context, type_, refined_shape(type_, shape), strides, zeroed)
        if zeroed:
            memset = self._intrinsic("memset.p0.i64", [POINTER, ir.IntType(8), I64, I1])
            byte_count = i64(lifetimes.byte_size(type_))
            self._builder.call(memset, [array.data, ir.IntType(8)(0), byte_count, FALSE])
        return array

    def stack_array(self, value: Value) -> Array:
        """The one place of a value that lives on the stack."""
        if value not in self._stack_arrays:
            self._stack_arrays[value] = self._new_stack_array(value.tensor)
        return self._stack_arrays[value]

    def move_to_stack(self, value: Value, source: Array) -> Array:
        """Copy a kernel's result to where the graph expects it, and let go of the original."""
        target = self.stack_array(value)
        self.move_bytes(target.data, source.data, lifetimes.byte_size(value.tensor))
        self.release(source)
        return target

    def move_bytes(self, target: ir.Value, source: ir.Value, count: Index) -> None:
        memmove = self._intrinsic("memmove.p0.p0.i64", [POINTER, POINTER, I64, I1])
        self._builder.call(memmove, [target, source, i64(count), FALSE])

    def _intrinsic(self, name: str, parameters: Sequence[ir.Type]) -> ir.Function:
        return declare_function(self._builder.module, f"llvm.{name}", VOID, parameters)

    def _new_stack_array(self, type_: TensorType) -> Array:
        byte_count = lifetimes.byte_size(type_)
        prologue = self._emitter.prologue
        owner = stack_slot(prologue, ir.IntType(8), abi.STACK_OWNER_BYTES + byte_count)
        owner.align = _STACK_ALIGNMENT
        head = [i64(abi.IMMORTAL), i64(abi.OwnerKind.STACK.value), NULL, NULL, i64(byte_count)]
        prologue.store(_STACK_OWNER(head), owner)
        data = advance(prologue, owner, abi.STACK_OWNER_BYTES)
        array = records.assemble(prologue, [owner, data], type_)
        assert isinstance(array, Array)
        return array

    def _heap_array(
        self,
        context: "Context",
        type_: TensorType,
        shape: tuple[ir.Value, ...],
        strides: Sequence[Index] | None,
        zeroed: bool,
    ) -> Array:
        builder, support = self._builder, self._emitter.support
        byte_count = self._byte_count(context, shape, type_.dtype.itemsize)
        data = support.call("allocate", byte_count, i64(int(zeroed)))
        context.require_memory(data)
        owner = records.load_field(builder, support.state, "allocated")
        if strides is None:
            strides = contiguous_strides(builder, shape, type_.order or (), type_.dtype.itemsize)
        array = Array(type_.dtype, data, shape, tuple(map(i64, strides)), owner)
        context.temporaries.append(array)
        if not context.holds_gil:
            self._emitter.pacing.before_work([array])
        return array

    def _byte_count(self, context: "Context", shape: Sequence[ir.Value], itemsize: int) -> ir.Value:
        """NumPy rejects a shape whose sizes overflow, even if one of them is 0."""
        builder = self._builder
        fixed = itemsize
        for size in shape:
            fixed *= known(size) or 1
        if fixed >= 2**63:
            raise Decline("the array is too big")
        total = i64(fixed)
        for size in shape:
            if known(size) is None:
                checked = builder.smul_with_overflow(total, size)
                context.require(builder.not_(builder.extract_value(checked, 1)))
                total = builder.extract_value(checked, 0)
        return i64(0) if 0 in map(known, shape) else total
