"""The long tail of NumPy: one op for each function, which calls that function."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.template import fill
from autograph_runtime.graph.types import Type
from autograph_runtime.ops.basic import checked


class Library(Op):
    """`function(*args, **kwargs)`, where `args` and `kwargs` are templates over the inputs.

    The outputs are the result, or if `unpack` is true its items. Their `types` come from stand-ins,
    which can mislead, so each run checks them. `views` and `writes` list inputs, as in `Effects`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        module = (getattr(function, "__module__", None) or "numpy").replace("numpy", "np", 1)
        super().__init__(f"{module}.{function.__qualname__}")
        self.function = function

    def infer(self, node: Node) -> Sequence[Type]:
        types: Sequence[Type] = node.attrs["types"]
        return types

    def kernel(self, node: Node) -> Kernel:
        args, kwargs, types = (node.attrs[key] for key in ("args", "kwargs", "types"))
        what = f"the result of {self.name}"

        def call(*operands: Any) -> Any:
            result = self.function(*fill(args, operands), **fill(kwargs, operands))
            items = result if node.attrs["unpack"] else [result][: len(types)]
            outputs = [checked(item, t, what, node) for item, t in zip(items, types, strict=True)]
            return outputs[0] if len(outputs) == 1 else outputs

        return call

    def effects(self, node: Node) -> Effects:
        return Effects(views=node.attrs["views"], writes=node.attrs["writes"], may_raise=True)


@functools.cache
def library(function: Callable[..., Any]) -> Library:
    return Library(function)
