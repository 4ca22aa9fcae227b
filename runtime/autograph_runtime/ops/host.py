"""Calls that Python makes on every run."""

import enum
from collections.abc import Sequence

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.template import Operand, caller
from autograph_runtime.graph.types import Type


class Reach(enum.Enum):
    """How much a host call may touch."""

    RESULT = "result"
    """It builds its result from its operands, as `format` does."""
    OUTPUT = "output"
    """It is visible and may keep its operands, but changes no array, as `print` and `setattr`."""
    ANYTHING = "anything"

    def __repr__(self) -> str:
        return self.value


class Call(Op):
    """`function(*args, **kwargs)`, where all three are templates over the node's inputs.

    The one output has `type`, which is taken on trust: `unbox` checks a type that needs it.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        return [node.attrs["type"]]

    def kernel(self, node: Node) -> Kernel:
        function, args, kwargs = (node.attrs[key] for key in ("function", "args", "kwargs"))
        plain = all(type(arg) is Operand and arg.index == place for place, arg in enumerate(args))
        if plain and len(args) == len(node.inputs) and not kwargs and type(function) is not Operand:
            direct: Kernel = function
            return direct
        return caller(function, args, kwargs)

    def effects(self, node: Node) -> Effects:
        inputs = tuple(range(len(node.inputs)))
        reach = node.attrs["reach"]
        if reach is Reach.RESULT:
            return Effects(views=inputs, may_raise=True)
        anything = reach is Reach.ANYTHING
        return Effects(
            views=inputs,
            writes=inputs if anything else (),
            keeps=inputs,
            may_raise=True,
            io=True,
            reaches_outside=anything,
        )


call = Call("call")
