"""The walk that turns a pure graph into the operations of an engine.

While it runs, each value of the graph is an array of the engine, or a `Bounded` one, or else is
known: a Python number, a NumPy scalar or a constant array. A scalar, or a library function's
result, that depends only on what is known is computed on the spot. An engine's arrays have `dtype`,
`ndim` and Python's operators. Engines check nothing that NumPy checks, so every rule states what it
needs with `require`.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.portable.integers import INT_MAX, INT_MIN, Bounded, facts
from autograph_runtime.graph.nodes import Block, Node, Op, Position, Value
from autograph_runtime.graph.types import ListType, TensorType, Type

Array: TypeAlias = Any
Size: TypeAlias = Any
"""An int, or an array that holds one."""
Rule: TypeAlias = Callable[..., Any]
"""`rule(lowering, node, *operands)` gives the one output, or else a sequence of them."""


class Unsupported(Exception):
    """The engine cannot express a node. `problem` continues a sentence that names the engine."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy or "Compute it outside the decorated function, or in another way."
        self.position: Position | None = None


class Fails(Exception):
    """Whenever this node is reached, NumPy raises."""


class Rules(dict[str | type[Op], Rule]):
    """By the name of an op, or by its class."""

    def add(self, *keys: str | type[Op]) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(keys, rule))
            return rule

        return register

    def of(self, op: Op) -> Rule | None:
        return self.get(op.name) or self.get(type(op))


SHARED_RULES = Rules()


def is_known(operand: Any) -> bool:
    return isinstance(operand, int | float | complex | np.generic)


def unpacked(outputs: Sequence[Any]) -> Any:
    """The outputs of a node, as a rule gives them."""
    return outputs[0] if len(outputs) == 1 else outputs


class Lowering(abc.ABC):
    rules: ClassVar[Rules]
    dtypes: ClassVar[frozenset[np.dtype[Any]]]

    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}

    def block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        self.values.update(zip(block.params, arguments, strict=True))
        for node in block.nodes:
            try:
                outputs = self.lower(node, [self.values[value] for value in node.inputs])
            except Unsupported as refusal:
                refusal.position = refusal.position or node.position
                raise
            self.values.update(zip(node.outputs, outputs, strict=True))
        return [self.values[result] for result in block.results]

    def lower(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        if node.op is ops.constant:
            return [node.attrs["value"]]
        if node.op is ops.raise_:
            raise Fails
        for output in node.outputs:
            self.check_type(output.type)
        if _is_foldable(node, operands):
            outputs = _fold(node, operands)
        else:
            rule = self.rules.of(node.op) or SHARED_RULES.of(node.op)
            if rule is None:
                raise Unsupported(f"has no {_described(node)}")
            for value in node.inputs:
                self.check_type(value.type)
            outputs = rule(self, node, *operands)
        return [outputs] if len(node.outputs) == 1 else outputs or []

    @classmethod
    def check_type(cls, type_: Type) -> None:
        element = type_.element if isinstance(type_, ListType) else type_
        if not isinstance(element, TensorType):
            raise Unsupported(f"cannot hold a value of type {type_}", "Keep the data in arrays.")
        if element.dtype not in cls.dtypes:
            raise Unsupported(f"cannot compute with {element.dtype}", "Use another dtype.")

    def array(self, operand: Any, dtype: Any = None) -> Array:
        """An array of the engine, cast as by `astype`."""
        if isinstance(operand, Bounded):
            operand = operand.array
        if type(operand) is int and not INT_MIN <= operand <= INT_MAX:
            if dtype is None or np.dtype(dtype).kind not in "fc":
                raise Unsupported("has no integers of more than 64 bits")
            operand = float(operand)
        if is_known(operand) or isinstance(operand, np.ndarray):
            with np.errstate(all="ignore"):
                return self.constant(np.asarray(operand).astype(dtype or np.result_type(operand)))
        return operand if dtype is None or operand.dtype == dtype else self.cast(operand, dtype)

    def integer(self, number: Any) -> Size:
        """A Python int in a form that has operators."""
        return number.array if isinstance(number, Bounded) else number

    def shape(self, array: Array) -> list[Size]:
        return [self.size(array, axis) for axis in range(array.ndim)]

    def index(self, index: Any, size: Size) -> Size:
        """An index, or an array of them, checked and then counted from the start."""
        known, index = facts(index), self.integer(index)
        if known.low < -facts(size).low:
            self.require(index >= -size)
        if known.high >= max(facts(size).low, 0):
            self.require(index < size)
        if known.low >= 0:
            return index
        return index + size if known.high < 0 else self.where(index < 0, index + size, index)

    def require(self, holds: Any) -> None:
        """Stop the run unless a bool, or every item of an array, is true."""
        if is_known(holds):
            if not holds:
                raise Fails
        elif holds.ndim:
            self.stop_unless(self.reduce(np.logical_and, holds, tuple(range(holds.ndim)), False))
        else:
            self.stop_unless(holds)

    @abc.abstractmethod
    def stop_unless(self, holds: Array) -> None: ...

    @abc.abstractmethod
    def constant(self, value: np.ndarray[Any, Any]) -> Array: ...

    @abc.abstractmethod
    def cast(self, array: Array, dtype: Any) -> Array: ...

    @abc.abstractmethod
    def apply(self, ufunc: np.ufunc, *arrays: Array) -> Array:
        """The operands have the dtype of one of the ufunc's loops. No int divisor is zero."""

    @abc.abstractmethod
    def where(self, test: Array, first: Any, second: Any) -> Array:
        """One of the two may be a Python number."""

    @abc.abstractmethod
    def reduce(self, ufunc: np.ufunc, array: Array, axes: Sequence[int], keepdims: bool) -> Array:
        """In the array's own dtype, which is bool just for `logical_and` and `logical_or`."""

    @abc.abstractmethod
    def size(self, array: Array, axis: int) -> Size: ...

    @abc.abstractmethod
    def reshape(self, array: Array, sizes: Sequence[Size]) -> Array: ...

    @abc.abstractmethod
    def expand(self, array: Array, sizes: Sequence[Size]) -> Array:
        """`np.broadcast_to`, where that would succeed."""

    @abc.abstractmethod
    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array: ...


def _described(node: Node) -> str:
    """An option is often all that keeps a call, such as one of `np.sum`, from being translated."""
    name = node.op.name.removeprefix("updating.")
    options = ", ".join(f"`{key}`" for key in node.attrs.get("kwargs", ()))
    return f"{name} with {options}" if options else name


def _is_foldable(node: Node, operands: Sequence[Any]) -> bool:
    if isinstance(node.op, ops.Library):
        return all(is_known(operand) or isinstance(operand, np.ndarray) for operand in operands)
    types = [output.type for output in node.outputs]
    scalars = all(isinstance(type_, TensorType) and not type_.is_array for type_ in types)
    return scalars and not node.blocks and all(map(is_known, operands))


def _fold(node: Node, operands: Sequence[Any]) -> Any:
    pairs = zip(node.inputs, operands, strict=True)
    typed = [np.asarray(x) if v.tensor.is_array else v.tensor.python_type(x) for v, x in pairs]
    try:
        with np.errstate(all="ignore"):
            return node.op.kernel(node)(*typed)
    except Exception as error:
        raise Fails from error
