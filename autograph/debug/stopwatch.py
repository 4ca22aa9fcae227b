"""Probes that time the parts of a running graph, on either CPU back end.

`begin` opens a loop's body, and `lap` closes each segment of it. The graph's own body counts as a
loop of one trip. In native code a loop's trips are timed ever more sparsely, since reading the
clock can take longer than a trip: the samples only divide up the loop's total, which its own
segment measures. The clock leaves out the time that is spent on reading it.
"""

import ctypes
import functools
import string
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import engine, symbols
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.registry import lowers
from autograph_runtime.backends.native.symbols import I64, POINTER, VOID
from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op, Value
from autograph_runtime.graph.types import Type

_CLOCK_WORDS, _LOOP_WORDS, _SEGMENT_WORDS = 3, 4, 2
_OVERHEAD, _THINNING = 1, 2
_COUNTDOWN, _WEIGHT = 0, 1
_THINNINGS = {"native": 8, "numpy": 63}
"""After n trips, one in `1 + (n >> thinning)` is timed."""


class Stopwatch:
    """Make all probes first, and then `reset` before each run."""

    def __init__(self, backend: str) -> None:
        self._thinning = _THINNINGS[backend]
        self._size = _CLOCK_WORDS

    @functools.cached_property
    def table(self) -> "np.ndarray[Any, np.dtype[np.int64]]":
        return np.zeros(self._size, np.int64)

    def new_loop(self) -> int:
        self._size += _LOOP_WORDS
        return self._size - _LOOP_WORDS

    def new_segment(self) -> int:
        """The place in the table of its total, in nanoseconds."""
        self._size += _SEGMENT_WORDS
        return self._size - _SEGMENT_WORDS

    def begin(self, loop: int) -> Node:
        return Node(_BEGIN, [], {"stopwatch": self, "places": (0, loop), "flags": ()})

    def lap(self, loop: int, segment: int, results: Sequence[Value], is_steady: bool) -> Node:
        """`results` are scalars that must be computed by then. A steady segment has no loop."""
        attrs = {"stopwatch": self, "places": (0, loop, segment), "flags": (int(is_steady),)}
        return Node(_LAP, list(results), attrs)

    def reset(self, overhead: int) -> None:
        """`overhead` is the time that one probe takes."""
        self.table[:] = 0
        self.table[[_OVERHEAD, _THINNING]] = overhead, self._thinning


class _Probe(Op):
    def __init__(self, name: str) -> None:
        # It stays out of the registry, since no traced or saved graph holds one.
        self.name = name

    def infer(self, node: Node) -> Sequence[Type]:
        return []

    def effects(self, node: Node) -> Effects:
        return Effects(io=True)

    def kernel(self, node: Node) -> Kernel:
        table = node.attrs["stopwatch"].table
        words = [table[place:].ctypes.data for place in node.attrs["places"]]
        words += node.attrs["flags"]
        signature = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * len(words))
        return functools.partial(signature(_code().address(self.name)), *words)


_BEGIN, _LAP = _Probe("begin"), _Probe("lap")


@engine.once
def _code() -> engine.MachineCode:
    template = string.Template(Path(__file__).with_suffix(".ll").read_text())
    return engine.compile_module(template.substitute(monotonic_clock=time.CLOCK_MONOTONIC))


@lowers(_BEGIN)
def _begin(context: Context, node: Node) -> None:
    builder, loop = context.builder, node.attrs["places"][1]
    countdown = _cell(context, loop + _COUNTDOWN)
    left = builder.load(countdown, typ=I64)
    builder.store(builder.sub(left, I64(1)), countdown)
    builder.store(I64(0), _cell(context, loop + _WEIGHT))
    with builder.if_then(builder.icmp_signed("<=", left, I64(0)), likely=False):
        _call(context, node)


@lowers(_LAP)
def _lap(context: Context, node: Node) -> None:
    builder = context.builder
    weight = builder.load(_cell(context, node.attrs["places"][1] + _WEIGHT), typ=I64)
    with builder.if_then(builder.icmp_signed("!=", weight, I64(0)), likely=False):
        # Or LLVM would move the work to the line that first uses it.
        for result in map(context.scalar, node.inputs):
            assert isinstance(result, ir.Value)
            builder.asm(ir.FunctionType(VOID, [result.type]), "", "r", [result], side_effect=True)
        _call(context, node)


def _cell(context: Context, place: int) -> ir.Value:
    table = context.node.attrs["stopwatch"].table
    start = symbols.declare_data(context.module, "stopwatch", table.ctypes.data, table)
    return context.builder.gep(start, [I64(place)], source_etype=I64)


def _call(context: Context, node: Node) -> None:
    cells = [_cell(context, place) for place in node.attrs["places"]]
    flags = [I64(flag) for flag in node.attrs["flags"]]
    types, name = [POINTER] * len(cells) + [I64] * len(flags), node.op.name
    probe = symbols.declare_function(
        context.module, f"stopwatch.{name}", VOID, types, _code().address(name)
    )
    context.builder.call(probe, cells + flags)
