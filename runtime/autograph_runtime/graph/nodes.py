"""The graph: structured SSA, in which control-flow nodes own nested blocks.

A block uses the values of the blocks around it directly. Nodes run in the order listed. Views and
writes mean what they mean in NumPy, so an array value names memory, not its contents.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from autograph_runtime.graph.types import TensorType, Type

Kernel: TypeAlias = Callable[..., Any]
ErrState: TypeAlias = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Position:
    """A line of the user's code, with the chain of calls that led to it."""

    filename: str
    line: int
    function: str
    caller: "Position | None" = None
    columns: tuple[int, int] | None = None
    """Where on the line the expression starts and ends, in bytes."""

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"

    def with_callers(self) -> Iterator["Position"]:
        """This position, and then each call that led to it, from the inside out."""
        position: Position | None = self
        while position is not None:
            yield position
            position = position.caller


NOWHERE = Position("<graph>", 0, "<graph>")


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    node: "Node | None" = None
    """What computes it; None for a block's parameter."""
    name: str = ""
    """The user's name for it, if any. Only for display."""

    @property
    def tensor(self) -> TensorType:
        """The type of a value that must be an array, scalar or number."""
        if not isinstance(self.type, TensorType):
            raise TypeError(f"expected an array or a number, not {self.type}")
        return self.type

    @property
    def is_constant(self) -> bool:
        return self.node is not None and self.node.op.name == "constant"

    @property
    def constant(self) -> Any:
        """The value of a constant, else None."""
        return self.node.attrs["value"] if self.node is not None and self.is_constant else None

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"


@dataclass(frozen=True, slots=True)
class Effects:
    """What a node does besides computing new outputs. The integers are places in its inputs.

    A node with blocks also has the effects of the nodes in them.
    """

    views: tuple[int, ...] = ()
    """Inputs whose memory the outputs may share or refer to."""
    writes: tuple[int, ...] = ()
    keeps: tuple[int, ...] = ()
    """Inputs that the first input (a list), or under `io` the outside world, may hold on to."""
    reads_items: bool = True
    """False if it looks only at its inputs' shapes."""
    may_raise: bool = False
    io: bool = False
    """Visible outside: ordered with other such nodes, and never dropped or merged."""
    reaches_outside: bool = False
    """May read, write and return any memory that the outside world can reach."""


PURE = Effects()
MAY_RAISE = Effects(may_raise=True)


class AlwaysRaises(Exception):
    """From `Op.infer`: with operands of these types, NumPy or Python would raise `error`."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


class Op:
    """An operation: its type rule, its reference kernel and its effects."""

    def __init__(self, name: str) -> None:
        self.name = name
        REGISTRY.setdefault(name, self)

    def infer(self, node: "Node") -> Sequence[Type]:
        """The output types, from the node's inputs, attributes and blocks."""
        raise NotImplementedError

    def kernel(self, node: "Node") -> Kernel:
        """A function of the inputs that returns the one output, or else a sequence of them."""
        raise NotImplementedError

    def effects(self, node: "Node") -> Effects:
        return PURE

    def __repr__(self) -> str:
        return self.name


REGISTRY: dict[str, Op] = {}


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    inputs: list[Value]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)
    position: Position = NOWHERE
    errstate: ErrState = ()
    """The settings of the `np.errstate` blocks that the user put around it."""
    outputs: list[Value] = field(default_factory=list)

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def effects(self) -> Effects:
        return self.op.effects(self)

    def __repr__(self) -> str:
        return f"<{self.op.name} at {self.position}>"


@dataclass(eq=False, slots=True)
class Block:
    params: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node, each before those nested in it."""
        pending = self.nodes[::-1]
        while pending:
            node = pending.pop()
            yield node
            for block in reversed(node.blocks):
                pending.extend(reversed(block.nodes))

    def captured(self) -> list[Value]:
        """The values of enclosing blocks that this one uses, in order of first use."""
        defined = set(self.params)
        used: list[Value] = []
        for node in self.walk():
            used += node.inputs
            defined.update(node.outputs)
            for block in node.blocks:
                used += block.results
                defined.update(block.params)
        return [value for value in dict.fromkeys(used + self.results) if value not in defined]
