"""Finds the stream inside a `Generator` or a `RandomState`, without the GIL, and draws from the
latter as its frozen algorithms do.

Each object embeds a copy of its bit generator's public `bitgen_t`. Where that is, and whether the
algorithms here still give NumPy's numbers, is tried out on a sample object at first use.
"""

import ctypes
import functools
import math

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import draws
from autograph_runtime.backends.native.formula import Real, Term, sqrt
from autograph_runtime.backends.native.scalars.reals import call_c
from autograph_runtime.backends.native.scalars.terms import Unsigned, call_helper, repeat
from autograph_runtime.backends.native.symbols import F64, I1, I32, I64, POINTER
from autograph_runtime.backends.native.values import advance

_WORD = ctypes.sizeof(ctypes.c_void_p)
_BITGEN_BYTES = 5 * _WORD
_NEXT_UINT32 = 2 * _WORD
# A RandomState follows its `bitgen_t` by a pointer to that, and the second of a pair of normals.
_HAS_SPARE = _BITGEN_BYTES + _WORD
_SPARE = _HAS_SPARE + _WORD
LARGEST_SPAN = 2**32


@functools.cache
def offset(cls: type | None) -> int | None:
    """Where in an object of this class its `bitgen_t` is."""
    if cls is not np.random.Generator and cls is not np.random.RandomState:
        return None
    bits = np.random.MT19937(0)
    sample = cls(bits)
    wanted = ctypes.string_at(bits.ctypes.bit_generator.value, _BITGEN_BYTES)
    found = ctypes.string_at(id(sample), cls.__basicsize__).find(wanted)
    if found < 0 or (isinstance(sample, np.random.RandomState) and not _is_as_known(sample, found)):
        return None
    return found


def _is_as_known(sample: np.random.RandomState, start: int) -> bool:
    twin = np.random.RandomState(np.random.MT19937(0))
    for _ in range(8):
        squared = 1.0
        while squared >= 1:
            x, y = 2 * twin.random() - 1, 2 * twin.random() - 1
            squared = x * x + y * y
        scale = math.sqrt(-2 * math.log(squared) / squared)
        first = sample.standard_normal()
        has_spare = ctypes.c_int.from_address(id(sample) + start + _HAS_SPARE).value
        spare = ctypes.c_double.from_address(id(sample) + start + _SPARE).value
        if (first, has_spare, spare, sample.standard_normal()) != (scale * y, 1, scale * x, spare):
            return False
    return True


def legacy_normal(builder: ir.IRBuilder, source: ir.Value) -> ir.Value:
    """`RandomState.standard_normal()`, by Marsaglia's polar method."""
    return call_helper("legacy normal", F64, [Term(builder, source)], _polar)


def _polar(stream: Term) -> ir.Value:
    builder, source = stream.builder, stream.value
    has_spare, spare = (advance(builder, source, place) for place in (_HAS_SPARE, _SPARE))
    with builder.if_then(builder.icmp_signed("!=", builder.load(has_spare, typ=I32), I32(0))):
        result = builder.load(spare, typ=F64)
        builder.store(I32(0), has_spare)
        builder.store(F64(0), spare)
        builder.ret(result)

    def point(*_: Real) -> tuple[Real, Real, Real]:
        x, y = (2 * Real(builder, draws.emit(builder, "random", float, source)) - 1 for _ in "xy")
        return x, y, x * x + y * y

    x, y, squared = repeat(lambda x, y, r: (r >= 1) | r.equals(0), point, *point())
    scale = sqrt(-2 * call_c("log", squared) / squared)
    builder.store((scale * x).value, spare)
    builder.store(I32(1), has_spare)
    return (scale * y).value


def legacy_integer(builder: ir.IRBuilder, source: ir.Value, span: ir.Value) -> ir.Value:
    """`RandomState.randint(span)`, by masking and rejecting. `span` is at most `LARGEST_SPAN`."""
    operands = [Term(builder, source), Unsigned(builder, span) - 1]
    return call_helper("legacy integer", I64, operands, _masked)


def _masked(stream: Term, largest: Unsigned) -> ir.Value:
    builder, source = stream.builder, stream.value
    with builder.if_then(largest.equals(0).value):
        builder.ret(I64(0))
    mask = largest.constant(-1) >> Unsigned(builder, builder.ctlz(largest.value, I1(1)))
    state = builder.load(source, typ=POINTER)
    next_uint32 = builder.load(advance(builder, source, _NEXT_UINT32), typ=POINTER)
    next_uint32.type = ir.FunctionType(I32, [POINTER]).as_pointer()

    def candidate(*_: Unsigned) -> list[Unsigned]:
        return [Unsigned(builder, builder.zext(builder.call(next_uint32, [state]), I64)) & mask]

    return repeat(lambda drawn: drawn > largest, candidate, *candidate())[0].value
