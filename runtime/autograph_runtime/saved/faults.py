"""What goes wrong inside the reader and the writer. Users see an `AutographError` instead."""

from typing import Any, TypeVar

_T = TypeVar("_T")


class Unstorable(Exception):
    """The format has no place for this. The message is a noun phrase."""


class Damaged(Exception):
    """The file breaks a rule of the format."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Damaged(fault)


def exactly(cls: type[_T], value: Any) -> _T:
    """JSON's true must not pass for 1, nor its strings for lists."""
    if type(value) is not cls:
        raise Damaged(f"expected {cls.__name__}, not {type(value).__name__}")
    return value


def entry(table: list[_T], place: Any) -> _T:
    require(0 <= exactly(int, place) < len(table), "a reference leads nowhere")
    found: _T = table[place]
    return found
