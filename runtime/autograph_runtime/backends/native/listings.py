"""A graph's LLVM IR and assembly, for people to read."""

from autograph_runtime.backends.native.emitter import Emitter
from autograph_runtime.backends.native.program import Program
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node
from autograph_runtime.marks import mark


class _MarkingEmitter(Emitter):
    """The running code has no marks, so that its cache key does not depend on the source text."""

    def plain(self, node: Node) -> None:
        self.builder.comment(f"{node.op.name} at {mark(node.position)}")
        super().plain(node)


def marked_ir(graph: Graph) -> str:
    """The IR as it is emitted, with the user's line above the code of each node."""
    return str(_MarkingEmitter(graph).module)


def listings(graph: Graph) -> dict[str, str]:
    """By the names of their files."""
    program = Program(graph)
    return {
        "native.ll": marked_ir(graph),
        "native_optimized.ll": program.llvm_ir(optimized=True),
        "native.s": program.assembly(),
    }
