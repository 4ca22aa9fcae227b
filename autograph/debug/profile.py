"""`Function.profile`: the time that each line takes."""

import statistics
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autograph.debug.copies import Copier
from autograph.debug.effects import is_visible
from autograph.debug.listing import Line, Text, excerpts_of, line_of, spans, table
from autograph.debug.plan import Plan, is_control, members, steps_of
from autograph.debug.timing import Stack, TimedGraph, has_probes_inside
from autograph_runtime.backends.native.emitter import Emitter
from autograph_runtime.executable import _declining_wide_integers
from autograph_runtime.graph.aliasing import written_inputs

if TYPE_CHECKING:
    from autograph.decorator import Function
_REHEARSAL_SECONDS = 0.1
_MAX_REHEARSALS = 100
_BAR_WIDTH = 10


def profile(function: "Function", args: Sequence[Any], kwargs: Mapping[str, Any]) -> Text:
    plan = Plan.of(function, args, kwargs)
    plan.require_values("profile")
    if plan.backend == "xla":
        raise function._refusal(
            "XLA does not tell which line takes the time.", 'Profile it with backend="native".'
        )
    plan, runs = _measure(plan)
    stacks = {stack for run in runs for stack in run}
    seconds = {stack: statistics.median(run.get(stack, 0) for run in runs) for stack in stacks}
    total = sum(seconds.values())
    by_line: defaultdict[Line, float] = defaultdict(float)
    for stack, spent in seconds.items():
        for line in set(stack):
            by_line[line] += spent
    caveats = _caveats(plan)
    remarks = {
        line: [f"{_figures(by_line[line], total)}  {caveats.get(line, '')}"]
        for line in sorted(by_line.keys() | caveats.keys())
    }
    basis = "one run" if len(runs) == 1 else f"the median of {len(runs)} runs"
    heading = [plan.title, f"{_duration(total)} in all, by {basis}"]
    return Text("\n".join(heading + table(excerpts_of(plan.concrete._traced), remarks)))


def _can_rehearse(plan: Plan) -> bool:
    """Whether nobody can notice a run on copies."""
    return plan.backend != "unoptimized" and not any(map(is_visible, plan.graph.walk()))


def _measure(plan: Plan) -> tuple[Plan, list[dict[Stack, float]]]:
    """What ran, and the seconds of each line in each run. The last is the call itself."""
    backend = "native" if plan.backend == "native" else "numpy"
    timed = TimedGraph(plan.graph_to_change(), backend, into_loops=True)
    undisturbed: list[float] = []
    if timed.has_probed_loops and _can_rehearse(plan):
        # Probes slow a loop down, so they only divide the time that it takes without them.
        whole = TimedGraph(plan.graph_to_change(), backend, into_loops=False)
        totals = [whole.totals() for _ in _rehearsals(whole, plan)]
        undisturbed = [statistics.median(column) for column in zip(*totals, strict=True)]
    runs = [timed.seconds(undisturbed or timed.totals()) for _ in _rehearsals(timed, plan)]
    run: Callable[..., bool | None] = timed.run
    if backend == "native" and plan.concrete._executable._may_start_over():
        run = _declining_wide_integers(run)
    if not run(plan.inputs):
        return _measure(plan.declined())
    return plan, [*runs, timed.seconds(undisturbed or timed.totals())]


def _rehearsals(timed: TimedGraph, plan: Plan) -> Iterator[None]:
    """Yields after each run on copies, except a first one that only warms up."""
    writes = written_inputs(plan.graph)
    deadline = time.perf_counter() + _REHEARSAL_SECONDS
    for number in range(_MAX_REHEARSALS if _can_rehearse(plan) else 0):
        try:
            with warnings.catch_warnings(action="ignore"):
                timed.run(Copier().arrays(plan.inputs) if writes else plan.inputs)
        except Exception:
            return  # The call itself will raise it, after its writes.
        is_late = time.perf_counter() > deadline
        if number or is_late:
            yield
        if is_late:
            return


def _caveats(plan: Plan) -> dict[Line, str]:
    remarks = {}
    if plan.backend == "native" and not _can_rehearse(plan):
        for node, threading in Emitter(plan.graph).threading.items():
            if is_control(node) and "threaded" in threading and has_probes_inside(node):
                remarks[line_of(node.position)] = "timed on one thread; a call may use more"
    for node in steps_of(plan.graph):
        lines = {line_of(member.position) for member in members(node)}
        if len(lines) > 1:
            remark = f"estimated share of {spans([number for _, number in lines])}"
            remarks.update(dict.fromkeys(lines, remark))
    return remarks


def _figures(seconds: float, total: float) -> str:
    share = seconds / total if total else 0.0
    return f"{_duration(seconds):>8} {share:4.0%} {'#' * round(share * _BAR_WIDTH):{_BAR_WIDTH}}"


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1e9:.0f} ns"
