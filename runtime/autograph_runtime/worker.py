"""What a cluster's worker runs: a saved graph, on one part of the data."""

import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import threadpoolctl

from autograph_runtime.backends.native import pool
from autograph_runtime.saved.files import from_bytes
from autograph_runtime.saved.function import LoadedFunction

_GRAPHS_KEPT = 64
_lock = threading.Lock()


def hold(value: Any) -> Any:
    """As a task, this puts a value on the cluster so that it outlives any one worker."""
    return value


def run_part(
    saved: bytes, shared: Mapping[int, Any], errstate: Mapping[str, Any], *parts: Any
) -> Sequence[Any]:
    """The graph's outputs. `shared` has some of its inputs by place, and `parts` are the rest."""
    with _lock:
        function = _loaded(saved)
    remaining = iter(parts)
    inputs = [
        _aligned(shared[place] if place in shared else np.asarray(next(remaining)))
        for place in range(len(shared) + len(parts))
    ]
    with _one_thread_each(), np.errstate(**errstate):
        return function(*inputs)  # type: ignore[no-any-return]


def _aligned(value: Any) -> Any:
    """An array may lie anywhere in the message that brought it, where native code cannot use it."""
    return value.copy("K") if isinstance(value, np.ndarray) and not value.flags.aligned else value


@functools.lru_cache(maxsize=_GRAPHS_KEPT)
def _loaded(saved: bytes) -> LoadedFunction:
    function = from_bytes(saved)
    # Every input here is a copy already. This also makes the one executable, under the lock.
    function.copyable_inputs = set(range(len(function.executable.graph.body.params)))
    return function


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController()


class _Limits:
    running = 0
    held = ExitStack()


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """A worker has a thread for each core that it may use, so a part must not start any more.

    The limits are the whole process's: the first part sets them, and the last lifts them.
    """
    with _lock:
        if not _Limits.running:
            _Limits.held.enter_context(pool.paused())
            _Limits.held.enter_context(_libraries().limit(limits=1))
        _Limits.running += 1
    try:
        yield
    finally:
        with _lock:
            _Limits.running -= 1
            if not _Limits.running:
                _Limits.held.close()
