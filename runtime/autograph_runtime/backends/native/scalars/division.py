"""Integer division in floating point, since no CPU divides vectors of integers.

Each estimate multiplies by the divisor's reciprocal, which LLVM computes once if it can.
"""

from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.formula import Real, where
from autograph_runtime.backends.native.scalars import integers
from autograph_runtime.backends.native.scalars.terms import Formula, Integer, Unsigned
from autograph_runtime.backends.native.symbols import F32, F64
from autograph_runtime.backends.native.values import known

_JUST_UNDER_ONE = 1 - 2.0**-50
"""It outweighs the four roundings of an estimate, which therefore never overshoots."""


def _real(x: Unsigned, element: ir.Type) -> Real:
    return Real(x.builder, x.builder.uitofp(x.value, element))


def _truncated(x: Real, like: Unsigned) -> Unsigned:
    return Unsigned(x.builder, x.builder.fptoui(x.value, like.element))


def _quotient(x: Unsigned, y: Unsigned) -> Unsigned:
    """`y` is not 0."""
    if x.width < 64:
        # The half keeps the exact value further from a whole number than rounding can move it.
        element = F64 if x.width == 32 else F32
        return _truncated((_real(x, element) + 0.5) * (1 / _real(y, element)), x)
    reciprocal = _JUST_UNDER_ONE / _real(y, F64)
    # The first estimate falls short by less than 2**16, and the second by at most 1.
    quotient, rest = x.constant(0), x
    for _ in range(2):
        estimate = _truncated(_real(rest, F64) * reciprocal, x)
        quotient, rest = quotient + estimate, rest - estimate * y
    return where(rest >= y, quotient + 1, quotient)


def _floor_divide(x: Integer, y: Integer) -> Integer:
    divisor = where(y.equals(0), 1, abs(y) if y.signed else y).as_unsigned()
    if not x.signed:
        return where(y.equals(0), 0, _quotient(x.as_unsigned(), divisor))
    # With the divisor made positive, a negative x gives `~(~x // y)`.
    sign = where(where(y < 0, x > 0, x < 0), x.constant(-1), 0)
    magnitude = (where(y < 0, -x, x) ^ sign).as_unsigned()
    return where(y.equals(0), 0, sign ^ _quotient(magnitude, divisor))


def _divmod(x: Integer, y: Integer) -> tuple[Integer, Integer]:
    if not _gains(y):
        return integers.floor_divide(x, y), integers.remainder(x, y)
    quotient = _floor_divide(x, y)
    return quotient, where(y.equals(0), 0, x - quotient * y)


def _gains(divisor: Integer) -> bool:
    """LLVM vectorises division by a power of two, and by any constant of up to 32 bits."""
    number = known(divisor.value)
    if divisor.width < 64:
        return number is None
    return "avx512dq" in host.features() and (number is None or number.bit_count() != 1)


VECTOR_UFUNCS: dict[str, Formula] = {
    "floor_divide": lambda x, y: _divmod(x, y)[0],
    "remainder": lambda x, y: _divmod(x, y)[1],
    "divmod": _divmod,
}
