"""Replaces nodes by simpler ones, in one sweep. Each module of rules has its own examples."""

from autograph_runtime.graph.graph import Graph
from autograph_runtime.passes.simplify import branches, loops, values
from autograph_runtime.passes.simplify.simplifier import Simplifier

_RULES = {**values.RULES, **branches.RULES, **loops.RULES}


def simplify(graph: Graph) -> Graph:
    return Simplifier(graph, _RULES).graph(graph)
