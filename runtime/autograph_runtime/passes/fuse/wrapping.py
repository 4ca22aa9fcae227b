"""Makes a `fused` node of a group."""

from collections.abc import Callable
from dataclasses import replace

from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.ops.fused import fused
from autograph_runtime.passes.fuse.groups import Group
from autograph_runtime.passes.fuse.iteration import Loops, source_axes


class _Body:
    """A block of copies. What they use becomes a parameter, except constants and plain views."""

    def __init__(self) -> None:
        self.block = Block()
        self.inputs: list[Value] = []
        self.copies: dict[Value, Value] = {}

    def add(self, node: Node) -> Node:
        copy = replace(node, inputs=[self._operand(value) for value in node.inputs])
        copy.outputs = [Value(output.type, copy, output.name) for output in node.outputs]
        self.copies.update(zip(node.outputs, copy.outputs, strict=True))
        self.block.nodes.append(copy)
        return copy

    def _operand(self, value: Value) -> Value:
        if value not in self.copies:
            is_number = value.is_constant and not value.tensor.is_array
            if value.node and (is_number or source_axes(value.node) is not None):
                self.add(value.node)
            else:
                self.copies[value] = Value(value.type, name=value.name)
                self.block.params.append(self.copies[value])
                self.inputs.append(value)
        return self.copies[value]


def wrap(group: Group, aliasing: Aliasing, is_needed: Callable[[Value], bool]) -> Node:
    """The node takes over those of the group's values that are needed outside it."""
    nest = group.nest()
    assert nest is not None
    number = {loop: depth for depth, loop in enumerate(nest.order)}
    places = {touch.node: touch.place for touches in group.touches.values() for touch in touches}
    members = sorted(group.loops, key=places.__getitem__)

    body = _Body()
    loops: dict[Node, Loops] = {}
    for member in members:
        along = group.loops[member]
        loops[body.add(member)] = tuple(None if loop is None else number[loop] for loop in along)
    outputs = [value for member in members for value in member.outputs if is_needed(value)]
    body.block.results = [body.copies[output] for output in outputs]

    written = {base for base, _ in group.assigned()}
    attrs = {
        "loops": tuple(loops.get(node, ()) for node in body.block.nodes),
        "unrolled": tuple(sorted(number[loop] for loop in nest.unrolled)),
        "overlaps": tuple(
            (target_place, other_place)
            for target_place, target in enumerate(body.inputs)
            if target in written
            for other_place, other in enumerate(body.inputs)
            if aliasing.may_alias(target, other)
        ),
    }
    return Node(fused, body.inputs, attrs, [body.block], members[-1].position, outputs=outputs)
