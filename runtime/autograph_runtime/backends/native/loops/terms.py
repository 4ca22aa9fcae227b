"""A fused block as formulas for single items, with its short loops written out.

A term knows only which loops it depends on. `schedule` and `nest` decide where it is computed.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import numpy_loops, scalars
from autograph_runtime.backends.native.loops import borrowing, support
from autograph_runtime.backends.native.loops.combiners import Combiner
from autograph_runtime.backends.native.loops.space import Position, Space
from autograph_runtime.backends.native.values import Scalar, add, i64, multiply
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.ops.fused import rotate
from autograph_runtime.passes.fuse.iteration import (
    ARG_REDUCTIONS,
    Loops,
    Reference,
    operand_references,
    output_loops,
    reduced_loops,
)

DType: TypeAlias = np.dtype[Any]
_INDEX = np.dtype(np.int64)


@dataclass(eq=False)
class Term:
    dtype: DType
    loops: frozenset[int] = frozenset()
    operands: Sequence["Term"] = ()
    cost: int = 0


@dataclass(eq=False, kw_only=True)
class Given(Term):
    """A scalar that is known before the loops start."""

    item: Scalar


@dataclass(eq=False)
class Counter(Term):
    """The index of its one loop."""


@dataclass(eq=False, kw_only=True)
class Read(Term):
    stream: Hashable
    position: Position


@dataclass(eq=False, kw_only=True)
class Formula(Term):
    emit: Callable[..., Scalar]
    """Takes the builder, whether the code should vectorise, and the operands' items."""


@dataclass(eq=False, kw_only=True)
class Borrowed(Term):
    """All that its nest stores. NumPy's loop takes a row of each operand, a `Read` or `Given`."""

    loop: numpy_loops.Loop


@dataclass(eq=False, kw_only=True)
class Reduction(Term):
    combiner: Combiner
    reduced: frozenset[int]

    @property
    def item_depth(self) -> int:
        """How many loops are open where it takes its items."""
        return len(self.loops) + len(self.reduced)


@dataclass(eq=False)
class Store:
    term: Term
    place: Reference
    position: Position
    loops: frozenset[int]
    in_place: bool = False


@dataclass
class Program:
    terms: list[Term] = field(default_factory=list)
    """Each comes after its operands."""
    stores: list[Store] = field(default_factory=list)


_Term = TypeVar("_Term", bound=Term)


def translate(space: Space) -> Program:
    """The block's terms. This emits the conversions of assigned scalars, which may fail."""
    return _Translation(space).program


def copy(space: Space, source: Hashable, target: Reference) -> Program:
    """A program that copies one stream to another with the same loops."""
    program, loops = Program(), space.rolled_among(target.loops)
    for position in space.positions(target.loops):
        dtype = target.base.tensor.dtype
        read = Read(dtype, loops, cost=support.MEMORY_COST, stream=source, position=position)
        program.terms.append(read)
        program.stores.append(Store(read, target, position, loops))
    return program


class _Translation:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.program = Program()
        self._items: dict[Hashable, Term] = {}
        for member, loops in space.members.items():
            self._member(member, loops)
        for place in [*space.results, *space.targets]:
            loops_moved = space.rolled_among(place.loops)
            for position in space.positions(place.loops):
                term = self._item(place, position)
                in_place = place in space.targets
                self.program.stores.append(Store(term, place, position, loops_moved, in_place))

    def _add(self, term: _Term) -> _Term:
        self.program.terms.append(term)
        return term

    def _formula(
        self, dtype: DType, emit: Callable[..., Scalar], *operands: Term, cost: int = 1
    ) -> Term:
        loops = frozenset[int]().union(*(operand.loops for operand in operands))
        return self._add(Formula(dtype, loops, operands, cost, emit=emit))

    @staticmethod
    def _key(place: Reference, position: Position) -> Hashable:
        return place, *(position.get(loop) for loop in place.loops if loop is not None)

    def _item(self, place: Reference, position: Position) -> Term:
        """What the block has last put there, or else what the input holds."""
        key, type_ = self._key(place, position), place.base.tensor
        if key not in self._items:
            term: Term
            if type_.is_array:
                loops = self.space.rolled_among(place.loops)
                cost = support.MEMORY_COST
                term = Read(type_.dtype, loops, cost=cost, stream=place, position=position)
            else:
                item = self.space.context.scalar(self.space.outer(place.base))
                term = Given(type_.dtype, item=item)
            self._items[key] = self._add(term)
        return self._items[key]

    def _member(self, member: Node, loops: Loops) -> None:
        places = operand_references(member, loops)
        reduced = reduced_loops(member, loops)
        for position in self.space.positions(loop for loop in loops if loop not in reduced):
            if member.op is ops.assign:
                source = self._source(places[1], position, places[0].base.tensor.dtype)
                self._items[self._key(places[0], position)] = source
                continue
            results = self._results(member, loops, places, position)
            for output, term in zip(member.outputs, results, strict=True):
                place = Reference(output, output_loops(member, loops))
                self._items[self._key(place, position)] = term

    def _results(
        self, member: Node, loops: Loops, places: Sequence[Reference], position: Position
    ) -> list[Term]:
        dtype = member.outputs[0].tensor.dtype
        if member.op is ops.full or member.op is rotate:
            return [self._source(places[0], position, dtype)]
        if member.op is ops.arange:
            start, step = (self._item(place, position) for place in places[::2])
            return [self._formula(dtype, _affine, start, step, self._index(loops[0], position))]
        if member.op is ops.reduce or member.op in ARG_REDUCTIONS:
            return [self._reduction(member, loops, places[0], position)]
        if loop := borrowing.loop_for(self.space, member):
            sources = [self._source(place, position, dtype) for place in places]
            rolled = frozenset(self.space.rolled)
            return [self._add(Borrowed(dtype, rolled, sources, support.cost(member), loop=loop))]
        variable = [place for place in places if not _is_literal(place.base)]
        operands = [self._item(place, position) for place in variable]
        return [
            self._formula(
                output.tensor.dtype,
                functools.partial(_compute, member, number),
                *operands,
                cost=support.cost(member),
            )
            for number, output in enumerate(member.outputs)
        ]

    def _source(self, place: Reference, position: Position, dtype: DType) -> Term:
        """An item that is to be stored as `dtype`."""
        if place.base.tensor.is_array:
            return self._cast(self._item(place, position), dtype)
        key = (place, dtype)
        if key not in self._items:
            item = scalars.stored_item(self.space.context, self.space.outer(place.base), dtype)
            self._items[key] = self._add(Given(dtype, item=item))
        return self._items[key]

    def _cast(self, term: Term, dtype: DType) -> Term:
        if term.dtype == dtype:
            return term
        return self._formula(dtype, lambda b, _, x: scalars.cast(b, x, term.dtype, dtype), term)

    def _index(self, loop: int | None, position: Position) -> Term:
        if loop in self.space.rolled:
            return self._add(Counter(_INDEX, frozenset([loop])))
        return self._add(Given(_INDEX, item=i64(0 if loop is None else position[loop])))

    def _reduction(self, member: Node, loops: Loops, source: Reference, position: Position) -> Term:
        reduced = reduced_loops(member, loops)
        steps = [{**position, **step} for step in self.space.positions(reduced)]
        items = [self._item(source, step) for step in steps]
        rolled = self.space.rolled_among(reduced)
        kept = self.space.rolled_among(loops) - rolled
        if member.op is ops.reduce:
            combiner = Combiner(member.attrs["ufunc"], member.output.tensor.dtype)
            items = [self._cast(item, combiner.dtype) for item in items]
            return self._fold(combiner, items, kept, rolled)
        # Two plain reductions vectorise, and one that carries an index along does not.
        extreme = Combiner(np.maximum if member.op is ops.argmax else np.minimum, items[0].dtype)
        best = self._fold(extreme, items, kept, rolled)
        pick = functools.partial(_index_if_best, best.dtype)
        candidates = [
            self._formula(_INDEX, pick, item, best, self._index(loops[member.attrs["axis"]], step))
            for item, step in zip(items, steps, strict=True)
        ]
        return self._fold(Combiner(np.minimum, _INDEX), candidates, kept, rolled)

    def _fold(
        self, combiner: Combiner, items: list[Term], kept: frozenset[int], reduced: frozenset[int]
    ) -> Term:
        dtype = combiner.dtype
        if combiner.rounds and not reduced:
            # NumPy starts from the identity, so a sum of negative zeros is positive.
            items = [self._add(Given(dtype, item=combiner.identity())), *items]
        total = items[0]
        for item in items[1:]:
            total = self._formula(dtype, lambda b, _, x, y: combiner.combine(b, x, y), total, item)
        if not reduced:
            return total
        return self._add(Reduction(dtype, kept, [total], 2, combiner=combiner, reduced=reduced))


def _is_literal(value: Value) -> bool:
    return value.is_constant and not value.tensor.is_array


def _compute(
    member: Node, number: int, builder: ir.IRBuilder, vector: bool, *items: Scalar
) -> Scalar:
    remaining = iter(items)
    operands = [None if _is_literal(value) else next(remaining) for value in member.inputs]
    return scalars.compute(builder, member, operands, vector).values[number]


def _affine(
    builder: ir.IRBuilder, _: bool, start: ir.Value, step: ir.Value, index: ir.Value
) -> ir.Value:
    return add(builder, start, multiply(builder, step, index))


def _index_if_best(
    dtype: DType, builder: ir.IRBuilder, _: bool, item: ir.Value, best: ir.Value, index: ir.Value
) -> ir.Value:
    hit = scalars.apply(builder, np.equal, dtype, item, best)
    if dtype.kind == "f":
        hit = builder.or_(hit, builder.fcmp_unordered("uno", item, item))
    return builder.select(hit, index, i64(np.iinfo(_INDEX).max))
