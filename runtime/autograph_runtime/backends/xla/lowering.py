"""XLA as an engine: its primitives, and its way of failing.

XLA cannot stop. The first check that fails sets the status, after which no loop makes another trip
and all values are meaningless. Every shape is known here, since a program is built for each.
A placeholder whose shape is not known yet is None.
"""

import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.portable.lowering import (
    Array,
    Fails,
    Lowering,
    Rules,
    Size,
    Unsupported,
    is_known,
)
from autograph_runtime.backends.xla.in_place import updated_in_loops
from autograph_runtime.backends.xla.tapes import Tapes
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import AlwaysRaises, Block, Node, Position, Value
from autograph_runtime.graph.types import INT, ListType, TensorType, array_type

RULES = Rules()


class Status(enum.IntEnum):
    RUNNING = 0
    FAILED = 1
    LIST_FULL = 2
    CLIPPED = 3
    """And up: the slice at `hopes[status - CLIPPED]` ran off its array."""


class UnknownSize(Unsupported):
    """A size depends on an int that is not known, but that other `Choices` may reveal."""

    def __init__(self) -> None:
        super().__init__(
            "needs to know this size before the run",
            "Keep the size the same, and use np.where to leave items out.",
        )


@dataclass(frozen=True)
class Choices:
    """How a program is built, where there is more than one way."""

    static_ints: bool = False
    """The ints and bools among the inputs are compiled in."""
    hopeful: bool = False
    """`x[i : i + n]` is taken to have `n` items, and the run checks that."""
    room: int = 1
    """Multiplies the capacity of lists."""


@dataclass(frozen=True, eq=False)
class Stack:
    """A list, or an array made from one: the first `length` rows of `items`."""

    items: Array
    length: Any
    most: float
    """The capacity that it needs. If `pinned`, only for what the current trip has added."""
    pinned: bool = False
    """Its capacity is checked instead of changed, as it must be while a loop carries it."""


class XlaLowering(Lowering):
    rules = RULES
    dtypes = frozenset(map(np.dtype, "?bhilBHILefdFD"))

    def __init__(self, choices: Choices, body: Block) -> None:
        super().__init__()
        self.updated = updated_in_loops(body)
        self._tapes = Tapes(body)
        self.choices = choices
        self.status: Array | None = None
        """None until there is a check."""
        self.active: Array | None = None
        """In a branch that runs whether or not it is taken, whether it is."""
        self.hopes: list[Position] = []

    def lower(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        arrays = [x for v, x in zip(node.inputs, operands, strict=True) if _is_tensor(v)]
        if any(isinstance(array, Stack) for array in arrays) and node.op is not ops.size:
            raise UnknownSize
        if not node.blocks and not any(isinstance(v.type, ListType) for v in node.inputs):
            if any(array is None for array in arrays) and node.op is not ops.list_new:
                raise Fails
            if node.effects.may_raise:
                _check_shapes(node, operands)
        return self._tapes.observe(node, operands, super().lower(node, operands))

    @contextmanager
    def under(self, active: Array | None) -> Iterator[None]:
        outer, self.active = self.active, active
        try:
            yield
        finally:
            self.active = outer

    def if_active(self, new: Array, old: Array) -> Array:
        return new if self.active is None else jnp.where(self.active, new, old)

    def stop_unless(self, holds: Array, status: int = Status.FAILED) -> None:
        running = np.int32(Status.RUNNING)
        self.report(self.if_active(jnp.where(holds, running, np.int32(status)), running))

    def report(self, status: Array | None) -> None:
        if self.status is not None and status is not None:
            status = jnp.where(self.status == 0, status, self.status)
        self.status = self.status if status is None else status

    def constant(self, value: np.ndarray[Any, Any]) -> Array:
        return jnp.asarray(value)

    def cast(self, array: Array, dtype: Any) -> Array:
        if np.dtype(dtype).kind == "b":
            return array != 0
        if array.dtype.kind == "c" and np.dtype(dtype).kind != "c":
            array = array.real
        if array.dtype.kind == "f" and np.dtype(dtype).kind in "iu" and dtype != np.uint64:
            # XLA saturates, where NumPy wraps a float that a wider integer holds.
            array = array.astype(np.int64)
        return array.astype(dtype)

    def apply(self, ufunc: np.ufunc, *arrays: Array) -> Array:
        if not hasattr(jnp, ufunc.__name__) or ufunc in _UNLIKE:
            raise Unsupported(f"has no {ufunc.__name__}")
        if ufunc is np.exp2:
            return jnp.power(2, *arrays)  # Exact for whole exponents, unlike jnp.exp2.
        if ufunc is np.divide and not arrays[1].ndim:
            # Otherwise XLA multiplies by the reciprocal, and 49 / 49 is less than 1.
            divisor = jnp.broadcast_to(arrays[1], arrays[0].shape)
            return arrays[0] / jax.lax.optimization_barrier(divisor)
        return getattr(jnp, ufunc.__name__)(*arrays)

    def where(self, test: Array, first: Any, second: Any) -> Array:
        return jnp.where(test, first, second)

    def reduce(self, ufunc: np.ufunc, array: Array, axes: Sequence[int], keepdims: bool) -> Array:
        total = _REDUCTIONS[ufunc](array, tuple(axes), keepdims=keepdims)
        return total.astype(array.dtype)

    def size(self, array: Array, axis: int) -> Size:
        return array.shape[axis]

    def reshape(self, array: Array, sizes: Sequence[Size]) -> Array:
        return jnp.reshape(array, [max(size, -1) for size in known_sizes(sizes)])

    def expand(self, array: Array, sizes: Sequence[Size]) -> Array:
        return jnp.broadcast_to(array, known_sizes(sizes))

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        return jax.lax.concatenate(arrays, axis)


_UNLIKE = (np.spacing,)
_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: jnp.sum,
    np.multiply: jnp.prod,
    np.maximum: jnp.max,
    np.minimum: jnp.min,
    np.logical_and: jnp.all,
    np.logical_or: jnp.any,
}


def known_sizes(sizes: Sequence[Any]) -> list[int]:
    if not all(map(is_known, sizes)):
        raise UnknownSize
    return list(sizes)


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def _check_shapes(node: Node, operands: Sequence[Any]) -> None:
    """Now that the shapes are known, the op's own type rule tells whether NumPy accepts them."""

    def precise(value: Value, operand: Any) -> Value:
        if value.type == INT and is_known(operand):
            return Builder(Block()).value(ops.constant, value=operand)
        if isinstance(value.type, TensorType) and not value.type.is_static:
            return Value(array_type(value.type.dtype, operand.shape))
        return value

    try:
        node.op.infer(replace(node, inputs=list(map(precise, node.inputs, operands))))
    except AlwaysRaises as failure:
        raise Fails from failure
