"""Lowerings of the ops that find and move values: indexing, views, lists and objects."""

from autograph_runtime.backends.native.lowerings import counting, indexing, lists, objects, shapes

__all__ = ["counting", "indexing", "lists", "objects", "shapes"]
