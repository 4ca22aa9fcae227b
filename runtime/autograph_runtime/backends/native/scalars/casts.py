"""Conversions between dtypes."""

import math

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native.formula import Mask, Real, where
from autograph_runtime.backends.native.scalars.terms import (
    Complex,
    DType,
    Integer,
    Item,
    Signed,
    is_nonzero,
    term,
    truth,
)
from autograph_runtime.backends.native.symbols import F64, I32, I64
from autograph_runtime.backends.native.values import known, register_type


def cast(item: Item, dtype: DType) -> Item:
    """As `astype` converts: integers wrap, and an imaginary part is dropped."""
    builder, kind = item.builder, register_type(dtype)
    if dtype.kind == "b":
        return is_nonzero(item)
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        if isinstance(item, Complex):
            return Complex(cast(item.real, part), cast(item.imag, part))
        real = cast(item, part)
        return Complex(real, real.constant(0))
    if isinstance(item, Complex):
        return cast(item.real, dtype)
    if isinstance(item, Real):
        return item.astype(kind) if dtype.kind == "f" else cast(_truncated(item, dtype), dtype)
    if dtype == np.float64 and isinstance(item, Signed) and known(item.value) is not None:
        # Formulas look for constant exponents.
        return Real(builder, kind(float(item.value.constant)))
    if dtype.kind == "f":
        convert = builder.sitofp if isinstance(item, Signed) else builder.uitofp
    elif kind.width < item.element.width:
        convert = builder.trunc
    else:
        convert = builder.sext if isinstance(item, Signed) else builder.zext
    return term(builder, convert(item.value, kind), dtype)


def cast_number(item: Item, dtype: DType) -> Item:
    """As NumPy converts a Python number, whose way to any float leads through a double."""
    if isinstance(item, Integer) and dtype.kind in "fc":
        item = cast(item, np.dtype(np.float64))
    return cast(item, dtype)


def overflows(item: Item, dtype: DType) -> Mask | None:
    """Whether the item is outside an integer dtype's range. None if no item like it is."""
    if dtype.kind not in "iu" or isinstance(item, Mask):
        return None
    smallest, largest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if isinstance(item, Real):
        wide = item.astype(F64)
        lowest = math.nextafter(smallest - 1, 0) if smallest > -(2**53) else float(smallest)
        return ~((wide >= lowest) & (wide < float(largest + 1)))
    if smallest <= item.smallest and item.largest <= largest:
        return None
    below = item < smallest if item.smallest < smallest else truth(item, False)
    return below | (item > largest) if item.largest > largest else below


def _truncated(item: Real, dtype: DType) -> Integer:
    """NumPy leaves a float that is out of range to the processor. These are x86's results."""
    if dtype.kind == "u" and dtype.itemsize == 8:
        high = item >= 2.0**63
        low = _signed(where(high, item - 2.0**63, item), I64)
        return where(high, low ^ low.smallest, low)
    return _signed(item, I32 if np.can_cast(dtype, np.int32) else I64)


def _signed(item: Real, kind: ir.IntType) -> Signed:
    converted = Signed(item.builder, item.builder.fptosi(item.value, kind))
    # Out of range `fptosi` gives poison, which a select that does not choose it contains.
    return where(abs(item) < -float(converted.smallest), converted, converted.smallest)
