"""Calls of a `py_function`, and the means to make one, in the traced code."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograph import specs
from autograph.operators import do_not_convert
from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import position, trace
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.registry import models
from autograph.trace.objects import outside
from autograph.trace.objects.host import host_call, host_query
from autograph.trace.python import lists, mappings, methods, sequences
from autograph_runtime import ops
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Position
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.graph.types import laid_out


def call_python(callee: Any, returns: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    result = host_call(callee, methods.drained(args), kwargs)
    trace().user_code_ran = True
    if returns is None:
        return result
    structure = _read(returns)
    checked = host_query(_Check(structure, position()), result)
    places = iter(range(len(leaves(structure))))

    def typed(spec: specs.ArraySpec) -> Any:
        item = host_query(list.__getitem__, checked, next(places))
        type_ = specs.type_of_spec(spec)
        if spec.shape:
            type_ = laid_out(replace(type_, writeable=False), None, contiguous=False)
        return emit(ops.unbox, item, type=type_, what="the result")

    return lists.with_births(map_leaves(typed, structure))


def _read(returns: Any) -> Any:
    """A structure of specs that may be an outside one."""
    if isinstance(returns, dict):
        return {key: _read(mappings.get(returns, key)) for key in mappings.keys(returns) or ()}
    if isinstance(returns, list):
        return [_read(item) for item in sequences.items_of(returns)]
    return (
        tuple.__new__(type(returns), map(_read, returns)) if isinstance(returns, tuple) else returns
    )


class _Check:
    __name__ = "check_returns"

    def __init__(self, structure: Any, where: Position) -> None:
        self.structure, self.where = structure, where

    def __call__(self, result: Any) -> list[Any]:
        problem = specs.mismatch(self.structure, result, "result")
        if problem:
            remedy = "Change `returns`, or convert what the function returns."
            raise StagingError.at(
                self.where.filename, self.where.line, f"this py_function's {problem}.", remedy
            )
        pairs = specs.paired(self.structure, result, "")
        return [part if spec.shape else np.asarray(part, spec.dtype)[()] for _, spec, part in pairs]


@models(specs.ArraySpec)
def _array_spec(shape: Any, dtype: Any) -> Any:
    sizes = sequences.items_of(shape) if isinstance(shape, list) else shape
    return natively(specs.ArraySpec, concrete(tuple(sizes), "this shape"), dtype)


@models(do_not_convert)
def _do_not_convert(fn: Any) -> Any:
    return do_not_convert(fn) if outside.source_of(fn) else fn
