"""The Python function that native code calls for a node that it does not compute itself."""

import functools
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends import numpy as reference
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Kernel, Node, Value
from autograph_runtime.graph.template import Operand, is_fixed, is_shareable


def kernel_inputs(node: Node) -> list[Value]:
    captured = [value for block in node.blocks for value in block.captured()]
    return [*node.inputs, *(value for value in captured if not value.is_constant)]


def kernel_of(node: Node) -> Kernel:
    """A function of `kernel_inputs(node)`, which gives the one output or else a sequence."""
    kernel = _group_kernel(node) if node.blocks else _unchecked(node)
    if node.errstate:
        return np.errstate(**dict(node.errstate))(kernel)  # type: ignore[arg-type]
    return kernel


def direct_call(node: Node) -> tuple[Kernel, list[Value]] | None:
    """The function that the node stands for and its arguments, if no Python need come between."""
    if node.errstate:
        return None
    if isinstance(node.op, ops.Library) and not node.attrs["unpack"]:
        function, shares = node.op.function, is_fixed
    elif node.op is ops.call and type(node.attrs["function"]) is not Operand:
        function, shares = node.attrs["function"], is_shareable
    else:
        return None
    args, kwargs = node.attrs["args"], node.attrs["kwargs"]
    fixed = [arg for arg in args if type(arg) is not Operand]
    if not all(map(shares, [*fixed, *kwargs.values()])):
        return None
    builder = Builder(Block())
    arguments = [
        node.inputs[arg.index] if type(arg) is Operand else builder.value(ops.constant, value=arg)
        for arg in args
    ]
    return functools.partial(function, **kwargs) if kwargs else function, arguments


def ignores_handled_exception(node: Node) -> bool:
    """Whether it is the test of an `except` clause, which neither raises nor looks."""
    is_test = node.op is ops.call and node.attrs["function"] is isinstance
    return is_test and isinstance(node.attrs["args"][-1], type)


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


def _unchecked(node: Node) -> Kernel:
    """Unboxing checks every result, far faster than these kernels would check their own."""
    if node.op is ops.unbox:
        return lambda value: value
    if isinstance(node.op, ops.Library):
        return node.op.unchecked_kernel(node)
    return node.op.kernel(node)
