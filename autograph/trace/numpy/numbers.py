"""The `math` module, the numeric builtins and NumPy's scalar types."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.trace.core.emit import emit, natively
from autograph.trace.core.values import Staged, is_array, is_number
from autograph.trace.numpy.arrays import (
    array_of,
    as_dtype,
    cast,
    is_known,
    is_numeric,
    is_sequence,
    tensor_of,
    ufunc,
)
from autograph.trace.numpy.elementwise import round_
from autograph.trace.numpy.generic import generic
from autograph.trace.numpy.operators import operate
from autograph.trace.numpy.registry import RULES, decline_unless, rule
from autograph.trace.numpy.sizes import as_index, python_op
from autograph_runtime import ops
from autograph_runtime.graph.template import Operand
from autograph_runtime.graph.types import BOOL, FLOAT, NUMBER_TYPES, scalar_type

BUILTINS = (abs, round, pow, divmod, int, float, complex, bool)
_OF_INTEGERS = (math.gcd, math.lcm, math.isqrt, math.factorial, math.comb, math.perm)
_TO_INTEGERS = (math.floor, math.ceil, math.trunc)


def _single(value: Any) -> Any:
    decline_unless(is_numeric(value) and not tensor_of(value).ndim)
    return value


def _converted(cls: type, value: Any, /) -> Any:
    if tensor_of(_single(value)).python_type is cls:
        return value
    return emit(ops.convert, value, type=NUMBER_TYPES[cls])


def truth(value: Staged) -> Any:
    if is_numeric(value) and not value.tensor.ndim:
        return _converted(bool, value)
    if is_numeric(value) and value.tensor.size == 1:
        return _converted(bool, emit(ops.load, value, *[0] * value.tensor.ndim))
    if value.tensor.size is not None and value.tensor.size > 1:
        natively(bool, np.zeros(2))
    return emit(
        ops.library(operator.truth),
        value,
        args=(Operand(0),),
        kwargs={},
        types=(BOOL,),
        unpack=False,
        views=(),
        writes=(),
    )


RULES[bool] = lambda value, /: truth(value)
RULES[int] = functools.partial(_converted, int)
RULES[float] = functools.partial(_converted, float)


def _real_number(value: Any) -> Any:
    """The Python number that a function of `math` sees in its argument."""
    if is_number(value):
        return value
    decline_unless(tensor_of(_single(value)).dtype.kind != "c")
    return emit(ops.convert, value, type=FLOAT)


@rule(complex)
def _complex(real: Any, imag: Any = None) -> Any:
    if imag is None:
        return _converted(complex, real)
    return python_op(complex, _real_number(real), _real_number(imag))


@rule(abs)
def _abs(value: Any, /) -> Any:
    return operate("abs", value)


@rule(pow)
def _pow(base: Any, exp: Any) -> Any:
    return operate("pow", base, exp)


@rule(divmod)
def _divmod(dividend: Any, divisor: Any, /) -> Any:
    decline_unless(is_numeric(dividend) and is_numeric(divisor))
    return operate("floordiv", dividend, divisor), operate("mod", dividend, divisor)


@rule(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    source = tensor_of(_single(number))
    decline_unless(not source.is_array)
    if is_number(number):
        return python_op(round, number, *([] if ndigits is None else [as_index(ndigits)]))
    if ndigits is not None:
        return round_(number, ndigits)
    decline_unless(source.dtype.kind in "iuf")
    return _converted(int, ufunc(np.rint, number) if source.dtype.kind == "f" else number)


def _math(function: Callable[..., Any], /, *args: Any) -> Any:
    if function in _OF_INTEGERS:
        return python_op(function, *map(as_index, map(_single, args)))
    if function is math.ldexp:
        decline_unless(len(args) == 2 and is_number(args[1]))
    if function in _TO_INTEGERS:
        # Only np.float64, being a float, is sure to round as one.
        decline_unless(all(is_number(x) or tensor_of(x).python_type is np.float64 for x in args))
    return python_op(function, *map(_real_number, args))


for _function in ops.NUMBER_OPS:
    if _function.__module__ == "math":
        RULES[_function] = functools.partial(_math, _function)


@rule(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    decline_unless(isinstance(items, list | tuple) and all(map(is_numeric, [start, *items])))
    return functools.reduce(functools.partial(operate, "mul"), items, start)


@rule(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    decline_unless(all(type(limit) is float and limit >= 0 for limit in (rel_tol, abs_tol)))
    a, b = (_converted(float, _real_number(number)) for number in (a, b))
    distance = operate("abs", operate("sub", b, a))
    limits = [operate("abs", operate("mul", rel_tol, number)) for number in (a, b)]
    tests = [operate("le", distance, limit) for limit in (*limits, abs_tol)]
    near = functools.reduce(functools.partial(operate, "or_"), tests)
    finite = operate("and_", python_op(math.isfinite, a), python_op(math.isfinite, b))
    return operate("or_", operate("eq", a, b), operate("and_", finite, near))


def make_scalar(cls: type, /, *args: Any) -> Any:
    """`np.float32(value)` and the like. Of a sequence or an array, that is an array."""
    if is_known(args) and not any(map(is_sequence, args)):
        decline_unless(cls not in (np.datetime64, np.void, np.object_))  # One reads the clock.
        return natively(cls, *args)
    decline_unless(len(args) == 1)
    (value,), dtype = args, as_dtype(cls)
    if is_sequence(value):
        return array_of(value, dtype)
    decline_unless(is_numeric(value))
    if is_array(value) and value.tensor.ndim:
        # Older releases turn an array of one item into a np.float64.
        decline_unless(cls is not np.float64 or value.tensor.size not in (None, 1))
        return cast(value, dtype)
    return emit(ops.convert, value, type=scalar_type(dtype))


def number_method(number: Staged, name: str, *args: Any) -> Any:
    cls = number.tensor.python_type
    if name == "conjugate" and not args and cls is not bool:
        return _converted(cls, ufunc(np.conjugate, number)) if cls is complex else number
    return generic(getattr(cls, name), number, *args)
