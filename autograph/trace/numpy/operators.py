"""Python's operators, on arrays, NumPy scalars and Python numbers."""

import operator
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.values import Staged, is_array, is_number
from autograph.trace.numpy.arrays import as_operand, is_sequence, tensor_of, with_axes
from autograph.trace.numpy.elementwise import write_into
from autograph.trace.numpy.generic import generic
from autograph.trace.numpy.registry import Decline, decline_unless
from autograph.trace.numpy.sizes import never_negative, python_op
from autograph_runtime import ops
from autograph_runtime.graph.types import FLOAT
from autograph_runtime.ops.inference import stand_in
from autograph_runtime.ops.traits import UPDATES_FIRST
from autograph_runtime.ops.ufuncs import OPERATOR_UFUNCS

_OF_COMPLEX = ("add", "sub", "mul", "truediv", "pow", "eq", "ne")
_POWER_SHORTCUTS = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}


def operate(name: str, *operands: Any) -> Any:
    """`getattr(operator, name)(*operands)`."""
    in_place = name in UPDATES_FIRST
    plain = name
    if in_place:
        plain = {"iand": "and_", "ior": "or_"}.get(name, name[1:])
    if any(map(is_sequence, operands)) and not any(map(is_array, operands)):
        return NotImplemented  # `[0] * n` repeats the list, even if `n` is NumPy's.
    if in_place and is_sequence(operands[0]):
        return NotImplemented
    in_place = in_place and is_array(operands[0])
    try:
        if all(map(is_number, operands)):
            return _on_numbers(plain, *operands)
        return _on_tensors(plain, [as_operand(operand) for operand in operands], in_place)
    except Decline:
        return generic(getattr(operator, name if in_place else plain), *operands)


def _on_numbers(name: str, *numbers: Any) -> Any:
    function = getattr(operator, name)
    decline_unless(function in ops.NUMBER_OPS)
    if name != "pow" or any(tensor_of(number).dtype.kind in "fc" for number in numbers):
        return python_op(function, *numbers)
    base, exponent = numbers
    if never_negative(exponent) or tensor_of(exponent).dtype.kind == "b":
        return python_op(function, base, exponent)
    return branch(
        python_op(operator.ge, exponent, 0),
        lambda: python_op(function, base, exponent),
        lambda: python_op(function, emit(ops.convert, base, type=FLOAT), exponent),
    )


def _on_tensors(name: str, operands: list[Any], in_place: bool) -> Any:
    if name == "matmul":
        decline_unless(not in_place)
        return emit(ops.matmul, *map(with_axes, operands))
    decline_unless(name in OPERATOR_UFUNCS)
    function = OPERATOR_UFUNCS[name]
    classes = [tensor_of(operand).python_type for operand in operands]
    if classes == [complex, np.float64] and name in _OF_COMPLEX:
        # np.float64 is a float, so Python's complex handles it without asking NumPy.
        return _on_numbers(name, operands[0], emit(ops.convert, operands[1], type=FLOAT))
    if name == "pow" and is_array(operands[0]):
        function, operands = _power(*operands)
    if in_place:
        return write_into(operands[0], function, operands)
    if function is not OPERATOR_UFUNCS[name]:
        return emit(ops.elementwise(function), *operands)
    return emit(ops.elementwise(function), *operands, operator=True)


def _power(base: Staged, exponent: Any) -> tuple[np.ufunc, list[Any]]:
    """`array ** number` has shortcuts that `np.power` lacks, and that differ between releases."""
    kind = base.tensor.dtype.kind
    decline_unless(kind != "b")
    if isinstance(exponent, Staged):
        return np.power, [base, exponent]
    shortcut = _POWER_SHORTCUTS.get((type(exponent), exponent))
    if shortcut is np.square or (shortcut is not None and kind in "fc"):
        return shortcut, [base]
    empty = stand_in(base.tensor, [0] * base.tensor.ndim)
    by_operator, by_ufunc = (natively(power, empty, exponent) for power in (pow, np.power))
    decline_unless(by_operator.dtype == by_ufunc.dtype)
    return np.power, [base, exponent]
