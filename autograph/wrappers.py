"""The kinds of callable that a trace treats specially."""

import abc
import types
from collections.abc import Mapping, Sequence
from typing import Any


class Inlined:
    """A wrapper that a trace sees as its `python_function`."""

    python_function: Any

    @property
    def falls_back(self) -> bool:
        """Whether it would run as Python where it cannot be traced."""
        return bool(getattr(self, "_fallback", False))


class Wrapper(abc.ABC):
    """One of our own callables, which binds as a function does."""

    @abc.abstractmethod
    def parts(self) -> Mapping[str, Any]:
        """The attributes that hold the user's functions or state, which a trace must guard."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[arg-type]


class Traceable(Wrapper):
    """A wrapper that knows how to add a call of itself to a trace."""

    @abc.abstractmethod
    def trace_call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any: ...
