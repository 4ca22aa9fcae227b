"""Runs a function on the parts of an array, across a Dask cluster."""

from autograph.distribution.function import distribute

__all__ = ["distribute"]
