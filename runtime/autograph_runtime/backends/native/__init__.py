"""The native back end: a whole graph becomes one function of machine code, through LLVM.

`emitter` walks the graph, `registry` finds each node's lowering, and `context` is what a lowering
works with. A node that has none calls back to its NumPy kernel, through the `support` library.
"""

from autograph_runtime.backends.native import loops, lowerings, operations, scalars
from autograph_runtime.backends.native.program import Program, Run
from autograph_runtime.graph.graph import Graph

__all__ = ["Program", "compile_graph", "loops", "lowerings", "operations", "program_of", "scalars"]


def compile_graph(graph: Graph) -> Run:
    """A builtin `run(*inputs)` that gives the tuple of the graph's outputs.

    Before any effect, it gives `NotImplemented` instead if an input does not have its parameter's
    type, and None if the types fit but native code cannot take these values: an unaligned array,
    an int beyond 64 bits, or inputs that may break the graph's `disjoint_inputs`.
    """
    return Program(graph).builtin()


def program_of(run: Run) -> Program:
    """The code behind a result of `compile_graph`, for debugging."""
    program: Program = run.__self__  # type: ignore[attr-defined]
    return program
