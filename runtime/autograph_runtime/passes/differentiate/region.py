"""The nodes to differentiate, and where each of them stands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import Block, Node, Op, Value
from autograph_runtime.passes.flow import LOOPS

custom_call = Op("custom_vjp")
"""Stands for the nodes of a `CustomCall` among a block's steps. It is never in a graph."""


@dataclass(frozen=True)
class CustomCall:
    """A run of nodes in one block, whose derivative the user gives.

    Its first nodes pass on one of the `inputs` each, and the others use those in their place.
    """

    last: Node
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    backward: Callable[[Builder, list[Value], list[Value], list[Value]], Sequence[Value | None]]
    """Appends the cotangents of the inputs, given those of the outputs, the outputs and inputs."""


class Region:
    def __init__(self, body: Block, custom_calls: Mapping[Node, CustomCall]) -> None:
        """`custom_calls` are listed under their first nodes."""
        self.body, self.captured = body, body.captured()
        self.time = {node: time for time, node in enumerate(body.walk())}
        self.home: dict[Value, Block] = {}
        """The block that defines each value. A captured value has none."""
        self.block_of: dict[Node, Block] = {}
        self.owner: dict[Block, Node] = {}
        self.steps: dict[Block, list[Node]] = {}
        """Each block's nodes, with one `custom_call` in place of each custom call."""
        self._custom_calls = custom_calls
        self._index(body)

    def _index(self, block: Block) -> None:
        self.home.update(dict.fromkeys(block.params, block))
        for node in block.nodes:
            self.block_of[node] = block
            self.home.update(dict.fromkeys(node.outputs, block))
            for nested in node.blocks:
                self.owner[nested] = node
                self._index(nested)
        self.steps[block] = list(self._steps(block))

    def _steps(self, block: Block) -> Iterator[Node]:
        nodes = iter(block.nodes)
        for node in nodes:
            call = self._custom_calls.get(node)
            if call is None:
                yield node
                continue
            run = [node]
            while run[-1] is not call.last:
                run.append(next(nodes))
            step = _as_one_step(call, run)
            self.time[step], self.block_of[step] = self.time[node], block
            yield step

    def walk(self, block: Block | None = None) -> Iterator[Node]:
        """Every step, each before those nested in it."""
        for step in self.steps[block or self.body]:
            yield step
            for nested in step.blocks:
                yield from self.walk(nested)

    def loops_around(self, node: Node) -> list[Node]:
        """From the outermost in."""
        owner = self.owner.get(self.block_of[node])
        if owner is None:
            return []
        return self.loops_around(owner) + [owner] * (owner.op in LOOPS)

    def birth(self, value: Value) -> int:
        """The time of the node that defines the value, or whose block does."""
        if value not in self.home:
            return -1
        return self.time[value.node or self.owner[self.home[value]]]


def _as_one_step(call: CustomCall, run: list[Node]) -> Node:
    """Whatever else goes into the call or comes out of it is listed too, to be refused."""
    passed_on = {node.output for node in run[: len(call.inputs)]}
    hidden = [v for v in Block(nodes=run[len(passed_on) :]).captured() if v not in passed_on]
    inner = [output for node in run for output in node.outputs if output not in call.outputs]
    return Node(
        custom_call,
        [*call.inputs, *hidden],
        {"call": call, "nodes": run},
        position=call.last.position,
        outputs=[*call.outputs, *inner],
    )


def nodes_of(step: Node) -> list[Node]:
    """The nodes of its block that a step stands for."""
    nodes: list[Node] = step.attrs["nodes"] if step.op is custom_call else [step]
    return nodes
