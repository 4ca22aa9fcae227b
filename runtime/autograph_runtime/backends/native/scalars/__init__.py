"""Arithmetic on single items, as IR, with exactly NumPy's or Python's meaning.

    if scalars.supports(node):                      # Elementwise, where or astype, of any rank
        result = scalars.compute(builder, node, operand_items, vector=True)
        result.values, result.unusual

Items are held as `values` describes. No emitter adds a basic block to its caller
or sets a fast-math flag. None raises at run time either: it gives the condition under which the
node's kernel must be called instead, to raise NumPy's or Python's own error.
"""

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native.scalars import casts
from autograph_runtime.backends.native.scalars.items import (
    Computed,
    assigned,
    compute,
    items_may_be_unusual,
    precondition_fails,
    supports,
)
from autograph_runtime.backends.native.scalars.lowering import stored_item
from autograph_runtime.backends.native.scalars.python import (
    compute_number,
    convert,
    supports_number,
)
from autograph_runtime.backends.native.scalars.terms import (
    DType,
    constant,
    term,
)
from autograph_runtime.backends.native.scalars.ufuncs import find_formula
from autograph_runtime.backends.native.values import Scalar

__all__ = [
    "Computed",
    "apply",
    "assigned",
    "cast",
    "compute",
    "compute_number",
    "constant",
    "convert",
    "items_may_be_unusual",
    "precondition_fails",
    "stored_item",
    "supports",
    "supports_number",
    "supports_ufunc",
]


def cast(builder: ir.IRBuilder, value: Scalar, source: DType, target: DType) -> Scalar:
    """One item, as `astype` converts it."""
    return value if source == target else casts.cast(term(builder, value, source), target).value


def supports_ufunc(ufunc: np.ufunc, dtype: DType) -> bool:
    """Whether `apply` has this ufunc. An integer power needs a check, so it is left out."""
    checked = ufunc is np.power and dtype.kind == "i"
    return ufunc.nout == 1 and not checked and find_formula(ufunc, dtype, True) is not None


def apply(
    builder: ir.IRBuilder, ufunc: np.ufunc, dtype: DType, *operands: Scalar, vector: bool = False
) -> Scalar:
    """The ufunc's loop for `dtype`, which all operands have: a step of a reduction, say."""
    formula = find_formula(ufunc, dtype, vector)
    assert formula is not None
    return formula(*(term(builder, operand, dtype) for operand in operands)).value
