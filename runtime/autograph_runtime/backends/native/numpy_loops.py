"""NumPy's own inner loops, called from native code by pointer, so with NumPy's very results.

    loop = numpy_loops.find(np.matmul, (float64, float64, float64))
    if loop is not None:                    # otherwise call the NumPy kernel
        loop.emit_call(builder, [a, b, out], [1, n, k, m], [0, 0, 0, *a_strides, *b_strides, ...])

This reaches BLAS through `np.matmul` and `np.vecdot`, LAPACK through `find_linalg`, and any other
library's ufuncs, such as `scipy.special.erf`. A loop takes, as in NumPy's C API:

- `pointers`: the first element of each input, then of each output.
- `dimensions`: the number of repetitions, then for a gufunc the size of each name in its signature,
  in order of first appearance. An omitted optional dimension, as for a vector in `matmul`, has
  size 1 and stride 0.
- `strides`, in bytes: each operand's step between repetitions, then for a gufunc the strides of
  each operand's core dimensions in turn.

A loop casts, broadcasts and checks nothing. Data must be aligned and in native byte order, and an
output may overlap an input only if it is the same array and the ufunc is elementwise. The GIL is
not needed. The few loops that raise (integer `power` for a negative exponent, `scipy.special` under
its `errstate`) take it themselves and leave the exception set in the calling thread.
"""

import ctypes
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike, NDArray

from autograph_runtime.backends.native.symbols import (
    I32,
    I64,
    POINTER,
    VOID,
    declare_data,
    declare_function,
    stack_array,
)

_FE_INVALID = 1  # The same on x86 and ARM.
_PROBE_SIZE = 3
_InnerLoop = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class _UfuncObject(ctypes.Structure):
    """The start of `PyUFuncObject`, which is part of NumPy's public C API."""

    _fields_ = (
        ("object_header", ctypes.c_byte * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


@dataclass(frozen=True)
class Loop:
    """The inner loop of a ufunc for one combination of dtypes."""

    ufunc: np.ufunc
    types: str
    function: int
    data: int | None

    def emit_call(
        self,
        builder: ir.IRBuilder,
        pointers: Sequence[ir.Value],
        dimensions: Sequence[ir.Value | int],
        strides: Sequence[ir.Value | int],
    ) -> None:
        """Run the loop. Sizes and strides are i64 values or Python ints."""
        cores = _core_dimensions(self.ufunc)
        names = {name for core in cores for name in core}
        expected = len(cores), 1 + len(names), len(cores) + sum(map(len, cores))
        if (len(pointers), len(dimensions), len(strides)) != expected:
            raise ValueError(f"{self.ufunc} takes {expected} pointers, dimensions and strides")

        module, symbol = builder.module, self._symbol(builder.module)
        function = declare_function(module, symbol, VOID, [POINTER] * 4, self.function, self)
        data = declare_data(module, f"{symbol}.data", self.data) if self.data else POINTER(None)
        arguments = [stack_array(builder, POINTER, pointers)]
        for numbers in dimensions, strides:
            values = [I64(number) if isinstance(number, int) else number for number in numbers]
            arguments.append(stack_array(builder, I64, values))
        builder.call(function, [*arguments, data])

    def emit_linalg_call(
        self,
        builder: ir.IRBuilder,
        pointers: Sequence[ir.Value],
        dimensions: Sequence[ir.Value | int],
        strides: Sequence[ir.Value | int],
    ) -> ir.Value:
        """Run a loop from `find_linalg`. The i1 result is set where NumPy raises `LinAlgError`.

        `det` and `slogdet` never raise: use `emit_call` for them.
        """
        clear = declare_function(builder.module, "feclearexcept", I32, [I32])
        test = declare_function(builder.module, "fetestexcept", I32, [I32])
        builder.call(clear, [I32(_FE_INVALID)])
        self.emit_call(builder, pointers, dimensions, strides)
        return builder.icmp_unsigned("!=", builder.call(test, [I32(_FE_INVALID)]), I32(0))

    def _symbol(self, module: ir.Module) -> str:
        """A name that is the same in every process, yet tells namesake ufuncs apart."""
        symbol = f"loop.{self.ufunc.__name__}.{self.types}"
        while symbol in module.globals and module.globals[symbol].binding[1] != self:
            symbol += ".other"
        return symbol


def find(ufunc: np.ufunc, dtypes: Sequence[DTypeLike]) -> Loop | None:
    """The loop for exactly these dtypes of inputs and outputs (see `ufunc.resolve_dtypes`).

    None if there is none, or if on a small sample it does not behave as the ufunc does.
    """
    return _find(ufunc, tuple(np.dtype(dtype) for dtype in dtypes))


def find_linalg(name: str, dtypes: Sequence[DTypeLike]) -> Loop | None:
    """`find` for a gufunc behind `np.linalg`, which itself computes in float64 or complex128.

    Among them are `inv` and `cholesky_lo` (m,m)->(m,m), `solve` (m,m),(m,n)->(m,n),
    `solve1` (m,m),(m)->(m), `det` (m,m)->() and `slogdet` (m,m)->(),().
    """
    ufunc = getattr(getattr(np.linalg, "_umath_linalg", None), name, None)
    return find(ufunc, dtypes) if isinstance(ufunc, np.ufunc) else None


@functools.cache
def _find(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> Loop | None:
    if not all(dtype.kind in "biufc" and dtype.isnative for dtype in dtypes):
        return None
    fields = _UfuncObject.from_address(id(ufunc))
    counts = fields.nin, fields.nout, fields.nargs, fields.ntypes
    if counts != (ufunc.nin, ufunc.nout, ufunc.nargs, ufunc.ntypes) or not fields.functions:
        return None
    for index, types in enumerate(ufunc.types):
        if tuple(map(np.dtype, types.replace("->", ""))) == dtypes and fields.functions[index]:
            data = fields.data[index] if fields.data else None
            loop = Loop(ufunc, types, fields.functions[index], data)
            return loop if _agrees_with_ufunc(loop, dtypes) else None
    return None


def _core_dimensions(ufunc: np.ufunc) -> list[list[str]]:
    """The names of each operand's core dimensions."""
    if ufunc.signature is None:
        return [[] for _ in range(ufunc.nargs)]
    return [re.findall(r"\w+", core) for core in re.findall(r"\((.*?)\)", ufunc.signature)]


def _agrees_with_ufunc(loop: Loop, dtypes: tuple[np.dtype[Any], ...]) -> bool:
    ufunc, cores = loop.ufunc, _core_dimensions(loop.ufunc)
    sizes = {name: int(name) if name.isdigit() else _PROBE_SIZE for core in cores for name in core}
    expected = [
        _sample((2, *(sizes[name] for name in core)), dtype)
        for core, dtype in zip(cores, dtypes, strict=True)
    ]
    actual = [operand.copy() for operand in expected]
    try:
        # The ufunc goes first, since it checks that the loop can take these shapes.
        with np.errstate(all="ignore"):
            ufunc(*expected[: ufunc.nin], out=tuple(expected[ufunc.nin :]))
    except Exception:
        return False

    pointers = [operand.ctypes.data for operand in actual]
    strides = [operand.strides[0] for operand in actual]
    strides += [stride for operand in actual for stride in operand.strides[1:]]
    arguments = [np.array(each, np.uintp) for each in (pointers, [2, *sizes.values()], strides)]
    _InnerLoop(loop.function)(*(argument.ctypes.data for argument in arguments), loop.data)
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(actual, expected, strict=True))


def _sample(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Small positive numbers. Matrices have a heavy diagonal, so every factorisation succeeds."""
    values = (np.arange(np.prod(shape)) % 4 + 1.0).reshape(shape)
    if len(shape) == 3:
        values += 10 * np.eye(*shape[1:])
    return (values / 8 if dtype.kind in "fc" else values).astype(dtype)
