"""Models of builtins and library functions. Importing the package registers them."""

from autograph.trace.models import (
    breakpoints,
    builtins,
    consumers,
    iterators,
    library_iterators,
    python_calls,
    structures,
)

__all__ = [
    "breakpoints",
    "builtins",
    "consumers",
    "iterators",
    "library_iterators",
    "python_calls",
    "structures",
]
