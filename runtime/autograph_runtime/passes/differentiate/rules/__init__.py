"""The derivatives, one module for each family of ops. Importing them fills the registry."""

from autograph_runtime.passes.differentiate.rules import (  # noqa: F401
    contractions,
    custom,
    elementwise,
    fourier,
    indexing,
    linalg,
    lists,
    numerical,
    placing,
    products,
    random,
    rearranging,
    reductions,
    shapes,
    special,
    statistics,
    ufunc_calls,
)
