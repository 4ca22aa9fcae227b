"""Scalar calls to the C library, which is what NumPy's own scalar loops make."""

import math
from collections.abc import Callable

from autograph_runtime.backends.native.formula import Real, where
from autograph_runtime.backends.native.symbols import declare_function

_SAME_NAME = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "hypot"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("fabs", "floor", "ceil", "trunc", "rint", "copysign", "fmod", "nextafter"),
)
_C_NAMES = {name: name for name in _SAME_NAME} | {
    "power": "pow",
    "float_power": "pow",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
}


def _logaddexp(x: Real, y: Real) -> Real:
    excess = call("log1p", call("exp", -abs(x - y)))
    return where(x.equals(y), x + math.log(2), where(x > y, x, y) + excess)


def _logaddexp2(x: Real, y: Real) -> Real:
    excess = math.log2(math.e) * call("log1p", call("exp2", -abs(x - y)))
    return where(x.equals(y), x + 1, where(x > y, x, y) + excess)


_COMPOSED: dict[str, Callable[..., Real]] = {"logaddexp": _logaddexp, "logaddexp2": _logaddexp2}

NAMES = frozenset(_C_NAMES) | frozenset(_COMPOSED)


def call(name: str, *operands: Real) -> Real:
    """The ufunc `name` of scalar operands."""
    if name in _COMPOSED:
        return _COMPOSED[name](*operands)
    builder, element = operands[0].builder, operands[0].element
    symbol = _C_NAMES[name] + ("f" if operands[0].width == 32 else "")
    function = declare_function(builder.module, symbol, element, [element] * len(operands))
    # Nothing reads errno, so LLVM may hoist, merge and drop these calls.
    function.attributes.add("readnone")
    return Real(builder, builder.call(function, [operand.value for operand in operands]))
