"""The conditions under which a conversion runs."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from autograph_runtime.errors import ConversionError

# Each `elif` and each term of a sum is a level of the tree, and costs a visitor several frames.
_EXTRA_FRAMES = 6000
_lock = threading.RLock()


@contextmanager
def converting(filename: str, line: int) -> Iterator[None]:
    """Makes room on the stack, and mutes the warnings that Python gave when it first compiled."""
    with _lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.filterwarnings("ignore", "invalid (octal )?escape", DeprecationWarning)
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _EXTRA_FRAMES)
        try:
            yield
        except RecursionError:
            problem = "this code is nested too deeply to convert."
            remedy = "Split its longest expression or `elif` chain."
            raise ConversionError.at(filename, line, problem, remedy) from None
        finally:
            sys.setrecursionlimit(limit)
