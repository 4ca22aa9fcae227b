"""The functions of NumPy's long tail that `jax.numpy` computes in the same way."""

import functools
import operator
import warnings
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from autograph_runtime.backends.portable.integers import Bounded
from autograph_runtime.backends.portable.lowering import (
    Array,
    Fails,
    Unsupported,
    is_known,
    unpacked,
)
from autograph_runtime.backends.xla.lowering import RULES, UnknownSize, XlaLowering
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.template import fill, leaves, map_leaves
from autograph_runtime.graph.types import TensorType

_SAME = """
    allclose angle append argsort around atleast_3d block column_stack convolve corrcoef correlate
    cov cross diag diagflat diff dot dstack ediff1d einsum inner interp isclose isin isneginf
    isposinf kron linspace median nan_to_num nancumprod nancumsum nanmax nanmean nanmedian nanmin
    nanprod nanstd nansum nanvar pad polyadd polyder polysub polyval repeat resize roll rot90 round
    searchsorted select sinc sort tensordot tile trace trapezoid unwrap vander vdot
    ndarray.argsort ndarray.dot ndarray.repeat ndarray.round ndarray.searchsorted ndarray.trace
    linalg.cholesky linalg.det linalg.eigh linalg.eigvalsh linalg.inv linalg.matrix_norm
    linalg.multi_dot linalg.norm linalg.qr linalg.slogdet linalg.solve linalg.svd linalg.svdvals
    linalg.vector_norm
    fft.fft fft.fft2 fft.fftfreq fft.fftn fft.fftshift fft.ifft fft.ifft2 fft.ifftn fft.ifftshift
    fft.irfft fft.irfft2 fft.rfft fft.rfft2 fft.rfftfreq
"""
_ONE_TRIANGLE = ("linalg.cholesky", "linalg.eigh", "linalg.eigvalsh")
_ONLY_MOVE = ("argsort", "repeat", "roll", "tile", "pad", "select")
_COMPARE = ("isin", "searchsorted")
_WRAP_FIRST = ("trapezoid", "unwrap")
"""NumPy adds or subtracts in the items' own dtype, and only then goes over to floats."""
_LEADING_ARRAYS = {
    **dict.fromkeys((*_COMPARE, "convolve", "correlate", "cross", "dot", "inner", "kron"), 2),
    "interp": 3,
}
"""How many of the first arguments are arrays, which programs often spell as lists."""


@RULES.add(*(f"np.{name}" for name in ("argwhere", "flatnonzero", "nonzero", "unique", "where")))
@RULES.add("np.ndarray.nonzero", "np.bincount")
def _sized_by_data(lowering: XlaLowering, node: Node, *operands: Any) -> NoReturn:
    raise Unsupported(
        f"cannot run this {node.op.name}, as the size of the result depends on the data",
        "Keep the size the same: use a mask with np.where(mask, a, b), or np.add.at to count.",
    )


@RULES.add(*(f"np.{name}" for name in _SAME.split()))
def _library(lowering: XlaLowering, node: Node, *operands: Any) -> Any:
    name = node.op.name.removeprefix("np.").removeprefix("ndarray.")
    function = operator.attrgetter(name)(jnp)
    if name in _ONE_TRIANGLE:
        function = functools.partial(function, symmetrize_input=False)
    types = [output.tensor for output in node.outputs]
    try:
        args, kwargs = _arguments(lowering, node, name, operands)
        if name in ("sort", "argsort"):
            kwargs.pop("kind", None)  # A stable sort serves for every kind.
        with jax.default_matmul_precision("highest"):
            outputs = leaves(function(*args, **kwargs))
    except jax.errors.JAXTypeError:
        raise UnknownSize from None
    except (TypeError, ValueError, IndexError, NotImplementedError) as error:
        _fail_as_numpy_would(node, operands)
        raise Unsupported(f"has no {node.op.name} for these arguments ({error})") from None
    if len(outputs) != len(types) or not all(map(_fits, outputs, types)):
        _fail_as_numpy_would(node, operands)
        raise Unsupported(f"has no {node.op.name} for these arguments")
    if name.startswith("fft."):
        lowering.require(all(output.size for output in outputs))
    if name == "interp":
        # At a point of the table, JAX lets a neighbour that is not finite spoil the answer.
        for column in args[1:3]:
            lowering.require(jnp.isfinite(column))
    if name in _CAN_FAIL:
        # Where LAPACK reports an error, JAX gives NaN or infinity.
        for output in outputs:
            lowering.require(jnp.isfinite(output))
    return unpacked([lowering.array(x, t.dtype) for x, t in zip(outputs, types, strict=True)])


_CAN_FAIL = (*_ONE_TRIANGLE, "linalg.inv", "linalg.solve", "linalg.svd", "linalg.svdvals")


def _fail_as_numpy_would(node: Node, operands: Any) -> None:
    """What JAX rejects may be the user's own error, such as shapes that clash."""
    samples = [x if is_known(x) or isinstance(x, np.ndarray) else _ones_like(x) for x in operands]
    try:
        with warnings.catch_warnings(action="ignore"):
            node.op.kernel(node)(*samples)
    except (ValueError, IndexError) as error:
        if not isinstance(error, np.linalg.LinAlgError):  # That may be due to the ones.
            raise Fails from error


def _ones_like(operand: Any) -> Any:
    array = operand.array if isinstance(operand, Bounded) else operand
    return np.ones(array.shape, array.dtype)[()]


def _arguments(lowering: XlaLowering, node: Node, name: str, operands: Any) -> tuple[Any, Any]:
    """The call's arguments, in the dtypes that NumPy computes in. JAX would keep them narrower."""
    given = [operand if is_known(operand) else lowering.array(operand) for operand in operands]
    args, kwargs = fill((tuple(node.attrs["args"]), node.attrs["kwargs"]), given)
    count = _LEADING_ARRAYS.get(name, 0)
    arrays = [_as_array(each) for each in args[:count]]
    if name in _COMPARE:
        if len(arrays) < count:
            raise Unsupported(f"has {node.op.name} only of arrays that are given by position")
        common = np.result_type(*(array.dtype for array in arrays))
        return [*(lowering.array(array, common) for array in arrays), *args[count:]], kwargs
    if name in _WRAP_FIRST and any(_may_wrap(each) for each in leaves((args, kwargs))):
        raise Unsupported(f"has no {node.op.name} of narrow integers", "Convert them to floats.")
    results = np.result_type(*(output.tensor.dtype for output in node.outputs))
    modes = {leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, str)}
    if name == "pad" and results.kind in "biu" and modes & {"mean", "median", "linear_ramp"}:
        raise Unsupported("does not pad integers in this mode", "Convert them to floats.")

    def widened(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array | np.ndarray) or name in _ONLY_MOVE:
            return leaf
        if name in ("isclose", "allclose") and leaf.dtype.kind in "biu":
            return lowering.array(leaf, np.float64)
        least = np.finfo(results).dtype if results.kind in "fc" else results
        return lowering.array(leaf, np.result_type(leaf.dtype, least))

    masks = {key: kwargs.pop(key) for key in ["where"] if key in kwargs}
    args, kwargs = map_leaves(widened, ([*arrays, *args[count:]], kwargs))
    return args, kwargs | masks


def _as_array(value: Any) -> Any:
    """JAX takes no list for an array, and would let a Python number take a narrower dtype."""
    if not any(isinstance(leaf, jax.Array) for leaf in leaves(value)):
        return np.asarray(value)
    if not isinstance(value, list | tuple):
        return value
    items = [_as_array(item) for item in value]
    common = np.result_type(*(item.dtype for item in items))
    return jnp.stack([item.astype(common) for item in items])


def _may_wrap(value: Any) -> bool:
    return isinstance(value, jax.Array) and value.dtype.kind in "biu" and value.dtype != np.int64


def _fits(array: Array, type_: TensorType) -> bool:
    pairs = zip(np.shape(array), type_.shape, strict=False)
    return np.ndim(array) == type_.ndim and all(known in (None, size) for size, known in pairs)
