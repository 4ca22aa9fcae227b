"""A traced function with all that it needs, and nothing of the program that it came from.

Each graph input is a `Part`: an argument, the state, or something inside one of them. The state
is one dict, from names to what the function captured. A graph that rebinds a captured name takes
that dict as an input, and sets the item with a host call (see `state_write`).
"""

import enum
import operator
from dataclasses import dataclass
from typing import Any

from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import NOWHERE, Node, Position, Value

ACCESSES = ("argument", "state", "item", "fields", "length", "keys", "ints", "floats")
KINDS = ("tuple", "list", "dict", "set", "object")


class Marker(enum.Enum):
    NOTHING = "nothing"
    """There is no default, or no fixed value."""
    ABSENT = "absent"
    """What an item that does not exist is fixed to."""
    UNSTORED = "unstored"
    """A default that no file can hold, such as a function. No argument equals it."""

    def __repr__(self) -> str:
        return f"<{self.value}>"


@dataclass(frozen=True)
class Parameter:
    name: str
    keyword_only: bool = False
    default: Any = Marker.NOTHING


@dataclass
class Part:
    path: str
    """How the user would spell it, such as `params['w']`."""
    access: str
    """How it comes from its parent: one of `ACCESSES`. The first two need no parent."""
    parent: int | None = None
    """The place of an earlier part."""
    key: Any = None
    """The parameter's name for "argument", and the index or key for "item"."""
    kind: str | None = None
    """If it must be a container, which of `KINDS`."""
    fixed: Any = Marker.NOTHING
    """The value that the graph was traced for."""
    input: int | None = None
    """Its place among the graph's inputs."""
    apart: bool = False
    """It must not be the same object as another part that has this mark."""
    class_name: str | None = None
    """For a container of some other class than the plain one of its kind."""


@dataclass
class Description:
    graph: Graph
    parameters: list[Parameter]
    parts: list[Part]
    state: dict[str, Any]
    result: Any
    """A template over the graph's outputs."""
    definition: Position = NOWHERE
    custom_vjp: Position | None = None
    """A call of such a function. Without its `backward`, the graph has no gradient."""

    def uses(self, value: Value | None) -> list[Position]:
        """The lines that use a value, or else the function's own."""
        lines = [node.position for node in self.graph.walk() if value in node.inputs]
        return lines or [self.definition]

    @property
    def inputs(self) -> list[Part]:
        """The part for each input of the graph, in order."""
        by_input = {part.input: part for part in self.parts}
        return [by_input[place] for place in range(len(self.graph.body.params))]

    def root_of(self, part: Part) -> Part:
        while part.parent is not None:
            part = self.parts[part.parent]
        return part

    @property
    def captured(self) -> dict[int, Any]:
        """By their places, the current values of the inputs that are not from the arguments."""
        return {
            place: self.state if part.parent is None else self.state[part.key]
            for place, part in enumerate(self.inputs)
            if self.root_of(part).access == "state"
        }

    def state_write(self, node: Node) -> tuple[str, Value] | None:
        """The name and the new value, if this node rebinds a name in the state."""
        if node.op is not ops.call or node.attrs["function"] is not operator.setitem:
            return None
        params = self.graph.body.params
        inputs = (part.input for part in self.parts if part.access == "state")
        if len(node.inputs) != 2 or node.inputs[0] not in [
            params[i] for i in inputs if i is not None
        ]:
            return None
        return node.attrs["args"][1], node.inputs[1]
