"""Moves out of a loop what is the same on every trip.

    for(0, %n, 1)                           cond(py.lt(0, %n))
      body(%i):                               then:
        %s = reduce(%x)             ->          %s = reduce(%x)
        store(%y, %s, %i)                       for(0, %n, 1)
                                                  body(%i): store(%y, %s, %i)

Only a cheap and silent node runs ahead on a guess, even from inside a branch. Any other runs
only if the loop makes a trip, and one that may raise only if no effect would have come before it.
"""

import operator

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Access, Aliasing
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import copy_graph
from autograph_runtime.graph.types import INT
from autograph_runtime.passes.flow import LOOPS, control_counts, makes_trips, maybe_undefined
from autograph_runtime.passes.reuse import Reuse, is_small, is_view

_CHEAP_UFUNCS = {np.add, np.subtract, np.multiply, np.negative, np.absolute, np.square, np.maximum}
_CHEAP_UFUNCS |= {np.minimum, np.less, np.less_equal, np.greater, np.greater_equal, np.equal}
_CHEAP_UFUNCS |= {np.not_equal, np.invert, np.bitwise_and, np.bitwise_or}


def hoist_invariants(graph: Graph) -> Graph:
    if not any(node.op in LOOPS for node in graph.walk()):
        return graph
    graph = copy_graph(graph)
    _Hoister(graph).visit(graph.body)
    return graph


class _Hoister:
    def __init__(self, graph: Graph) -> None:
        aliasing = Aliasing(graph)
        self._reuse = Reuse(graph, aliasing)
        self._undefined = maybe_undefined(graph.body)
        self._accesses = {node: aliasing.access(node) for node in graph.walk()}

    def visit(self, block: Block) -> None:
        """Inner loops come first, so that a node can leave several."""
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            for inner in node.blocks:
                self.visit(inner)
            if node.op in LOOPS:
                self._hoist(node, Builder(block, node.position))
            else:
                block.nodes.append(node)

    def _hoist(self, loop: Node, builder: Builder) -> None:
        (body,) = loop.blocks
        varying = set(body.params)
        for node in body.walk():
            varying.update(node.outputs, *(block.params for block in node.blocks))
        builder.block.nodes += self._take_free(body, loop, varying)

        controls = loop.inputs[: control_counts(loop)[0]]
        # A step of zero raises before anything else.
        has_step = loop.op is ops.while_ or controls[2].constant
        taken = self._take_costly(body, loop, varying) if has_step else []
        if not taken or makes_trips(loop.op, controls):
            builder.block.nodes += [*taken, loop]
        else:
            self._guard(loop, taken, builder)

    def _is_invariant(self, node: Node, loop: Node, varying: set[Value]) -> bool:
        return (
            node in self._accesses
            and varying.isdisjoint(node.inputs)
            and self._reuse.is_repeatable(node)
            and self._reuse.is_anonymous(node)
            and self._accesses[node].reads.isdisjoint(self._accesses[loop].writes)
        )

    def _may_fail(self, node: Node) -> bool:
        """Besides raising, a node may make an int too large for native code, or lack an operand."""
        overflows = isinstance(node.op, ops.NumberOp) and node.output.type == INT
        unset = not self._undefined.isdisjoint(node.inputs)
        return overflows or unset or self._accesses.get(node, Access()).may_raise

    def _take_free(self, block: Block, loop: Node, varying: set[Value]) -> list[Node]:
        taken: list[Node] = []
        nodes, block.nodes = block.nodes, []
        for node in nodes:
            if node.op is ops.cond:
                for branch in node.blocks:
                    taken += self._take_free(branch, loop, varying)
            invariant = self._is_invariant(node, loop, varying)
            if invariant and _is_free(node) and not self._may_fail(node):
                taken.append(node)
                varying.difference_update(node.outputs)
            else:
                block.nodes.append(node)
        return taken

    def _take_costly(self, body: Block, loop: Node, varying: set[Value]) -> list[Node]:
        candidates: list[Node] = []
        after_effect = False
        for node in body.nodes:
            may_fail = self._may_fail(node)
            if self._is_invariant(node, loop, varying) and not (may_fail and after_effect):
                candidates.append(node)
                varying.difference_update(node.outputs)
            elif may_fail or node.blocks or self._accesses.get(node, Access()).writes:
                after_effect = True

        # A candidate that is not worth moving moves only for the sake of a later one.
        taken: set[Node] = set()
        wanted: set[Value] = set()
        failure_moves = False
        for node in reversed(candidates):
            keeps_order = failure_moves and self._may_fail(node)
            if keeps_order or _is_worth_moving(node) or not wanted.isdisjoint(node.outputs):
                taken.add(node)
                wanted.update(node.inputs)
                failure_moves |= self._may_fail(node)
        body.nodes = [node for node in body.nodes if node not in taken]
        return [node for node in candidates if node in taken]

    def _guard(self, loop: Node, hoisted: list[Node], builder: Builder) -> None:
        test = loop.inputs[0]
        if loop.op is ops.for_:
            start, stop, step = loop.inputs[:3]
            relation = operator.lt if step.constant > 0 else operator.gt
            test = builder.value(ops.NUMBER_OPS[relation], start, stop)
        # The cond takes over the loop's outputs, so their users and the analysis still hold.
        outputs = loop.outputs
        loop.outputs = [Value(output.type, loop, output.name) for output in outputs]
        trips = Block([], [*hoisted, loop], list(loop.outputs))
        no_trips = Block([], [], loop.inputs[control_counts(loop)[0] :])
        guard = builder.node(ops.cond, [test], [trips, no_trips])
        guard.outputs = outputs
        for output in outputs:
            output.node = guard
        self._accesses[guard] = self._accesses[loop]


def _is_free(node: Node) -> bool:
    """Whether running the node in vain costs next to nothing, and never warns."""
    if is_view(node) or node.op is ops.size or isinstance(node.op, ops.NumberOp):
        return True
    if node.op in (ops.convert, ops.astype, ops.stack):
        return is_small(node) and all(
            v.tensor.dtype == node.output.tensor.dtype for v in node.inputs
        )
    return node.op in (ops.full, ops.arange) and is_small(node)


def _is_worth_moving(node: Node) -> bool:
    """A large array that is cheap to compute is better fused into its user than stored."""
    if is_view(node):
        return False
    if isinstance(node.op, ops.Elementwise):
        return is_small(node) or node.op.ufunc not in _CHEAP_UFUNCS
    return is_small(node) or node.op not in (ops.where, ops.astype, ops.full, ops.arange)
