"""The table of rules, each of which stages one NumPy function as core ops.

A rule takes the function's own arguments. It covers the spellings for which it gives exactly
NumPy's type, layout and sharing of memory, and declines the rest, bad input too, before it has
written anything. The generic rule then lets NumPy itself do the work, or raise.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

Rule: TypeAlias = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)

RULES: dict[Any, Rule] = {}
_signature = functools.cache(inspect.signature)


class Decline(Exception):
    """A rule does not cover these arguments."""


def rule(*functions: Any) -> Callable[[_R], _R]:
    def register(implementation: _R) -> _R:
        RULES.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def decline_unless(covered: object) -> None:
    if not covered:
        raise Decline


def apply_rule(implementation: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a rule. It declines arguments that it has no parameter for.

    A parameter annotated as `None` only holds a place, and declines any other value.
    """
    try:
        bound = _signature(implementation).bind(*args, **kwargs)
    except TypeError:
        raise Decline from None
    for name, value in bound.arguments.items():
        decline_unless(value is None or bound.signature.parameters[name].annotation is not None)
    return implementation(*args, **kwargs)
