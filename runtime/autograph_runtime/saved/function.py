"""What `load` returns."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograph_runtime.errors import StagingError
from autograph_runtime.executable import Executable, accepts, error_settings
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.template import fill
from autograph_runtime.graph.types import (
    NUMBER_TYPES,
    Kind,
    TensorType,
    Type,
    c_order,
    covers,
    laid_out,
    type_of,
)
from autograph_runtime.saved.binding import Mismatch, bind_arguments, gather_inputs
from autograph_runtime.saved.description import Description
from autograph_runtime.saved.distrust import distrusted
from autograph_runtime.saved.obstacles import Obstacles
from autograph_runtime.tracebacks import hide_frames


class LoadedFunction:
    """A saved function. It is compiled at its first call."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.__name__ = description.graph.name

    @property
    def state(self) -> dict[str, Any]:
        """What the function captured, by name. Change an array in place, or set an item."""
        return self.description.state

    @functools.cached_property
    def checked(self) -> Description:
        """The description with the graph that is safe to compile."""
        return replace(self.description, graph=distrusted(self.graph))

    @functools.cached_property
    def executable(self) -> Executable:
        return Executable(self.checked.graph, "native")

    @property
    def graph(self) -> Graph:
        """The graph as it was saved."""
        return self.description.graph

    @property
    def optimized_graph(self) -> Graph:
        """The graph as it runs."""
        return self.executable.optimized_graph

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        description = self.description
        try:
            inputs = gather_inputs(description, bind_arguments(description, args, kwargs))
            return fill(description.result, self._run(inputs))
        except Mismatch as mismatch:
            raise self._refusal(mismatch) from None
        except BaseException as error:
            hide_frames(error)
            raise

    def _run(self, inputs: Sequence[Any]) -> Any:
        executable = self.executable
        quiet = error_settings() is executable.quiet_settings
        outputs = executable.run(*inputs) if quiet else None
        if outputs is None:
            outputs = executable(*inputs)
        if outputs is NotImplemented:
            outputs = executable(*(self._adapted(inputs, n) for n in range(len(inputs))))
        return outputs

    def _refusal(self, mismatch: Mismatch) -> StagingError:
        where = self.description.definition
        return StagingError(
            f"{where}: the saved `{self.__name__}` does not cover this call: {mismatch}.\n"
            "Convert the argument, or save a concrete function that was traced for it."
        )

    def _adapted(self, inputs: Sequence[Any], place: int) -> Any:
        """There is no source to trace again, so a value is converted where that loses nothing."""
        value = inputs[place]
        wanted, given = self.graph.body.params[place].type, type_of(value)
        if accepts(wanted, value):
            return value
        path = self.description.inputs[place].path
        if is_number_for(given, wanted):
            return wanted.python_type(value)  # type: ignore[union-attr]
        order = order_for(given, wanted)
        if order is None:
            raise Mismatch(f"`{path}` is {given}, not {wanted}")
        shared = (each for n, each in enumerate(inputs) if n not in self.copyable_inputs)
        if any(
            type(each) is np.ndarray and (each is value or np.may_share_memory(each, value))
            for each in shared
        ):
            raise Mismatch(
                f"`{path}` is {given}, and a copy as {wanted} would not share its memory"
            )
        return np.array(value.transpose(order), order="C").transpose(np.argsort(order))

    @functools.cached_property
    def copyable_inputs(self) -> set[int]:
        """Those that the graph neither writes, nor returns or keeps a view of."""
        graph = self.checked.graph
        aliasing = Aliasing(graph)
        used = [
            node.inputs[n]
            for node in graph.walk()
            for n in node.effects.keeps + node.effects.writes
        ]
        shared = frozenset().union(*map(aliasing.origins, [*graph.body.results, *used]))
        return {place for place, param in enumerate(graph.body.params) if param not in shared}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle goes through the saved form, with the state as it is now."""
        from autograph_runtime.saved import files  # It imports this module.

        return files.from_bytes, (files.to_bytes(self.description, Obstacles()),)

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.description.parameters)
        return f"<loaded function {self.__name__}({names})>"


def is_number_for(given: Type, wanted: Type) -> bool:
    """Whether `given` is a Python number that an `ArraySpec` for the scalar `wanted` would take."""
    if not isinstance(wanted, TensorType) or wanted.kind is not Kind.SCALAR:
        return False
    if not isinstance(given, TensorType) or given not in NUMBER_TYPES.values():
        return False
    numeric = wanted.dtype.kind in "biufc"
    return numeric and np.result_type(wanted.dtype, given.python_type()) == wanted.dtype


def order_for(given: Type, wanted: Type) -> tuple[int, ...] | None:
    """The order in which a copy of an array of `given` is of `wanted`, if there is one."""
    if not isinstance(given, TensorType) or not isinstance(wanted, TensorType):
        return None
    if not given.is_array or given.ndim != wanted.ndim:
        return None
    order = wanted.order or c_order(wanted.ndim)
    return order if covers(wanted, laid_out(replace(given, writeable=True), order)) else None
