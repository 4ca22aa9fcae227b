"""Finds the items of an array that are true, a word of flags at a time.

Going from set bit to set bit needs no branch on each item, which would be hard to predict, and
passes quickly over stretches that have none.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.loops.arithmetic import holds, smaller
from autograph_runtime.backends.native.loops.hints import counted
from autograph_runtime.backends.native.operations.traversal import (
    Variable,
    each_index,
    either,
    item_as,
)
from autograph_runtime.backends.native.symbols import I1, I8, I64
from autograph_runtime.backends.native.values import FALSE, Array, add, i64, known
from autograph_runtime.graph.types import BOOL

_WORD = 64


def count_true(context: Context, mask: Array) -> ir.Value:
    total = Variable(context.builder, i64(0))
    with _each_word(context, mask) as (_, word):
        total.increase(context.builder.ctpop(word))
    return total.value


@contextmanager
def each_true(context: Context, mask: Array) -> Iterator[tuple[list[ir.Value], ir.Value]]:
    """A loop, in C order, that gives the indices of a true item and how many came before it."""
    builder = context.builder
    seen = Variable(builder, i64(0))
    with _each_word(context, mask) as ((*outer, start), word):
        left = Variable(builder, word)
        with counted(builder, 0, builder.ctpop(word)):
            flags = left.value
            left.value = builder.and_(flags, add(builder, flags, -1))
            yield [*outer, add(builder, start, builder.cttz(flags, I1(1)))], seen.increase(i64(1))


@contextmanager
def _each_word(context: Context, mask: Array) -> Iterator[tuple[list[ir.Value], ir.Value]]:
    """A loop that gives indices, and the flags of the items from there along the last axis."""
    builder, length = context.builder, mask.shape[-1]
    is_packed = mask.dtype.kind == "b" and known(mask.strides[-1]) == 1
    with (
        each_index(context, mask.shape[:-1]) as outer,
        counted(builder, 0, length, step=_WORD) as start,
    ):
        word, count = Variable(builder, i64(0)), smaller(builder, builder.sub(length, start), _WORD)

        def at_once() -> None:
            kind = ir.VectorType(I8, _WORD)
            items = builder.load(mask.address(builder, [*outer, start]), typ=kind, align=1)
            word.value = builder.bitcast(builder.icmp_unsigned("!=", items, kind(None)), I64)

        def one_by_one() -> None:
            with counted(builder, 0, count) as bit:
                flag = item_as(context, mask, [*outer, add(builder, start, bit)], BOOL.dtype)
                word.value = builder.or_(word.value, builder.shl(builder.zext(flag, I64), bit))

        is_whole = holds(builder, count, "==", _WORD) if is_packed else FALSE
        either(builder, is_whole, at_once, one_by_one)
        yield [*outer, start], word.value
