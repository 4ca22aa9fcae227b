"""Random draws, from the user's own stream."""

from collections.abc import Sequence
from typing import Any

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.template import filler
from autograph_runtime.graph.types import Type
from autograph_runtime.ops.basic import checked


class Draw(Op):
    """`draw(generator, *operands)`: `generator.method(*args, **kwargs)`, a new value of `type`.

    `args` and `kwargs` are templates over all the inputs. The generator is an object: an
    `np.random.Generator`, an `np.random.RandomState` or a `random.Random`.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        return [node.attrs["type"]]

    def kernel(self, node: Node) -> Kernel:
        method, type_ = node.attrs["method"], node.attrs["type"]
        args, kwargs = filler(node.attrs["args"]), filler(node.attrs["kwargs"])
        what = f"the result of {method}"

        def draw(*operands: Any) -> Any:
            result = getattr(operands[0], method)(*args(operands), **kwargs(operands))
            return checked(result, type_, what, node)

        return draw

    def effects(self, node: Node) -> Effects:
        return Effects(writes=node.attrs.get("writes", ()), may_raise=True, io=True)


draw = Draw("draw")
