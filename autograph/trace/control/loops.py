"""Stages loops, by tracing the body until the forms of the values that it carries stop widening.

The first pass sees the true initial values, so a variable that never changes stays a constant.
The forms found are kept as hints for the next visit, or nested loops would take exponential time.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from autograph.trace.control import flattening, forms
from autograph.trace.control.branches import Thunk, branch, choice
from autograph.trace.control.forms import Form
from autograph.trace.control.paths import Path, appending_to, joined_at, trace_path
from autograph.trace.core.concretize import concrete_at_any_cost, concrete_if_possible
from autograph.trace.core.context import StagedLoop, invoke, note, position, refuse, site, trace
from autograph.trace.core.emit import emit_node, lift, natively
from autograph.trace.core.journal import Location
from autograph.trace.core.limits import MAX_UNROLLED_TRIPS
from autograph.trace.core.values import UNBOUND, Choice, Staged, is_plain
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Op, Value
from autograph_runtime.graph.types import INT
from autograph_runtime.marks import short_place

Body = Callable[[Any], Any]

_MOST_OBJECTS = 500
_PASSES_BEFORE_BOXING = 20
_TRIPS_UNROLLED_ON_RETRY = 1000


def goes_on(until: Thunk | None) -> Any:
    return True if until is None else invoke(operator.not_, until())


def unrolled(
    items: Iterable[Any], body: Body, until: Thunk | None, why: str = "it runs over Python objects"
) -> None:
    """Trace the body once for each item. After a staged `break`, each trip is conditional."""
    note(f"loop unrolled: {why}")
    go_on: Any = True
    for trips, item in enumerate(items):
        check_trips(trips)
        branch(go_on, lambda item=item: body(item))  # type: ignore[misc]
        go_on = goes_on(until)
        if go_on is False:
            return


def _why_unrolled() -> str:
    where = trace().history.needed_at.get(site())
    if where is not None:
        return f"Python needs a value from it at {short_place(where.filename, where.line)}"
    if site() in trace().decisions.unrolled:
        return "it works on Python objects"
    return "the function was refused with its loops staged"


def is_too_long(count: int) -> bool:
    """Whether Python had better handle so many objects, since compiling each would take seconds."""
    needs_graph = trace().open_gradients or trace().history.on_device or trace().decisions.pin_all
    return count > _MOST_OBJECTS and not needs_graph


def check_trips(trips: int) -> None:
    if trips > MAX_UNROLLED_TRIPS:
        refuse(
            f"this loop must be unrolled, and has more than {MAX_UNROLLED_TRIPS} trips.",
            "Loop over a range or an array, and index only arrays by its counter.",
        )


def counted(start: Any, stop: Any, step: Any, body: Body, until: Thunk | None) -> None:
    """`for index in range(start, stop, step)`. The bounds are ints, which may be staged."""
    decisions, bounds = trace().decisions, (start, stop, step)
    if site() in decisions.unrolled:
        # A later decision, such as to stage a list, may have left the length to the run.
        bounds = concrete_at_any_cost(bounds)
    trips = len(natively(range, *bounds)) if is_plain(bounds) else None
    if trips is not None:
        retried = decisions.unroll_all and trips <= _TRIPS_UNROLLED_ON_RETRY
        if trips <= 1 or retried or site() in decisions.unrolled:
            check_trips(trips)
            why = "it has at most one trip" if trips <= 1 else _why_unrolled()
            outer, trace().copies = trace().copies, trace().copies * trips
            try:
                return unrolled(range(*bounds), body, until, why)
            finally:
                trace().copies = outer

    def trip(index: Value) -> Any:
        body(Staged(index))
        return goes_on(until)

    return _Loop(ops.for_, [lift(bound) for bound in bounds], trips, trip, until).stage(bool(trips))


def conditional(test: Thunk, body: Thunk, until: Thunk | None) -> None:
    """`while test()`. The test gives a Python bool, which may be staged."""
    decisions = trace().decisions

    def trip() -> Any:
        body()
        return branch(goes_on(until), test, lambda: False)

    go_on = test()
    if site() in decisions.unrolled or decisions.unroll_all:
        limit = MAX_UNROLLED_TRIPS if site() in decisions.unrolled else _TRIPS_UNROLLED_ON_RETRY
        for _ in range(limit):
            if (go_on := concrete_if_possible(go_on)) is not True:
                break
            note(f"loop unrolled: {_why_unrolled()}")
            go_on = trip()
    if go_on is not False:
        _Loop(ops.while_, [lift(go_on)], None, trip, until).stage(go_on is True)


@dataclass
class _Loop:
    op: Op
    bounds: list[Value]
    trips: int | None
    trip: Callable[..., Any]
    """Traces one trip, given the index if there is one, and says whether to go on."""
    until: Thunk | None

    def stage(self, runs_once: bool) -> None:
        state = trace()
        note("loop staged")
        state.staged_a_loop = True
        self.info = StagedLoop(site(), position(), self.bounds, self.trips, state.journal.tick())
        self.carried = self._hinted()
        state.open_loops.append(self.info)
        try:
            path = self._fixed_point()
        finally:
            state.open_loops.pop()
        state.carried_hints[self.info.site] = {
            location.key: form for location, form in self.carried.items() if _is_reusable(form)
        }
        self._emit(path, runs_once)

    def _initial_form(self, location: Location) -> Form:
        return forms.describe(location.get(), self.info.start)

    def _hinted(self) -> dict[Location, Form]:
        state, carried = trace(), {}
        for key, form in state.carried_hints.get(self.info.site, {}).items():
            location = state.journal.latest.get(key)
            if location is not None and forms.join(form, self._initial_form(location)) == form:
                carried[location] = form
        return carried

    def _fixed_point(self) -> Path:
        state = trace()
        node_count, passes = state.node_count, 0
        while True:
            state.node_count = node_count
            exposure = len(state.volatile), state.user_code_ran
            index = [INT] * (self.op is ops.for_)
            slots = [
                type_ for form in self.carried.values() for type_ in flattening.slot_types(form)
            ]
            path = trace_path(self._one_pass, *index, *slots)
            passes += 1
            if passes > 2 * _PASSES_BEFORE_BOXING:
                refuse(
                    "the types in this loop do not settle.",
                    "Move it into an autograph.py_function.",
                )
            widened = path.live and self._widen(path, box=passes >= _PASSES_BEFORE_BOXING)
            if not widened and exposure == (len(state.volatile), state.user_code_ran):
                return path

    def _one_pass(self, *params: Value) -> Any:
        state, slots = trace(), iter(params)
        state.loops.update(dict.fromkeys(params, self.info))
        index = [next(slots)] if self.op is ops.for_ else []
        self.info.counter = index[0] if index else None
        flags = self._exit_flags()
        for location, form in self.carried.items():
            value = flattening.rebuild(form, slots, location.name)
            state.journal.write(location, False if location in flags else value)
        return self.trip(*index)

    def _exit_flags(self) -> list[Location]:
        """The flags of `break` and `return`. A trip begins only if none is set."""
        cells = getattr(self.until, "__closure__", None) or ()
        known = (trace().journal.locations.get(id(cell)) for cell in cells)
        return [location for location in known if location and location.get() is False]

    def _widen(self, path: Path, box: bool) -> bool:
        widened, seen = False, set[int]()
        for location in dict.fromkeys([*self.carried, *path.changes]):
            before = self.carried.get(location) or self._initial_form(location)
            end = path.value_at_end(location)
            after = joined_at(location, before, forms.describe(end, path.start, seen), end)
            if after != before or (location not in self.carried and flattening.slot_types(after)):
                widened = True
                self.carried[location] = forms.boxed(after) if box else after
            elif location in self.carried:
                self.carried[location] = after
        return widened

    def _emit(self, path: Path, runs_once: bool) -> None:
        state, carried = trace(), self.carried.items()
        with appending_to(path.block):
            path.block.results = [lift(path.result if path.live else False)]
            for location, form in carried:
                path.block.results += (
                    flattening.flatten(form, path.value_at_end(location), path.start)
                    if path.live
                    else flattening.placeholders(form)
                )
        initial = [
            slot
            for location, form in carried
            for slot in flattening.flatten(form, location.get(), path.start)
        ]
        outputs = emit_node(self.op, [*self.bounds, *initial], [path.block]).outputs
        state.loops.update(dict.fromkeys(outputs, self.info))
        slots: Iterator[Value] = iter(outputs)
        for location, form in carried:
            value = flattening.rebuild(form, slots, location.name)
            if runs_once and path.live:
                value = _as_at_end(value, form, path.value_at_end(location), path.start)
            state.journal.write(location, value)


def _is_reusable(form: Form) -> bool:
    if isinstance(form, forms.Either):
        return all(
            option == forms.Same(UNBOUND) or forms.is_portable(option) for option in form.options
        )
    return forms.is_portable(form)


def _as_at_end(value: Any, form: Form, end: Any, since: int) -> Any:
    """After a loop that surely ran, a variable is no longer what it only was before it."""
    if is_plain(end):
        return end
    if not isinstance(form, forms.Either):
        return value
    ends = end.options.values() if isinstance(end, Choice) else [end]
    tags = sorted({flattening.option_for(form, option, since) for option in ends})
    return choice(value.tag, {tag: value.options[tag] for tag in tags})
