"""The pure counterparts of the ops that write."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.types import ListType, Type


class Updating(Op):
    """Runs `write` on copies of the inputs that it writes. The copies follow its own outputs."""

    def __init__(self, write: Op) -> None:
        super().__init__(f"updating.{write.name}")
        self.write = write

    def infer(self, node: Node) -> Sequence[Type]:
        copied = (node.inputs[place].type for place in self.write.effects(node).writes)
        return [*self.write.infer(node), *copied]

    def kernel(self, node: Node) -> Kernel:
        write, written = self.write.kernel(node), self.write.effects(node).writes
        own_outputs = len(self.write.infer(node))

        def update(*inputs: Any) -> Any:
            operands = [_copy(x) if place in written else x for place, x in enumerate(inputs)]
            result = write(*operands)
            outputs = list(result) if own_outputs > 1 else [result][:own_outputs]
            outputs += [operands[place] for place in written]
            return outputs[0] if len(outputs) == 1 else outputs

        return update

    def effects(self, node: Node) -> Effects:
        effects = self.write.effects(node)
        # The copy of a list refers to the same items.
        held = (0, *effects.keeps) if isinstance(node.inputs[0].type, ListType) else ()
        return Effects(views=effects.views + held, may_raise=effects.may_raise, io=effects.io)


def _copy(value: Any) -> Any:
    return list(value) if type(value) is list else np.array(value, order="K")


@functools.cache
def updating(write: Op) -> Updating:
    return Updating(write)
