"""Functions from graph to graph. None changes its argument."""

from autograph_runtime.graph.graph import Graph
from autograph_runtime.passes.common_subexpressions import merge_common_subexpressions
from autograph_runtime.passes.dead_code import remove_dead_code
from autograph_runtime.passes.deferred_writes import defer_writes
from autograph_runtime.passes.hoisting import hoist_invariants
from autograph_runtime.passes.modular import join_modular_products
from autograph_runtime.passes.simplify import simplify
from autograph_runtime.passes.unsigned import hold_unsigned
from autograph_runtime.passes.wrapping import mark_wrapping

PIPELINE = (
    simplify,
    remove_dead_code,
    merge_common_subexpressions,
    # Merged tests and dropped variables bring more branches and loop variables within its reach.
    simplify,
    hoist_invariants,
    remove_dead_code,
    mark_wrapping,
)


def optimize(graph: Graph) -> Graph:
    """A graph with the same inputs, results and effects, which does less work on any back end."""
    for run in PIPELINE:
        graph = run(graph)
    return graph


def prepare_for_native(graph: Graph) -> Graph:
    """An optimised graph, with less for Python to do where ints have 64 bits and calls are dear."""
    return defer_writes(join_modular_products(hold_unsigned(graph)))
