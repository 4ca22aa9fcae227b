"""Emits `cond`, `try`, `while` and `for`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from autograph_runtime import ops
from autograph_runtime.backends.native.control import branches, loops
from autograph_runtime.graph.nodes import Node, Value

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter


def emit(emitter: "Emitter", node: Node, dying: Sequence[Value]) -> None:
    """Emit a control node. It may release those of `dying` that it is the last to need."""
    dying = [value for value in dying if value in emitter.alive]
    if node.op is ops.cond:
        outputs = branches.emit_cond(emitter, node, dying)
    elif node.op is ops.try_:
        outputs = branches.emit_try(emitter, node)
    elif node.op is ops.while_:
        outputs = loops.While(emitter, node, dying).emit()
    else:
        outputs = loops.For(emitter, node, dying).emit()
    emitter.define(node.outputs, outputs)
