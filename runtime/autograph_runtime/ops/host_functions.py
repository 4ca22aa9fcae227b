"""The functions behind those host calls that stand for Python's own syntax.

They are in the runtime so that a saved graph can name them.
"""

import operator
from typing import Any

import numpy as np


def is_writer(function: Any) -> bool:
    """Whether a host call of it stands for an assignment to an item or an attribute."""
    return any(function is each for each in (operator.setitem, setattr, object.__setattr__))


def joined(*parts: str) -> str:
    """An f-string."""
    return "".join(parts)


def identity(value: Any) -> Any:
    """The call's template does the work of building a container."""
    return value


def method_call(holder: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(holder, name)(*args, **kwargs)


def in_context(error: BaseException, context: BaseException | None = None) -> BaseException:
    """`error`, as raised in the `except` block of `context`."""
    if context is not error and context is not None:
        error.__context__ = context
    return error


def caused_by(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error


def fail_to_unpack(length: int, targets: int) -> None:
    if length > targets:
        raise ValueError(f"too many values to unpack (expected {targets})")
    raise ValueError(f"not enough values to unpack (expected {targets}, got {length})")


def zip_strictly(*ranges: range) -> None:
    list(zip(*ranges, strict=True))


def sorted_order(keys: list[Any], reverse: Any) -> np.ndarray[Any, Any]:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), np.int64)
