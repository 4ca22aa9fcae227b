"""Decides in which sweep over a row each term is computed, and which are kept between sweeps.

A depth counts open loops: code at depth 0 runs once, and code at the greatest depth for each item.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from autograph_runtime.backends.native.loops.support import MEMORY_COST
from autograph_runtime.backends.native.loops.terms import Program, Reduction, Store, Term

_RECOMPUTED_COST = 2 * MEMORY_COST + 1


@dataclass
class Sweep:
    """One run of the loops inside a row."""

    reductions: list[Reduction] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    saved: list[Term] = field(default_factory=list)
    """Terms that a later sweep reads from the row's scratch memory."""
    restored: list[Term] = field(default_factory=list)


class Schedule:
    def __init__(self, program: Program, loops: Iterable[int]) -> None:
        self.loops = sorted(loops)
        self.terms = _needed(program.terms, [store.term for store in program.stores])
        self.reductions = [term for term in self.terms if isinstance(term, Reduction)]
        used = {operand for term in self.terms for operand in term.operands}
        used |= {s.term for s in program.stores if s.in_place or s.loops != s.term.loops}
        self.row_depth = max((self.depth_of(r) for r in self.reductions if r in used), default=0)
        self.stores = program.stores
        self.sweeps = self._sweeps()
        self._choose_terms()

    def depth_of(self, reduction: Reduction) -> int:
        """Where the run of innermost loops that it reduces starts."""
        depth = reduction.item_depth
        while depth and self.loops[depth - 1] in reduction.reduced:
            depth -= 1
        return depth

    def is_scattered(self, reduction: Reduction) -> bool:
        """Whether it reduces an outer loop, so that its totals have to be kept in memory."""
        return not reduction.reduced.isdisjoint(self.loops[: self.depth_of(reduction)])

    @property
    def cost(self) -> int:
        """Of one step of the innermost loop, in all sweeps."""
        return sum(map(self.cost_of, self.sweeps))

    def cost_of(self, sweep: Sweep) -> int:
        terms = [term for term in sweep.terms if self.loops[-1] in term.loops]
        moves = len(sweep.stores) + len(sweep.saved) + len(sweep.restored)
        return sum(term.cost for term in [*terms, *sweep.reductions]) + MEMORY_COST * moves

    @property
    def can_split(self) -> bool:
        """Whether threads can share the outermost loop."""
        if not self.loops or (len(self.sweeps) > 1 and not self.row_depth):
            return False
        return not any(
            reduction.combiner.is_sequential and self.loops[0] in reduction.reduced
            for reduction in self.reductions
        )

    def _sweeps(self) -> list[Sweep]:
        ready: dict[Term, int] = {}
        """The first sweep in which each term can be computed."""
        for term in self.terms:
            ends_sweep = isinstance(term, Reduction) and self.depth_of(term) == self.row_depth
            ready[term] = max((ready[o] for o in term.operands), default=0) + ends_sweep
        inner = [store for store in self.stores if len(store.loops) > self.row_depth]
        inner = [store for store in inner if not self._is_total(store.term)]
        reductions = [r for r in self.reductions if r.item_depth > self.row_depth]
        roots = [r.operands[0] for r in reductions] + [store.term for store in inner]
        sweeps = [Sweep() for _ in range(max((ready[root] for root in roots), default=0) + 1)]
        for reduction in reductions:
            sweeps[ready[reduction.operands[0]]].reductions.append(reduction)
        for store in inner:
            # A later sweep may still read the items that a write in place replaces.
            sweeps[-1 if store.in_place else ready[store.term]].stores.append(store)
        return sweeps

    def _is_total(self, term: Term) -> bool:
        return isinstance(term, Reduction) and self.is_scattered(term)

    def _choose_terms(self) -> None:
        first_sweep: dict[Term, Sweep] = {}
        effort: dict[Term, int] = {}
        """Of computing each term that varies along the row again."""
        for sweep in self.sweeps:
            kept = {term for term in first_sweep if effort.get(term, 0) > _RECOMPUTED_COST}
            roots = [r.operands[0] for r in sweep.reductions] + [s.term for s in sweep.stores]
            for term in _needed(self.terms, roots, [*kept, *self.reductions]):
                if term in kept:
                    sweep.restored.append(term)
                    if term not in first_sweep[term].saved:
                        first_sweep[term].saved.append(term)
                elif not isinstance(term, Reduction):
                    sweep.terms.append(term)
                    first_sweep.setdefault(term, sweep)
                    if self.loops and self.loops[-1] in term.loops:
                        effort[term] = term.cost + sum(effort.get(o, 0) for o in set(term.operands))


def _needed(terms: Sequence[Term], roots: Iterable[Term], known: Iterable[Term] = ()) -> list[Term]:
    needed, leaves = set(roots), set(known)
    for term in reversed(terms):
        if term in needed and term not in leaves:
            needed.update(term.operands)
    return [term for term in terms if term in needed]
