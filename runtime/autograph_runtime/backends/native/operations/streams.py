"""Single draws from a `Generator` or a `RandomState`.

Each object embeds a copy of its bit generator's public `bitgen_t`. Where that is, and whether the
algorithms of `RandomState` that are restated here still give its numbers, is tried at first use.
Draws are made under the generator's own lock (see `support/locks.ll`).
"""

import ctypes
import functools
import math

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import draws
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Real, Term, sqrt
from autograph_runtime.backends.native.operations import distributions
from autograph_runtime.backends.native.registry import Decline
from autograph_runtime.backends.native.scalars.reals import call_c
from autograph_runtime.backends.native.scalars.terms import DType, Unsigned, call_helper, repeat
from autograph_runtime.backends.native.support import abi
from autograph_runtime.backends.native.symbols import F64, I1, I32, I64, POINTER
from autograph_runtime.backends.native.values import advance
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import ObjectType

_WORD = ctypes.sizeof(ctypes.c_void_p)
_BITGEN_BYTES = 5 * _WORD
_NEXT_UINT32 = 2 * _WORD
# A RandomState follows its `bitgen_t` by a pointer to that, and the second of a pair of normals.
_HAS_SPARE = _BITGEN_BYTES + _WORD
_SPARE = _HAS_SPARE + _WORD
_LARGEST_SPAN = 2**32
_LEGACY_METHODS = ("random", "standard_normal", "normal", "uniform", "exponential", "integers")


class Stream:
    """The generator that a `draw` node is given. Methods go by `Generator`'s names."""

    def __init__(self, context: Context, generator: Value) -> None:
        cls = generator.type.cls if isinstance(generator.type, ObjectType) else None
        offsets = _offsets(cls)
        if offsets is None:
            raise Decline(f"there are no native draws from {generator.type}")
        self._context, self._builder = context, context.builder
        self.is_legacy = cls is np.random.RandomState
        address = context.object(generator)
        self._source, lock_field = (advance(context.builder, address, place) for place in offsets)
        self._lock(lock_field)

    def _lock(self, field: ir.Value) -> None:
        """If another thread has the generator's lock, the kernel does the waiting."""
        builder, support = self._builder, self._context.emitter.support
        newest = builder.load(advance(builder, support.state, abi.OFFSETS["lock"]), typ=POINTER)
        is_newest = builder.icmp_unsigned("==", newest, builder.load(field, typ=POINTER))
        with builder.if_then(builder.not_(is_newest), likely=False):
            is_held = builder.icmp_unsigned("!=", support.call("try_lock", field), I64(0))
            self._context.fall_back_unless(is_held)

    def supports(self, method: str, dtype: DType) -> bool:
        if self.is_legacy:
            return method in _LEGACY_METHODS and draws.supports(method, dtype)
        return draws.supports(method, dtype) or distributions.supports(method, dtype)

    def check(self, method: str, *parameters: ir.Value) -> None:
        """Leave parameters that `draw` cannot take to the kernel."""
        builder = self._builder
        family = distributions if method in distributions.PARAMETERS else draws
        self._context.fall_back_unless(family.emit_is_valid(builder, method, *parameters))
        if self.is_legacy and method == "integers":
            self.check_span(builder.sub(parameters[1], parameters[0]))

    def check_span(self, span: ir.Value) -> None:
        self._context.fall_back_unless(self._builder.icmp_unsigned("<=", span, I64(_LARGEST_SPAN)))

    def draw(self, method: str, dtype: DType, *parameters: ir.Value) -> ir.Value:
        builder, source = self._builder, self._source
        if method in distributions.PARAMETERS:
            return distributions.emit(builder, method, source, *parameters)
        if not self.is_legacy or method in ("random", "uniform"):
            return draws.emit(builder, method, dtype, source, *parameters)
        if method == "integers":
            low, high = parameters
            return builder.add(low, self.masked_below(builder.sub(high, low)))
        reals = [Real(builder, parameter) for parameter in parameters]
        if method == "exponential":
            uniform = Real(builder, self.draw("random", dtype))
            return (reals[0] * -call_c("log", 1 - uniform)).value
        normal = Real(builder, call_helper("legacy normal", F64, [Term(builder, source)], _polar))
        return (reals[0] + reals[1] * normal if reals else normal).value

    def masked_below(self, span: ir.Value) -> ir.Value:
        """An int in `range(span)` by masking and rejecting, as all shuffles draw them."""
        operands = [Term(self._builder, self._source), Unsigned(self._builder, span) - 1]
        return call_helper("masked integer", I64, operands, _masked)


@functools.cache
def _offsets(cls: type | None) -> tuple[int, int] | None:
    """Where in an object of this class its `bitgen_t` and the pointer to its lock are."""
    if cls is not np.random.Generator and cls is not np.random.RandomState:
        return None
    bits = np.random.MT19937(0)
    sample = cls(bits)
    wanted = ctypes.string_at(bits.ctypes.bit_generator.value, _BITGEN_BYTES)
    fields = ctypes.string_at(id(sample), cls.__basicsize__)
    source, lock = fields.find(wanted), fields.find(bytes(ctypes.c_void_p(id(bits.lock))))
    if min(source, lock) < 0:
        return None
    if isinstance(sample, np.random.RandomState) and not _is_as_known(sample, source):
        return None
    return source, lock


def _is_as_known(sample: "np.random.RandomState", start: int) -> bool:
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


def _polar(stream: Term) -> ir.Value:
    """Marsaglia's method, which makes two normals at a time."""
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
