"""Cuts a trace loose from the program that it came from, so that it can be saved or sent."""

from autograph.saving.describing import describe

__all__ = ["describe"]
