"""The distributions of a `Generator` that are one call of NumPy's C function for each draw."""

import ctypes
import functools
import math
import operator

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import draws
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.symbols import (
    F64,
    I64,
    POINTER,
    declare_function,
    stack_array,
)
from autograph_runtime.backends.native.values import TRUE

_SCALED: dict[str, float | None] = {"loc": 0.0, "scale": 1.0}
PARAMETERS: dict[str, dict[str, float | None]] = {
    "beta": {"a": None, "b": None},
    "binomial": {"n": None, "p": None},
    "chisquare": {"df": None},
    "gamma": {"shape": None, "scale": 1.0},
    "geometric": {"p": None},
    "gumbel": _SCALED,
    "laplace": _SCALED,
    "logistic": _SCALED,
    "lognormal": {"mean": 0.0, "sigma": 1.0},
    "pareto": {"a": None},
    "poisson": {"lam": 1.0},
    "rayleigh": {"scale": 1.0},
    "standard_cauchy": {},
    "standard_gamma": {"shape": None},
    "standard_t": {"df": None},
    "weibull": {"a": None},
}
"""With their defaults. `n` is an i64, and all others are doubles."""
_COUNTS = ("binomial", "geometric", "poisson")
_POSITIVE = (math.ulp(0), 1e18)
_RANGES = {"loc": (-1e300, 1e300), "mean": (-1e300, 1e300), "lam": (0, 1e18), "p": (math.ulp(0), 1)}
"""Each lies within what NumPy accepts. A parameter that is not listed is `_POSITIVE`."""
_BINOMIAL_WORDS = 32
"""Room for the table that `random_binomial` sets up, if its first word is 0."""


def supports(method: str, dtype: DType) -> bool:
    usual = np.int64 if method in _COUNTS else np.float64
    return method in PARAMETERS and dtype == usual and _address(method) is not None


def emit_is_valid(builder: ir.IRBuilder, method: str, *parameters: ir.Value) -> ir.Value:
    tests = []
    for name, parameter in zip(PARAMETERS[method], parameters, strict=True):
        if name == "n":
            tests.append(builder.icmp_signed(">=", parameter, I64(0)))
        else:
            (lowest, highest), real = _RANGES.get(name, _POSITIVE), Real(builder, parameter)
            tests.append(operator.and_(real >= lowest, real <= highest).value)
    return functools.reduce(builder.and_, tests, TRUE)


def emit(builder: ir.IRBuilder, method: str, source: ir.Value, *parameters: ir.Value) -> ir.Value:
    arguments = [source, *parameters]
    if method == "binomial":
        table = stack_array(builder, I64, [I64(0)] * _BINOMIAL_WORDS)
        arguments = [source, parameters[1], parameters[0], table]
    result, types = I64 if method in _COUNTS else F64, [POINTER, *(a.type for a in arguments[1:])]
    function = declare_function(builder.module, f"random_{method}", result, types, _address(method))
    return builder.call(function, arguments)


@functools.cache
def _address(method: str) -> int | None:
    """None unless the function gives what the method does, on a short trial."""
    function = getattr(ctypes.CDLL(np.random._generator.__file__), f"random_{method}", None)
    if function is None:
        return None
    function.restype = ctypes.c_int64 if method in _COUNTS else ctypes.c_double
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    samples = [
        9 if name == "n" else 0.3 + place / 8 for place, name in enumerate(PARAMETERS[method])
    ]
    arguments: list[object] = list(map(ctypes.c_double, samples))
    if method == "binomial":
        arguments = [arguments[1], ctypes.c_int64(9), (ctypes.c_int64 * _BINOMIAL_WORDS)()]
    source = ctypes.c_void_p(draws.bit_generator_address(ours))
    expected = getattr(theirs, method)(*samples, size=32).tolist()
    if [function(source, *arguments) for _ in expected] != expected:
        return None
    return ctypes.cast(function, ctypes.c_void_p).value
