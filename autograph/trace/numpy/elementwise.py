"""Calls of ufuncs, and the functions that work item by item."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograph.trace.core.concretize import concrete
from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array, is_number
from autograph.trace.numpy.arrays import (
    NUMERIC,
    as_dtype,
    as_operand,
    as_strong,
    cast,
    ignoring,
    is_numeric,
    tensor_of,
    ufunc,
)
from autograph.trace.numpy.registry import Decline, decline_unless, rule
from autograph.trace.numpy.sizes import is_constant
from autograph_runtime import ops
from autograph_runtime.graph.types import FLOAT, Kind

_CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]
_QUIET_AT_ONE = (
    *(np.add, np.subtract, np.multiply, np.divide, np.reciprocal, np.power),
    *(np.sqrt, np.exp, np.log, np.log2, np.log10),
)


def call_ufunc(function: np.ufunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    options = {key: value for key, value in kwargs.items() if value is not None}
    outs = options.pop("out", ())
    outs = (*args[function.nin :], *(outs if isinstance(outs, tuple) else [outs]))
    dtype, casting = options.pop("dtype", None), options.pop("casting", "same_kind")
    mask = options.pop("where", None)
    decline_unless(("where" in kwargs) == (mask is not None))
    decline_unless(not options and not function.signature and len(args) >= function.nin)
    decline_unless(not outs or (len(outs) == function.nout == 1 and is_array(outs[0])))
    decline_unless(casting in ("same_kind", "unsafe"))
    operands = [as_operand(arg) for arg in args[: function.nin]]
    if dtype is not None:
        loop = _loop_dtypes(function, operands, None, casting, as_dtype(dtype))
        decline_unless(not any(map(is_number, operands)) or casting == "same_kind")
        operands = [cast(operand, wanted) for operand, wanted in zip(operands, loop, strict=False)]
        decline_unless(_loop_dtypes(function, operands) == loop)
    if mask is not None:
        decline_unless(outs)
        return _write_where(outs[0], function, operands, mask)
    if outs:
        return write_into(outs[0], function, operands, casting)
    _loop_dtypes(function, operands)
    return ufunc(function, *operands)


def _loop_dtypes(
    function: np.ufunc,
    operands: Sequence[Any],
    out: np.dtype[Any] | None = None,
    casting: Any = "same_kind",
    dtype: np.dtype[Any] | None = None,
) -> tuple[np.dtype[Any], ...]:
    types = [tensor_of(operand) for operand in operands]
    weak = any(type_.kind is not Kind.NUMBER for type_ in types)
    keys: list[Any] = [
        t.python_type if weak and t.kind is Kind.NUMBER and t.dtype.kind != "b" else t.dtype
        for t in types
    ]
    signature: Any = (None,) * function.nin + (dtype,) * function.nout
    try:
        loop = function.resolve_dtypes(
            (*keys, *[out] * function.nout), signature=signature, casting=casting
        )
    except TypeError:
        raise Decline from None
    decline_unless(all(each.kind in NUMERIC for each in loop))
    return loop


def write_into(
    out: Staged, function: np.ufunc, operands: Sequence[Any], casting: str = "same_kind"
) -> Staged:
    """`function(*operands, out=out)`."""
    decline_unless(is_numeric(out))
    loop = _loop_dtypes(function, operands, out.tensor.dtype, casting)
    decline_unless(loop == _loop_dtypes(function, operands))
    decline_unless(np.can_cast(loop[-1], out.tensor.dtype, "same_kind"))
    # An assignment would drop leading axes of size 1, which a ufunc rejects.
    ranks = [tensor_of(operand).ndim for operand in operands]
    decline_unless(max(ranks) <= out.tensor.ndim)
    # It would also check that a single integer fits, where a ufunc wraps it.
    decline_unless(max(ranks) or out.tensor.dtype.kind not in "iu" or loop[-1] == out.tensor.dtype)
    result = ufunc(function, *operands)
    emit(ops.assign, out, result, out=isinstance(result, Staged))
    return out


def _write_where(out: Staged, function: np.ufunc, operands: Sequence[Any], mask: Any) -> Staged:
    """`function(*operands, out=out, where=mask)`. Other items compute with 1, so as not to warn."""
    decline_unless(function in _QUIET_AT_ONE and is_array(mask) and mask.tensor.dtype.kind == "b")
    decline_unless(is_array(operands[-1]) or (is_array(operands[0]) and function is not np.divide))
    dtype, ndim = out.tensor.dtype, out.tensor.ndim
    decline_unless(dtype.kind == "f" and _loop_dtypes(function, operands)[-1] == dtype)
    decline_unless(ndim and all(tensor_of(each).ndim <= ndim for each in [*operands, mask]))
    safe = [where(mask, x, x.tensor.dtype.type(1)) if is_array(x) else x for x in operands]
    emit(ops.assign, out, where(mask, ufunc(function, *safe), out), out=True)
    return out


@rule(np.where)
def where(condition: Any, chosen: Any, otherwise: Any, /) -> Any:
    test = cast(as_operand(condition), bool)
    return emit(ops.where, test, as_operand(chosen), as_operand(otherwise))


@rule(np.clip)
def _clip(a: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
    return clip(a, a_min, a_max, out)


@rule(np.ndarray.clip, np.generic.clip)
def clip(a: Any, /, min: Any = None, max: Any = None, out: Any = None) -> Any:
    value = as_strong(a)
    dtype = tensor_of(value).dtype
    bounds = [as_operand(bound) for bound in (min, max) if bound is not None]
    decline_unless(bounds and all(_is_plain_bound(bound, dtype) for bound in bounds))
    function = np.minimum if min is None else np.maximum if max is None else _CLIP
    return call_ufunc(function, [value, *bounds], {"out": out})


def _is_plain_bound(bound: Any, dtype: np.dtype[Any]) -> bool:
    """NumPy drops a Python int that lies outside the range of an array of integers."""
    if dtype.kind not in "iu" or tensor_of(bound).python_type is not int:
        return True
    if isinstance(bound, Staged):
        return dtype == np.int64
    return bool(np.iinfo(dtype).min <= bound <= np.iinfo(dtype).max)


@rule(np.round, np.around, np.ndarray.round, np.generic.round)
def round_(a: Any, decimals: Any = 0, out: None = None) -> Any:
    value = as_strong(a)
    source = tensor_of(value)
    decline_unless(source.dtype in (np.float32, np.float64))
    if is_constant(decimals, 0):
        return ufunc(np.rint, value)
    decline_unless(type(decimals) is int and 0 < decimals <= 22 and source.c_ordered)
    scale = float(10**decimals)
    return ufunc(np.divide, ufunc(np.rint, ufunc(np.multiply, value, scale)), scale)


@rule(np.real)
def real(val: Any) -> Any:
    value = as_operand(val)
    source = tensor_of(value)
    if source.dtype.kind == "c":
        return emit(ops.real, value)
    decline_unless(source.python_type is not bool)
    return value


@rule(np.imag)
def imag(val: Any) -> Any:
    value = as_operand(val)
    source = tensor_of(value)
    if source.dtype.kind == "c":
        return emit(ops.imag, value)
    decline_unless(not source.is_array)
    return source.python_type(0).imag


@rule(np.ndarray.conj, np.ndarray.conjugate, np.generic.conj, np.generic.conjugate)
def conjugate(a: Any, /) -> Any:
    value = as_operand(a)
    return ufunc(np.conjugate, value) if tensor_of(value).dtype.kind == "c" else value


@rule(np.angle)
def _angle(z: Any) -> Any:
    value = as_strong(z)
    decline_unless(tensor_of(value).dtype.kind == "c")
    return ufunc(np.arctan2, imag(value), real(value))


@rule(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    first, second, rtol, atol = map(as_operand, (a, b, rtol, atol))
    decline_unless(concrete(equal_nan, "an option") is False)
    decline_unless(is_number(rtol) and is_number(atol))
    decline_unless(tensor_of(second).dtype.kind in "fc" or is_number(second))
    if tensor_of(second).dtype.kind in "bi":
        second = emit(ops.convert, second, type=FLOAT)
    with ignoring("invalid"):
        tolerance = ufunc(np.add, atol, ufunc(np.multiply, rtol, ufunc(np.absolute, second)))
        if is_number(second):
            tolerance = emit(ops.convert, tolerance, type=FLOAT)
        distance = ufunc(np.absolute, ufunc(np.subtract, first, second))
    near = ufunc(np.less_equal, distance, tolerance)
    near = ufunc(np.bitwise_and, near, ufunc(np.isfinite, second))
    return ufunc(np.bitwise_or, near, ufunc(np.equal, first, second))
