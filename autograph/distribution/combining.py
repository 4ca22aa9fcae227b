"""Makes one result from those of the parts, always taken in order."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.concrete import ConcreteFunction
from autograph_runtime.graph.template import Construct, Operand, fill, leaves, map_leaves
from autograph_runtime.graph.types import TensorType, type_of


def _concat(values: Sequence[Any], lengths: Sequence[int]) -> Any:
    # `np.array([])` is a vector of floats, whatever the other parts have found.
    filled = [value for value in values if len(value)]
    return np.concatenate(filled or values[:1])


def _sum(values: Sequence[Any], lengths: Sequence[int]) -> Any:
    # `+` of NumPy's bools is `or`, where `np.sum` counts them.
    counted = (value * 1 if np.result_type(value).kind == "b" else value for value in values)
    return functools.reduce(operator.add, counted)


def _mean(values: Sequence[Any], lengths: Sequence[int]) -> Any:
    total = sum(lengths)
    weights = [length / total for length in lengths] if total else [1.0]
    return _sum(list(map(operator.mul, values, weights)), lengths)


COMBINERS: dict[str, Callable[[Sequence[Any], Sequence[int]], Any]] = {
    "concat": _concat,
    "sum": _sum,
    "mean": _mean,
}
_CHOOSE = 'Return arrays with an axis for combine="concat", or numbers for "sum" or "mean".'


def check_result(combine: str, concrete: ConcreteFunction) -> None:
    """Refuse before any work is done what can be seen not to combine."""
    for leaf in leaves(concrete._traced.result):
        type_ = concrete.graph.body.results[leaf.index].type if type(leaf) is Operand else None
        if combine == "concat" and isinstance(type_, TensorType) and not type_.ndim:
            problem = f"each part gives a single {type_}, which cannot be concatenated."
            raise concrete._function._refusal(problem, _CHOOSE)


def _check_shapes(combine: str, concrete: ConcreteFunction, values: Sequence[Any]) -> None:
    """Adding would broadcast one part's result over another's."""
    shapes = sorted({np.shape(value) for value in values})
    if combine == "concat":
        shapes = list({shape[1:]: shape for shape in shapes if shape[0]}.values())
    if len(shapes) > 1:
        raise concrete._function._refusal(
            f"the parts give arrays of shapes {shapes[0]} and {shapes[1]}, which"
            f' combine="{combine}" cannot make one.',
            "Give the result the same shape on every part, as `minlength` does for np.bincount.",
        )


def combined(
    combine: str, concrete: ConcreteFunction, lengths: Sequence[int], outputs: Sequence[Any]
) -> Any:
    """`outputs` has the graph's outputs for each part, and `lengths` the size of each part."""

    def one(leaf: Any) -> Any:
        if type(leaf) is Construct and leaf.function in (dict, zip):
            problem = "the data decide this dict's keys, so those of the parts cannot be combined."
            raise concrete._function._refusal(problem, "Return an array with a place for each key.")
        if type(leaf) is Construct:
            return leaf.function(*map_leaves(one, leaf.args))
        values = [fill(leaf, each) for each in outputs]
        if all(isinstance(type_of(value), TensorType) for value in values):
            if combine != "concat" or all(map(np.ndim, values)):
                _check_shapes(combine, concrete, values)
                return COMBINERS[combine](values, lengths)
        elif combine == "concat" and all(type(value) is list for value in values):
            return list(itertools.chain.from_iterable(values))
        elif isinstance(values[0], str | type | None) and len(set(map(repr, values))) == 1:
            return values[0]
        kinds = " or ".join(sorted({type(value).__name__ for value in values}))
        problem = f'the parts give {kinds} here, which combine="{combine}" cannot make one.'
        raise concrete._function._refusal(problem, _CHOOSE)

    return map_leaves(one, concrete._traced.result)
