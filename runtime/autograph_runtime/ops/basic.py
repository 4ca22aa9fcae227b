"""Constants, and conversions between the kinds of value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import PURE, Effects, Kernel, Node, Op
from autograph_runtime.graph.types import (
    OBJECT,
    Kind,
    ObjectType,
    TensorType,
    Type,
    covers,
    type_of,
)
from autograph_runtime.ops.inference import asking_numpy, may_not_fit, stand_in


class Constant(Op):
    """`value`: a number, a NumPy scalar, a read-only array or any object."""

    def infer(self, node: Node) -> Sequence[Type]:
        return [type_of(node.attrs["value"])]

    def kernel(self, node: Node) -> Kernel:
        return lambda: node.attrs["value"]


class Undefined(Op):
    """A placeholder of `type`, on a path where its value never matters.

    It may be passed on, kept in a list, boxed and returned, and if it is a scalar, converted.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        return [node.attrs["type"]]

    def kernel(self, node: Node) -> Kernel:
        type_ = node.attrs["type"]
        scalar = isinstance(type_, TensorType) and not type_.is_array
        placeholder = stand_in(type_) if scalar else None
        return lambda: placeholder


class Convert(Op):
    """`int(x)`, `bool(x)`, `np.float32(x)` and so on, to `type`, of an operand with no axes."""

    def infer(self, node: Node) -> Sequence[Type]:
        source, target = node.inputs[0].tensor, node.attrs["type"]
        if source.ndim or target.is_array:
            raise TypeError("only a single number converts")
        if source.kind is Kind.NUMBER or source.dtype.kind != "c":
            with asking_numpy():
                target.python_type(stand_in(source))
        return [target]

    def kernel(self, node: Node) -> Kernel:
        convert: Kernel = node.attrs["type"].python_type
        return convert

    def effects(self, node: Node) -> Effects:
        source, target = node.inputs[0].tensor, node.attrs["type"]
        if target.kind is Kind.NUMBER:
            return Effects(may_raise=target.dtype.kind == "i" and source.dtype.kind not in "biu")
        return Effects(may_raise=may_not_fit(node.inputs[0], target.dtype))


class Box(Op):
    """Its operand, as a plain object."""

    def infer(self, node: Node) -> Sequence[Type]:
        return [OBJECT]

    def kernel(self, node: Node) -> Kernel:
        return lambda value: value

    def effects(self, node: Node) -> Effects:
        return Effects(views=(0,))


class Unbox(Op):
    """An object that must be of `type`. Otherwise a refusal, which calls it `what`."""

    def infer(self, node: Node) -> Sequence[Type]:
        return [node.attrs["type"]]

    def kernel(self, node: Node) -> Kernel:
        return lambda value: checked(value, node.attrs["type"], node.attrs["what"], node)

    def effects(self, node: Node) -> Effects:
        return Effects(views=(0,), may_raise=True)


def checked(value: Any, expected: Type, what: str, node: Node) -> Any:
    """`value`, once it is seen to have the type that the graph relies on."""
    if _plainly_has_type(value, expected) or covers(expected, actual := type_of(value)):
        return value
    raise StagingError.at(
        node.position.filename,
        node.position.line,
        f"{what} is {actual} on this run, but the graph needs {expected}.",
        "Convert it to one dtype and shape, or call it through autograph.py_function.",
    )


def _plainly_has_type(value: Any, expected: Type) -> bool:
    """The usual cases, without working out the value's type, which costs more than most kernels."""
    if not isinstance(expected, TensorType):
        return expected in (OBJECT, ObjectType(type(value)))
    if type(value) is not np.ndarray:
        return type(value) is expected.python_type and expected.dtype.kind in "biufc"
    if not expected.is_array or value.dtype != expected.dtype or value.ndim != expected.ndim:
        return False
    flags, shape = value.flags, value.shape
    if not (flags.c_contiguous and flags.writeable and (expected.ndim < 2 or expected.c_ordered)):
        return False
    sizes = zip(expected.shape, shape, strict=True)
    return shape == expected.shape or all(known in (None, size) for known, size in sizes)


class Identical(Op):
    """`a is b`."""

    def infer(self, node: Node) -> Sequence[Type]:
        return [TensorType(Kind.NUMBER, np.dtype(bool))]

    def kernel(self, node: Node) -> Kernel:
        return lambda first, second: first is second

    def effects(self, node: Node) -> Effects:
        # Like a write, this tells equal arrays apart, so they must not be merged or reused.
        arrays = tuple(
            i for i, value in enumerate(node.inputs) if isinstance(value.type, TensorType)
        )
        return Effects(io=True, keeps=arrays) if arrays else PURE


constant = Constant("constant")
undefined = Undefined("undefined")
convert = Convert("convert")
box = Box("box")
unbox = Unbox("unbox")
identical = Identical("identical")
