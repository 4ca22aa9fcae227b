"""Types as JSON. A type that is read keeps every invariant of `graph.types`."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from autograph_runtime.graph.types import (
    NUMBER_TYPES,
    Kind,
    ListType,
    ObjectType,
    TensorType,
    Type,
    array_type,
    c_order,
    laid_out,
    scalar_type,
)
from autograph_runtime.saved import names
from autograph_runtime.saved.faults import Unstorable, exactly, require

MAX_AXES = 16
MAX_STAND_IN_BYTES = 2**21
"""Checking a node's type takes a stand-in with two items along each axis."""

_DTYPE = re.compile(r"[<>|]([biufc][0-9]{1,2}|[SU][0-9]{1,3}|[mM]8(\[[0-9]{0,6}[A-Za-z]{1,2}\])?)")
_NUMBERS = {cls.__name__: type_ for cls, type_ in NUMBER_TYPES.items()}


def has_too_many_axes(dtype: np.dtype[Any], ndim: int) -> bool:
    return ndim > MAX_AXES or dtype.itemsize << ndim > MAX_STAND_IN_BYTES


def write_dtype(dtype: np.dtype[Any]) -> str:
    if not _DTYPE.fullmatch(dtype.str):
        raise Unstorable(f"the dtype {dtype}")
    return dtype.str


def read_dtype(text: Any) -> np.dtype[Any]:
    require(_DTYPE.fullmatch(exactly(str, text)), "a dtype is unknown")
    dtype: np.dtype[Any] = np.dtype(text)
    return dtype


def write_type(type_: Type) -> dict[str, Any]:
    if isinstance(type_, ListType):
        return {"list": write_type(type_.element)}
    if isinstance(type_, ObjectType):
        if type_.cls is not None and id(type_.cls) not in names.CONSTANT_NAMES:
            raise Unstorable(f"an object of the class {type_.cls.__name__}")
        return {"object": names.CONSTANT_NAMES.get(id(type_.cls))}
    if type_.kind is Kind.NUMBER:
        return {"number": type_.python_type.__name__}
    if type_.kind is Kind.SCALAR:
        return {"scalar": write_dtype(type_.dtype)}
    if has_too_many_axes(type_.dtype, type_.ndim):
        raise Unstorable(f"an array with {type_.ndim} axes")
    return {
        "array": write_dtype(type_.dtype),
        "shape": list(type_.shape),
        "order": None if type_.order is None else list(type_.order),
        "contiguous": type_.contiguous,
        "writeable": type_.writeable,
    }


def read_type(fields: Any) -> Type:
    if "list" in exactly(dict, fields):
        return ListType(read_type(fields["list"]))
    if "object" in fields:
        cls = None if fields["object"] is None else names.CONSTANTS[fields["object"]]
        require(cls is None or isinstance(cls, type), "an object's class is not a class")
        return ObjectType(cls)
    if "number" in fields:
        return _NUMBERS[fields["number"]]
    if "scalar" in fields:
        dtype = read_dtype(fields["scalar"])
        require(dtype.isnative, "a scalar has a foreign byte order")
        return scalar_type(dtype)
    return _read_array_type(fields)


def _read_array_type(fields: dict[str, Any]) -> TensorType:
    dtype, shape = read_dtype(fields["array"]), exactly(list, fields["shape"])
    require(not has_too_many_axes(dtype, len(shape)), "an array has too many axes")
    sizes = [exactly(int, size) for size in shape if size is not None]
    require(min(sizes, default=0) >= 0, "a size is negative")
    require(math.prod(filter(None, sizes)) * dtype.itemsize < 2**62, "an array is too large")
    order = None if fields["order"] is None else read_order(fields["order"], len(shape))
    base = replace(array_type(dtype, shape), writeable=exactly(bool, fields["writeable"]))
    return laid_out(base, order, exactly(bool, fields["contiguous"]))


def read_order(axes: Any, ndim: int) -> tuple[int, ...]:
    order = tuple(exactly(int, axis) for axis in exactly(list, axes))
    require(tuple(sorted(order)) == c_order(ndim), "an order is not a permutation of the axes")
    return order
