"""Real math functions as IR, named by NumPy ufunc, for float32 and float64.

    if mathlib.supports("exp", dtype):
        y = mathlib.emit(builder, "exp", dtype, x)          # in a loop that should vectorise
    elif mathlib.supports_libm("exp", dtype):
        y = mathlib.emit_libm(builder, "exp", dtype, x)     # one scalar call

Operands and result all have the IR type of `dtype`. Neither emitter adds a basic block. Both are
within 4 ulp of NumPy everywhere, and agree with it on NaN, infinities, signed zeros and overflow.
`emit` gives the same bits whether or not its loop was vectorised, so results do not depend on how
a loop is cut into chunks. Exact cases (`exp(0)`, `log10(1000)`, `power(3, 4)`) come out exact.

`power` is C's `pow`. Pass a known exponent as an `ir.Constant`: `emit` turns small whole and half
ones into a few multiplications. NumPy itself computes `array ** 0.5` by `sqrt`, which differs from
`pow` at -0.0 and -inf; telling those two apart is left to the caller.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.mathlib import (
    exponentials,
    libm,
    logarithms,
    patched,
    powers,
    trigonometry,
)

_FORMULAS: dict[str, Callable[..., Real]] = {
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "power": powers.power,
    "cbrt": powers.cbrt,
    "hypot": powers.hypot,
    "arcsin": trigonometry.arcsin,
    "arccos": trigonometry.arccos,
    "arctan": trigonometry.arctan,
    "arctan2": trigonometry.arctan2,
}
_PATCHED_FORMULAS: dict[str, patched.Formula] = {
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "logaddexp": logarithms.logaddexp,
}
# These formulas win even one value at a time. For the rest, libm's tables and branches do.
_LOW_LATENCY = frozenset({"sin", "cos", "tan", "sinh", "tanh", "expm1", "arctan2"})

NAMES = frozenset(_FORMULAS) | frozenset(_PATCHED_FORMULAS)


def supports(name: str, dtype: DTypeLike) -> bool:
    """Whether `emit` has this function. It has none on a CPU without fused multiply-add."""
    return name in NAMES and _is_real(dtype) and host.has_fma()


def emit(builder: ir.IRBuilder, name: str, dtype: DTypeLike, *args: ir.Value) -> ir.Value:
    """The ufunc `name` of `args`, in a form that LLVM vectorises. `args` may also be vectors."""
    if not supports(name, dtype):
        raise ValueError(f"there is no vector {name} for {dtype}")
    if (exponent := _simple_exponent(name, args)) is not None:
        return powers.simple_power(Real(builder, args[0]), exponent).value
    kind = args[0].type
    if name in _PATCHED_FORMULAS and not isinstance(kind, ir.VectorType):
        function = patched.declare(builder.module, name, _PATCHED_FORMULAS[name], kind, len(args))
    else:
        function = _inlined(builder.module, name, kind, len(args))
    return builder.call(function, args)


def supports_libm(name: str, dtype: DTypeLike) -> bool:
    """Whether `emit_libm` has this function.

    It has all that `emit` has, and arcsinh, arccosh, arctanh, logaddexp2, float_power, fmod and
    nextafter. It also has sqrt, fabs, floor, ceil, trunc, rint and copysign, which LLVM turns into
    single instructions that do vectorise.
    """
    return name in libm.NAMES and _is_real(dtype)


def emit_libm(builder: ir.IRBuilder, name: str, dtype: DTypeLike, *args: ir.Value) -> ir.Value:
    """The ufunc `name` of scalar `args` by the C library, as Python's `math` computes it."""
    if not supports_libm(name, dtype):
        raise ValueError(f"the C library has no {name} for {dtype}")
    return libm.call(name, *(Real(builder, argument) for argument in args)).value


def prefers_libm(name: str, dtype: DTypeLike, *args: ir.Value) -> bool:
    """Whether `emit_libm` is the better choice in scalar code, where each result feeds the next.

    Give the operands if they are at hand, since a constant exponent changes the answer.
    """
    if not supports(name, dtype):
        return True
    return name not in _LOW_LATENCY and _simple_exponent(name, args) is None


def _simple_exponent(name: str, args: Sequence[ir.Value]) -> float | None:
    if name != "power" or not args or not isinstance(args[1], ir.Constant):
        return None
    exponent = args[1].constant
    if isinstance(exponent, int | float) and exponent in powers.SIMPLE_EXPONENTS:
        return exponent
    return None


def _is_real(dtype: DTypeLike) -> bool:
    return np.dtype(dtype) in (np.float32, np.float64)


def _inlined(module: ir.Module, name: str, kind: ir.Type, arity: int) -> ir.Function:
    """The formula as a function that LLVM inlines, so that it is built only once per module."""
    symbol = f"math.{name} {kind}"
    if symbol not in module.globals:
        function = ir.Function(module, ir.FunctionType(kind, [kind] * arity), symbol)
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        operands = [Real(builder, argument) for argument in function.args]
        if name in _FORMULAS:
            builder.ret(_FORMULAS[name](*operands).value)
        else:
            builder.ret(patched.evaluate(name, _PATCHED_FORMULAS[name], *operands).value)
    return module.globals[symbol]
