"""Explicit vectors of floats, for the products that LLVM would not vectorise well by itself."""

from collections.abc import Sequence

from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.scalars.terms import DType
from autograph_runtime.backends.native.symbols import I1, I32, POINTER, VOID, declare_function
from autograph_runtime.backends.native.values import register_type


class Vectors:
    """Emits operations on `count` lanes of one dtype. A mask, where given, picks the lanes."""

    def __init__(self, builder: ir.IRBuilder, dtype: DType, count: int) -> None:
        self.builder, self.dtype, self.count = builder, dtype, count
        self.type = ir.VectorType(register_type(dtype), count)
        self.zero = Real(builder, self.type(None))

    def pack(self, items: Sequence[ir.Value]) -> Real:
        vector = self.type(ir.Undefined)
        for lane, item in enumerate(items):
            vector = self.builder.insert_element(vector, item, I32(lane))
        return Real(self.builder, vector)

    def spread(self, item: ir.Value) -> Real:
        return Real(self.builder, self._spread(item))

    def lane(self, vector: Real, lane: int) -> ir.Value:
        return self.builder.extract_element(vector.value, I32(lane))

    def first(self, count: ir.Value) -> ir.Value:
        """The mask of the first `count` lanes. It is an i64, and not beyond an i32's range."""
        lanes = ir.VectorType(I32, self.count)(list(range(self.count)))
        return self.builder.icmp_signed("<", lanes, self._spread(self.builder.trunc(count, I32)))

    def load(self, address: ir.Value, mask: ir.Value | None = None) -> Real:
        """Lanes that are masked off are 0, and their memory is not touched."""
        if mask is None:
            vector = self.builder.load(address, typ=self.type, align=self.dtype.alignment)
        else:
            operands = [address, I32(self.dtype.alignment), mask, self.zero.value]
            vector = self._masked(
                "load", self.type, [POINTER, I32, self._mask, self.type], operands
            )
        return Real(self.builder, vector)

    def store(self, vector: Real, address: ir.Value, mask: ir.Value | None = None) -> None:
        if mask is None:
            self.builder.store(vector.value, address, align=self.dtype.alignment)
        elif "avx512f" in host.features():
            self._store_lanes(vector, address, mask)
        else:
            # On some CPUs with AVX2, a masked store takes twenty times as long as a plain one.
            bits = self.builder.bitcast(mask, ir.IntType(self.count))
            is_whole = self.builder.icmp_signed("==", bits, bits.type(-1))
            with self.builder.if_else(is_whole, likely=True) as (whole, partial):
                with whole:
                    self.store(vector, address)
                with partial:
                    self._store_lanes(vector, address, mask)

    def totals(self, vectors: Sequence[Real]) -> Real:
        """Lane `i` is the sum of all lanes of vector `i`. Both counts are powers of two."""
        level = list(vectors)
        for _ in range(self.count.bit_length() - 1):
            pairs = zip(level[::2], level[1::2] or level, strict=True)
            level = [self._every_other(*pair, 0) + self._every_other(*pair, 1) for pair in pairs]
        return level[0]

    def transposed(self, vectors: Sequence[Real]) -> list[Real]:
        """Of as many vectors as lanes, which is a power of two."""
        level = list(vectors)
        for _ in range(self.count.bit_length() - 1):
            pairs = list(zip(level[::2], level[1::2], strict=True))
            level = [self._every_other(*pair, start) for start in (0, 1) for pair in pairs]
        return level

    @property
    def _mask(self) -> ir.Type:
        return ir.VectorType(I1, self.count)

    def _store_lanes(self, vector: Real, address: ir.Value, mask: ir.Value) -> None:
        operands = [vector.value, address, I32(self.dtype.alignment), mask]
        self._masked("store", VOID, [self.type, POINTER, I32, self._mask], operands)

    def _every_other(self, first: Real, second: Real, start: int) -> Real:
        lanes = ir.VectorType(I32, self.count)(list(range(start, 2 * self.count, 2)))
        return Real(self.builder, self.builder.shuffle_vector(first.value, second.value, lanes))

    def _spread(self, item: ir.Value) -> ir.Value:
        empty = ir.VectorType(item.type, self.count)(ir.Undefined)
        single = self.builder.insert_element(empty, item, I32(0))
        return self.builder.shuffle_vector(single, empty, ir.VectorType(I32, self.count)(None))

    def _masked(
        self, name: str, result: ir.Type, parameters: list[ir.Type], operands: list[ir.Value]
    ) -> ir.Value:
        symbol = f"llvm.masked.{name}.v{self.count}f{8 * self.dtype.itemsize}.p0"
        function = declare_function(self.builder.module, symbol, result, parameters)
        return self.builder.call(function, operands)


def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """For reading soon. Any address is harmless."""
    function = declare_function(builder.module, "llvm.prefetch.p0", VOID, [POINTER, I32, I32, I32])
    builder.call(function, [address, I32(0), I32(3), I32(1)])


def multiply_add(x: Real, y: Real, addend: Real) -> Real:
    """One instruction where the CPU has it."""
    return x.intrinsic("fmuladd", y, addend)
