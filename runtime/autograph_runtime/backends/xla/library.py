"""The functions of NumPy's long tail that `jax.numpy` computes in the same way."""

import functools
import operator
import warnings
from typing import Any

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
from autograph_runtime.graph.template import fill, leaves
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


@RULES.add(*(f"np.{name}" for name in _SAME.split()))
def _library(lowering: XlaLowering, node: Node, *operands: Any) -> Any:
    name = node.op.name.removeprefix("np.").removeprefix("ndarray.")
    function = operator.attrgetter(name)(jnp)
    if name in _ONE_TRIANGLE:
        function = functools.partial(function, symmetrize_input=False)
    types = [output.tensor for output in node.outputs]
    given = [_argument(lowering, node, operand) for operand in operands]
    kwargs = fill(node.attrs["kwargs"], given)
    if name in ("sort", "argsort"):
        kwargs.pop("kind", None)  # A stable sort serves for every kind.
    try:
        with jax.default_matmul_precision("highest"):
            outputs = leaves(function(*fill(node.attrs["args"], given), **kwargs))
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


def _argument(lowering: XlaLowering, node: Node, operand: Any) -> Any:
    """NumPy takes integers to float64, where JAX may take them to float32."""
    if is_known(operand):
        return operand
    array = lowering.array(operand)
    results = np.result_type(*(output.tensor.dtype for output in node.outputs))
    if node.op.name.startswith("np.linalg.") or (results.kind in "fc" and _is_computed(node)):
        return lowering.array(array, np.result_type(array.dtype, np.finfo(results).dtype))
    return array


def _is_computed(node: Node) -> bool:
    return node.op.name.rpartition(".")[2] not in ("repeat", "roll", "tile", "pad", "select")


def _fits(array: Array, type_: TensorType) -> bool:
    pairs = zip(np.shape(array), type_.shape, strict=False)
    return np.ndim(array) == type_.ndim and all(known in (None, size) for size, known in pairs)
