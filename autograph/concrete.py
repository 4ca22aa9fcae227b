"""`ConcreteFunction`: one trace."""

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.dispatch import MISS, make_entry, reason_for_miss
from autograph.specs import ArraySpec, fits
from autograph_runtime.errors import StagingError
from autograph_runtime.executable import Executable
from autograph_runtime.graph.graph import Graph
from autograph_runtime.tracebacks import hide_frames

if TYPE_CHECKING:
    from autograph.decorator import Function
    from autograph.trace.tracer import Traced


class ConcreteFunction:
    """One trace of a function. It refuses a call that its types or guards do not cover."""

    def __init__(self, function: "Function", traced: "Traced", backend: str) -> None:
        self._function, self._traced = function, traced
        self._executable = Executable(traced.graph, backend)
        self._enter = make_entry(traced, self._executable)
        self._bound: tuple[Any, ...] = ()
        self._specs: dict[str, Any] = {}
        if self._executable.dump is not None:
            from autograph.debug.listing import converted_text

            self._executable.dump.write("converted.py", converted_text(traced))

    @property
    def graph(self) -> Graph:
        """The graph as it was traced."""
        return self._traced.graph

    @property
    def optimized_graph(self) -> Graph:
        """The graph as it runs."""
        return self._executable.optimized_graph

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args = (*self._bound, *args)
        try:
            result = self._enter(args, kwargs)
            return self._call_slowly(args, kwargs) if result is MISS else result
        except BaseException as error:
            hide_frames(error)
            raise

    def _call_slowly(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        args, kwargs = self._as_traced(args, kwargs)
        result = self._enter(args, kwargs)
        if result is not MISS:
            return result
        if self._specs and self._differs_only_in_layout(args, kwargs):
            return self._function(*args, **kwargs)
        raise self._function._refusal(
            "this concrete function does not cover the call:"
            f" {reason_for_miss(self._traced, args, kwargs)}.",
            "Call the decorated function, which traces again, or get another concrete function.",
            StagingError,
        )

    def _as_traced(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The call respelled as the traced one was, with a scalar wherever a spec asked for one."""
        signature = inspect.signature(self._function.python_function)
        given = signature.bind(*args, **kwargs).arguments
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values()):
            return tuple(args), dict(kwargs)
        names = [*list(signature.parameters)[: self._traced.positional], *self._traced.keywords]
        if not given.keys() <= set(names):
            return tuple(args), dict(kwargs)
        values = []
        for name in names:
            value, spec = given.get(name, signature.parameters[name].default), self._specs.get(name)
            is_scalar = isinstance(spec, ArraySpec) and not spec.shape and fits(spec, value)
            values.append(spec.dtype.type(value) if is_scalar else value)  # type: ignore[union-attr]
        count = self._traced.positional
        return tuple(values[:count]), dict(zip(self._traced.keywords, values[count:], strict=True))

    def _differs_only_in_layout(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """A spec says nothing of layout, but each trace is made for one."""
        from autograph_runtime.graph.template import map_leaves

        def tidy(value: Any) -> Any:
            return np.empty(value.shape, value.dtype) if type(value) is np.ndarray else value

        return reason_for_miss(self._traced, *map_leaves(tidy, (tuple(args), dict(kwargs)))) is None

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        from autograph.debug.drawing import notebook_view

        return notebook_view(self.graph)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{param.name}: {param.type}" for param in self.graph.body.params)
        return f"<ConcreteFunction {self.graph.name}({inputs})>"
