"""The operands and outputs of a forward step, as its rule sees them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.template import leaves
from autograph_runtime.graph.types import ListType
from autograph_runtime.passes.differentiate.registry import NoDerivative
from autograph_runtime.passes.differentiate.scope import Outline, Scope
from autograph_runtime.passes.differentiate.terms import Term, lift


class Primal(Outline):
    """Its items are kept from the forward sweep only if a rule uses them."""

    def __init__(self, scope: Scope, step: Node, value: Value) -> None:
        super().__init__(scope, value)
        self.step = step
        self.active = scope.sweep.activity.is_active(value)
        self.answered = not self.active

    @cached_property
    def value(self) -> Value:
        return self.scope.contents(self.source, self.step).value

    @property
    def is_list(self) -> bool:
        return isinstance(self.source.type, ListType)

    def receive(self, cotangent: Callable[[], Term]) -> None:
        """Add to the cotangent. The addend is computed only if this operand is active."""
        self.answered = True
        if self.active:
            self.scope.receive(self.source, cotangent())

    def receive_nothing(self) -> None:
        self.answered = True

    def buffer(self) -> Term:
        """Where the rule adds to the cotangent in place."""
        self.answered = True
        return self.scope.buffer(self.source)


class _Literal(Primal):
    """A number, or a nested list of numbers and operands, where a function takes an array."""

    def __init__(self, like: Primal, items: Any) -> None:
        self._items = items
        terms = [leaf for leaf in leaves(items) if isinstance(leaf, Primal)]
        if terms:
            self._items = [as_primal(like, item) for item in items]
            dtype = np.result_type(*(item.dtype for item in self._items))
            value = like.emit(ops.stack, *self._items, dtype=dtype).value
        else:
            value = lift(like.builder, np.array(items)[()])
        super().__init__(like.scope, like.step, value)
        self.value, self.active = value, any(term.active for term in terms)

    def receive(self, cotangent: Callable[[], Term]) -> None:
        if self.active:
            whole = cotangent()
            for place, item in enumerate(self._items):
                item.receive(lambda place=place: whole[place])

    def buffer(self) -> Term:
        raise NoDerivative("of a list")


def as_primal(like: Primal, argument: Any) -> Primal:
    if not isinstance(argument, Primal):
        return _Literal(like, argument)
    if argument.is_list:
        raise NoDerivative("of a list that a loop builds")
    return argument
