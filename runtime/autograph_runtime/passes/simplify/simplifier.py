"""The sweep that applies the rules, and what it knows on the way."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import AlwaysRaises, Node, Op, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.types import BOOL, OBJECT
from autograph_runtime.passes.constant_folding import folded

Rule: TypeAlias = Callable[["Simplifier", Node], Sequence[Value] | None]
"""Given an old node, appends its replacement and returns the new values, or does nothing."""

NOT = ops.NUMBER_OPS[operator.not_]


class Simplifier(Rewriter):
    def __init__(self, graph: Graph, rules: Mapping[Op, Rule]) -> None:
        super().__init__()
        self._original = graph
        self._rules = rules
        self._equals: dict[Value, Value] = {}
        self.depth = 0
        """How many assumptions are in force, which is one for each enclosing branch."""

    @functools.cached_property
    def aliasing(self) -> Aliasing:
        """Of the old graph."""
        return Aliasing(self._original)

    def rewrite(self, node: Node) -> Sequence[Value]:
        results = folded(node, self.lookup(node.inputs))
        if results is not None:
            return [self.constant(result) for result in results]
        rule = self._rules.get(node.op)
        replacement = rule(self, node) if rule else None
        if replacement is not None:
            return replacement
        try:
            return self.copy(node)
        except AlwaysRaises as certain:
            return self._raise(certain.error, node)

    def lookup(self, values: Iterable[Value]) -> list[Value]:
        return [self.resolve(value) for value in super().lookup(values)]

    def resolve(self, value: Value) -> Value:
        """What a new value is known to be, in the current block."""
        while value in self._equals:
            value = self._equals[value]
        return value

    @contextmanager
    def assuming(self, equals: Mapping[Value, Value]) -> Iterator[None]:
        """Within a branch, take each of these new values to be the other."""
        added = [value for value in equals if value not in self._equals]
        self._equals.update((value, equals[value]) for value in added)
        self.depth += 1
        yield
        self.depth -= 1
        for value in added:
            del self._equals[value]

    def without_negations(self, flag: Value) -> tuple[Value, bool]:
        """The bool that `flag` follows from, and whether it is that bool's opposite."""
        negated = False
        while (operand := negation_of(flag)) is not None:
            flag, negated = self.resolve(operand), not negated
        return flag, negated

    def negate(self, flag: Value) -> Value:
        if flag.is_constant:
            return self.constant(not flag.constant)
        return negation_of(flag) or self.builder.value(NOT, flag)

    def _raise(self, error: Exception, node: Node) -> list[Value]:
        exception = self.builder.value(
            ops.call,
            function=type(error),
            args=error.args,
            kwargs={},
            reach=ops.Reach.RESULT,
            type=OBJECT,
        )
        self.builder.node(ops.raise_, [exception])
        return [self.builder.value(ops.undefined, type=output.type) for output in node.outputs]


def made_by(value: Value, op: Op) -> Node | None:
    return value.node if value.node is not None and value.node.op is op else None


def negation_of(flag: Value) -> Value | None:
    """`other`, if the flag is `not other` for a bool."""
    node = made_by(flag, NOT)
    return node.inputs[0] if node and node.inputs[0].type == BOOL else None
