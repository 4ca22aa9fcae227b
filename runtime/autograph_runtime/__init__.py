"""Runs autograph's graphs. It needs neither the compiler nor the user's source."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograph_runtime.saved.files import load

__all__ = ["load"]


def __getattr__(name: str) -> Any:
    if name != "load":
        raise AttributeError(f"module 'autograph_runtime' has no attribute {name!r}")
    from autograph_runtime.saved.files import load

    return load
