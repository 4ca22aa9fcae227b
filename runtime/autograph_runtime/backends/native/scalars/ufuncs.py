"""Finds the formula for a ufunc's loop, by the ufunc's name and its first operand's dtype."""

import functools

import numpy as np

from autograph_runtime.backends.native import mathlib
from autograph_runtime.backends.native.scalars import complexes, division, integers, powers, reals
from autograph_runtime.backends.native.scalars.terms import DType, Formula
from autograph_runtime.backends.native.values import is_native

_BY_KIND = {
    "b": integers.BOOL_UFUNCS,
    "i": integers.INTEGER_UFUNCS,
    "u": integers.INTEGER_UFUNCS,
    "f": reals.REAL_UFUNCS,
    "c": complexes.COMPLEX_UFUNCS,
}


def find_formula(ufunc: np.ufunc, dtype: DType, vector: bool) -> Formula | None:
    """A function from terms of the loop's dtypes to a term, or a tuple of them."""
    name = ufunc.__name__
    own = name == "clip" or getattr(np, name, None) is ufunc
    if not own or not is_native(dtype):
        return None
    if vector and dtype.kind in "iu" and name in division.VECTOR_UFUNCS:
        return division.VECTOR_UFUNCS[name]
    if vector and dtype.kind == "c" and name == "exp":
        return complexes.exp
    if formula := integers.LOGICAL_UFUNCS.get(name) or _BY_KIND[dtype.kind].get(name):
        return formula
    if dtype.kind == "c" and name == "absolute":
        return functools.partial(complexes.absolute, vector=vector)
    if dtype.kind == "f" and name in ("power", "float_power"):
        return functools.partial(powers.power, vector=vector)
    if mathlib.supports_libm(name, dtype):
        return functools.partial(reals.transcendental, name, vector=vector)
    return None
