"""`distribute`, and the function that it returns."""

import functools
import importlib
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.concrete import ConcreteFunction
from autograph.decorator import Function
from autograph.dispatch import gather_inputs, reason_for_miss
from autograph.distribution.combining import COMBINERS, check_result, combined
from autograph.distribution.shipping import saved_form
from autograph.specs import ArraySpec
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.tracebacks import hiding_frames

if TYPE_CHECKING:
    from distributed import Client

_REQUIRED_MODULES = ("distributed", "threadpoolctl")


def distribute(
    fn: Callable[..., Any],
    *,
    split: int | Sequence[int] = 0,
    combine: str = "concat",
    client: "Client | None" = None,
) -> Callable[..., Any]:
    """Make a function that runs `fn` on parts of its arguments, on the workers of a Dask cluster.

    The arguments at the positions in `split` are cut along their first axis, and the others go to
    every worker. `combine` is "concat", "sum", or "mean", which weights each part by its length.
    Without a `client` it uses the current one, or else starts a cluster on this machine.
    """
    positions = tuple(split) if isinstance(split, list | tuple) else (split,)
    if not positions or not all(type(place) is int and place >= 0 for place in positions):
        raise ValueError(f"split must be the position of an argument, or several, not {split!r}")
    if combine not in COMBINERS:
        raise ValueError(f"unknown combine {combine!r}; choose from {', '.join(COMBINERS)}")
    try:
        for module in _REQUIRED_MODULES:
            importlib.import_module(module)
    except ImportError as error:
        raise AutographError(
            f"distribute needs {error.name}. Install autograph's `dask` extra, or run:"
            ' pip install "dask[distributed]" threadpoolctl'
        ) from None
    function = fn if isinstance(fn, Function) else Function(fn)
    return Distributed(function, set(positions), combine, client)


class Distributed:
    def __init__(
        self, function: Function, split: set[int], combine: str, client: "Client | None"
    ) -> None:
        from autograph.distribution.cluster import Cluster

        functools.update_wrapper(self, function.python_function, updated=())
        self._function, self._split, self._combine = function, split, combine
        self._cluster = Cluster(client)
        self._traces: list[tuple[ConcreteFunction, bytes]] = []
        self._lock = threading.Lock()

    @hiding_frames
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(self._function.python_function).bind(*args, **kwargs)
        args, kwargs = bound.args, bound.kwargs
        self._check_split(args)
        # A trace reads nothing of a split array but its type, so an empty one can stand for it.
        originals: dict[int, Any] = {}

        def stand_in(array: Any) -> Any:
            empty = np.empty((0, *array.shape[1:]), array.dtype)
            originals[id(empty)] = array
            return empty

        stand_ins = self._with_split(stand_in, args)
        concrete, saved = self._trace_for(stand_ins, kwargs, originals)
        inputs = gather_inputs(concrete._traced, (*concrete._bound, *stand_ins), kwargs)
        if isinstance(inputs, str):
            raise self._function._refusal(f"during this call, {inputs}.", "Call it again.")
        shared = {n: value for n, value in enumerate(inputs) if id(value) not in originals}
        parted = [originals[id(value)] for value in inputs if id(value) in originals]
        lengths, outputs = self._cluster.run(saved, shared, parted)
        return combined(self._combine, concrete, lengths, outputs)

    def _with_split(self, function: Callable[[Any], Any], args: Sequence[Any]) -> list[Any]:
        return [
            map_leaves(function, value) if place in self._split else value
            for place, value in enumerate(args)
        ]

    def _check_split(self, args: Sequence[Any]) -> None:
        from autograph.distribution.cluster import is_dask_array

        if len(args) <= max(self._split):
            raise TypeError(
                f"split names position {max(self._split)}, but the call has no such argument"
            )
        arrays = leaves([args[place] for place in sorted(self._split)])
        if not arrays:
            raise TypeError("there is no array to split")
        for array in arrays:
            if not (type(array) is np.ndarray or is_dask_array(array)) or not array.ndim:
                raise TypeError(
                    "only NumPy and Dask arrays with at least one axis can be split,"
                    f" not this {type(array).__name__}"
                )
        if any(map(is_dask_array, leaves([a for n, a in enumerate(args) if n not in self._split]))):
            raise TypeError("a Dask array must be one of the split arguments; or compute it first")

    def _trace_for(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], originals: Mapping[int, Any]
    ) -> tuple[ConcreteFunction, bytes]:
        with self._lock:
            for concrete, saved in self._traces:
                if reason_for_miss(concrete._traced, (*concrete._bound, *args), kwargs) is None:
                    return concrete, saved
            specs = self._with_split(lambda a: ArraySpec((None, *a.shape[1:]), a.dtype), args)
            concrete = self._function.get_concrete_function(*specs, **kwargs)
            inputs = gather_inputs(concrete._traced, (*concrete._bound, *args), kwargs)
            split = {place for place, value in enumerate(inputs) if id(value) in originals}
            saved = saved_form(concrete, split)
            check_result(self._combine, concrete)
            self._traces.append((concrete, saved))
            return concrete, saved

    def __repr__(self) -> str:
        return f"<distributed {self._function!r}>"
