"""Programs that use Python itself. Each takes one float vector, of any length."""

from python_programs import containers, control, generators, iterators, objects
from python_programs.registry import PROGRAMS

__all__ = ["PROGRAMS", "containers", "control", "generators", "iterators", "objects"]
