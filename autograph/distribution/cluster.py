"""All that talks to Dask.

Every value reaches the cluster as a task, never by `scatter`, so that the scheduler can make it
again when a worker is lost.
"""

import atexit
import functools
import itertools
import math
import sys
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from distributed import Client, Future, LocalCluster, get_client

from autograph_runtime import worker

_SECONDS_FOR_A_WORKER = 60


def is_dask_array(value: Any) -> bool:
    """Importing `dask.array` is slow, and whoever has such an array has done so."""
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(value, module.Array)


@functools.cache
def _local_client() -> Client:
    """Its workers are threads: new processes would run the user's script again as they start."""
    cluster = LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
    )
    client = Client(cluster, set_as_default=False)
    atexit.register(cluster.close)
    atexit.register(client.close)
    return client


class Cluster:
    def __init__(self, client: Client | None) -> None:
        self._client = client
        self._graphs: dict[tuple[str, bytes], Future] = {}

    def _current_client(self) -> Client:
        try:
            return self._client or get_client()
        except ValueError:
            return _local_client()

    def run(
        self, saved: bytes, shared: Mapping[int, Any], arrays: Sequence[Any]
    ) -> tuple[list[int], list[Any]]:
        """The length of each part of the arrays, and the graph's outputs for it."""
        client = self._current_client()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            graph = self._graphs.get((client.id, saved))
            if graph is None or graph.cancelled():
                graph = self._graphs[client.id, saved] = client.submit(
                    worker.hold, saved, pure=False
                )
            common = graph, client.submit(worker.hold, shared, pure=False)
            parts = _stored_parts if any(map(is_dask_array, arrays)) else _sliced_parts
            lengths, futures = [], []
            for length, pieces, address in parts(client, arrays):
                # Left to itself, the scheduler would queue every part where the shared values are.
                placement = {"workers": [address], "allow_other_workers": True} if address else {}
                lengths.append(length)
                futures.append(
                    client.submit(
                        worker.run_part, *common, np.geterr(), *pieces, pure=False, **placement
                    )
                )
        try:
            return lengths, [future.result() for future in futures]
        except BaseException:
            client.cancel(futures)
            raise


Piece = tuple[int, list[Any], str | None]
"""A part's length, its piece of each array, and the worker to prefer."""


def _require_one_length(arrays: Sequence[Any]) -> int:
    lengths = sorted({len(array) for array in arrays})
    if len(lengths) > 1:
        raise ValueError(f"the split arrays must have one length, not {lengths}")
    return lengths[0]


def _sliced_parts(client: Client, arrays: Sequence[Any]) -> list[Piece]:
    """One part for each thread of the cluster. None is empty, unless the arrays are."""
    length = _require_one_length(arrays)
    threads = client.nthreads()
    if not threads:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        threads = client.nthreads()
    turns = itertools.zip_longest(*([name] * count for name, count in sorted(threads.items())))
    addresses = [name for turn in turns for name in turn if name][: max(length, 1)]
    bounds = [length * place // len(addresses) for place in range(len(addresses) + 1)]
    return [
        (stop - start, [array[start:stop] for array in arrays], address)
        for (start, stop), address in zip(itertools.pairwise(bounds), addresses, strict=True)
    ]


def _stored_parts(client: Client, arrays: Sequence[Any]) -> list[Piece]:
    """One part for each chunk of the first Dask array. It runs where that chunk is."""
    first = _persisted(client, next(filter(is_dask_array, arrays)))
    stored = [
        _persisted(client, array, first.chunks[0]) if is_dask_array(array) else array
        for array in arrays
    ]
    _require_one_length(stored)
    futures = {
        future.key: future
        for array in filter(is_dask_array, stored)
        for future in client.futures_of(array)
    }
    bounds = itertools.pairwise(itertools.accumulate(first.chunks[0], initial=0))
    parts: list[Piece] = []
    for place, (start, stop) in enumerate(bounds):
        pieces = [
            futures[array.name, place, *[0] * (array.ndim - 1)]
            if is_dask_array(array)
            else array[start:stop]
            for array in stored
        ]
        parts.append((stop - start, pieces, None))
    return [part for part in parts if part[0]] or parts[:1]


_kept: dict[int, dict[Any, Any]] = {}
"""The computed forms of each Dask array, by its identity, for as long as the user has the array."""


def _persisted(client: Client, array: Any, rows: tuple[int, ...] | None = None) -> Any:
    """The array on the workers, in chunks of whole rows: as many as `rows` says, if it does."""
    if id(array) not in _kept:
        _kept[id(array)] = {}
        weakref.finalize(array, _kept.pop, id(array))
    forms, key = _kept[id(array)], (client.id, array.name)
    if key not in forms:
        sized = array
        if any(map(math.isnan, array.shape)):
            sized = client.persist(array)
            with client.as_current():
                sized.compute_chunk_sizes()
        forms[key] = client.persist(sized.rechunk(dict.fromkeys(range(1, array.ndim), -1)))
    whole_rows = forms[key]
    if rows is None or rows == whole_rows.chunks[0] or sum(rows) != len(whole_rows):
        return whole_rows
    if (key, rows) not in forms:
        forms[key, rows] = client.persist(whole_rows.rechunk({0: rows}))
    return forms[key, rows]
