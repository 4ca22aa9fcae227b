"""Cuts a finished graph into segments, one for each run of nodes from one line, and times them."""

import functools
import importlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from autograph.debug.listing import Line, line_of
from autograph.debug.plan import is_control, is_free, members
from autograph.debug.stopwatch import Stopwatch
from autograph_runtime import ops
from autograph_runtime.backends.native.loops.support import cost
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import TensorType

Stack: TypeAlias = tuple[Line, ...]
"""A line, and those of the calls that led to it."""

_CALIBRATION_LAPS = 32
_CALIBRATION_RUNS = 20


@dataclass
class _Segment:
    place: int
    shares: Counter[Stack]
    """How its time is divided, unless its parts tell."""
    parts: list["_Segment"] = field(default_factory=list)
    """Those of a loop's body."""


class TimedGraph:
    """It puts its probes into the graph that it is given, and `into_loops` if asked."""

    def __init__(self, graph: Graph, backend: str, into_loops: bool) -> None:
        self._backend, self._into_loops = backend, into_loops
        self._stopwatch = Stopwatch(backend)
        self._segments = self._probe_body(graph.body)
        self._run = _compile(graph, backend)

    @property
    def has_probed_loops(self) -> bool:
        return any(segment.parts for segment in self._segments)

    def run(self, inputs: Sequence[Any]) -> bool:
        """False, with nothing done, if native code declines the inputs."""
        self._stopwatch.reset(_overhead(self._backend))
        return self._run(*inputs) is not None

    def totals(self) -> list[float]:
        """The last run's seconds in each segment outside loops, where a loop counts as one."""
        return [self._total(segment) / 1e9 for segment in self._segments]

    def seconds(self, totals: Sequence[float]) -> dict[Stack, float]:
        """Divides such totals among the lines, in the proportions of the last run."""
        seconds: defaultdict[Stack, float] = defaultdict(float)
        pending = list(zip(self._segments, totals, strict=True))
        while pending:
            segment, total = pending.pop()
            if sampled := sum(map(self._total, segment.parts)):
                pending += [(part, total * self._total(part) / sampled) for part in segment.parts]
            else:
                for stack, share in segment.shares.items():
                    seconds[stack] += total * share / segment.shares.total()
        return seconds

    def _total(self, segment: _Segment) -> int:
        return max(int(self._stopwatch.table[segment.place]), 0)

    def _probe_body(self, body: Block) -> list[_Segment]:
        loop = self._stopwatch.new_loop()
        segments = self._probe(body, loop)
        body.nodes.insert(0, self._stopwatch.begin(loop))
        return segments

    def _probe(self, block: Block, loop: int) -> list[_Segment]:
        segments = []
        nodes = [node for node in block.nodes if not is_free(node)]
        block.nodes = [node for node in block.nodes if is_free(node)]
        for _, grouped in itertools.groupby(nodes, _run_key):
            run = list(grouped)
            block.nodes += run
            is_loop = run[0].op in (ops.for_, ops.while_)
            if is_control(run[0]) and not is_loop:
                for branch in run[0].blocks:
                    segments += self._probe(branch, loop)
                continue
            segment = _Segment(self._stopwatch.new_segment(), _shares(run[0]))
            if is_loop and self._into_loops and has_probes_inside(run[0]):
                segment.parts = self._probe_body(run[0].blocks[0])
            elif is_loop:
                segment.shares = Counter(_stacks_in(run[0].blocks[0])) or segment.shares
            outputs = [output for node in run for output in node.outputs]
            results = list(filter(_is_in_register, outputs)) if self._backend == "native" else []
            block.nodes.append(self._stopwatch.lap(loop, segment.place, results, not is_loop))
            segments.append(segment)
        return segments


def has_probes_inside(loop: Node) -> bool:
    """A loop that is all one line needs none, and they would cost it its vectors and threads."""
    return len(_stacks_in(loop.blocks[0])) > 1


def _stack(node: Node) -> Stack:
    return tuple(map(line_of, node.position.with_callers()))


def _run_key(node: Node) -> Node | Stack:
    """Neighbours with equal keys make one segment."""
    return _stack(node) if not node.blocks and members(node) == [node] else node


def _stacks_in(block: Block) -> set[Stack]:
    return {_stack(node) for node in block.walk() if not is_free(node)}


def _shares(node: Node) -> Counter[Stack]:
    """The lines of a fused loop run as one, so each gets a share by what its operations cost."""
    shares: Counter[Stack] = Counter()
    for member in members(node):
        shares[_stack(member)] += cost(member) if isinstance(member.op, ops.Elementwise) else 1
    return shares


def _is_in_register(value: Value) -> bool:
    type_ = value.type
    return isinstance(type_, TensorType) and not type_.is_array and type_.dtype.char in "fdl"


def _compile(graph: Graph, backend: str) -> Callable[..., Any]:
    module = importlib.import_module(f"autograph_runtime.backends.{backend}")
    run: Callable[..., Any] = module.compile_graph(graph)
    return run


@functools.cache
def _overhead(backend: str) -> int:
    """The least time from one probe to the next, in nanoseconds."""
    stopwatch = Stopwatch(backend)
    loop, segment = stopwatch.new_loop(), stopwatch.new_segment()
    laps = [stopwatch.lap(loop, segment, [], False) for _ in range(_CALIBRATION_LAPS)]
    run = _compile(Graph("calibration", Block(nodes=[stopwatch.begin(loop), *laps])), backend)
    totals = []
    for _ in range(_CALIBRATION_RUNS):
        stopwatch.reset(overhead=0)
        run()
        totals.append(int(stopwatch.table[segment]))
    return round(min(totals) / _CALIBRATION_LAPS)
