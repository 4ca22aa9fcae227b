"""Lowerings of the array ops that are not fused. Importing this package registers them."""

from autograph_runtime.backends.native.operations import (
    indexing,
    joining,
    linalg,
    products,
    python_random,
    random,
    scans,
    searching,
)

__all__ = [
    "indexing",
    "joining",
    "linalg",
    "products",
    "python_random",
    "random",
    "scans",
    "searching",
]
