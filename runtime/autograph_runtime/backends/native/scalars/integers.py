"""The ufuncs of integers and of bools. Like NumPy's, none of them traps."""

import operator

from llvmlite import ir

from autograph_runtime.backends.native.formula import Mask, where
from autograph_runtime.backends.native.scalars.terms import (
    Formula,
    Integer,
    Item,
    Signed,
    Unsigned,
    call_helper,
    differ,
    is_nonzero,
    repeat,
    truth,
)
from autograph_runtime.backends.native.symbols import I8
from autograph_runtime.backends.native.values import known


def _safe(divisor: Integer) -> Integer:
    """1 for the divisors that can trap, which are 0 and -1."""
    traps = divisor.equals(0) | divisor.equals(-1) if divisor.signed else divisor.equals(0)
    return where(traps, 1, divisor)


def fmod(x: Integer, y: Integer) -> Integer:
    return x.remainder(_safe(y))


def divmod_(x: Integer, y: Integer) -> tuple[Integer, Integer]:
    quotient, rest = x.quotient(_safe(y)), fmod(x, y)
    if x.signed:
        # Spelled so that LLVM is left with one test where it knows the divisor's sign.
        rounded_up = where(y < 0, rest > 0, rest < 0)
        quotient = where(y.equals(-1), -x, where(rounded_up, quotient - 1, quotient))
        rest = where(rounded_up, rest + y, rest)
    return where(y.equals(0), 0, quotient), rest


def floor_divide(x: Integer, y: Integer) -> Integer:
    if shift := _constant_log2(y):
        return x >> shift
    if x.signed and _is_positive_constant(y):
        # For a negative x, `~(~x // y)` needs no correction.
        sign = x >> x.width - 1
        return sign ^ (x ^ sign).as_unsigned().quotient(y)
    return divmod_(x, y)[0]


def remainder(x: Integer, y: Integer) -> Integer:
    if _constant_log2(y):
        return x & (y - 1)
    return x - floor_divide(x, y) * y if _is_positive_constant(y) else divmod_(x, y)[1]


def _is_positive_constant(x: Integer) -> bool:
    return (known(x.value) or 0) > 0


def _constant_log2(x: Integer) -> int | None:
    number = known(x.value) or 0
    return number.bit_length() - 1 if number > 0 and number.bit_count() == 1 else None


def left_shift(x: Integer, count: Integer) -> Integer:
    return where(count.as_unsigned() < x.width, x << count, 0)


def right_shift(x: Integer, count: Integer) -> Integer:
    in_range = count.as_unsigned() < x.width
    return x >> where(in_range, count, x.width - 1) if x.signed else where(in_range, x >> count, 0)


def power(base: Integer, exponent: Integer) -> Integer:
    """The exponent is not negative."""
    count = known(exponent.value)
    if count is None or count < 0:
        return type(base)(
            base.builder, call_helper("power", base.element, [base, exponent], _power)
        )
    result = base.constant(1)
    for bit in f"{count:b}":
        result = result * result * base if bit == "1" else result * result
    return result


def _power(base: Integer, exponent: Integer) -> ir.Value:
    def step(left: Unsigned, square: Integer, result: Integer) -> tuple[Integer, ...]:
        return left >> 1, square * square, where(is_nonzero(left & 1), result * square, result)

    state = exponent.as_unsigned(), base, base.constant(1)
    return repeat(lambda left, *_: is_nonzero(left), step, *state)[-1].value


def gcd(x: Integer, y: Integer) -> Integer:
    def euclid(*pair: Unsigned) -> ir.Value:
        return repeat(lambda _, b: is_nonzero(b), lambda a, b: (b, a.remainder(b)), *pair)[0].value

    magnitudes = [abs(x).as_unsigned(), abs(y).as_unsigned()]
    return type(x)(x.builder, call_helper("gcd", x.element, magnitudes, euclid))


def lcm(x: Integer, y: Integer) -> Integer:
    return abs(y) * floor_divide(abs(x).as_unsigned(), gcd(x, y).as_unsigned())


def maximum(x: Integer, y: Integer) -> Integer:
    return where(x > y, x, y)


def minimum(x: Integer, y: Integer) -> Integer:
    return where(x < y, x, y)


def _bitwise_count(x: Integer) -> Unsigned:
    return Unsigned(x.builder, x.builder.trunc(x.builder.ctpop(abs(x).value), I8))


def _comparison(relation: Formula) -> Formula:
    """An exact comparison, also of an int64 with a uint64."""

    def compare(x: Integer, y: Integer) -> Item:
        if x.signed == y.signed:
            return relation(x, y)
        wide = ir.IntType(2 * x.width)
        extend = {True: x.builder.sext, False: x.builder.zext}
        return relation(*(Signed(x.builder, extend[z.signed](z.value, wide)) for z in (x, y)))

    return compare


def _unchanged(x: Item) -> Item:
    return x


_WHOLE: dict[str, Formula] = {
    **dict.fromkeys(("floor", "ceil", "trunc"), _unchanged),
    **dict.fromkeys(("isnan", "isinf"), lambda x: truth(x, False)),
    "isfinite": lambda x: truth(x, True),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "invert": operator.invert,
}

INTEGER_UFUNCS: dict[str, Formula] = {
    **_WHOLE,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": _unchanged,
    "conjugate": _unchanged,
    "absolute": abs,
    "square": lambda x: x * x,
    "sign": lambda x: where(x < 0, -1, minimum(x, x.constant(1))),
    "floor_divide": floor_divide,
    "remainder": remainder,
    "divmod": divmod_,
    "fmod": fmod,
    "power": power,
    "gcd": gcd,
    "lcm": lcm,
    "bitwise_xor": operator.xor,
    "bitwise_count": _bitwise_count,
    "left_shift": left_shift,
    "right_shift": right_shift,
    "maximum": maximum,
    "minimum": minimum,
    "fmax": maximum,
    "fmin": minimum,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "less": _comparison(operator.lt),
    "less_equal": _comparison(operator.le),
    "greater": _comparison(operator.gt),
    "greater_equal": _comparison(operator.ge),
    "equal": _comparison(Integer.equals),
    "not_equal": _comparison(lambda x, y: ~x.equals(y)),
}


def _same_truth(x: Mask, y: Mask) -> Mask:
    return ~differ(x, y)


BOOL_UFUNCS: dict[str, Formula] = {
    **_WHOLE,
    **dict.fromkeys(("add", "maximum", "fmax"), operator.or_),
    **dict.fromkeys(("multiply", "minimum", "fmin"), operator.and_),
    "absolute": _unchanged,
    "bitwise_xor": differ,
    "clip": lambda x, low, high: (x | low) & high,
    "less": lambda x, y: ~x & y,
    "less_equal": lambda x, y: ~x | y,
    "greater": lambda x, y: x & ~y,
    "greater_equal": lambda x, y: x | ~y,
    "equal": _same_truth,
    "not_equal": differ,
}

LOGICAL_UFUNCS: dict[str, Formula] = {
    "logical_and": lambda x, y: is_nonzero(x) & is_nonzero(y),
    "logical_or": lambda x, y: is_nonzero(x) | is_nonzero(y),
    "logical_xor": lambda x, y: differ(is_nonzero(x), is_nonzero(y)),
    "logical_not": lambda x: ~is_nonzero(x),
}
"""These apply to every dtype."""
