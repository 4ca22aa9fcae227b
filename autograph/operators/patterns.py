"""The operators for `match`. Each gives the parts that its subpatterns must match, or None.

They look at the subject only through `call`, so a stager sees every question.
"""

from operator import getitem
from typing import Any

from autograph.convert.observer import Pattern
from autograph.operators.calls import call
from autograph.operators.comprehensions import unpack

# The bits of `type.__flags__` that `match` itself consults.
_SEQUENCE = 1 << 5
_MAPPING = 1 << 6
_MATCHES_SELF = 1 << 22

Parts = tuple[Any, ...] | None


def match_sequence(subject: Any, pattern: Pattern) -> Parts:
    return tuple(unpack(subject, pattern)) if _has_form(subject, pattern) else None


def match_items(subject: Any, pattern: Pattern, positions: tuple[int, ...]) -> Parts:
    """Only the items at these positions of the pattern."""
    if not _has_form(subject, pattern):
        return None
    parts = []
    for position in positions:
        surplus = call(len)(subject) - len(pattern) if "*" in pattern[:position] else 0
        parts.append(call(getitem)(subject, position + surplus))
    return tuple(parts)


def _has_form(subject: Any, pattern: Pattern) -> bool:
    if not call(type)(subject).__flags__ & _SEQUENCE:
        return False
    if "*" in pattern:
        return len(pattern) == 1 or bool(call(len)(subject) >= len(pattern) - 1)
    return bool(call(len)(subject) == len(pattern))


def match_mapping(subject: Any, keys: tuple[Any, ...], wants_rest: bool) -> Parts:
    if not call(type)(subject).__flags__ & _MAPPING:
        return None
    if keys and call(len)(subject) < len(keys):
        return None
    parts = []
    for position, key in enumerate(keys):
        if key in keys[:position]:
            raise ValueError(f"mapping pattern checks duplicate key ({key!r})")
        parts.append(call(call(getattr)(subject, "get"))(key, _ABSENT))
        if parts[-1] is _ABSENT:
            return None
    if wants_rest:
        parts.append(call(dict)(subject))
        for key in keys:
            call(call(getattr)(parts[-1], "pop"))(key)
    return tuple(parts)


def match_class(subject: Any, cls: Any, positional: int, named: tuple[str, ...]) -> Parts:
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a class")
    if not call(isinstance)(subject, cls):
        return None
    matches_self = not hasattr(cls, "__match_args__") and bool(cls.__flags__ & _MATCHES_SELF)
    fields = getattr(cls, "__match_args__", ()) if positional else ()
    if type(fields) is not tuple:
        kind = type(fields).__name__
        raise TypeError(f"{cls.__name__}.__match_args__ must be a tuple (got {kind})")
    allowed = 1 if matches_self else len(fields)
    if positional > allowed:
        accepted = f"{allowed} positional sub-pattern{'' if allowed == 1 else 's'}"
        raise TypeError(f"{cls.__name__}() accepts {accepted} ({positional} given)")
    parts = [subject] if matches_self and positional else []
    names = (*fields[:positional], *named)
    for position, name in enumerate(names):
        if name in names[:position]:
            raise TypeError(f"{cls.__name__}() got multiple sub-patterns for attribute {name!r}")
        parts.append(call(getattr)(subject, name, _ABSENT))
        if parts[-1] is _ABSENT:
            return None
    return tuple(parts)


class _Absent:
    """Stands for a missing key or attribute."""


_ABSENT = _Absent()
