"""tf.function for plain NumPy: trace a Python function into a graph, and run it natively."""

import importlib
from typing import TYPE_CHECKING, Any

from autograph.concrete import ConcreteFunction
from autograph.decorator import Function, function, run_functions_eagerly
from autograph.gradients import custom_vjp, grad, value_and_grad
from autograph.python_functions import py_function
from autograph.specs import ArraySpec
from autograph_runtime.errors import AutographError, ConversionError, StagingError

if TYPE_CHECKING:
    from autograph.convert import to_code
    from autograph.distribution import distribute
    from autograph.onnx_export import export_onnx
    from autograph.operators import do_not_convert, to_graph
    from autograph.saving import save
    from autograph_runtime import load

__all__ = [
    "ArraySpec",
    "AutographError",
    "ConcreteFunction",
    "ConversionError",
    "Function",
    "StagingError",
    "custom_vjp",
    "distribute",
    "do_not_convert",
    "export_onnx",
    "function",
    "grad",
    "load",
    "py_function",
    "run_functions_eagerly",
    "save",
    "to_code",
    "to_graph",
    "value_and_grad",
]

# These load on first use, to keep `import autograph` quick.
_LAZY = {
    "distribute": "autograph.distribution",
    "do_not_convert": "autograph.operators",
    "export_onnx": "autograph.onnx_export",
    "load": "autograph_runtime",
    "save": "autograph.saving",
    "to_code": "autograph.convert",
    "to_graph": "autograph.operators",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'autograph' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
