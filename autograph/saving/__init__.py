"""Cuts a trace loose from the program that it came from, so that it can be saved or sent."""

from dataclasses import replace

from autograph.concrete import ConcreteFunction
from autograph.decorator import Function
from autograph.saving.calls import with_records
from autograph.saving.describing import describe
from autograph_runtime.saved.files import FilePath, write
from autograph_runtime.saved.function import LoadedFunction
from autograph_runtime.saved.obstacles import Obstacles
from autograph_runtime.tracebacks import hiding_frames

__all__ = ["describe", "save"]


@hiding_frames
def save(concrete_function: ConcreteFunction | LoadedFunction, path: FilePath) -> None:
    """Write a concrete or loaded function, with what it captures as that is now, to one file."""
    if not isinstance(concrete_function, ConcreteFunction | LoadedFunction):
        hint = " Call its get_concrete_function." if isinstance(concrete_function, Function) else ""
        given = type(concrete_function).__name__
        raise TypeError(f"save needs a concrete or a loaded function, not {given}.{hint}")
    obstacles = Obstacles()
    description = describe(concrete_function, obstacles)
    write(replace(description, result=with_records(description.result)), obstacles, path)
