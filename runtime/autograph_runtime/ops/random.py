"""Random draws, from the user's own stream."""

from collections.abc import Sequence

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.template import Operand, caller, is_fixed
from autograph_runtime.graph.types import Type
from autograph_runtime.ops.basic import checked
from autograph_runtime.ops.host_functions import method_call


class Draw(Op):
    """`draw(generator, *operands)`: `generator.method(*args, **kwargs)`, a new value of `type`.

    `args` and `kwargs` are templates over all the inputs. The generator is an object: an
    `np.random.Generator`, an `np.random.RandomState` or a `random.Random`.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        return [node.attrs["type"]]

    def kernel(self, node: Node) -> Kernel:
        method, type_ = node.attrs["method"], node.attrs["type"]
        args = (Operand(0), method, *node.attrs["args"])
        call = caller(method_call, args, node.attrs["kwargs"], shares=is_fixed)
        what = f"the result of {method}"
        return lambda *operands: checked(call(*operands), type_, what, node)

    def effects(self, node: Node) -> Effects:
        return Effects(writes=node.attrs.get("writes", ()), may_raise=True, io=True)


draw = Draw("draw")
