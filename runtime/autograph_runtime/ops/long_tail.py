"""The long tail of NumPy: one op for each function, which calls that function.

Only the functions listed here, ufuncs and the methods of ufuncs may become such ops. They touch
nothing but their arguments, and their arguments' types decide their results' dtypes and ranks.
"""

import cmath
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.template import caller, is_fixed, leaves
from autograph_runtime.graph.types import Type
from autograph_runtime.ops.basic import checked

UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")

_NUMPY = """
    all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere
    around array array_equal array_equiv array_split asanyarray asarray asarray_chkfinite
    ascontiguousarray asfortranarray astype atleast_1d atleast_2d atleast_3d average bartlett
    bincount blackman block broadcast_arrays broadcast_shapes broadcast_to busday_count
    busday_offset choose clip column_stack compress concatenate convolve copy copyto corrcoef
    correlate count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum delete diag
    diag_indices diag_indices_from diagflat diagonal diff digitize dot dsplit dstack ediff1d einsum
    empty empty_like expand_dims extract eye fill_diagonal fix flatnonzero flip fliplr flipud full
    full_like geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges
    histogramdd hsplit hstack i0 identity imag indices inner insert interp intersect1d is_busday
    isclose iscomplex isin isneginf isposinf isreal ix_ kaiser kron lexsort linspace logspace
    matrix_transpose max mean median meshgrid min moveaxis nan_to_num nanargmax nanargmin nancumprod
    nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    nonzero ones ones_like outer packbits pad partition percentile place polyadd polyder polydiv
    polyfit polyint polymul polysub polyval prod ptp put put_along_axis putmask quantile ravel
    ravel_multi_index real repeat require reshape resize roll rollaxis rot90 round searchsorted
    select setdiff1d setxor1d sinc sort sort_complex split squeeze stack std sum swapaxes take
    take_along_axis tensordot tile trace transpose trapezoid tri tril tril_indices tril_indices_from
    trim_zeros triu triu_indices triu_indices_from union1d unique unique_all unique_counts
    unique_inverse unique_values unpackbits unravel_index unstack unwrap vander var vdot vsplit
    vstack where zeros zeros_like
"""
_LINALG = """
    cholesky cond cross det diagonal eigh eigvalsh inv lstsq matmul matrix_norm matrix_power
    matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot
    tensorinv tensorsolve trace vecdot vector_norm
"""
_FFT = """
    fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft
    rfft2 rfftfreq rfftn
"""
_METHODS = """
    all any argmax argmin argpartition argsort astype byteswap choose clip compress conj conjugate
    copy cumprod cumsum diagonal dot fill flatten item max mean min nonzero partition prod put ravel
    repeat reshape round searchsorted sort squeeze std sum swapaxes take trace transpose var view
"""
_OPERATORS = """
    add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor matmul lt le eq ne ge gt neg pos
    invert abs iadd isub imul itruediv ifloordiv imod ipow ilshift irshift iand ior ixor imatmul
    getitem setitem truth
"""
_MATH = "ceil dist floor frexp fsum isclose modf trunc"
_CMATH = """
    acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan log log10 phase polar
    rect sin sinh sqrt tan tanh
"""


def get_flag(array: np.ndarray[Any, Any], name: str) -> bool:
    return array.flags[name]  # type: ignore[index]


def get_strides(array: np.ndarray[Any, Any]) -> tuple[int, ...]:
    return array.strides


def set_flat(array: np.ndarray[Any, Any], key: Any, value: Any) -> None:
    array.flat[key] = value


def index_grid(name: str, key: Any) -> Any:
    """`np.mgrid[key]`, or the same of `ogrid`, `r_` or `c_`."""
    grids: dict[str, Any] = {"mgrid": np.mgrid, "ogrid": np.ogrid, "r_": np.r_, "c_": np.c_}
    return grids[name][key]


@functools.cache
def library_functions() -> dict[str, Callable[..., Any]]:
    """The listed functions, by the names of their ops."""
    namespaces = [
        ("np", np, _NUMPY),
        ("np.linalg", np.linalg, _LINALG),
        ("np.fft", np.fft, _FFT),
        ("np.lib.stride_tricks", np.lib.stride_tricks, "sliding_window_view"),
        ("np.polynomial.polynomial", np.polynomial.polynomial, "polyval polyfit polyvander"),
        ("np.ndarray", np.ndarray, _METHODS),
        ("np.generic", np.generic, _METHODS),
        ("operator", operator, _OPERATORS),
        ("python.math", math, _MATH),
        ("python.cmath", cmath, _CMATH),
        ("python.int", int, "bit_count bit_length"),
        ("python.float", float, "is_integer"),
        ("np.float64", np.float64, "is_integer"),
    ]
    functions = {
        f"{prefix}.{name}": getattr(namespace, name)
        for prefix, namespace, names in namespaces
        for name in names.split()
        if hasattr(namespace, name)  # Scalars lack a few of the methods of arrays.
    }
    others: list[Any] = [divmod, pow, round, get_flag, get_strides, set_flat, index_grid]
    return functions | {f"python.{function.__name__}": function for function in others}


@functools.cache
def _listed_names() -> dict[Callable[..., Any], str]:
    return {function: name for name, function in reversed(library_functions().items())}


def library_name(function: Any) -> str | None:
    """The name of the function's op, if it may have one."""
    if isinstance(function, np.ufunc):
        own = getattr(np, function.__name__, None) is function
        return f"{'np' if own else 'foreign'}.{function.__name__}"
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and function.__name__ in UFUNC_METHODS:
        return f"{library_name(owner)}.{function.__name__}"
    return _listed_names().get(function)


def library_named(name: str) -> "Library":
    """The op with this name. A `KeyError` if there is none, as for another library's ufunc."""
    if name in library_functions():
        return library(library_functions()[name])
    ufunc_name, _, method = name.removeprefix("np.").partition(".")
    ufunc = vars(np).get(ufunc_name)
    if not name.startswith("np.") or not isinstance(ufunc, np.ufunc):
        raise KeyError(name)
    if method and method not in UFUNC_METHODS:
        raise KeyError(name)
    return library(getattr(ufunc, method) if method else ufunc)


class Library(Op):
    """`function(*args, **kwargs)`, where `args` and `kwargs` are templates over the inputs.

    The outputs are the result, or if `unpack` is true its leaves. Their `types` come from
    stand-ins, which can mislead, so each run checks them. `views` and `writes` list inputs, as in
    `Effects`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        name = library_name(function)
        if name is None:
            raise TypeError(f"{function!r} is not a listed function")
        super().__init__(name)
        self.function = function

    def infer(self, node: Node) -> Sequence[Type]:
        types: Sequence[Type] = node.attrs["types"]
        return types

    def kernel(self, node: Node) -> Kernel:
        call, types = self.unchecked_kernel(node), node.attrs["types"]
        what = f"the result of {self.name}"
        if len(types) == 1:
            return lambda *operands: checked(call(*operands), types[0], what, node)

        def call_for_several(*operands: Any) -> list[Any]:
            items = call(*operands)
            return [checked(items[place], type_, what, node) for place, type_ in enumerate(types)]

        return call_for_several

    def unchecked_kernel(self, node: Node) -> Kernel:
        """For a back end that checks the types of the outputs itself."""
        call = caller(self.function, node.attrs["args"], node.attrs["kwargs"], shares=is_fixed)
        count = len(node.attrs["types"])

        def call_and_unpack(*operands: Any) -> Any:
            items = leaves(call(*operands))
            if len(items) != count:
                raise StagingError.at(
                    node.position.filename,
                    node.position.line,
                    f"the result of {self.name} has {len(items)} parts on this run,"
                    f" but the graph needs {count}.",
                    "Call it through autograph.py_function.",
                )
            return items[0] if count == 1 else items

        return call_and_unpack if node.attrs["unpack"] else call

    def effects(self, node: Node) -> Effects:
        return Effects(views=node.attrs["views"], writes=node.attrs["writes"], may_raise=True)


@functools.cache
def library(function: Callable[..., Any]) -> Library:
    return Library(function)
