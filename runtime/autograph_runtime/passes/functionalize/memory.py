"""What is known of memory at one point of a graph.

A root is a value of the old graph that has contents of its own: an input, a new array or list, or
whatever control flow hands on. Every other array is a chain of views of one root. Two roots may
share memory on some runs; a write to one then leaves the other stale, and it must not be read.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.types import TensorType


@dataclass
class Memory:
    contents: dict[Value, Value] = field(default_factory=dict)
    """The value of the new graph that each root holds now."""
    sharing: set[frozenset[Value]] = field(default_factory=set)
    """Pairs of roots that may overlap, or of which one may hold the other."""
    stale: dict[Value, Node] = field(default_factory=dict)
    """The write after which a root's contents are unknown."""

    def copy(self) -> "Memory":
        return Memory(dict(self.contents), set(self.sharing), dict(self.stale))

    def near(self, root: Value) -> set[Value]:
        """The root, and those that may share memory with it."""
        return {root}.union(*(pair for pair in self.sharing if root in pair))

    def share(self, root: Value, others: Iterable[Value]) -> None:
        self.sharing.update(frozenset([root, other]) for other in others if other is not root)

    def write(self, root: Value, contents: Value, writer: Node) -> None:
        self.contents[root] = contents
        for other in self.near(root) - {root}:
            # Changing a list does not change the arrays in it.
            if isinstance(root.type, TensorType) or not isinstance(other.type, TensorType):
                self.stale.setdefault(other, writer)

    def handed_on(self, sources: Mapping[Value, Value], outer: Collection[Value]) -> "Memory":
        """What holds of the `outer` roots and of new ones, once each has taken over its source."""
        after = Memory(
            sharing={pair for pair in self.sharing if all(root in outer for root in pair)},
            stale={root: writer for root, writer in self.stale.items() if root in outer},
        )
        for root, source in sources.items():
            near = self.near(source)
            after.share(root, (other for other in near if other in outer))
            after.share(root, (other for other in sources if sources[other] in near))
        return after

    def admit(self, other: "Memory") -> bool:
        """Allow for all that may be so on another path. Tells whether any of it is news."""
        news = not (other.sharing <= self.sharing and other.stale.keys() <= self.stale.keys())
        self.sharing |= other.sharing
        self.stale = other.stale | self.stale
        return news
