"""Gives an error about shapes the words that NumPy would use, with the sizes of the actual call.

A rule finds such an error from types alone, perhaps in another operation than the user's and with
made-up sizes. So the user's own call is tried, on arrays that take no memory.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograph.trace.control.paths import raise_at_run_time
from autograph.trace.core.context import trace
from autograph.trace.core.values import is_plain, is_tensor
from autograph.trace.objects.host import host_query
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.ops.inference import phantom
from autograph_runtime.ops.long_tail import library_name


@contextmanager
def worded_by_numpy(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Around the staging of `function(*args, **kwargs)`."""
    try:
        yield
    except ValueError as error:
        call = (tuple(args), dict(kwargs or {}))
        operands = [leaf for leaf in leaves(call) if not is_plain(leaf)]
        is_users = type(error) is ValueError and id(error) in trace().user_errors
        if is_users and library_name(function) and all(map(is_tensor, operands)):
            if not all(each.tensor.is_array and each.tensor.is_static for each in operands):
                raise_at_run_time(host_query(_reworded, error, function, call))
            shaped = map_leaves(
                lambda leaf: phantom(leaf.tensor) if is_tensor(leaf) else leaf, call
            )
            _reworded(error, function, shaped)
        raise


def _reworded(error: ValueError, function: Callable[..., Any], call: Any) -> ValueError:
    args, kwargs = map_leaves(_blank, call)
    try:
        with np.errstate(all="ignore"):
            function(*args, **kwargs)
    except Exception as found:
        if type(found) is ValueError:
            error.args = found.args
    return error


def _blank(leaf: Any) -> Any:
    if type(leaf) is not np.ndarray:
        return leaf
    return np.lib.stride_tricks.as_strided(np.ones(1, leaf.dtype), leaf.shape, [0] * leaf.ndim)
