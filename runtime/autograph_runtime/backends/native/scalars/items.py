"""One item of an elementwise node, from one item of each operand."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.formula import Mask
from autograph_runtime.backends.native.scalars import complexes, powers, reals
from autograph_runtime.backends.native.scalars.casts import cast, cast_number, overflows
from autograph_runtime.backends.native.scalars.terms import (
    DType,
    Formula,
    Item,
    choose,
    constant,
    term,
)
from autograph_runtime.backends.native.scalars.ufuncs import find_formula
from autograph_runtime.backends.native.values import Scalar, is_native
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import Kind, TensorType
from autograph_runtime.ops.ufuncs import COMPARISONS

_BOOL, _INT64, _UINT64 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.uint64)


@dataclass(frozen=True)
class Computed:
    values: list[Scalar]
    """One for each output."""
    unusual: ir.Value | None = None
    """Where this `i1` is true the values mean nothing, and the node's kernel must decide."""

    @property
    def value(self) -> Scalar:
        (only,) = self.values
        return only


def computed(result: Item, *unusual: Mask | None) -> Computed:
    """From a term, or a tuple of them, and the conditions under which it is wrong."""
    results = result if isinstance(result, tuple) else (result,)
    return Computed([item.value for item in results], _any(unusual))


def _any(conditions: Iterable[Mask | None]) -> ir.Value | None:
    given = [condition for condition in conditions if condition is not None]
    return functools.reduce(operator.or_, given).value if given else None


def supports(node: Node) -> bool:
    """Whether this is an Elementwise, `where` or `astype` node that `compute` can emit."""
    if not (isinstance(node.op, ops.Elementwise) or node.op in (ops.where, ops.astype)):
        return False
    values = [*node.inputs, *node.outputs]
    if not all(isinstance(v.type, TensorType) and is_native(v.type.dtype) for v in values):
        return False
    dtypes = _operand_dtypes(node)
    if not all(map(is_native, dtypes)) or not all(map(_constant_fits, node.inputs, dtypes)):
        return False
    return _formula(node, vector=True) is not None


def compute(
    builder: ir.IRBuilder, node: Node, operands: Sequence[Scalar | None], vector: bool = False
) -> Computed:
    """`operands` have the inputs' own dtypes. That of a constant with no axes may be None.

    With `vector`, the code is meant for a loop that should vectorise. No basic block is added.
    """
    items, unusual = _converted(builder, node, operands)
    formula = _formula(node, vector)
    assert formula is not None
    return computed(formula(*items), *unusual)


def precondition_fails(
    builder: ir.IRBuilder, node: Node, operands: Sequence[Scalar | None]
) -> ir.Value | None:
    """The part of `unusual` that the operands with no axes decide. The others may be None."""
    scalars = [None if v.tensor.ndim else x for v, x in zip(node.inputs, operands, strict=True)]
    return _any(_converted(builder, node, scalars)[1])


def items_may_be_unusual(node: Node) -> bool:
    """Whether `unusual` can be true although `precondition_fails` is not."""
    return _has_signed_exponent(node) and node.inputs[1].tensor.ndim > 0


def assigned(builder: ir.IRBuilder, value: Scalar, source: TensorType, dtype: DType) -> Computed:
    """A scalar or number as an item of `dtype`, as in `array[i] = value`."""
    item = term(builder, value, source.dtype)
    converted = (cast_number if source.kind is Kind.NUMBER else cast)(item, dtype)
    if source.dtype.kind == "c" and dtype.kind not in "cb":
        return Computed([converted.value], constant(True, _BOOL))
    return computed(converted, None if source.is_array else overflows(item, dtype))


def _has_signed_exponent(node: Node) -> bool:
    return node.op is ops.elementwise(np.power) and node.output.tensor.dtype.kind == "i"


def _is_constant_item(value: Value) -> bool:
    return value.is_constant and not value.tensor.is_array


def _constant_fits(value: Value, dtype: DType) -> bool:
    if type(value.constant) is not int:
        return True
    if dtype.kind == "b":
        return _constant_fits(value, _INT64)
    if dtype.kind in "iu":
        return bool(np.iinfo(dtype).min <= value.constant <= np.iinfo(dtype).max)
    return value.constant.bit_length() < 1024


def _operand_dtypes(node: Node) -> list[DType]:
    if node.op is ops.astype:
        return [node.output.tensor.dtype]
    if not isinstance(node.op, ops.Elementwise):
        return [_BOOL, node.output.tensor.dtype, node.output.tensor.dtype]
    dtypes = list(node.op.loop_dtypes(node)[: len(node.inputs)])
    if node.op.ufunc in COMPARISONS and dtypes[0].kind in "iu":
        pairs = zip(node.inputs, dtypes, strict=True)
        if any(_may_be_out_of_range(value, dtype) for value, dtype in pairs):
            return [_UINT64 if v.tensor.dtype == _UINT64 else _INT64 for v in node.inputs]
    return dtypes


def _may_be_out_of_range(value: Value, dtype: DType) -> bool:
    weak = value.tensor.python_type is int
    return weak and not (value.is_constant and _constant_fits(value, dtype))


def _converted(
    builder: ir.IRBuilder, node: Node, operands: Sequence[Scalar | None]
) -> tuple[list[Item], list[Mask | None]]:
    """The operands in the dtypes of NumPy's loop, and the ways in which it may reject them."""
    items: list[Item] = []
    unusual: list[Mask | None] = []
    for value, operand, dtype in zip(node.inputs, operands, _operand_dtypes(node), strict=True):
        if type(value.constant) in (bool, int) or _keeps_constant(value, dtype):
            items.append(term(builder, constant(value.constant, dtype), dtype))
            continue
        if _is_constant_item(value):
            operand = constant(value.constant, value.tensor.dtype)
        item = None if operand is None else term(builder, operand, value.tensor.dtype)
        if item is not None and value.tensor.kind is Kind.NUMBER:
            unusual.append(overflows(item, dtype))
            item = cast_number(item, dtype)
        items.append(None if item is None else cast(item, dtype))
    if _has_signed_exponent(node) and items[1] is not None:
        exponent = node.inputs[1]
        unusual.append(
            None if _is_constant_item(exponent) and exponent.constant >= 0 else items[1] < 0
        )
    return items, unusual


def _keeps_constant(value: Value, dtype: DType) -> bool:
    """Formulas look for constant exponents and divisors, so convert those now."""
    return _is_constant_item(value) and np.can_cast(value.tensor.dtype, dtype, "same_kind")


def _formula(node: Node, vector: bool) -> Formula | None:
    if node.op is ops.astype:
        # Dropping an imaginary part draws a warning from NumPy.
        drops = node.inputs[0].tensor.dtype.kind == "c" and node.output.tensor.dtype.kind in "iuf"
        return None if drops else lambda item: item
    if not isinstance(node.op, ops.Elementwise):
        return choose
    ufunc, dtype = node.op.ufunc, _operand_dtypes(node)[0]
    if not any(value.tensor.ndim for value in node.inputs[1:]):
        if ufunc is np.power and dtype.kind in "fc":
            return _power_by_scalar(node, dtype, vector)
        if node.op.name == "clip" and dtype.kind == "f":
            return reals.clip_between_scalars
    return find_formula(ufunc, dtype, vector)


def _power_by_scalar(node: Node, dtype: DType, vector: bool) -> Formula | None:
    exponent = node.inputs[1]
    if dtype.kind == "f":
        scalar_math = node.attrs.get("operator") and not any(v.tensor.is_array for v in node.inputs)
        return functools.partial(
            powers.power if scalar_math else powers.power_by_scalar, vector=vector
        )
    if not _is_constant_item(exponent) or not complexes.can_raise_to(complex(exponent.constant)):
        return None
    return lambda base, _: complexes.power(base, int(exponent.constant.real))
