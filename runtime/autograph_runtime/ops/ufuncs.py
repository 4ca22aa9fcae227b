"""Ops that compute each item of their result from the same item of their broadcast operands."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op, Value
from autograph_runtime.graph.types import Kind, Type, array_type, c_order, laid_out
from autograph_runtime.ops.inference import (
    asking_numpy,
    broadcast,
    computed,
    may_clash,
    may_not_fit,
    order_kept,
    stand_in,
)

OPERATOR_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "neg": np.negative,
    "pos": np.positive,
    "invert": np.invert,
    "abs": np.absolute,
}
_OPERATORS = {ufunc: getattr(operator, name) for name, ufunc in OPERATOR_UFUNCS.items()}
COMPARISONS = frozenset(OPERATOR_UFUNCS[name] for name in ("lt", "le", "eq", "ne", "ge", "gt"))


class Elementwise(Op):
    """A ufunc with no core dimensions. `operator` is true if it was spelled as `a + b`.

    Python numbers are weak operands, as in NumPy 2. A comparison with a Python int is exact even
    where the int does not fit the other operand's dtype.
    """

    def __init__(self, ufunc: np.ufunc) -> None:
        own = getattr(np, ufunc.__name__, None) is ufunc or ufunc.__name__ == "clip"
        super().__init__(ufunc.__name__ if own else f"ufunc.{ufunc.__name__}")
        self.ufunc = ufunc

    def loop_dtypes(self, node: Node) -> tuple[np.dtype[Any], ...]:
        """The dtypes that NumPy casts the operands to, then those of the results."""
        operands = [value.tensor for value in node.inputs]
        weak = any(operand.kind is not Kind.NUMBER for operand in operands)
        keys = tuple(
            t.python_type if weak and t.kind is Kind.NUMBER and t.dtype.kind != "b" else t.dtype
            for t in operands
        )
        return _resolve(self.ufunc, keys, tuple(map(type, keys)))

    def infer(self, node: Node) -> Sequence[Type]:
        operands = [value.tensor for value in node.inputs]
        dtypes = self.loop_dtypes(node)[len(operands) :]
        shape = broadcast(*(operand.shape for operand in operands))
        order = order_kept(_allocate_result, operands, len(shape))
        return [computed(dtype, shape, order) for dtype in dtypes]

    def kernel(self, node: Node) -> Kernel:
        # Scalar operators are several times faster than ufuncs.
        spelled: Kernel = _OPERATORS[self.ufunc] if node.attrs.get("operator") else self.ufunc
        return self.ufunc if _python_would_compute(node) else spelled

    def effects(self, node: Node) -> Effects:
        dtypes = self.loop_dtypes(node)
        overflows = self.ufunc not in COMPARISONS and _weak_operand_may_not_fit(node.inputs, dtypes)
        negative_power = self.ufunc is np.power and dtypes[1].kind == "i"
        if negative_power and node.inputs[1].is_constant:
            negative_power = bool(np.any(node.inputs[1].constant < 0))
        foreign = self.name != self.ufunc.__name__
        return Effects(may_raise=_may_clash(node) or overflows or negative_power or foreign)


def _python_would_compute(node: Node) -> bool:
    """`1j + np.float64(1)` is Python's own sum, since np.float64 is a float."""
    first, last = node.inputs[0].tensor.python_type, node.inputs[-1].tensor.python_type
    numbers = all(value.tensor.kind is Kind.NUMBER for value in node.inputs)
    return numbers or (first is complex and last is np.float64)


@functools.cache
def _resolve(ufunc: np.ufunc, keys: tuple[Any, ...], _: object) -> tuple[np.dtype[Any], ...]:
    # The last argument keeps `int` and `np.dtype(int)`, which compare equal, apart in the cache.
    with asking_numpy():
        return ufunc.resolve_dtypes(keys + (None,) * ufunc.nout)


def _allocate_result(*operands: Any) -> Any:
    iterator = np.nditer([*operands, None], op_dtypes=[None] * len(operands) + [np.dtype(bool)])
    return iterator.operands[-1]


def _may_clash(node: Node) -> bool:
    if node.attrs.get("shapes_checked"):
        return False
    return may_clash(*(value.tensor.shape for value in dict.fromkeys(node.inputs)))


def _weak_operand_may_not_fit(inputs: Sequence[Value], dtypes: Sequence[np.dtype[Any]]) -> bool:
    return any(
        value.tensor.kind is Kind.NUMBER and may_not_fit(value, dtype)
        for value, dtype in zip(inputs, dtypes, strict=False)
    )


@functools.cache
def elementwise(ufunc: np.ufunc) -> Elementwise:
    return Elementwise(ufunc)


class Where(Op):
    """`np.where(test, a, b)`. The result is an array even if it has no axes."""

    def infer(self, node: Node) -> Sequence[Type]:
        operands = [value.tensor for value in node.inputs]
        shape = broadcast(*(operand.shape for operand in operands))
        with asking_numpy():
            dtype = np.where(True, *(stand_in(t, [1] * t.ndim) for t in operands[1:])).dtype
        order = order_kept(_allocate_result, operands, len(shape))
        return [laid_out(array_type(dtype, shape), order)]

    def kernel(self, node: Node) -> Kernel:
        return np.where

    def effects(self, node: Node) -> Effects:
        overflows = _weak_operand_may_not_fit(node.inputs[1:], [node.output.tensor.dtype] * 2)
        return Effects(may_raise=_may_clash(node) or overflows)


class AsType(Op):
    """A new array with the operand's items, cast to `dtype`, in `order` "C", "F" or "K"."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        axes = c_order(source.ndim)
        order = {"C": axes, "F": axes[::-1], "K": source.order}[node.attrs["order"]]
        return [laid_out(array_type(node.attrs["dtype"], source.shape), order)]

    def kernel(self, node: Node) -> Kernel:
        return functools.partial(np.array, dtype=node.attrs["dtype"], order=node.attrs["order"])

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=may_not_fit(node.inputs[0], node.attrs["dtype"]))


class Part(Op):
    """`x.real` or `x.imag` of a complex value. Of an array, that is a view."""

    def infer(self, node: Node) -> Sequence[Type]:
        source = node.inputs[0].tensor
        if source.dtype.kind != "c":
            raise TypeError(f"expected a complex value, not {source}")
        dtype = np.zeros((), source.dtype).real.dtype
        part = type(source)(source.kind, dtype, source.shape, writeable=source.writeable)
        return [laid_out(part, source.order, contiguous=False)]

    def kernel(self, node: Node) -> Kernel:
        return operator.attrgetter(self.name)

    def effects(self, node: Node) -> Effects:
        return Effects(views=(0,), reads_items=False)


where = Where("where")
astype = AsType("astype")
real = Part("real")
imag = Part("imag")
