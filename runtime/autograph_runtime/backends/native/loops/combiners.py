"""The steps of reductions, in forms that LLVM recognises and vectorises."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.values import Complex, Scalar, is_native, literal

_KINDS: dict[np.ufunc, str] = {
    **dict.fromkeys((np.add, np.multiply), "biufc"),
    **dict.fromkeys((np.maximum, np.minimum), "biuf"),
    **dict.fromkeys((np.logical_and, np.logical_or, np.logical_xor), "b"),
    **dict.fromkeys((np.bitwise_and, np.bitwise_or, np.bitwise_xor), "biu"),
}


def can_combine(ufunc: np.ufunc, dtype: np.dtype[Any]) -> bool:
    return is_native(dtype) and dtype.kind in _KINDS.get(ufunc, "")


@dataclass(frozen=True)
class Combiner:
    ufunc: np.ufunc
    dtype: np.dtype[Any]

    @property
    def rounds(self) -> bool:
        return self.ufunc in (np.add, np.multiply) and self.dtype.kind in "fc"

    @property
    def is_sequential(self) -> bool:
        """A product of floats taken in another order can overflow where NumPy's does not."""
        return self.rounds and self.ufunc is np.multiply

    @property
    def widened(self) -> "Combiner":
        """What a loop accumulates in. Sums in double precision beat NumPy's pairwise float32."""
        if self.rounds and self.ufunc is np.add:
            return Combiner(np.add, np.promote_types(self.dtype, np.float64))
        return self

    @property
    def needs_blocks(self) -> bool:
        """Whether a long run must be summed in blocks, to keep rounding errors near NumPy's."""
        return self.rounds and not self.is_sequential and self.widened == self

    def identity(self) -> Scalar:
        if self.ufunc.identity is not None:
            return literal(np.array(self.ufunc.identity).astype(self.dtype)[()], self.dtype)
        limits: tuple[float, float] = (0, 1) if self.dtype.kind == "b" else (-math.inf, math.inf)
        if self.dtype.kind in "iu":
            limits = (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return literal(limits[self.ufunc is np.minimum], self.dtype)

    def combine(self, builder: ir.IRBuilder, first: Scalar, second: Scalar) -> Scalar:
        """One step, in just this order."""
        if self.dtype.kind == "f" and not self.rounds:
            extreme = Real(builder, first).intrinsic(self.ufunc.__name__, Real(builder, second))
            extreme.value.fastmath.add("nsz")
            return extreme.value
        return scalars.apply(builder, self.ufunc, self.dtype, first, second, vector=True)

    def accumulate(self, builder: ir.IRBuilder, total: Scalar, item: Scalar) -> Scalar:
        """One step of a loop, which may be spread over the lanes of a vector."""
        if not self.rounds or self.is_sequential:
            return self.combine(builder, total, item)
        if isinstance(total, Complex):
            pairs = zip(total, item, strict=True)
            return Complex(*(builder.fadd(a, b, flags=["reassoc"]) for a, b in pairs))
        return builder.fadd(total, item, flags=["reassoc"])
