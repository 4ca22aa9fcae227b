"""Finds the type of a call's result by making the call on made-up arguments.

A trial that fails says nothing about the user's data, so its error is never reported.
"""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from autograph.trace.core.values import Staged, Symbolic
from autograph.trace.numpy.registry import Decline
from autograph_runtime.graph.template import Operand, map_leaves
from autograph_runtime.graph.types import ListType, TensorType, Type, c_order

Outcome: TypeAlias = tuple[Any, list[Any]]
"""The result of a call on stand-ins, and those stand-ins."""

_MOST_MADE_UP_ITEMS = 10**7
"""An unknown size is tried as equal to a known one only if the stand-in stays this small."""


@dataclass(frozen=True)
class Recipe:
    size: int
    """Stands for every unknown size."""
    integer: int
    """Stands for every staged integer."""
    index: int
    """Fills vectors of integers."""

    def make(self, type_: Type) -> Any:
        if isinstance(type_, ListType):
            return [self.make(type_.element) for _ in range(self.size)]
        if not isinstance(type_, TensorType):
            raise Decline
        if not type_.is_array:
            scalar = self._items(type_.dtype, ())[()]
            return scalar if type_.python_type is type(scalar) else scalar.item()
        order = type_.order or c_order(type_.ndim)
        items = self._items(type_.dtype, self.shape(type_)).transpose(order)
        return items.copy().transpose(np.argsort(order)) if order else items

    def shape(self, type_: TensorType) -> tuple[int, ...]:
        return tuple(self.size if size is None else size for size in type_.shape)

    def _items(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        """Fractions ascend, to serve as bin edges and quantiles. Matrices are well conditioned."""
        if dtype.kind not in "iufc":
            return np.ones(shape, dtype)
        if len(shape) > 1:
            identity = np.eye(shape[-2], shape[-1])
            return np.broadcast_to((identity + 0.25 + self.index).astype(dtype), shape)
        if dtype.kind in "iu":
            return np.full(shape, self.index if shape else self.integer, dtype)
        return np.linspace(0.25, 0.75, math.prod(shape)).astype(dtype).reshape(shape)


def templates(tree: Any, operands: list[Staged]) -> Any:
    """`tree` with each staged value replaced by its place in `operands`, to which it is added."""

    def leaf(item: Any) -> Any:
        if not isinstance(item, Symbolic):
            return item
        if not isinstance(item, Staged):
            raise Decline
        operands.append(item)
        return Operand(len(operands) - 1)

    return map_leaves(leaf, tree)


def _recipes(types: Sequence[Type], indices: Sequence[int]) -> Iterator[Recipe]:
    tensors = [type_ for type_ in types if isinstance(type_, TensorType)]
    sizes = [3]
    if len(tensors) < len(types) or not all(tensor.is_static for tensor in tensors):
        known = [size for tensor in tensors for size in tensor.shape if size]
        sizes = list(dict.fromkeys([3, *known, 4, 2, 1, 60]))
    for size, integer, index in itertools.product(sizes, (2, 1, 0, 3), indices):
        recipe = Recipe(size, integer, index)
        unknown = (math.prod(recipe.shape(tensor)) for tensor in tensors if not tensor.is_static)
        if size == 3 or max(unknown, default=0) <= _MOST_MADE_UP_ITEMS:
            yield recipe


def trial(
    call: Callable[[list[Any]], Any], types: Sequence[Type], nonzero: bool = False
) -> Outcome:
    outcome = _first_success(call, types, _recipes(types, (1,) if nonzero else (0, 1)))
    if outcome is None:
        raise Decline
    return outcome


def trial_if_empty(call: Callable[[list[Any]], Any], types: Sequence[Type]) -> Outcome | None:
    """A trial in which every unknown size is 0."""
    return _first_success(call, types, [Recipe(size=0, integer=0, index=0)])


def _first_success(
    call: Callable[[list[Any]], Any], types: Sequence[Type], recipes: Iterable[Recipe]
) -> Outcome | None:
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for recipe in recipes:
            samples = [recipe.make(type_) for type_ in types]
            try:
                return call(samples), samples
            except Exception:
                continue
    return None
