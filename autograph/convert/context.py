"""What the passes share while they convert one function: new names, and who wrote what."""

from collections import Counter
from collections.abc import Iterable

import gast

from autograph.convert import nodes
from autograph.convert.nodes import Node


class Context:
    def __init__(
        self, user_names: Iterable[str], operators: str | None = None, *, share_all: bool = False
    ) -> None:
        self.share_all = share_all
        """Whether a body shares even its temporaries, which keeps their values alive."""
        self._user_names = set(user_names)
        self._uses: Counter[str] = Counter()
        self.generated_names: set[str] = set()
        self.bodies: set[Node] = set()
        """The functions and lambdas that the user did not write."""
        self.cleanups: set[Node] = set()
        """The `try` statements that the user did not write."""
        self.operators = operators or self.name("ag")

    def name(self, stem: str, ordinal: int = 1) -> str:
        """A name that the user's code does not use, the same for the same arguments."""
        name = stem if ordinal == 1 else f"{stem}_{ordinal}"
        while name in self._user_names:
            name += "_"
        self.generated_names.add(name)
        return name

    def unique_name(self, stem: str) -> str:
        self._uses[stem] += 1
        return self.name(stem, self._uses[stem])

    def operator(self, name: str, *arguments: Node) -> Node:
        return nodes.call(nodes.attribute(nodes.load(self.operators), name), *arguments)

    def thunk(self, value: Node, parameters: Iterable[str] = ()) -> Node:
        function = gast.Lambda(nodes.signature(parameters), value)
        self.bodies.add(function)
        return function

    def body(self, name: str, parameters: Iterable[str], statements: list[Node]) -> Node:
        function = nodes.definition(name, parameters, statements)
        self.bodies.add(function)
        return function

    def is_operator(self, node: Node) -> bool:
        holder = node.value if isinstance(node, gast.Attribute) else None
        return isinstance(holder, gast.Name) and holder is not None and holder.id == self.operators

    def is_generated(self, callee: Node) -> bool:
        if isinstance(callee, gast.Name):
            return callee.id in self.generated_names
        return callee in self.bodies or self.is_operator(callee)
