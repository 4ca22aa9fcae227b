"""Keeps Python's garbage collector out of the compiler's way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 200_000


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For importing, tracing and compiling, which make many objects that last.

    At its usual pace the collector would visit them over and over, and then the user's whole heap.
    """
    usual, *older = gc.get_threshold()
    # Of several threads or nested uses, only one that found the user's setting puts it back.
    if not 0 < usual < _ALLOCATIONS_PER_COLLECTION:
        yield
        return
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _ALLOCATIONS_PER_COLLECTION:
            gc.set_threshold(usual)
