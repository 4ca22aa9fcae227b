"""Draws from a `np.random.Generator`, by the very C functions that its methods call.

    if draws.supports("normal", float64):   # otherwise call the NumPy kernel
        ...                                 # branch on draws.emit_is_valid(builder, "normal", ...)
        x = draws.emit(builder, "normal", float64, source, loc, scale)

| Method | dtypes | Parameters |
|---|---|---|
| `random`, `standard_normal`, `standard_exponential` | float64, float32 | none |
| `normal` | float64 | `loc`, `scale` (f64) |
| `uniform` | float64 | `low`, `high` (f64) |
| `exponential` | float64 | `scale` (f64) |
| `integers` | int64 | `low`, `high` (i64), `high` excluded |

A draw advances the generator's own state, so native and Python draws interleave freely, with any
bit generator. A draw with a `size` is that many single draws in C order, once every parameter has
been checked. Draws are effects: never drop, repeat, reorder or parallelise them. `source` points
to the generator's `bitgen_t`. A draw needs no GIL, but the caller must hold the generator's lock.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from autograph_runtime.backends.native.formula import Mask, Real
from autograph_runtime.backends.native.symbols import F32, F64, I1, I64, POINTER, declare_function

_C_FUNCTIONS = {
    ("random", "float64"): "random_standard_uniform",
    ("random", "float32"): "random_standard_uniform_f",
    ("standard_normal", "float64"): "random_standard_normal",
    ("standard_normal", "float32"): "random_standard_normal_f",
    ("standard_exponential", "float64"): "random_standard_exponential",
    ("standard_exponential", "float32"): "random_standard_exponential_f",
    ("normal", "float64"): "random_normal",
    ("uniform", "float64"): "random_uniform",
    ("exponential", "float64"): "random_exponential",
    ("integers", "int64"): "random_bounded_uint64",
}
_PROBE_PARAMETERS = {
    "normal": (1.5, 0.3),
    "uniform": (-1.5, 0.3),
    "exponential": (0.3,),
    "integers": (-5, 1000),
}
_TYPES = {"float32": F32, "float64": F64, "int64": I64}
_CTYPES = {"float32": ctypes.c_float, "float64": ctypes.c_double, "int64": ctypes.c_int64}


def supports(name: str, dtype: DTypeLike) -> bool:
    """Whether the method `name` can be drawn natively, as a short trial must first confirm."""
    return _address(name, np.dtype(dtype).name) is not None


def bit_generator_address(generator: "np.random.Generator") -> int:
    """The `source` to draw from, which is valid while the generator is alive."""
    return int(generator.bit_generator.ctypes.bit_generator.value)


def emit_is_valid(builder: ir.IRBuilder, name: str, *parameters: ir.Value) -> ir.Value:
    """An i1: whether NumPy accepts these parameters. If not, draw nothing and let NumPy raise."""
    if name == "integers":
        return builder.icmp_signed("<", *parameters)
    if name == "uniform":
        span = Real(builder, builder.fsub(parameters[1], parameters[0]))
        return (_has_no_minus_sign(span) & (span < math.inf)).value
    if name in ("normal", "exponential"):
        scale = Real(builder, parameters[-1])
        return (_has_no_minus_sign(scale) | scale.is_nan()).value
    return I1(1)


def emit(
    builder: ir.IRBuilder, name: str, dtype: DTypeLike, source: ir.Value, *parameters: ir.Value
) -> ir.Value:
    """One draw, as the method `name` makes it. The parameters must be valid."""
    key = name, np.dtype(dtype).name
    address = _address(*key)
    if address is None:
        raise ValueError(f"there is no native {name} for {dtype}")
    if key == ("random", "float64"):
        return _emit_next_double(builder, source)
    if name == "uniform":
        parameters = parameters[0], builder.fsub(parameters[1], parameters[0])
    elif name == "integers":
        largest = builder.sub(builder.sub(parameters[1], parameters[0]), I64(1))
        parameters = parameters[0], largest, I64(0), I64(0)  # No mask, so Lemire's method.
    signature = [POINTER, *(parameter.type for parameter in parameters)]
    function = declare_function(
        builder.module, _C_FUNCTIONS[key], _TYPES[key[1]], signature, address
    )
    return builder.call(function, [source, *parameters])


def _emit_next_double(builder: ir.IRBuilder, source: ir.Value) -> ir.Value:
    """Call straight through the public `bitgen_t`, since this draw costs little beside a call."""
    state = builder.load(source, typ=POINTER)
    next_double = builder.load(builder.gep(source, [I64(3)], source_etype=POINTER), typ=POINTER)
    # llvmlite takes the signature of an indirect call from the pointer's type.
    next_double.type = ir.FunctionType(F64, [POINTER]).as_pointer()
    return builder.call(next_double, [state])


def _has_no_minus_sign(x: Real) -> Mask:
    return ~x.bits().is_negative()


@functools.cache
def _address(name: str, dtype: str) -> int | None:
    try:
        function = _library()[_C_FUNCTIONS[name, dtype]]
    except (KeyError, AttributeError):
        return None
    function.restype = _CTYPES[dtype]
    if not _agrees_with_method(function, name, dtype):
        return None
    return ctypes.cast(function, ctypes.c_void_p).value


def _library() -> ctypes.CDLL:
    return ctypes.CDLL(np.random._generator.__file__)


def _agrees_with_method(function: Callable[..., float], name: str, dtype: str) -> bool:
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    parameters: tuple[Any, ...] = _PROBE_PARAMETERS.get(name, ())
    options = {} if parameters else {"dtype": dtype}
    expected = getattr(theirs, name)(*parameters, size=32, **options)

    if name == "uniform":
        parameters = parameters[0], parameters[1] - parameters[0]
    elif name == "integers":
        parameters = parameters[0], parameters[1] - parameters[0] - 1, 0, 0
    source = ctypes.c_void_p(bit_generator_address(ours))
    actual = [function(source, *map(_CTYPES[dtype], parameters)) for _ in expected]
    return actual == expected.tolist() and ours.bit_generator.state == theirs.bit_generator.state
