"""Ufuncs and casts: promotion, NumPy's range checks, and the corners of integer arithmetic."""

from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.portable.integers import facts
from autograph_runtime.backends.portable.lowering import (
    SHARED_RULES,
    Array,
    Fails,
    Lowering,
    Unsupported,
    is_known,
)
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import INT, Kind
from autograph_runtime.ops.inference import may_not_fit
from autograph_runtime.ops.ufuncs import COMPARISONS

ON_BOOLS = {
    np.add: np.logical_or,
    np.maximum: np.logical_or,
    np.fmax: np.logical_or,
    np.bitwise_or: np.logical_or,
    np.multiply: np.logical_and,
    np.minimum: np.logical_and,
    np.fmin: np.logical_and,
    np.bitwise_and: np.logical_and,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}
_LOGICAL = frozenset(ON_BOOLS.values())
_DIVISIONS = (np.floor_divide, np.remainder, np.fmod)


def item_of(lowering: Lowering, value: Value, operand: Any, dtype: np.dtype[Any]) -> Array:
    """The operand as it is stored in an array of `dtype`, which rejects a number out of range."""
    if value.tensor.is_array or not may_not_fit(value, dtype):
        return lowering.array(operand, dtype)
    if is_known(operand):
        slot = np.empty((), dtype)
        try:
            slot[()] = operand
        except (OverflowError, TypeError, ValueError) as error:
            raise Fails from error
        return lowering.array(slot)
    if value.tensor.dtype.kind == "c":
        raise Unsupported("cannot use a complex number as a real one", "Take its .real part.")
    require_in_range(lowering, operand, dtype)
    return lowering.array(operand, dtype)


def require_in_range(lowering: Lowering, number: Any, dtype: np.dtype[Any]) -> None:
    limits, known, array = np.iinfo(dtype), facts(number), lowering.array(number)
    if array.dtype.kind == "f":
        whole = lowering.apply(np.trunc, lowering.array(array, np.float64))
        lowering.require((whole >= float(limits.min)) & (whole < float(limits.max + 1)))
        return
    own = np.iinfo(array.dtype)
    if max(own.min, known.low) < limits.min:
        lowering.require(array >= lowering.array(array.dtype.type(limits.min)))
    if min(own.max, known.high) > limits.max:
        lowering.require(array <= lowering.array(array.dtype.type(limits.max)))


def compute(lowering: Lowering, ufunc: np.ufunc, *arrays: Array) -> Array:
    """A ufunc of arrays that have one dtype."""
    kind = arrays[0].dtype.kind
    if kind == "b":
        ufunc = ON_BOOLS.get(ufunc, ufunc)
    if ufunc in _LOGICAL:
        return lowering.apply(ufunc, *(lowering.array(array, bool) for array in arrays))
    if kind in "iu" and ufunc in _DIVISIONS:
        dividend, divisor = arrays
        return lowering.where(
            divisor == 0,
            0,
            lowering.apply(ufunc, dividend, lowering.where(divisor == 0, 1, divisor)),
        )
    if kind in "iu" and ufunc is np.reciprocal:
        raise Unsupported("has no reciprocal of integers", "Divide instead.")
    return lowering.apply(ufunc, *arrays)


def integer_power(lowering: Lowering, base: Array, exponent: Any) -> Array:
    """By repeated squaring, which wraps around as NumPy does. The engines' own powers do not."""
    if is_known(exponent):
        lowering.require(exponent >= 0)
        bits = int(exponent).bit_length()
    else:
        exponent = lowering.array(exponent, base.dtype)
        lowering.require(exponent >= 0)
        bits = np.iinfo(base.dtype).max.bit_length()
    power = base * 0 + 1
    for _ in range(bits):
        odd = exponent % 2 == 1
        if not is_known(odd):
            power = lowering.where(odd, power * base, power)
        elif odd:
            power = power * base
        base, exponent = base * base, exponent // 2
    return power


@SHARED_RULES.add(ops.Elementwise)
def _elementwise(lowering: Lowering, node: Node, *operands: Any) -> Any:
    assert isinstance(node.op, ops.Elementwise)
    ufunc = node.op.ufunc
    dtype, *others = node.op.loop_dtypes(node)[: ufunc.nin]
    if node.op.name != ufunc.__name__ or any(other != dtype for other in others):
        raise Unsupported(f"has no {ufunc.__name__} for these operands")
    if ufunc in COMPARISONS and dtype.kind in "iu" and any(v.type == INT for v in node.inputs):
        return _compare_with_int(lowering, ufunc, dtype, operands)
    arrays = [
        item_of(lowering, value, operand, dtype)
        if value.tensor.kind is Kind.NUMBER
        else lowering.array(operand, dtype)
        for value, operand in zip(node.inputs, operands, strict=True)
    ]
    if ufunc is np.divmod:
        return [compute(lowering, part, *arrays) for part in (np.floor_divide, np.remainder)]
    if ufunc is np.power and dtype.kind in "iu":
        exponent = operands[1] if is_known(operands[1]) else arrays[1]
        return integer_power(lowering, arrays[0], exponent)
    if ufunc is np.power and dtype.kind == "f" and is_known(operands[1]) and operands[1] == 0.5:
        # NumPy takes the root of an array, which differs from the power at -inf.
        ufunc, arrays = (np.sqrt, arrays[:1]) if arrays[0].ndim else (ufunc, arrays)
    if ufunc.nout > 1:
        raise Unsupported(f"has no {ufunc.__name__}")
    return lowering.array(compute(lowering, ufunc, *arrays), node.output.tensor.dtype)


def _compare_with_int(
    lowering: Lowering, ufunc: np.ufunc, dtype: np.dtype[Any], operands: tuple[Any, ...]
) -> Array:
    """A Python int need not fit the dtype that it is compared with."""
    if dtype != np.uint64:
        dtype = INT.dtype
    elif not any(type(operand) is int and operand >= 0 for operand in operands):
        raise Unsupported("cannot compare uint64 with a Python int", "Convert it with np.uint64.")
    return lowering.apply(ufunc, *(lowering.array(operand, dtype) for operand in operands))


@SHARED_RULES.add("where")
def _where(lowering: Lowering, node: Node, test: Any, *choices: Any) -> Array:
    dtype = node.output.tensor.dtype
    pairs = zip(node.inputs[1:], choices, strict=True)
    first, second = (item_of(lowering, value, choice, dtype) for value, choice in pairs)
    return lowering.where(lowering.array(test, bool), first, second)


@SHARED_RULES.add("astype")
def _astype(lowering: Lowering, node: Node, operand: Any) -> Array:
    return item_of(lowering, node.inputs[0], operand, node.output.tensor.dtype)


@SHARED_RULES.add("convert")
def _convert(lowering: Lowering, node: Node, operand: Any) -> Any:
    source, target = node.inputs[0].tensor, node.output.tensor
    if target == INT and source.dtype == target.dtype:
        return operand
    if source.kind is target.kind is Kind.SCALAR and source.dtype.kind in "iu":
        return lowering.array(operand, target.dtype)
    return _astype(lowering, node, operand)
