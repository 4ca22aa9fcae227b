"""Rewrites Python functions so that their control flow and calls go through the operators."""

from autograph.convert.functions import code_role, observed, observed_pushing, original, to_code
from autograph.convert.library import is_library

__all__ = ["code_role", "is_library", "observed", "observed_pushing", "original", "to_code"]
