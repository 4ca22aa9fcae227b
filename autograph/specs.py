"""`ArraySpec`: an array type that users write."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograph_runtime.executable import device_array_type
from autograph_runtime.graph.types import Shape, TensorType, array_type, scalar_type


@dataclass(frozen=True, init=False)
class ArraySpec:
    """An array's shape and dtype. `None` in the shape means any size; shape `()` is a scalar."""

    shape: Shape
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[int | None], dtype: Any) -> None:
        if not isinstance(shape, Iterable):
            raise TypeError(f"the shape must be a sequence, such as (3, None), not {shape!r}")
        sizes = tuple(None if size is None else operator.index(size) for size in shape)
        if any(size is not None and size < 0 for size in sizes):
            raise ValueError(f"sizes cannot be negative: {sizes}. Use None for any size.")
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", np.dtype(dtype))

    def __repr__(self) -> str:
        return f"ArraySpec({self.shape}, {str(self.dtype)!r})"


def type_of_spec(spec: ArraySpec) -> TensorType:
    return array_type(spec.dtype, spec.shape) if spec.shape else scalar_type(spec.dtype)


def fits(spec: ArraySpec, value: Any) -> bool:
    """Whether the value is of this spec. A Python number is, if the dtype holds its kind."""
    if type(value) in (bool, int, float, complex):
        return not spec.shape and np.result_type(spec.dtype, value) == spec.dtype
    is_numpy = type(value) is np.ndarray or isinstance(value, np.generic)
    if not is_numpy and not device_array_type(value):
        return False
    sizes = zip(spec.shape, value.shape, strict=False)
    return (value.dtype, value.ndim) == (spec.dtype, len(spec.shape)) and all(
        wanted in (None, size) for wanted, size in sizes
    )


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return f"{type(value).__name__} of shape {value.shape} and dtype {value.dtype}"
    return f"a {type(value).__name__}"


def paired(specs: Any, value: Any, path: str) -> list[tuple[str, Any, Any]]:
    """Each leaf of a structure of specs, with its path and its part of the value.

    Where the structures differ, the two are paired whole.
    """
    if isinstance(specs, dict) and isinstance(value, dict) and specs.keys() == value.keys():
        keys: Iterable[Any] = specs
    elif (
        isinstance(specs, tuple | list)
        and isinstance(value, tuple | list)
        and len(specs) == len(value)
    ):
        keys = range(len(specs))
    else:
        return [(path, specs, value)]
    return [leaf for key in keys for leaf in paired(specs[key], value[key], f"{path}[{key!r}]")]


def mismatch(specs: Any, value: Any, path: str) -> str | None:
    """How the value differs from a structure of specs, if it does."""
    for name, spec, part in paired(specs, value, path):
        if not isinstance(spec, ArraySpec) or not fits(spec, part):
            return f"`{name}` is {describe(part)}, not {spec!r}"
    return None
