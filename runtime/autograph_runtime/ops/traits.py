"""What a trial on stand-ins cannot show about a function of the long tail.

Each set holds the last parts of op names, so "sort" speaks for `np.sort` and `np.ndarray.sort`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.template import Operand, leaves
from autograph_runtime.ops.long_tail import UFUNC_METHODS, library_functions


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


FRESH = _names("""
    all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere
    array_equal array_equiv average bartlett bincount blackman choose cholesky clip column_stack
    compress concatenate cond convolve copy corrcoef correlate count_nonzero cov cross cumprod
    cumsum cumulative_prod cumulative_sum delete det diagflat digitize dot dstack eigh eigvalsh
    empty empty_like extract eye fft fftfreq flatnonzero flatten full full_like geomspace gradient
    hamming hanning hfft hstack identity ifft ihfft indices inner insert interp intersect1d inv
    irfft isclose isin kaiser kron lexsort linspace logspace lstsq matmul matrix_rank max mean
    median min nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
    nanpercentile nanprod nanquantile nanstd nansum nanvar nonzero norm ones ones_like outer
    packbits pad partition percentile pinv polyfit polyval prod ptp qr quantile repeat rfft rfftfreq
    roll searchsorted select setdiff1d setxor1d sinc slogdet solve sort stack std sum svd svdvals
    take take_along_axis tensordot trace trapezoid tri tril triu union1d unique unpackbits
    vander var vdot vecdot vstack where zeros zeros_like add sub mul truediv floordiv mod pow lshift
    rshift and_ or_ xor lt le eq ne ge gt neg invert abs
""")
"""The result shares memory with no argument but `out`. Any other function may return a view."""

UPDATES_FIRST = _names("""
    iadd isub imul itruediv ifloordiv imod ipow ilshift irshift iand ior ixor imatmul
""")
"""The first argument is written and returned."""

_WRITES_FIRST = _names(
    "at copyto fill fill_diagonal place put put_along_axis putmask set_flat setitem"
)
_WRITING_METHODS = ("np.ndarray.sort", "np.ndarray.partition", "np.ndarray.byteswap")

_SIZED_BY_ITEMS = _names("""
    arange argwhere bincount compress delete extract flatnonzero getitem index_grid insert
    intersect1d ix_ lstsq nonzero polydiv polymul setdiff1d setxor1d trim_zeros union1d unique
    unique_all unique_counts unique_inverse unique_values array_split split hsplit vsplit dsplit
""")
_SIZED_BY_FIRST = _names("empty full indices ones zeros")
_SIZED_BY_LATER = _names(
    "broadcast_to pad repeat reshape resize sliding_window_view tile transpose"
)

KEEPS_SHAPE = _names("""
    accumulate argpartition argsort cholesky cumprod cumsum digitize fftshift ifftshift interp inv
    isin nan_to_num partition roll round sinc sort
""")
"""A result with the rank of the first argument also has its shape."""

RETYPED_IF_EMPTY = _names("bincount nanpercentile nanquantile pinv polyval")
"""The result may have another dtype or rank when the first argument has no items."""

PRINTS_AT_ZERO = _names("polyfit")
"""Given a vector of zeros, it passes NaN to LAPACK, which prints a complaint."""

HEAVY = _names("""
    argpartition argsort digitize fft fft2 fftn hfft histogram histogram2d histogramdd ifft ifft2
    ifftn ihfft interp intersect1d irfft irfft2 irfftn isin lexsort median nanmedian nanpercentile
    nanquantile partition percentile quantile rfft rfft2 rfftn setdiff1d setxor1d sort sort_complex
    union1d unique unique_all unique_counts unique_inverse unique_values
""")
"""On large operands, these spend most of their time on one core and without the GIL."""


def has(name: str, trait: frozenset[str]) -> bool:
    return name.rpartition(".")[2] in trait


def is_fresh(name: str) -> bool:
    is_ufunc = name not in library_functions()
    return is_ufunc or has(name, FRESH | frozenset(UFUNC_METHODS))


def named_arguments(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mapping[str, Any]:
    if isinstance(function, np.ufunc):
        return {"out": args[function.nin :], **kwargs}
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):  # Older NumPy gives compiled functions no signature.
        return dict(kwargs)
    return {**bound.arguments, **kwargs}


def writes_first(name: str, named: Mapping[str, Any]) -> bool:
    if name == "np.nan_to_num":
        return named.get("copy", True) is not True
    overwrites = named.get("overwrite_input", False) is not False
    return overwrites or name in _WRITING_METHODS or has(name, _WRITES_FIRST)


def is_sized_by_items(name: str, args: Sequence[Any], named: Mapping[str, Any]) -> bool:
    """Whether the items of the arguments, and not only their shapes, decide the result's sizes."""
    if name == "np.where":
        return len(args) == 1
    if "histogram" in name:
        return isinstance(named.get("bins"), str) or _is_staged(named.get("bins"))
    if has(name, _SIZED_BY_FIRST):
        return _is_staged([args[:1], named.get("shape"), named.get("dimensions")])
    if has(name, _SIZED_BY_LATER):
        by_keyword = [value for value in named.values() if not args or value is not args[0]]
        return _is_staged([args[1:], by_keyword])
    return has(name, _SIZED_BY_ITEMS) or _is_staged([named.get("s"), named.get("shape")])


def _is_staged(template: Any) -> bool:
    return any(type(leaf) is Operand for leaf in leaves(template))
