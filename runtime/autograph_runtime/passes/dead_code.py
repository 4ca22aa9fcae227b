"""Removes nodes, outputs of branches and loop variables that nothing needs.

    %a, %b = for(0, %n, 1, 0, 0)                    %a = for(0, %n, 1, 0)
      body(%i, %p, %q):                               body(%i, %p):
        %x = load(%v, %i)                   ->          %x = load(%v, %i)
        yield True, add(%p, 1), add(%q, %x)             yield True, add(%p, 1)
    return %a                                       return %a

A node that writes, does I/O or may raise is needed for its own sake, and so is a `while` loop,
which may never end.
"""

from collections import defaultdict
from collections.abc import Sequence

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import copy_graph
from autograph_runtime.passes.flow import LOOPS, passed_values


def remove_dead_code(graph: Graph) -> Graph:
    graph = copy_graph(graph)
    needed = _needed(graph.body)
    _sweep(graph.body, needed)
    return graph


def _has_effect(node: Node) -> bool:
    effects = node.effects
    traps = any(setting != "ignore" for _, setting in node.errstate) and not node.blocks
    return bool(effects.writes or effects.io or effects.may_raise or traps or node.op is ops.while_)


def _needed(body: Block) -> set[Node | Value]:
    needs: defaultdict[Node | Value, list[Node | Value]] = defaultdict(list)
    pending: list[Node | Value] = list(body.results)
    for node in body.walk():
        if _has_effect(node):
            pending.append(node)
        needs[node] += _operands(node)
        for block in node.blocks:
            for inner in block.nodes:
                needs[inner].append(node)
        for output in node.outputs:
            needs[output].append(node)
        for value, sources in passed_values(node):
            needs[value] += sources

    needed: set[Node | Value] = set()
    while pending:
        latest = pending.pop()
        if latest not in needed:
            needed.add(latest)
            pending += needs.get(latest, ())
    return needed


def _operands(node: Node) -> Sequence[Value]:
    """What a node needs in order to run at all."""
    if node.op in LOOPS:
        return [*node.inputs[: len(node.inputs) - len(node.outputs)], node.blocks[0].results[0]]
    if node.op in (ops.cond, ops.try_):
        return node.inputs
    return [*node.inputs, *(result for block in node.blocks for result in block.results)]


def _sweep(block: Block, needed: set[Node | Value]) -> None:
    block.nodes = [node for node in block.nodes if node in needed]
    for node in block.nodes:
        for inner in node.blocks:
            _sweep(inner, needed)
        if node.op in LOOPS:
            (body,) = node.blocks
            variables = body.params[len(body.params) - len(node.outputs) :]
            kept = [param in needed for param in variables]
            _keep_last(kept, node.inputs, body.params, body.results, node.outputs)
        elif node.op in (ops.cond, ops.try_):
            kept = [output in needed for output in node.outputs]
            _keep_last(kept, node.outputs, *(inner.results for inner in node.blocks))


def _keep_last(kept: Sequence[bool], *lists: list[Value]) -> None:
    """Filter the end of each list, which `kept` describes."""
    for values in lists:
        first = len(values) - len(kept)
        values[first:] = [value for value, keep in zip(values[first:], kept, strict=True) if keep]
