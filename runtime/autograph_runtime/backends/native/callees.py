"""The Python function that native code calls for a node that it does not compute itself."""

import functools
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends import numpy as reference
from autograph_runtime.graph.nodes import Kernel, Node, Value
from autograph_runtime.graph.template import Operand

_PLAIN_CLASSES = (type(None), bool, int, float, str)


def kernel_inputs(node: Node) -> list[Value]:
    captured = [value for block in node.blocks for value in block.captured()]
    return [*node.inputs, *(value for value in captured if not value.is_constant)]


def kernel_of(node: Node) -> Kernel:
    """A function of `kernel_inputs(node)`, which gives the one output or else a sequence."""
    kernel = _group_kernel(node) if node.blocks else _unchecked(node) or node.op.kernel(node)
    if node.errstate:
        return np.errstate(**dict(node.errstate))(kernel)  # type: ignore[arg-type]
    return kernel


def checked_as(node: Node) -> str | None:
    """What to call the output of a node whose type is a guess that each run must confirm."""
    if node.op is ops.unbox:
        return str(node.attrs["what"])
    if node.op.name == "claim":
        return checked_as(node.attrs["call"])
    return f"the result of {node.op.name}" if isinstance(node.op, ops.Library) else None


def while_handling(kernel: Kernel) -> Kernel:
    """A kernel that takes, as one more operand, the exception whose handler it is called in."""

    def call(*operands: Any) -> Any:
        handled = operands[-1]
        traceback, context = handled.__traceback__, handled.__context__
        try:
            raise handled
        except BaseException:
            handled.__traceback__, handled.__context__ = traceback, context
            return kernel(*operands[:-1])

    return call


def _group_kernel(node: Node) -> Kernel:
    (body,) = node.blocks
    run = reference.compile_block(body, [*body.params, *kernel_inputs(node)[len(node.inputs) :]])
    return (lambda *operands: run(*operands)[0]) if len(node.outputs) == 1 else run


def _unchecked(node: Node) -> Kernel | None:
    """Unboxing checks every result, far faster than these kernels would check their own."""
    if node.op is ops.unbox:
        return lambda value: value
    if not isinstance(node.op, ops.Library) or node.attrs["unpack"]:
        return None
    function, args, kwargs = node.op.function, node.attrs["args"], node.attrs["kwargs"]
    leading, trailing = args[: len(node.inputs)], args[len(node.inputs) :]
    in_order = len(leading) == len(node.inputs) and all(
        type(arg) is Operand and arg.index == place for place, arg in enumerate(leading)
    )
    if not in_order or any(
        type(arg) not in _PLAIN_CLASSES for arg in (*trailing, *kwargs.values())
    ):
        return None
    if trailing:
        return lambda *operands: function(*operands, *trailing, **kwargs)
    return functools.partial(function, **kwargs)
