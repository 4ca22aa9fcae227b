"""A whole traced function."""

from collections.abc import Iterator
from dataclasses import dataclass

from autograph_runtime.graph.nodes import Block, Node
from autograph_runtime.graph.printer import format_block


@dataclass(eq=False)
class Graph:
    name: str
    body: Block
    """Its parameters are the graph's inputs, and its results the outputs."""
    disjoint_inputs: bool = True
    """No input that the graph writes overlaps another input, or itself. The caller checks."""

    def walk(self) -> Iterator[Node]:
        """Every node, nested ones too."""
        return self.body.walk()

    def __repr__(self) -> str:
        return format_block(self.name, self.body)
