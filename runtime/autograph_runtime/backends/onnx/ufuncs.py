"""NumPy's ufuncs, from the operators of ONNX.

The rules see only bool, int64, float32 and float64: narrower operands are widened, and the result
is cast back. ONNX's own `Div`, `Mod`, `Max` and `Sign` differ from NumPy's, so none is used bare.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from autograph_runtime.backends.onnx.tensors import BOOL, Tensor, where
from autograph_runtime.backends.portable.integers import INT_MIN
from autograph_runtime.backends.portable.lowering import Unsupported
from autograph_runtime.ops.ufuncs import COMPARISONS

_Rules: TypeAlias = dict[Any, Callable[..., Any]]


def _operator(name: str, dtype: Any = None, **attrs: Any) -> Callable[..., Tensor]:
    return lambda first, *others: first.op(name, *others, dtype=dtype, **attrs)


def _passes_for(neutral: float, *operands: Tensor) -> bool:
    """ONNX Runtime drops `x * c` and `x + c` if `c`, rounded to float32, would change nothing."""
    items = [x.item for x in operands if x.item is not None and x.dtype == np.float64]
    with np.errstate(all="ignore"):
        return any(item != neutral == np.float32(item) for item in items)


def _scaling(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    def scale(x: Tensor, y: Tensor) -> Tensor:
        return (-x).op(name, -y) if _passes_for(1, x, y) else x.op(name, y)

    return scale


def _never(x: Tensor) -> Any:
    return x < x


def _signbit(x: Tensor) -> Any:
    """A NaN counts as positive."""
    return (x < 0) | (1 / x < 0)


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    signed: Tensor = abs(x) * where(_signbit(y), x.like(-1), 1)
    return signed


def _sign(x: Tensor) -> Tensor:
    sign = (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)
    return where(x == x, sign, x)


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    """Of ints, rounded towards zero. The lowest int divided by -1 would trap."""
    return where(y == -1, -x, x.op("Div", where(y == -1, 1, y)))


def _fmod(x: Tensor, y: Tensor) -> Any:
    # `Mod` takes ints through floating point.
    return x.op("Mod", y, fmod=1) if x.dtype.kind == "f" else x - _quotient(x, y) * y


def _overshoots(rest: Tensor, y: Tensor) -> Any:
    return (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = _fmod(x, y)
    return where(_overshoots(rest, y), rest + y, rest)


def _integer_floor_divide(x: Tensor, y: Tensor) -> Any:
    quotient = _quotient(x, y)
    return quotient - _overshoots(x - quotient * y, y).astype(x.dtype)


def _float_floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """The whole number that goes with the remainder, which `floor(x / y)` is not always."""
    rest = _fmod(x, y)
    quotient = (x - rest) / y - _overshoots(rest, y).astype(x.dtype)
    return where(y == 0, x / y, np.rint(quotient))


def _unsigned(comparison: np.ufunc) -> Callable[[Tensor, Tensor], Any]:
    return lambda x, y: comparison(x ^ INT_MIN, y ^ INT_MIN)


def _power_of_two(exponent: Tensor) -> Tensor:
    """0 for an exponent outside 0 to 63. `BitShift` takes only unsigned ints."""
    table = exponent.like([*(1 << bit for bit in range(63)), INT_MIN, 0])
    return table.take(where((exponent < 0) | (exponent > 63), 64, exponent))


def _right_shift(x: Tensor, y: Tensor) -> Tensor:
    gone = (y < 0) | (y > 62)
    return where(gone, -(x < 0).astype(x.dtype), x // _power_of_two(where(gone, 0, y)))


def _log1p(x: Tensor) -> Tensor:
    """The quotient makes up for the rounding of `1 + x`."""
    near = 1 + x
    return where((near == 1) | (x == math.inf), x, np.log(near) * (x / (near - 1)))


def _expm1(x: Tensor) -> Tensor:
    grown = np.exp(x)
    small = where(grown == 1, x, (grown - 1) * (x / np.log(grown)))
    return where(abs(x) < 1, small, grown - 1)


def _logarithm(base: int) -> Callable[[Tensor], Tensor]:
    def logarithm(x: Tensor) -> Tensor:
        # Programs round these to count digits, so a power of the base must give a whole number.
        estimate = np.log(x) / math.log(base)
        whole = np.rint(estimate)
        return where((base**whole == x) & (abs(whole - estimate) < 1e-3), whole, estimate)

    return logarithm


def _logaddexp(x: Any, y: Any) -> Tensor:
    return where(x == y, x + math.log(2), np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))))


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    long, short = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    length = where(long == 0, long, long * np.sqrt(1 + np.square(short / long)))
    return where(np.isinf(x) | np.isinf(y), math.inf, length)


def _cosh(x: Tensor) -> Any:
    """Through half the exponent, which does not overflow too soon."""
    root = np.exp(abs(x) / 2)
    return root * (root / 2) + 0.5 / root / root


def _arcsinh(x: Tensor) -> Tensor:
    size = abs(x)
    usual = np.log1p(size + size * size / (1 + np.sqrt(1 + size * size)))
    return _copysign(where(size > 1e9, np.log(size) + math.log(2), usual), x)


def _arccosh(x: Tensor) -> Tensor:
    usual = np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1))
    return where(x > 1e9, np.log(x) + math.log(2), usual)


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    """ONNX Runtime has `Atan` for float32 only. One step of Newton's method refines that."""
    rise, run = abs(y), abs(x)
    steep = rise > run
    ratio = where(rise == run, (rise != 0).astype(x.dtype), where(steep, run / rise, rise / run))
    rough = ratio.astype(np.float32).op("Atan").astype(x.dtype)
    sine, cosine = np.sin(rough), np.cos(rough)
    angle = rough + (ratio * cosine - sine) / (cosine + ratio * sine)
    angle = where(steep, math.pi / 2 - angle, angle)
    return _copysign(where(_signbit(x), math.pi - angle, angle), y)


def _other_leg(x: Tensor) -> Any:
    return np.sqrt((1 - x) * (1 + x))


_LOGICAL: _Rules = {
    np.logical_and: _operator("And"),
    np.logical_or: _operator("Or"),
    np.logical_xor: _operator("Xor"),
    np.logical_not: _operator("Not"),
    np.bitwise_and: _operator("And"),
    np.bitwise_or: _operator("Or"),
    np.invert: _operator("Not"),
    np.not_equal: _operator("Xor"),
    np.equal: _operator("Equal"),
}
_ANY_NUMBER: _Rules = {
    np.add: _operator("Add"),
    np.subtract: _operator("Sub"),
    np.multiply: _operator("Mul"),
    np.negative: _operator("Neg"),
    np.absolute: _operator("Abs"),
    np.less: _operator("Less", BOOL),
    np.less_equal: _operator("LessOrEqual", BOOL),
    np.greater: _operator("Greater", BOOL),
    np.greater_equal: _operator("GreaterOrEqual", BOOL),
    np.equal: _operator("Equal", BOOL),
    np.not_equal: lambda x, y: ~(x == y),
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.square: lambda x: x * x,
    np.sign: _sign,
    np.fmod: _fmod,
    np.remainder: _remainder,
    np.maximum: lambda x, y: where((x > y) | np.isnan(x), x, y),
    np.minimum: lambda x, y: where((x < y) | np.isnan(x), x, y),
    np.fmax: lambda x, y: where((x > y) | np.isnan(y), x, y),
    np.fmin: lambda x, y: where((x < y) | np.isnan(y), x, y),
    np._core.umath.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),  # type: ignore[attr-defined]
    np.isfinite: lambda x: ~(np.isnan(x) | np.isinf(x)),
}
_INTEGER: _Rules = {
    **_ANY_NUMBER,
    np.floor_divide: _integer_floor_divide,
    np.maximum: lambda x, y: where(x > y, x, y),
    np.minimum: lambda x, y: where(x < y, x, y),
    np.bitwise_and: _operator("BitwiseAnd"),
    np.bitwise_or: _operator("BitwiseOr"),
    np.bitwise_xor: _operator("BitwiseXor"),
    np.invert: _operator("BitwiseNot"),
    np.left_shift: lambda x, y: x * _power_of_two(y),
    np.right_shift: _right_shift,
    np.isnan: _never,
    np.isinf: _never,
    np.floor: lambda x: x,
    np.ceil: lambda x: x,
    np.trunc: lambda x: x,
}
_UINT64: _Rules = {
    **{
        ufunc: _INTEGER[ufunc]
        for ufunc in (np.add, np.subtract, np.multiply, np.square, np.left_shift, np.invert)
    },
    **{ufunc: _INTEGER[ufunc] for ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)},
    **{comparison: _unsigned(comparison) for comparison in COMPARISONS},
}
"""What int64 computes with the same bits."""
_FLOAT: _Rules = {
    **_ANY_NUMBER,
    np.add: lambda x, y: x.op("Sum" if _passes_for(0, x, y) else "Add", y),
    np.subtract: lambda x, y: x.op("Sum", -y) if _passes_for(0, x, y) else x.op("Sub", y),
    np.multiply: _scaling("Mul"),
    np.divide: _scaling("Div"),
    np.floor_divide: _float_floor_divide,
    np.power: _operator("Pow"),
    np.float_power: _operator("Pow"),
    np.reciprocal: _operator("Reciprocal"),
    np.sqrt: _operator("Sqrt"),
    np.fabs: _operator("Abs"),
    np.floor: _operator("Floor"),
    np.ceil: _operator("Ceil"),
    np.rint: _operator("Round"),
    np.trunc: lambda x: where(x < 0, np.ceil(x), np.floor(x)),
    np.isnan: _operator("IsNaN", BOOL),
    np.isinf: _operator("IsInf", BOOL),
    np.signbit: _signbit,
    np.copysign: _copysign,
    np.heaviside: lambda x, at_zero: where(x == 0, at_zero, (_sign(x) + 1) / 2),
    np.hypot: _hypot,
    np.exp: _operator("Exp"),
    np.exp2: lambda x: 2**x,
    np.expm1: _expm1,
    np.log: _operator("Log"),
    np.log2: _logarithm(2),
    np.log10: _logarithm(10),
    np.log1p: _log1p,
    np.logaddexp: _logaddexp,
    np.sin: _operator("Sin"),
    np.cos: _operator("Cos"),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.arcsin: lambda x: _arctan2(x, _other_leg(x)),
    np.arccos: lambda x: _arctan2(_other_leg(x), x),
    np.arctan: lambda x: _arctan2(x, x.like(1)),
    np.arctan2: _arctan2,
    np.tanh: _operator("Tanh"),
    np.sinh: lambda x: np.tanh(x) * _cosh(x),
    np.cosh: _cosh,
    np.arcsinh: _arcsinh,
    np.arccosh: _arccosh,
    np.arctanh: lambda x: _copysign(np.log1p(2 * abs(x) / (1 - abs(x))) / 2, x),
    **dict.fromkeys([np.degrees, np.rad2deg], lambda x: x * (180 / math.pi)),
    **dict.fromkeys([np.radians, np.deg2rad], lambda x: x * (math.pi / 180)),
}


def apply(ufunc: np.ufunc, *tensors: Tensor) -> Tensor:
    dtype = tensors[0].dtype
    if dtype == BOOL and ufunc in _LOGICAL:
        rule = _LOGICAL[ufunc]
    else:
        rules = _FLOAT if dtype.kind == "f" else _UINT64 if dtype == np.uint64 else _INTEGER
        if ufunc not in rules:
            raise Unsupported(f"has no {ufunc.__name__} for {dtype}")
        rule, tensors = rules[ufunc], tuple(tensor.widened() for tensor in tensors)
    result: Tensor = rule(*tensors)
    return result if result.dtype == BOOL else result.astype(dtype)
