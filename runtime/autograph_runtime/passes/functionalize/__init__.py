"""Turns views and writes into pure values, for the engines that have no memory.

    graph(%a, %v):                          graph(%a, %v):
      %row = view(%a, 1)                      %row = view(%a, 1)
      store(%row, %v, 0)            ->        %new_row = updating.store(%row, %v, 0)
      return reduce(%a)                       %new = updating.scatter(%a, %new_row, 1)
                                              return reduce(%new), %new

An array or list that a block writes becomes one of its results. It expects an optimised graph, in
which control flow passes on only what it really changes.
"""

from dataclasses import dataclass

from autograph_runtime.graph.graph import Graph
from autograph_runtime.passes.common_subexpressions import merge_common_subexpressions
from autograph_runtime.passes.dead_code import remove_dead_code
from autograph_runtime.passes.functionalize.list_items import with_items_set
from autograph_runtime.passes.functionalize.rewriter import Functionalizer


@dataclass(frozen=True)
class Functional:
    graph: Graph
    """It writes nothing. After the old results come the last contents of the `written` inputs."""
    written: tuple[int, ...]


def functionalize(graph: Graph) -> Functional:
    """Raises a `StagingError` where only the run can tell which arrays a write changes."""
    graph = with_items_set(graph)
    rewriter = Functionalizer(graph)
    pure = rewriter.graph(graph)
    changed = rewriter.changed_inputs(graph.body.params, pure.body.params)
    pure.body.results += changed.values()
    # Each read of a view took it anew.
    return Functional(remove_dead_code(merge_common_subexpressions(pure)), tuple(changed))
