"""Lowerings of the array ops that are not fused. Importing this package registers them."""

from autograph_runtime.backends.native.operations import (
    indexing,
    joining,
    linalg,
    products,
    random,
    scans,
)

__all__ = ["indexing", "joining", "linalg", "products", "random", "scans"]
