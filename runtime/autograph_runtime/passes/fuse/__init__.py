"""Groups array operations into `fused` nodes, each of which can run as one loop nest.

    %e = exp(%x)                                    %y = fused(%x)
    %s = reduce(%e, axes=(1,), keepdims=True)  ->     body(%p):
    %y = divide(%e, %s)                                 ... the same three nodes

This runs last, after `optimize`: no other pass may move the nodes that it leaves.
"""

import functools
from collections.abc import Callable

from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.ops.fused import fused
from autograph_runtime.passes.fuse.checks import separate_checks
from autograph_runtime.passes.fuse.iteration import blocks_of, can_iterate, source_axes
from autograph_runtime.passes.fuse.layouts import Layouts
from autograph_runtime.passes.fuse.masks import expand_masks
from autograph_runtime.passes.fuse.partition import Step, partition
from autograph_runtime.passes.fuse.products import expand_products
from autograph_runtime.passes.fuse.recycling import recycle_buffers
from autograph_runtime.passes.fuse.rolls import find_rolls
from autograph_runtime.passes.fuse.sizes import forward_sizes
from autograph_runtime.passes.fuse.slices import sink_slices
from autograph_runtime.passes.fuse.wrapping import wrap


def fuse(graph: Graph, supports: Callable[[Node], bool] = lambda _: True) -> Graph:
    """`supports` says which of the nodes that iterate over arrays the back end wants in loops."""

    @functools.cache
    def fusable(node: Node) -> bool:
        return can_iterate(node) and supports(node)

    for prepare in (find_rolls, expand_masks, expand_products, sink_slices, separate_checks):
        graph = prepare(graph, fusable)
    graph = forward_sizes(graph)
    aliasing, layouts = Aliasing(graph), Layouts(graph)
    plans = {block: partition(block, aliasing, fusable) for block in blocks_of(graph)}
    needed = _needed_outside_groups(plans)
    for block, steps in plans.items():
        block.nodes = [
            step.node if step.group is None else wrap(step.group, aliasing, needed.__contains__)
            for step in steps
            if step.group or not _is_mere_view(step.node) or step.node.output in needed
        ]
    for node in graph.walk():
        if node.op is fused:
            layouts.mark(node)
        for output in node.outputs:
            output.node = node
    recycle_buffers(graph)
    return graph


def _is_mere_view(node: Node) -> bool:
    return source_axes(node) is not None


def _needed_outside_groups(plans: dict[Block, list[Step]]) -> set[Value]:
    needed = {result for block in plans for result in block.results}
    for step in (step for steps in plans.values() for step in steps):
        if step.group:
            made_here = step.group.loops.keys()
            needed.update(base for base in step.group.touches if base.node not in made_here)
        elif not _is_mere_view(step.node):
            needed.update(step.node.inputs)
    pending = list(needed)
    while pending:
        view = pending.pop().node
        if view and _is_mere_view(view):
            pending += set(view.inputs) - needed
            needed.update(view.inputs)
    return needed
