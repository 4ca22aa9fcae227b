"""Python's own arithmetic. Where Python would raise, or an int outgrow 64 bits, the run stops."""

import functools
import math
import operator
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends.portable import integers
from autograph_runtime.backends.portable.integers import INT_MAX, INT_MIN, Bounded, bounded, facts
from autograph_runtime.backends.portable.lowering import (
    SHARED_RULES,
    Array,
    Lowering,
    Unsupported,
    is_known,
)
from autograph_runtime.backends.portable.ufuncs import compute, integer_power, require_in_range
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import FLOAT, INT
from autograph_runtime.ops.ufuncs import COMPARISONS, OPERATOR_UFUNCS

_SAME_NAME = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh"
    " tanh asinh acosh atanh hypot fabs copysign fmod degrees radians isnan isinf isfinite floor"
    " ceil trunc nextafter"
)
_UFUNCS: dict[Any, np.ufunc] = {
    **{getattr(operator, name): ufunc for name, ufunc in OPERATOR_UFUNCS.items()},
    **{getattr(math, name): getattr(np, name) for name in _SAME_NAME.split()},
    operator.not_: np.logical_not,
    round: np.rint,
}
_ROUNDINGS = (np.floor, np.ceil, np.trunc, np.rint)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_EXACT_IN_FLOAT = 2**53
_SURELY_FITS = 2.0**63 * (1 - 2.0**-40)
"""An int fits in 64 bits if its estimate in floating point is smaller than this."""


@SHARED_RULES.add(ops.NumberOp, "py.pow")
def _number(lowering: Lowering, node: Node, *operands: Any) -> Any:
    assert isinstance(node.op, ops.NumberOp)
    ufunc = _UFUNCS.get(node.op.function)
    if ufunc is None or ufunc.nin != len(operands):
        raise Unsupported(f"has no {node.op.name} for these operands")
    given, result = [value.tensor.dtype for value in node.inputs], node.output.tensor.dtype
    dtype = np.result_type(*given, result)
    if ufunc in _ROUNDINGS:
        return _rounded(lowering, ufunc, *operands)
    if ufunc in _DIVISIONS:
        lowering.require(lowering.integer(operands[1]) != 0)
    if result.kind == "i":
        return _integer(lowering, ufunc, *operands)
    of_ints = ufunc is np.divide and FLOAT.dtype not in given
    if dtype.kind in "fc" and (ufunc in COMPARISONS or of_ints):
        for value, operand in zip(node.inputs, operands, strict=True):
            if value.type == INT:
                _require_exact_in_float(lowering, operand)
    arrays = [lowering.array(operand, dtype) for operand in operands]
    outcome = compute(lowering, ufunc, *arrays)
    if node.effects.may_raise and ufunc not in _DIVISIONS:
        _require_in_domain(lowering, outcome, arrays)
    return lowering.array(outcome, result)


def _rounded(lowering: Lowering, ufunc: np.ufunc, number: Any) -> Array:
    array = lowering.array(number)
    if array.dtype.kind == "f":
        array = lowering.apply(ufunc, array)
        require_in_range(lowering, array, INT.dtype)
    return lowering.array(array, INT.dtype)


def _require_exact_in_float(lowering: Lowering, number: Any) -> None:
    if max(-facts(number).low, facts(number).high) > _EXACT_IN_FLOAT:
        number = lowering.integer(number)
        lowering.require((number >= -_EXACT_IN_FLOAT) & (number <= _EXACT_IN_FLOAT))


def _require_in_domain(lowering: Lowering, outcome: Array, operands: list[Array]) -> None:
    """Python raises rather than make an infinity or a NaN out of anything else."""

    def any_operand(ufunc: np.ufunc) -> Array:
        return functools.reduce(operator.or_, (lowering.apply(ufunc, x) for x in operands))

    infinite = lowering.apply(np.isinf, outcome) & any_operand(np.isinf)
    lowering.require(lowering.apply(np.isfinite, outcome) | infinite | any_operand(np.isnan))


def _integer(lowering: Lowering, ufunc: np.ufunc, *operands: Any) -> Any:
    operands = tuple(int(x) if is_known(x) else _as_int(lowering, x) for x in operands)
    arrays = [lowering.array(operand, INT.dtype) for operand in operands]
    if ufunc is np.power:
        outcome = integer_power(lowering, arrays[0], lowering.integer(operands[1]))
    else:
        outcome = compute(lowering, ufunc, *arrays)
    if ufunc in (np.left_shift, np.right_shift):
        lowering.require(arrays[1] >= 0)
    known = _facts_of(ufunc, outcome, operands)
    if known.low < INT_MIN or known.high > INT_MAX:
        lowering.require(_fits(lowering, ufunc, outcome, *arrays))
    return known


def _as_int(lowering: Lowering, number: Any) -> Any:
    return number if isinstance(number, Bounded) else lowering.array(number, INT.dtype)


def _facts_of(ufunc: np.ufunc, outcome: Array, operands: tuple[Any, ...]) -> Bounded:
    first, last = operands[0], operands[-1]
    if ufunc is np.add:
        return integers.sum_of(outcome, first, last)
    if ufunc is np.multiply:
        return integers.product_of(outcome, first, last)
    if ufunc in (np.subtract, np.negative):
        negated = integers.product_of(outcome, last, -1)
        if ufunc is np.negative:
            return negated
        return integers.sum_of(outcome, first, negated)
    if ufunc is np.remainder and facts(last).low > 0:
        return bounded(outcome, 0, min(facts(last).high - 1, INT_MAX))
    if ufunc is np.floor_divide and facts(last).low > 0:
        return bounded(outcome, min(facts(first).low, 0), max(facts(first).high, 0))
    return bounded(outcome)


def _fits(lowering: Lowering, ufunc: np.ufunc, outcome: Array, *arrays: Array) -> Any:
    first, last = arrays[0], arrays[-1]
    if ufunc is np.add:
        return (outcome >= first) == (last >= 0)
    if ufunc is np.subtract:
        return (outcome <= first) == (last >= 0)
    if ufunc in (np.negative, np.absolute):
        return first != INT_MIN
    if ufunc is np.floor_divide:
        return (first != INT_MIN) | (last != -1)
    if ufunc is np.left_shift:
        return ((outcome >> last) == first) & ((last < 64) | (first == 0))
    if ufunc in (np.multiply, np.power):
        estimate = lowering.apply(ufunc, *(lowering.array(x, FLOAT.dtype) for x in arrays))
        return abs(estimate) < _SURELY_FITS
    return True
