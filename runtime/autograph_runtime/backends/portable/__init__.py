"""What the ONNX and XLA back ends share: NumPy's rules, written over any engine of pure arrays."""

from autograph_runtime.backends.portable import arrays, numbers, ufuncs
from autograph_runtime.backends.portable.lowering import SHARED_RULES

__all__ = ["SHARED_RULES", "arrays", "numbers", "ufuncs"]
