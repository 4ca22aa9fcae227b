"""The table of rules, each of which stages one NumPy function as core ops.

A rule takes the function's own arguments. It covers the spellings for which it gives exactly
NumPy's type, layout and sharing of memory, and declines the rest, bad input too, before it has
written anything. The generic rule then lets NumPy itself do the work, or raise.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

Rule: TypeAlias = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)

RULES: dict[Any, Rule] = {}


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


def decline_if_given(*options: Any) -> None:
    decline_unless(all(option is None for option in options))


def apply_rule(implementation: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a rule. It declines the arguments that it has no parameter for, and any `out`."""
    try:
        bound = inspect.signature(implementation).bind(*args, **kwargs)
    except TypeError:
        raise Decline from None
    decline_if_given(bound.arguments.get("out"))
    return implementation(*args, **kwargs)
