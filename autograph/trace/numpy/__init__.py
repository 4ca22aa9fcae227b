"""The part of the tracer that knows NumPy and Python's numbers.

A call is staged in the first of three ways that covers it. A rule (`registry`) spells it in core
ops, which back ends fuse, differentiate and export. The generic rule (`generic`) makes one typed
node that calls NumPy. Failing both, the answer is `NotImplemented`, nothing has been written, and
the caller makes a host call whose result is opaque.
"""

from typing import Any

import numpy as np

from autograph.trace.core.emit import natively
from autograph.trace.numpy.attributes import (
    Flat,
    attribute,
    get_item,
    is_indexer,
    set_attribute,
    set_item,
)
from autograph.trace.numpy.dispatch import call, call_method, handles, has_method
from autograph.trace.numpy.numbers import truth
from autograph.trace.numpy.operators import operate
from autograph.trace.numpy.sizes import as_index, size_of
from autograph_runtime.ops.inference import stand_in

__all__ = [
    "Flat",
    "array_of",
    "as_index",
    "attribute",
    "call",
    "call_method",
    "get_item",
    "handles",
    "has_method",
    "is_indexer",
    "length",
    "operate",
    "set_attribute",
    "set_item",
    "size_of",
    "truth",
]


def array_of(items: Any, dtype: Any = None) -> Any:
    return call(np.array, (items, dtype), {})


def length(value: Any) -> Any:
    if isinstance(value, Flat):
        return attribute(value.array, "size")
    if not value.tensor.ndim:
        natively(len, stand_in(value.tensor))
    return size_of(value, 0)
