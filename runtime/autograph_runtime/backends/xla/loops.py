"""`for` and `while`, as XLA's `while`.

Where shapes differ from trip to trip, a loop over a known range has its last trip peeled off, which
is enough for batches with a remainder. Failing that, a short one is unrolled.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from autograph_runtime.backends.portable import integers
from autograph_runtime.backends.portable.lowering import Fails, is_known, unpacked
from autograph_runtime.backends.xla.carrying import (
    Traced,
    common_form,
    fitted,
    form_of,
    pack,
    trace,
)
from autograph_runtime.backends.xla.lowering import RULES, Stack, UnknownSize, XlaLowering
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import ListType

_MOST_UNROLLED = 32
_LIKELY_TRIPS = 256
"""A loop that may break is often given a higher limit, which it never comes near."""
_SPARE_BYTES, _FEWEST_SPARE_ITEMS = 2**20, 16
"""The first guess at the capacity of a list whose growth has no known bound."""


@RULES.add("while")
def _while(lowering: XlaLowering, node: Node, go_on: Any, *initial: Any) -> Any:
    return unpacked(_Loop(lowering, node, go_on, None, initial).lower())


@RULES.add("for")
def _for(lowering: XlaLowering, node: Node, *operands: Any) -> Any:
    bounds, initial = operands[:3], operands[3:]
    lowering.require(lowering.integer(bounds[2]) != 0)
    try:
        return unpacked(_Loop(lowering, node, True, bounds, initial).lower())
    except UnknownSize:
        if _may_break(node) or not all(map(is_known, bounds)) or lowering.active is not None:
            raise
    trips = range(*bounds)
    try:
        shorter = trips.start, trips[-1], trips.step
        carried, rest = _Loop(lowering, node, True, shorter, initial).lower(), trips[-1:]
    except UnknownSize:
        if len(trips) > _MOST_UNROLLED:
            raise
        carried, rest = list(initial), trips
    for index in rest:
        carried = lowering.block(node.blocks[0], [index, *carried])[1:]
    return unpacked(carried)


def _may_break(loop: Node) -> bool:
    return loop.blocks[0].results[0].constant is not True


class _Loop:
    def __init__(
        self,
        lowering: XlaLowering,
        node: Node,
        go_on: Any,
        bounds: Sequence[Any] | None,
        initial: Sequence[Any],
    ) -> None:
        self.lowering, self.node, self.bounds, self.initial = lowering, node, bounds, initial
        self.go_on, self.may_break = go_on, _may_break(node)
        self.count: Any = None
        if bounds is not None:
            start, stop, step = map(lowering.integer, bounds)
            span = integers.difference(bounds[1], bounds[0])
            self.count = -(-(stop - start if span is None else span) // step)
        self.variables: list[Any] = []
        """The carried values, as the body last saw them."""

    def lower(self) -> list[Any]:
        lowering = self.lowering
        if any(is_known(limit) and limit <= 0 for limit in (self.count, self.go_on)):
            return list(self.initial)
        packed = [pack(lowering, each) for each in self.initial]
        try:
            body, forms = self._settled_body(form_of(packed))
        except Fails:
            entered = self.go_on if self.count is None else self.count > 0
            lowering.require(not entered if is_known(entered) else ~entered)
            return list(self.initial)
        outputs = self._run(body, list(map(fitted, packed, forms)), forms)
        return list(map(self._output, outputs, self.initial, self.variables, body.results[1:]))

    def _settled_body(self, forms: list[Any]) -> tuple[Traced, list[Any]]:
        """The body shows the shapes of placeholders, and how much room lists need."""
        number = jax.ShapeDtypeStruct((), np.int64)
        while True:
            body = trace(self.lowering, self._trip, [number, *forms])
            for value, result in zip(self.node.outputs, body.results[1:], strict=True):
                if isinstance(result, Stack) and not isinstance(value.type, ListType):
                    raise UnknownSize
            common = map(common_form, forms, body.forms[1:])
            wanted = list(map(self._with_room, common, self.initial, body.results[1:]))
            if wanted == forms:
                return body, forms
            forms = wanted

    def _trip(self, number: Any, *packed: Any) -> list[Any]:
        self.variables = [
            Stack(each[0], integers.bounded(each[1], 0), 0, pinned=True)
            if isinstance(each, tuple)
            else each
            for each in packed
        ]
        if self.bounds is None:
            return self.lowering.block(self.node.blocks[0], self.variables)
        start, _, step = map(self.lowering.integer, self.bounds)
        index = integers.counter(number * step + start, *self.bounds)
        return self.lowering.block(self.node.blocks[0], [index, *self.variables])

    def _most(self, initial: Stack, result: Stack) -> float:
        trips = self.count if is_known(self.count) else math.inf
        if self.may_break and trips > _LIKELY_TRIPS:
            trips = math.inf
        return initial.most + (result.most and result.most * trips)

    def _with_room(self, form: Any, initial: Any, result: Any) -> Any:
        if not isinstance(initial, Stack) or initial.pinned or form[0] is None:
            return form
        (capacity, *shape), dtype = form[0].shape, form[0].dtype
        item_bytes = max(math.prod(shape), 1) * dtype.itemsize
        spare = max(_SPARE_BYTES // item_bytes, _FEWEST_SPARE_ITEMS)
        most = self._most(initial, result)
        room = self.lowering.choices.room
        if most == math.inf:
            most = initial.most + spare * room
        elif room > 1:
            most = max(most, spare * room)
        return jax.ShapeDtypeStruct((max(capacity, int(most)), *shape), dtype), form[1]

    def _run(self, body: Traced, carried: list[Any], forms: list[Any]) -> list[Any]:
        """Whatever cannot end the loop stays out of its state, so that XLA can count the trips."""
        lowering = self.lowering
        go_on = lowering.if_active(self.go_on, False)
        if lowering.status is not None:
            go_on = go_on & (lowering.status == 0)
        counted = go_on is True and body.results[0] is True and self.count is not None

        def running(state: Any) -> Any:
            number, go_on, status, _ = state
            going = True if self.count is None else number < self.count
            going = going if go_on is None else going & go_on
            return going if status is None else going & (status == 0)

        def trip(state: Any) -> Any:
            (go_on, *results), status = body.run(state[0], *state[3])
            fitting = list(map(fitted, results, forms))
            return state[0] + 1, None if counted else go_on, status, fitting

        flag = None if counted else lowering.array(go_on)
        start = np.int64(0), flag, np.int32(0) if body.checks else None, carried
        *_, status, outputs = lax.while_loop(running, trip, start)
        lowering.report(status)
        return list(outputs)

    def _output(self, packed: Any, initial: Any, variable: Any, result: Any) -> Any:
        if not isinstance(initial, Stack):
            return packed
        items, length = packed[0], integers.bounded(packed[1], 0)
        growth = integers.difference(result.length, variable.length)
        steady = not self.may_break and self.lowering.active is None
        if growth is not None and steady and is_known(self.count):
            total = growth * self.count
            length = (
                initial.length + total
                if is_known(initial.length)
                else integers.sum_of(packed[1], initial.length, total)
            )
        most = self._most(initial, result)
        if initial.pinned or items is None:
            return Stack(items, length, most, initial.pinned or most == math.inf)
        return Stack(items, length, len(items))
