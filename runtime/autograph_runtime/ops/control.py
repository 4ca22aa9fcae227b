"""Control flow. These ops have no kernels: each back end runs their blocks itself.

A value that enters or leaves a block may have a more precise type than the one declared there.
Tests, and each loop body's first result, are Python bools.
"""

from collections.abc import Sequence
from typing import NoReturn

from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op, Value
from autograph_runtime.graph.types import BOOL, INT, OBJECT, Type, covers, join


def _require(values: Sequence[Value], types: Sequence[Type]) -> None:
    for value, type_ in zip(values, types, strict=True):
        if not covers(type_, value.type):
            raise TypeError(f"expected {type_}, not {value.type}")


def _joined_results(node: Node) -> list[Type]:
    first, second = node.blocks
    types = []
    for one, other in zip(first.results, second.results, strict=True):
        joined = join(one.type, other.type)
        if joined is None:
            raise TypeError(f"one path gives {one.type} and the other {other.type}")
        types.append(joined)
    return types


class Cond(Op):
    """`cond(test)` gives the results of one of two blocks."""

    block_names = ("then", "else")

    def infer(self, node: Node) -> Sequence[Type]:
        _require(node.inputs, [BOOL])
        _require([param for block in node.blocks for param in block.params], [])
        return _joined_results(node)


class For(Op):
    """`for(start, stop, step, *carried)` with a body `(index, *carried) -> (go_on, *carried)`.

    The index runs over `range(start, stop, step)`. The outputs are the last carried values.
    """

    def infer(self, node: Node) -> Sequence[Type]:
        (body,) = node.blocks
        carried = [param.type for param in body.params[1:]]
        _require([body.params[0], *node.inputs], [INT, INT, INT, INT, *carried])
        _require(body.results, [BOOL, *carried])
        return carried

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=not node.inputs[2].constant)


class While(Op):
    """`while(go_on, *carried)` with a body `(*carried) -> (go_on, *carried)`."""

    def infer(self, node: Node) -> Sequence[Type]:
        (body,) = node.blocks
        carried = [param.type for param in body.params]
        _require(node.inputs, [BOOL, *carried])
        _require(body.results, [BOOL, *carried])
        return carried


class Try(Op):
    """Gives the results of its body, or if that raises, of its handler `(exception) -> ...`.

    The handler gets every `BaseException` except a refusal, which is an `AutographError`. In
    native code, a node marked `cleans_up` gets those too.
    """

    block_names = ("body", "handler")

    def infer(self, node: Node) -> Sequence[Type]:
        _require([param for block in node.blocks for param in block.params], [OBJECT])
        return _joined_results(node)


class Raise(Op):
    """Raises its operand. What follows it in the block only fills in the block's results."""

    def infer(self, node: Node) -> Sequence[Type]:
        _require(node.inputs, [OBJECT])
        return []

    def kernel(self, node: Node) -> Kernel:
        return _raise

    def effects(self, node: Node) -> Effects:
        return Effects(may_raise=True, io=True, keeps=(0,))


def _raise(exception: BaseException) -> NoReturn:
    """A context that the graph has set is nearer than any exception that the caller is handling."""
    context = exception.__context__ if isinstance(exception, BaseException) else None
    try:
        raise exception
    finally:
        if context is not None:
            exception.__context__ = context


cond = Cond("cond")
for_ = For("for")
while_ = While("while")
try_ = Try("try")
raise_ = Raise("raise")
