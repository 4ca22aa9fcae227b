"""A graph made ready to run, on the back end that suits each call."""

import importlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy._core import umath

from autograph_runtime import ops
from autograph_runtime.collector import collecting_rarely
from autograph_runtime.dumps import Dump
from autograph_runtime.errors import AutographError, IntegerTooWide, StagingError
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import NOWHERE
from autograph_runtime.graph.types import INT, OBJECT, TensorType, Type, array_type, covers, type_of

logger = logging.getLogger("autograph")

BACKENDS = ("native", "numpy", "xla")
Run = Callable[..., Any]

error_settings: Callable[[], object] = vars(umath)["_extobj_contextvar"].get
"""A token that changes with `np.errstate`. It takes a fraction of the time of `np.geterr`."""


def errors_raise() -> bool:
    """Whether the caller's `np.errstate` asks for more than warnings."""
    return not set(np.geterr().values()) <= {"ignore", "warn"}


def device_array_type(value: Any) -> TensorType | None:
    """For an array of JAX's, the type that the XLA back end takes it for."""
    jax = sys.modules.get("jax")
    is_plain = jax and isinstance(value, jax.Array) and isinstance(value.dtype, np.dtype)
    return array_type(value.dtype, value.shape) if is_plain else None


def accepts(type_: Type, value: Any, on_device: bool = False) -> bool:
    held = device_array_type(value) if on_device else None
    return type_ == OBJECT or covers(type_, held or type_of(value))


def _declining_wide_integers(run: Run) -> Run:
    def run_or_decline(*inputs: Any) -> Any:
        try:
            return run(*inputs)
        except IntegerTooWide:
            logger.info("a Python int outgrew 64 bits, so this call runs on the NumPy back end")
            return None

    return run_or_decline


class Executable:
    """Called with the graph's inputs, it gives the tuple of outputs.

    It gives `NotImplemented`, having done nothing, if the inputs are not of the graph's types.
    A caller in a hurry may try `run` while `error_settings()` is `quiet_settings`, and needs the
    full call only if that gives None.
    """

    def __init__(self, graph: Graph, backend: str) -> None:
        self.graph, self.backend = graph, backend
        self.run: Run = lambda *inputs: None
        self.quiet_settings: object = None
        self.dump = Dump.begin(graph)
        self._variants: dict[tuple[str, bool], Run] = {}
        self._lock = threading.RLock()

    @cached_property
    def optimized_graph(self) -> Graph:
        return self._optimized(self.graph, self.backend)

    @staticmethod
    def _optimized(graph: Graph, backend: str) -> Graph:
        from autograph_runtime.passes import optimize, prepare_for_native

        optimized = optimize(graph)
        if backend != "native":
            return optimized
        from autograph_runtime.backends.native import loops
        from autograph_runtime.backends.native.side_by_side import overlap_heavy_calls
        from autograph_runtime.passes.fuse import fuse

        return overlap_heavy_calls(fuse(prepare_for_native(optimized), loops.supports))

    @cached_property
    def _raises_inside(self) -> bool:
        return any(mode == "raise" for node in self.graph.walk() for _, mode in node.errstate)

    @cached_property
    def _written(self) -> set[int]:
        from autograph_runtime.graph.aliasing import written_inputs

        return written_inputs(self.graph)

    def takes(self, inputs: Sequence[Any]) -> bool:
        pairs, on_device = zip(self.graph.body.params, inputs, strict=True), self.backend == "xla"
        return all(accepts(param.type, value, on_device) for param, value in pairs)

    def __call__(self, *inputs: Any) -> Any:
        if not self.takes(inputs):
            return NotImplemented
        backend, disjoint = self.variant_for(inputs)
        run = self._variant(backend, disjoint)
        if self.backend == "xla" and backend != "xla":
            inputs = tuple(np.asarray(x) if device_array_type(x) else x for x in inputs)
        if backend == "native" and disjoint == self.graph.disjoint_inputs:
            self.run, self.quiet_settings = run, error_settings()
        outputs = run(*inputs)
        # Native code declines what only NumPy can hold: unaligned arrays and very large ints.
        return self._variant("numpy", disjoint=False)(*inputs) if outputs is None else outputs

    def variant_for(self, inputs: Sequence[Any]) -> tuple[str, bool]:
        """A call's back end, which may be "unoptimized", and whether its inputs are disjoint."""
        if self._raises_inside or errors_raise():
            return "unoptimized", False
        return self.backend, self.graph.disjoint_inputs and not self._overlap(inputs)

    def graph_of(self, backend: str, disjoint: bool) -> Graph:
        """The graph that a variant runs."""
        if backend == "unoptimized":
            return self.graph
        if (backend, disjoint) == (self.backend, self.graph.disjoint_inputs):
            return self.optimized_graph
        return self._optimized(replace(self.graph, disjoint_inputs=disjoint), backend)

    def _overlap(self, inputs: Sequence[Any]) -> bool:
        arrays = {place: value for place, value in enumerate(inputs) if type(value) is np.ndarray}
        for place in self._written & arrays.keys():
            written = arrays[place]
            if getattr(type_of(written), "order", None) is None:
                return True
            others = (array for index, array in arrays.items() if index != place)
            if any(np.may_share_memory(written, other) for other in others):
                return True
        return False

    def _variant(self, backend: str, disjoint: bool) -> Run:
        with self._lock:
            if (backend, disjoint) not in self._variants:
                with self._naming_the_function(), collecting_rarely():
                    run = self._compile(backend, disjoint)
                if backend == "native" and self._may_start_over():
                    run = _declining_wide_integers(run)
                self._variants[backend, disjoint] = run
            return self._variants[backend, disjoint]

    @contextmanager
    def _naming_the_function(self) -> Iterator[None]:
        """A fault of the compiler must not pass for an error of the program."""
        try:
            yield
        except AutographError:
            raise
        except Exception as error:
            where = next((node.position for node in self.graph.walk()), NOWHERE)
            problem = f"this function cannot be compiled ({type(error).__name__}: {error})."
            remedy = 'Try backend="numpy", or leave the function undecorated.'
            raise StagingError.at(where.filename, where.line, problem, remedy) from error

    def _may_start_over(self) -> bool:
        """Whether the graph computes with Python ints, and leaves no mark until it ends."""
        nodes = list(self.graph.walk())
        has_ints = any(
            value.type == INT and node.op not in (ops.size, ops.constant)
            for node in nodes
            for value in node.outputs
        )
        visible = any(node.effects.io and node.op is not ops.raise_ for node in nodes)
        return has_ints and not visible and not self._written

    def _compile(self, backend: str, disjoint: bool) -> Run:
        start, graph = time.perf_counter(), self.graph_of(backend, disjoint)
        module = "numpy" if backend == "unoptimized" else backend
        if self.dump is not None:
            from_file = self.dump.write_stages(graph, module)
            if module == "numpy":
                return from_file
        run: Run = importlib.import_module(f"autograph_runtime.backends.{module}").compile_graph(
            graph
        )
        elapsed = (time.perf_counter() - start) * 1e3
        logger.info("compiled %s (%s) in %.0f ms", graph.name, backend, elapsed)
        return run
