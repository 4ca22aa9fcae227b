"""Estimates the work of a loop before it starts, in units of about one instruction.

The estimate is a polynomial in the lengths of the ranges that are known by then. Only speed depends
on it, so whatever else a trip decides for itself is guessed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.lifetimes import is_view
from autograph_runtime.backends.native.symbols import F64
from autograph_runtime.backends.native.values import is_wide_integer
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import TensorType

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

_GUESSED_TRIPS = 16
_GUESSED_SIZE = 32
_SHARE_BEFORE_BREAK = 0.25
_VECTOR_ITEMS = 4
_COSTS = {
    **dict.fromkeys(["sqrt", "divide", "truediv", "floordiv", "mod", "remainder"], 6),
    **dict.fromkeys(["exp", "log", "sin", "cos", "tan", "tanh", "pow", "power", "hypot"], 30),
    **dict.fromkeys(["constant", "convert", "size"], 0),
}


class _Span(NamedTuple):
    """`stop - start`, or 0 if that is negative. No `start` stands for 0."""

    start: Value | None
    stop: Value


class _Term(NamedTuple):
    factor: float
    spans: tuple[_Span, ...] = ()

    def times(self, other: "_Term") -> "_Term":
        return _Term(self.factor * other.factor, self.spans + other.spans)


@dataclass(frozen=True)
class Estimate:
    factors: dict[tuple[_Span, ...], float]

    def fixed(self) -> float | None:
        return None if any(self.factors) else self.factors[()]

    def emit(self, emitter: "Emitter") -> ir.Value:
        """As a double, which cannot overflow."""
        builder, total = emitter.builder, F64(0)
        for spans, factor in self.factors.items():
            term = F64(factor)
            for span in spans:
                start, stop = (
                    F64(0) if end is None else builder.sitofp(emitter.held(end), F64)
                    for end in span
                )
                length = builder.fsub(stop, start)
                is_positive = builder.fcmp_ordered(">", length, F64(0))
                term = builder.fmul(term, builder.select(is_positive, length, F64(0)))
            total = builder.fadd(total, term)
        return total


def estimate(loop: Node) -> Estimate:
    (body,) = loop.blocks
    known = {value for value in (*loop.inputs, *body.captured()) if _fits(value)}
    factors: dict[tuple[_Span, ...], float] = {}
    for term in _terms(body, _trips(loop, loop, known), loop, known):
        factors[term.spans] = factors.get(term.spans, 0) + term.factor
    return Estimate(factors)


def _fits(value: Value) -> bool:
    return not is_wide_integer(value.constant)


def _terms(block: Block, runs: _Term, outermost: Node, known: set[Value]) -> Iterator[_Term]:
    yield runs
    for node in block.nodes:
        if node.op is ops.for_:
            repeats = _trips(node, outermost, known)
        elif node.op is ops.while_:
            repeats = _Term(_GUESSED_TRIPS)
        elif node.op is ops.cond:
            repeats = _Term(0.5)
        else:
            yield runs.times(_Term(_cost(node)))
            continue
        for nested in node.blocks:
            yield from _terms(nested, runs.times(repeats), outermost, known)


def _trips(loop: Node, outermost: Node, known: set[Value]) -> _Term:
    start, stop, step = loop.inputs[:3]
    pace = step.constant if _fits(step) and step.constant else 1
    if pace < 0:
        start, stop = stop, start
    share = (1 if loop.blocks[0].results[0].constant is True else _SHARE_BEFORE_BREAK) / abs(pace)
    if start in known and stop in known:
        return _length(share, start, stop)
    # The inner loops of a triangle run over half of the outer one's range.
    counter = outermost.blocks[0].params[0]
    if stop in known and _follows(start, counter):
        return _length(share / 2, None, stop)
    if start in known and _follows(stop, counter) and outermost.inputs[1] in known:
        return _length(share / 2, start, outermost.inputs[1])
    return _Term(_GUESSED_TRIPS)


def _follows(bound: Value, counter: Value) -> bool:
    if bound.node is not None and bound.node.op.name in ("py.add", "py.sub"):
        return bound.node.inputs[0] is counter
    return bound is counter


def _length(share: float, start: Value | None, stop: Value) -> _Term:
    if stop.is_constant and (start is None or start.is_constant):
        return _Term(share * max(stop.constant - (start.constant if start else 0), 0))
    return _Term(share, (_Span(start, stop),))


def _cost(node: Node) -> float:
    if node.blocks:
        return sum(map(_cost, node.blocks[0].nodes))
    cost = _COSTS.get(node.op.name.rpartition(".")[2], 1)
    if is_view(node) or node.op in (ops.load, ops.store):
        return cost
    types = [v.type for v in (*node.inputs, *node.outputs) if isinstance(v.type, TensorType)]
    sizes = [math.prod(_GUESSED_SIZE if size is None else size for size in t.shape) for t in types]
    return cost * max(max(sizes, default=1) / _VECTOR_ITEMS, 1)
