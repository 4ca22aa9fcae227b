"""Lowerings of the ops that only move values around: indexing, views, lists and objects."""

from autograph_runtime.backends.native.lowerings import indexing, lists, objects, shapes

__all__ = ["indexing", "lists", "objects", "shapes"]
