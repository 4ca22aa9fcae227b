"""Takes out of a graph what needs Python, so that the rest can be functionalized.

An engine only has to stop at a `raise`. So all else in a block that raises is dropped, the making
of the exception included, and the other branch moves out of the `cond`:

    %y = cond(%bad)                         cond(%bad)
      then: raise(call(ValueError))   ->      then: raise(None)
      else: yield sqrt(%x)                  %y = sqrt(%x)
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Position, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.ops.host_functions import fail_to_unpack
from autograph_runtime.passes.dead_code import remove_dead_code

Complain: TypeAlias = Callable[[Position, str, str], None]
"""Takes a line, its problem and the remedy. If it returns, the search for problems goes on."""

_MOVE_OUT = "Move it out of the decorated function."
_HOST_OPS = {
    ops.draw: ("cannot draw from NumPy's or Python's random streams", "Pass the draws in."),
    ops.try_: ("cannot handle exceptions", "Test for the error with `if` instead."),
    ops.call: ("cannot call Python", _MOVE_OUT),
    ops.unbox: ("cannot use Python objects", _MOVE_OUT),
    ops.identical: ("cannot tell one array from an equal one", "Compare their items instead."),
}


def without_python(graph: Graph, engine: str, complain: Complain) -> Graph:
    return remove_dead_code(_Preparer(engine, complain).graph(graph))


def raise_in(block: Block) -> Node | None:
    return next(filter(_always_raises, block.nodes), None)


def _always_raises(node: Node) -> bool:
    return node.op is ops.raise_ or node.attrs.get("function") is fail_to_unpack


class _Preparer(Rewriter):
    def __init__(self, engine: str, complain: Complain) -> None:
        super().__init__()
        self._engine, self._complain = engine, complain

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        stop = raise_in(block)
        if stop is None:
            return super().inline(block, arguments)
        outer, self.builder.position = self.builder.position, stop.position
        self.builder.node(ops.raise_, [self.constant(None)])
        self.builder.position = outer
        return self._placeholders(block.results)

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op in _HOST_OPS:
            problem, remedy = _HOST_OPS[node.op]
            self._complain(node.position, f"{self._engine} {problem}.", remedy)
            return self._placeholders(node.outputs)
        if any(mode == "raise" for _, mode in node.errstate):
            problem = f"{self._engine} cannot trap floating-point errors."
            self._complain(node.position, problem, "Test the result with np.isfinite instead.")
        survivors = [block for block in node.blocks if raise_in(block) is None]
        if node.op is not ops.cond or len(survivors) != 1:
            return self.copy(node)
        paths = [Block() if block in survivors else self.block(block) for block in node.blocks]
        for path in paths:
            path.results = []
        self.builder.node(ops.cond, self.lookup(node.inputs), paths)
        return self.inline(survivors[0])

    def _placeholders(self, values: Sequence[Value]) -> list[Value]:
        return [self.builder.value(ops.undefined, type=value.type) for value in values]
