"""Writes graphs as ONNX models, from only those operators that ONNX Runtime has kernels for."""

from autograph_runtime.backends.onnx import arrays, indexing, library, linalg
from autograph_runtime.backends.onnx.model import Names, to_model

__all__ = ["Names", "arrays", "indexing", "library", "linalg", "to_model"]
