"""The operators for comprehensions and generator expressions."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal

from autograph.convert.observer import Pattern
from autograph.operators.control_flow import for_stmt
from autograph.operators.stager import Expansion, current

Emit = Callable[[Any], None]


def comprehension(
    kind: Literal["list", "set", "dict", "generator"], iterable: Any, expand: Expansion
) -> Any:
    if current.stager is not None:
        return current.stager.comprehension(kind, iterable, expand)
    if kind == "generator":
        return _generate(iter(iterable), expand)
    result: Any = {"list": list, "set": set, "dict": dict}[kind]()
    if kind == "dict":
        for_clause(iterable, expand, lambda pair: result.__setitem__(*pair))
    else:
        for_clause(iterable, expand, result.append if kind == "list" else result.add)
    return result


def for_clause(iterable: Any, expand: Expansion, emit: Emit) -> None:
    """A `for` clause. It is always the last thing that the expansion around it does."""
    if isinstance(emit, _Step):
        emit.inner = _generate(iter(iterable), expand)
    else:
        # A stager's `emit` says when the consumer of a generator expression has had enough.
        for_stmt(iterable, lambda item: expand(item, emit), getattr(emit, "until", None))


class _Step:
    """Takes what one item of a generator gives: an element, or an inner loop to run lazily."""

    def __init__(self) -> None:
        self.inner: Iterator[Any] = iter(())

    def __call__(self, element: Any) -> None:
        self.inner = iter((element,))


def _generate(items: Iterator[Any], expand: Expansion) -> Iterator[Any]:
    for item in items:
        step = _Step()
        expand(item, step)
        for element in step.inner:  # noqa: UP028 (`yield from` would forward `send`)
            yield element


def unpacking(pattern: Pattern, expand: Callable[..., None]) -> Expansion:
    """The expansion for a tuple target, from one that takes each of its names."""
    return lambda item, emit: expand(*_leaves(unpack(item, pattern), pattern), emit)


def _leaves(parts: tuple[Any, ...], pattern: Pattern) -> list[Any]:
    leaves = []
    for part, form in zip(parts, pattern, strict=True):
        leaves += _leaves(part, form) if isinstance(form, tuple) else [part]
    return leaves


def unpack(value: Any, pattern: Pattern) -> Any:
    """Nested tuples in the form of the pattern, with a list for its starred name."""
    if current.stager is not None:
        return current.stager.unpack(value, pattern)
    parts = split(value, pattern)
    for index, form in enumerate(pattern):
        if isinstance(form, tuple):
            parts[index] = unpack(parts[index], form)
    return tuple(parts)


def split(value: Any, pattern: Pattern) -> list[Any]:
    """One level of unpacking."""
    return _starred_parts(value, pattern) if "*" in pattern else _exact_parts(value, len(pattern))


def _iterator(value: Any) -> Iterator[Any]:
    if not hasattr(type(value), "__iter__") and not hasattr(type(value), "__getitem__"):
        [] = value  # Python words the error.
    return iter(value)  # type: ignore[no-any-return]


def _exact_parts(value: Any, count: int) -> list[Any]:
    parts = list(islice(_iterator(value), count + 1))
    if len(parts) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(parts) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(parts)})")
    return parts


def _starred_parts(value: Any, pattern: Pattern) -> list[Any]:
    items = list(_iterator(value))
    least = len(pattern) - 1
    if len(items) < least:
        raise ValueError(
            f"not enough values to unpack (expected at least {least}, got {len(items)})"
        )
    start = pattern.index("*")
    stop = start + len(items) - least
    return [*items[:start], items[start:stop], *items[stop:]]
