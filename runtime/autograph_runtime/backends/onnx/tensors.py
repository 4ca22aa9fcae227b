"""The values of a model under construction, and the primitive operations on them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

from autograph_runtime.backends.portable.integers import INT_MIN
from autograph_runtime.graph.types import Shape

BOOL, INT64 = np.dtype(np.bool_), np.dtype(np.int64)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Writer:
    """Collects nodes. `apply` computes a ufunc of tensors that have one dtype."""

    def __init__(self, apply: Callable[..., "Tensor"]) -> None:
        self.apply = apply
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.label = ""
        """Begins the name of each new node, which a runtime quotes when the node fails."""
        self._numbers = itertools.count()
        self._constants: dict[tuple[Any, ...], Tensor] = {}

    def fresh(self, dtype: Any, sizes: Shape, is_sequence: bool = False) -> "Tensor":
        # No parameter can have such a name.
        return Tensor(self, f"/{next(self._numbers)}", np.dtype(dtype), sizes, is_sequence)

    def constant(self, value: Any, dtype: Any = None) -> "Tensor":
        array = np.asarray(value, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.embedded(array, self.fresh(array.dtype, array.shape))
        return self._constants[key]

    def embedded(self, array: np.ndarray[Any, Any], tensor: "Tensor") -> "Tensor":
        self.initializers.append(numpy_helper.from_array(array, tensor.name))
        return replace(tensor, item=array.item() if array.size == 1 else None)

    def vector(self, numbers: Sequence[Any]) -> "Tensor":
        """Ints, each known or a tensor, as the list that many operators take."""
        if not any(isinstance(number, Tensor) for number in numbers):
            return self.constant(numbers, INT64)
        parts = [n.reshape([1]) if isinstance(n, Tensor) else self.vector([n]) for n in numbers]
        return parts[0].op("Concat", *parts[1:], axis=0)

    def node(
        self, op: str, inputs: Sequence["Tensor | None"], outputs: Sequence["Tensor"], **attrs: Any
    ) -> None:
        operands = ["" if tensor is None else tensor.name for tensor in inputs]
        results = [tensor.name for tensor in outputs]
        name = f"{self.label} {next(self._numbers)}"
        self.nodes.append(helper.make_node(op, operands, results, name, **attrs))

    @contextmanager
    def nested(self) -> Iterator[list[onnx.NodeProto]]:
        """Collect the nodes of a subgraph."""
        outer, label, self.nodes = self.nodes, self.label, []
        try:
            yield self.nodes
        finally:
            self.nodes, self.label = outer, label


@dataclass(frozen=True, eq=False)
class Tensor(NDArrayOperatorsMixin):
    """A tensor, or a sequence of them. Ufuncs and operators on it add nodes to the model."""

    writer: Writer
    name: str
    dtype: np.dtype[Any]
    sizes: Shape
    is_sequence: bool = False
    item: Any = None
    """Its value, if it is a constant of one item."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *operands: Any) -> "Tensor":
        return self.writer.apply(ufunc, *map(self.like, operands))

    def like(self, operand: Any) -> "Tensor":
        """A tensor as it is, and a number in this one's dtype."""
        if isinstance(operand, Tensor):
            return operand
        return self.writer.constant(operand, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    def op(
        self, op: str, *others: Any, dtype: Any = None, ndim: int | None = None, **attrs: Any
    ) -> "Tensor":
        """A node with this as its first input. By default it is typed like a ufunc."""
        inputs = [self, *map(self.like, others)]
        ndim = max(tensor.ndim for tensor in inputs) if ndim is None else ndim
        output = self.writer.fresh(dtype or self.dtype, (None,) * ndim)
        self.writer.node(op, inputs, [output], **attrs)
        return output

    def sized(self, sizes: Sequence[Any]) -> Self:
        """The same tensor, known to have those of the sizes that are ints."""
        known = (size if isinstance(size, int) and size >= 0 else None for size in sizes)
        return replace(self, sizes=tuple(known))

    def size(self, axis: int) -> Any:
        known = self.sizes[axis]
        if known is not None:
            return known
        return self.op("Shape", dtype=INT64, ndim=1, start=axis, end=axis + 1).reshape([])

    @property
    def shape(self) -> list[Any]:
        return [self.size(axis) for axis in range(self.ndim)]

    def astype(self, dtype: Any) -> "Tensor":
        if self.dtype == dtype:
            return self
        return self.op("Cast", dtype=dtype, to=element_type(dtype)).sized(self.sizes)

    def widened(self) -> "Tensor":
        """In a dtype to compute in. ONNX Runtime has few kernels for the narrow ones."""
        is_float = self.dtype.kind == "f"
        return self.astype(np.promote_types(self.dtype, np.float32) if is_float else INT64)

    def comparable(self) -> "Tensor":
        """Like `widened`, and in the same order even for uint64."""
        wide = self.widened()
        return wide.op("BitwiseXor", INT_MIN) if self.dtype == np.uint64 else wide

    def reshape(self, sizes: Sequence[Any]) -> "Tensor":
        return self.op("Reshape", self.writer.vector(sizes), allowzero=1).sized(sizes)

    def expand(self, sizes: Sequence[Any]) -> "Tensor":
        return self.op("Expand", self.writer.vector(sizes)).sized(sizes)

    def transpose(self, axes: Sequence[int]) -> "Tensor":
        if list(axes) == sorted(axes):
            return self
        return self.op("Transpose", perm=list(axes)).sized([self.sizes[axis] for axis in axes])

    def new_axis(self, axis: int) -> "Tensor":
        sizes = [*self.sizes[:axis], 1, *self.sizes[axis:]]
        return self.op("Unsqueeze", self.writer.vector([axis])).sized(sizes)

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        indices = indices if isinstance(indices, Tensor) else self.writer.constant(indices, INT64)
        sizes = [*self.sizes[:axis], *indices.sizes, *self.sizes[axis + 1 :]]
        return self.op("Gather", indices, axis=axis).sized(sizes)

    def declaration(self, sizes: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        described = self.name, element_type(self.dtype), list(sizes or self.sizes)
        if self.is_sequence:
            return helper.make_tensor_sequence_value_info(*described)
        return helper.make_tensor_value_info(*described)


def where(test: Tensor, first: Any, second: Any) -> Tensor:
    """`np.where`. One of the two may be a Python number."""
    model = first if isinstance(first, Tensor) else second
    first, second = model.like(first).widened(), model.like(second).widened()
    return test.op("Where", first, second, dtype=first.dtype).astype(model.dtype)


def clamp(number: Tensor, low: Any, high: Any) -> Tensor:
    return where(number < low, low, where(number > high, high, number))


def arange(writer: Writer, start: Any, stop: Any, step: Any) -> Tensor:
    """`np.arange` of ints. `Range` is left only the counting, as it may work in floating point."""
    count = range_length(start, stop, step)
    zero = writer.constant(0, INT64)
    steps = zero.op("Range", count, 1, ndim=1).sized([count])
    plain = isinstance(start, int) and isinstance(step, int) and (start, step) == (0, 1)
    return steps if plain else (steps * step + start).sized([count])


def range_length(start: Any, stop: Any, step: Any) -> Any:
    count = stop - start if isinstance(step, int) and step == 1 else -((start - stop) // step)
    return where(count < 0, 0, count) if isinstance(count, Tensor) else max(count, 0)
