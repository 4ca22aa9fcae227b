"""What tracing a function has taught us, for the next attempt and the next trace."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Site: TypeAlias = Hashable
"""An instruction of the converted code, with the chain of calls that led to it."""


@dataclass
class Decisions:
    pinned: set[str] = field(default_factory=set)
    """Inputs, by path, whose number or shape Python needs, so that they stay constants."""
    unrolled: set[Site] = field(default_factory=set)
    """Loops whose counters Python needs."""
    staged_lists: dict[Site, Any] = field(default_factory=dict)
    """Where lists are made whose length is known only at run time, with the form of their items."""
    keyed_by_data: set[Site] = field(default_factory=set)
    """Where dicts and sets are made whose keys are known only at run time."""
    hosted: set[Site] = field(default_factory=set)
    """Where objects are made that must really exist at run time."""
    advanced: set[Site] = field(default_factory=set)
    """Where iterators are made that cannot push their items into one loop."""
    never_resumed: set[Site] = field(default_factory=set)
    """Generator expressions with several `for` clauses, which can only push."""
    volatile: set[str] = field(default_factory=set)
    """Outside containers, by path, that only the run may read."""
    lends_closures: set[Site] = field(default_factory=set)
    """Host calls whose closures must not be used afterwards, since their variables move on."""
    lists_shrink: bool = False
    pin_all: bool = False
    unroll_all: bool = False

    def start_over(self) -> None:
        """A pin or an unrolled loop may make a staged list or a run-time object needless."""
        self.staged_lists.clear()
        self.keyed_by_data.clear()
        self.hosted.clear()
