"""Functions that look only at types and shapes, and so are answered while tracing."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from autograph.trace.core.concretize import concrete_if_possible
from autograph.trace.core.emit import natively
from autograph.trace.core.values import Staged, Symbolic, is_array, is_tensor
from autograph.trace.numpy.arrays import as_array, is_known, tensor_of
from autograph.trace.numpy.registry import RULES, Decline, decline_unless, rule
from autograph.trace.numpy.sizes import (
    as_axis,
    product,
    shape_of,
    size_of,
)
from autograph_runtime.graph.template import map_leaves
from autograph_runtime.ops.inference import stand_in

_OF_TYPES = (
    *(np.finfo, np.iinfo, np.result_type, np.can_cast, np.promote_types, np.issubdtype),
    *(np.isdtype, np.common_type, np.isscalar, np.iscomplexobj, np.isrealobj, np.iterable),
)
_OF_CONSTANTS = (
    *(np.dtype, np.broadcast_shapes, np.min_scalar_type, np.binary_repr, np.base_repr, np.typename),
    *(np.mintypecode, np.datetime_data),
)


def _of_types(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def sample(leaf: Any) -> Any:
        return stand_in(tensor_of(leaf)) if isinstance(leaf, Symbolic) else leaf

    return natively(function, *map_leaves(sample, args), **map_leaves(sample, kwargs))


def _of_constants(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    decline_unless(is_known((args, kwargs)))
    return natively(function, *args, **kwargs)


RULES.update({function: functools.partial(_of_types, function) for function in _OF_TYPES})
RULES.update({function: functools.partial(_of_constants, function) for function in _OF_CONSTANTS})


def _measured(value: Any) -> Staged:
    return value if is_tensor(value) else as_array(value)


@rule(np.shape)
def _shape(a: Any) -> Any:
    return shape_of(_measured(a))


@rule(np.ndim)
def _ndim(a: Any) -> Any:
    return _measured(a).tensor.ndim


@rule(np.size)
def _size(a: Any, axis: Any = None) -> Any:
    array = _measured(a)
    if axis is None:
        return product(shape_of(array))
    return size_of(array, as_axis(axis, array.tensor.ndim))


# One size or number decides the type of each result below. These rules make it a constant, if
# that can be, and leave the rest to the generic rule.


def _pin(value: Any) -> NoReturn:
    concrete_if_possible(value)
    raise Decline


@rule(np.histogramdd)
def _pin_dimensions(sample: Any, *args: Any, **kwargs: Any) -> Any:
    decline_unless(is_array(sample) and sample.tensor.ndim == 2)
    _pin(size_of(sample, 1))
