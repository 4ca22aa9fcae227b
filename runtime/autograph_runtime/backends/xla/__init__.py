"""Runs a graph as one XLA program, on JAX's default device."""

import importlib.util

from autograph_runtime.errors import AutographError

if importlib.util.find_spec("jax") is None:
    raise AutographError('backend="xla" needs JAX. Install it with `pip install jax`.')

from autograph_runtime.backends.xla import arrays, branches, indexing, library, loops, stacks
from autograph_runtime.backends.xla.program import compile_graph

__all__ = ["arrays", "branches", "compile_graph", "indexing", "library", "loops", "stacks"]
