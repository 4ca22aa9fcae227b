"""What a lowering works with.

A lowering reads its node's inputs, emits a fast path, and binds every output:

    @lowers(ops.NUMBER_OPS[operator.truediv])
    def _divide(context, node):
        left, right = map(context.scalar, node.inputs)
        context.require(context.builder.fcmp_unordered("!=", right, F64(0)))
        context.bind(node.output, context.builder.fdiv(left, right))

It never builds an error, and never counts references. Anything unusual goes to the node's own
kernel, on a cold path that costs about as much IR as the node has inputs:

- `require(usual)` is for conditions under which the kernel raises, or gives an int beyond 64 bits.
  Its cold path does not come back, so LLVM may rely on `usual` afterwards. Prefer it.
- `fall_back_unless(usual)` is for conditions under which the kernel may also give the results.

The kernel starts afresh, so both must come before any write that it would repeat wrongly. Both may
be used inside the lowering's own loops and branches, but not in an outlined function.

Native code may run with or without the GIL, so it must not use Python's C API (but see `hold_gil`).
"""

import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import engine, outlining, records, symbols
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.values import (
    NULL,
    Array,
    Held,
    Index,
    List,
    Object,
    Scalar,
    i64,
    is_native,
    known,
    require_item,
)
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import ListType, TensorType

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

_TYPED_BY_PROMISE = ops.Library | type(ops.draw)
"""No rule works out the types of these ops' results."""


class Exit(enum.Enum):
    """The ways to leave a fast path."""

    RAISE = enum.auto()
    FALL_BACK = enum.auto()
    NO_MEMORY = enum.auto()


class Context:
    """The state of one attempt to lower one node."""

    def __init__(self, emitter: "Emitter", node: Node) -> None:
        self.emitter = emitter
        self.node = node
        self.builder: ir.IRBuilder = emitter.builder
        self.module: ir.Module = emitter.module
        self.outputs: dict[Value, Held] = {}
        self.temporaries: list[Array] = []
        """Heap arrays made so far. Those that are not outputs are freed after the node."""
        self.cold_blocks: dict[tuple[Exit, int], ir.Block] = {}
        """By the way out, and by how many temporaries there are to free."""
        self.holds_gil = False

    # Inputs and outputs

    def scalar(self, value: Value) -> Scalar:
        """A number, a scalar or the item of an array with no axes. Declines if it is not native.

        Any constant may be asked for, also one inside the node's own block.
        """
        held = self.emitter.held(value)
        if isinstance(held, Array) and not held.shape and is_native(held.dtype):
            return held.load(self.builder)
        if isinstance(held, Array | Object | List):
            raise Decline(f"native code does not compute with {value.type}")
        return held

    def array(self, value: Value) -> Array:
        """An array of any dtype: check `values.is_native` before touching its items."""
        held = self.emitter.held(value)
        if not isinstance(held, Array):
            raise Decline(f"{value.type} is not an array")
        return held

    def object(self, value: Value) -> ir.Value:
        """The borrowed `PyObject *` of a value of `ObjectType`."""
        held = self.emitter.held(value)
        if not isinstance(held, Object):
            raise Decline(f"{value.type} is not an object")
        return records.load_field(self.builder, held.owner, "object")

    def list(self, value: Value) -> List:
        held = self.emitter.held(value)
        assert isinstance(held, List) and isinstance(value.type, ListType)
        if not self.emitter.lifetimes.has_native_form(value.type):
            raise Decline("the list belongs to Python")
        return held

    def list_length(self, value: Value) -> ir.Value:
        return records.load_field(self.builder, self.list(value).owner, "length")

    def list_item(self, value: Value, index: Index) -> Held:
        """A borrowed item, by an unchecked index."""
        assert isinstance(value.type, ListType)
        record = records.list_record(self.builder, self.list(value), value.type.element, index)
        return records.load(self.builder, record, value.type.element)

    def bind(self, output: Value, held: Held) -> None:
        """Give an output its value. An array output must come from `allocate`, which binds it."""
        if isinstance(self.node.op, _TYPED_BY_PROMISE) and isinstance(held, Scalar):
            require_item(held, output.tensor.dtype)
        self.outputs[output] = held

    def bind_view(self, view: Array) -> None:
        """Bind the output of a node that `lifetimes.is_view`. `view` has its base's owner."""
        if self.node.output in self.emitter.lifetimes.owned:
            view = replace(view, owner=self.emitter.support.call("new_view", view.owner))
            self.require_memory(view.owner)
        self.bind(self.node.output, view)

    # Memory. Allocate at the top level of a lowering, never inside its own loops or branches.

    def allocate(
        self,
        output: Value,
        shape: Sequence[Index] | None = None,
        strides: Sequence[Index] | None = None,
        zeroed: bool = False,
    ) -> Array:
        """A new array, laid out as the output's type says, and bound to that output.

        A static type needs no `shape`. Sizes must not be negative. If the type's `order` is None,
        this declines, unless `strides` say how to fill one block from its lowest address up.
        """
        if output.tensor.order is None and strides is None:
            raise Decline("the result's layout is known only at run time")
        if shape is not None and isinstance(self.node.op, _TYPED_BY_PROMISE):
            self._hold_to_promise(output.tensor, shape)
        array = self.emitter.memory.allocate(self, output.tensor, shape, strides, zeroed, output)
        self.bind(output, array)
        return array

    def _hold_to_promise(self, promised: TensorType, shape: Sequence[Index]) -> None:
        """A file can promise any shape. The kernel refuses one that is false."""
        if len(shape) != promised.ndim or not promised.is_array:
            raise Decline("the result does not have its declared rank")
        for size, declared in zip(map(i64, shape), promised.shape, strict=True):
            if declared is not None and known(size) != declared:
                self.fall_back_unless(self.builder.icmp_signed("==", size, i64(declared)))

    def temporary(self, type_: TensorType, shape: Sequence[Index] | None = None) -> Array:
        """An uninitialised array that lasts until the node ends. If small, it is on the stack."""
        return self.emitter.memory.allocate(self, type_, shape)

    def scratch(self, byte_count: Index) -> ir.Value:
        """A pointer to temporary memory, aligned to 16 bytes."""
        type_ = records.bytes_type(known(byte_count))
        return self.temporary(type_, [byte_count]).data

    # The cold path

    def require(self, usual: ir.Value) -> None:
        """Go on if the i1 `usual` is true. Otherwise let the kernel raise."""
        self._branch_unless(usual, Exit.RAISE)

    def fall_back_unless(self, usual: ir.Value) -> None:
        """Go on if the i1 `usual` is true. Otherwise the kernel computes the node's outputs."""
        self._branch_unless(usual, Exit.FALL_BACK)

    def require_memory(self, pointer: ir.Value) -> None:
        """Raise `MemoryError` if the pointer is null."""
        self._branch_unless(self.builder.icmp_unsigned("!=", pointer, NULL), Exit.NO_MEMORY)

    def _branch_unless(self, usual: ir.Value, way: Exit) -> None:
        if known(usual):
            return
        key = (way, len(self.temporaries))
        if key not in self.cold_blocks:
            self.cold_blocks[key] = self.builder.append_basic_block("cold")
        self.emitter.branch_unless(usual, self.cold_blocks[key])

    # Code

    @contextmanager
    def loop(self, count: Index) -> Iterator[ir.Value]:
        """`with context.loop(n) as index:` emits `for index in range(n)`.

        To carry values from trip to trip, keep them in a `symbols.stack_slot`.
        """
        builder = self.builder
        before = builder.block
        body, done = builder.append_basic_block("loop"), builder.append_basic_block("done")
        builder.cbranch(builder.icmp_signed(">", i64(count), i64(0)), body, done)
        builder.position_at_end(body)
        index = builder.phi(symbols.I64)
        yield index
        following = builder.add(index, i64(1), flags=["nuw", "nsw"])
        index.add_incoming(i64(0), before)
        index.add_incoming(following, builder.block)
        has_more = builder.icmp_signed("<", following, i64(count))
        engine.tune_loop(builder.cbranch(has_more, body, done))
        builder.position_at_end(done)

    @contextmanager
    def outlined(self, signature: ir.FunctionType) -> Iterator[ir.Function]:
        """Point `self.builder` into a new internal function, which the caller must end by `ret`.

        In there, use only the function's arguments: no inputs, memory or cold path of the node.
        """
        function = ir.Function(self.module, signature, self.module.get_unique_name("outlined"))
        function.linkage = "internal"
        function.attributes.add("nounwind")
        outer, self.builder = self.builder, ir.IRBuilder(function.append_basic_block("entry"))
        try:
            yield function
        finally:
            self.builder = outer

    def parallel_for(
        self, chunk_count: Index, shared: Any, body: Callable[[Any, ir.Value, ir.Value], None]
    ) -> None:
        """Run chunks on the thread pool (see `pool`). `body(shared, chunk, worker)` emits one.

        `shared` is any nest of tuples, lists, dicts, `Array`s and IR values. `body` gets a copy
        that is valid in its outlined function, which `self.builder` then points into.
        """
        if (count := known(i64(chunk_count))) != 1:
            self.emitter.threading[self.node] = "threaded" if count else "threaded when large"
        outlining.parallel_for(self, i64(chunk_count), shared, body)

    def hold_gil(self) -> None:
        """Hold the GIL from here to the end of the node. It is cheap if the GIL is held already."""
        self.holds_gil = True
        self.emitter.support.call("hold_gil")
