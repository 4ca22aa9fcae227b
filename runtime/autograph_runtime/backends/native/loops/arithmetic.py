"""Comparisons and divisions of sizes and offsets. Like those in `values`, they fold constants."""

import operator
from collections.abc import Callable, Iterable, Sequence

from llvmlite import ir

from autograph_runtime.backends.native.symbols import I64
from autograph_runtime.backends.native.values import FALSE, TRUE, Index, add, i64, known

_RELATIONS = {"==": operator.eq, "<": operator.lt, "<=": operator.le}


def holds(builder: ir.IRBuilder, first: Index, relation: str, second: Index) -> ir.Value:
    left, right = known(first), known(second)
    if first is second:
        left = right = 0
    if left is not None and right is not None:
        return TRUE if _RELATIONS[relation](left, right) else FALSE
    return builder.icmp_signed(relation, i64(first), i64(second))


def choose(builder: ir.IRBuilder, test: ir.Value, if_true: Index, if_false: Index) -> ir.Value:
    if if_true is if_false or (known(if_true) is not None and known(if_true) == known(if_false)):
        return i64(if_true)
    if known(test) is not None:
        return i64(if_true if known(test) else if_false)
    return builder.select(test, i64(if_true), i64(if_false))


def all_of(builder: ir.IRBuilder, tests: Iterable[ir.Value]) -> ir.Value:
    total = TRUE
    for test in tests:
        if known(test) == 0:
            return FALSE
        if known(test) is None:
            total = test if total is TRUE else builder.and_(total, test)
    return total


def smaller(builder: ir.IRBuilder, first: Index, second: Index) -> ir.Value:
    return choose(builder, holds(builder, first, "<", second), first, second)


def larger(builder: ir.IRBuilder, first: Index, second: Index) -> ir.Value:
    return choose(builder, holds(builder, first, "<", second), second, first)


def subtract(builder: ir.IRBuilder, first: Index, second: Index) -> ir.Value:
    right = known(second)
    return builder.sub(i64(first), second) if right is None else add(builder, first, -right)


def divide(builder: ir.IRBuilder, count: Index, divisor: Index) -> ir.Value:
    """`count // divisor`, where neither is negative."""
    left, right = known(count), known(divisor)
    if left is not None and right is not None:
        return i64(left // right)
    return i64(count) if right == 1 else builder.udiv(i64(count), i64(divisor))


def divide_up(builder: ir.IRBuilder, count: Index, divisor: Index) -> ir.Value:
    return divide(builder, add(builder, count, add(builder, divisor, -1)), divisor)


def lazily(
    builder: ir.IRBuilder,
    test: ir.Value,
    compute: Callable[[], Sequence[Index]],
    otherwise: Sequence[Index],
) -> list[ir.Value]:
    """Like `choose`, but what `compute` emits runs only if the test holds."""
    if known(test) is not None:
        return [i64(value) for value in (compute() if known(test) else otherwise)]
    before = builder.block
    with builder.if_then(test):
        computed = [i64(value) for value in compute()]
        inside = builder.block
    results = [builder.phi(I64) for _ in computed]
    for result, value, default in zip(results, computed, otherwise, strict=True):
        result.add_incoming(value, inside)
        result.add_incoming(i64(default), before)
    return results
