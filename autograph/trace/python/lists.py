"""The birth of local containers, and lists whose length is known only at run time."""

from collections.abc import Callable
from typing import Any

from autograph.trace.control import flattening, forms, loops
from autograph.trace.core import prelude
from autograph.trace.core.context import invoke, restart, site, trace
from autograph.trace.core.emit import emit, lift
from autograph.trace.core.journal import Birth
from autograph.trace.core.signals import Unreachable
from autograph.trace.core.values import Choice, Staged, StagedList
from autograph.trace.objects.export import Exporter
from autograph.trace.objects.heap import (
    Snapshot,
    assign,
    birth_of,
    make_at_run_time,
    note_copy,
    variable,
)
from autograph.trace.objects.host import as_object
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Op, Value
from autograph_runtime.graph.types import BOOL, TensorType


def born(made: Any, role: str = "") -> Any:
    """What stands for a new list, dict or set. `role` tells apart those of one call."""
    state, where = trace(), hash((site(), role))
    decisions, sites = state.decisions, frozenset([where])
    if type(made) is list and where in decisions.staged_lists and where not in decisions.hosted:
        return _staged(made, decisions.staged_lists[where], sites)
    if where in decisions.keyed_by_data and where not in decisions.hosted and not made:
        table = object.__new__(prelude.Dict if type(made) is dict else prelude.Set)
        state.journal.record_birth(table, sites)
        invoke(type(table).__init__, table)
        return table
    state.journal.record_birth(made, sites)
    return as_object(made) if where in decisions.hosted else made


def with_births(result: Any) -> Any:
    """The result of a call made while tracing, whose containers are all new."""
    if type(result) is list:
        return born([with_births(item) for item in result], "result")
    if type(result) in (dict, set):
        return born(result, "result")
    return tuple(map(with_births, result)) if type(result) is tuple else result


def _layout(element: forms.Form | None) -> tuple[Any, list[Value]]:
    """The template and the new, empty columns of a list of such items."""
    slot_types = flattening.slot_types(element) if element else []
    row = [Value(type_) for type_ in slot_types]
    exporter = Exporter(kept=False)
    for slot in row:
        exporter.operand(slot)
    template = exporter.template(flattening.rebuild(element, iter(row))) if element else None
    # Items that are all alike need no slots, but something must count them.
    return template, [emit(ops.list_new, element=type_).value for type_ in slot_types or [BOOL]]


def _widen(items: StagedList, element: forms.Form) -> None:
    forms.restage_list(_birth(items), element)
    items.element = element
    items.template, items.columns = _layout(element)


def _staged(items: list[Any], element: forms.Form | None, sites: frozenset[Any]) -> StagedList:
    staged = StagedList(element, *_layout(element))
    journal = trace().journal
    journal.record_birth(staged, sites)
    journal.locations["nonempty", id(staged)] = variable("nonempty", False)
    for item in items:
        append(staged, item)
    return staged


def _birth(items: StagedList) -> Birth:
    birth = birth_of(items)
    assert birth is not None
    return birth


def _before_change(items: StagedList) -> None:
    state, birth = trace(), _birth(items)
    if birth.copied:
        make_at_run_time(birth)
    growing = [loop for loop in state.open_loops if loop.start > birth.time]
    for column in items.columns:
        state.list_loops.setdefault(column, []).extend(growing)


def _row(items: StagedList, item: Any) -> list[Value]:
    _before_change(items)
    form = forms.item_form(item)
    wanted = form if items.element is None else forms.join(items.element, form)
    if wanted != items.element:
        _widen(items, wanted)
    _note_copies(item)
    return flattening.flatten(wanted, item, since=0) or [lift(False)]


def _note_copies(item: Any) -> None:
    """A staged list holds the contents of a local container, not the container."""
    birth = birth_of(item)
    if birth is not None and not isinstance(item, StagedList):
        loops = trace().open_loops
        if birth.copied or (loops and birth.time < loops[-1].start):
            forms.make_reference(birth)
        note_copy(birth)
        item = Snapshot.of(item).items
    if isinstance(item, tuple | Choice):
        for part in item if isinstance(item, tuple) else item.options.values():
            _note_copies(part)


def _write(op: Op, items: StagedList, item: Any, *index: Any) -> None:
    row = _row(items, item)
    for column, slot in zip(items.columns, row, strict=True):
        emit(op, column, *index, slot)
    nonempty = trace().journal.locations.get(("nonempty", id(items)))
    if nonempty is not None:
        assign(nonempty, True)


def append(items: StagedList, item: Any) -> None:
    _write(ops.list_append, items, item)


def insert(items: StagedList, index: Any, item: Any) -> None:
    _write(ops.list_insert, items, item, index)


def put(items: StagedList, index: Any, item: Any) -> None:
    _write(ops.list_set, items, item, index)


def _read(op: Op, items: StagedList, index: Any) -> Any:
    slots = [emit(op, column, index).value for column in items.columns]
    if items.element is None:
        raise Unreachable  # The list has never had an item, so that node raises.
    return flattening.rebuild(items.element, iter(slots), copied=True)


def get(items: StagedList, index: Any) -> Any:
    return _read(ops.list_get, items, index)


def pop(items: StagedList, index: Any = -1) -> Any:
    state = trace()
    _before_change(items)
    if not state.decisions.lists_shrink:
        state.decisions.lists_shrink = True
        if state.relied_on_nonempty:
            restart()
    return _read(ops.list_pop, items, index)


def length(items: StagedList) -> Staged:
    count: Staged = emit(ops.list_length, items.columns[0])
    return count


def is_known_nonempty(items: StagedList) -> bool:
    state = trace()
    flag = state.journal.locations.get(("nonempty", id(items)))
    known = flag is not None and flag.get() is True and not state.decisions.lists_shrink
    state.relied_on_nonempty |= known
    return known


def mapped(items: StagedList, function: Callable[[Any], Any], role: str) -> Any:
    """`[function(item) for item in items]`, as a staged list."""
    trace().decisions.staged_lists.setdefault(hash((site(), role)), None)
    result = born([], role)
    if not isinstance(result, StagedList):
        return result
    loops.counted(
        0, length(items), 1, lambda index: append(result, function(get(items, index))), None
    )
    assign(trace().journal.locations["nonempty", id(result)], is_known_nonempty(items))
    return result


def as_tensor_list(items: StagedList) -> Staged | None:
    """The one graph list that this is, if its items are arrays or numbers of one type."""
    element = items.element
    if isinstance(element, forms.Same) and isinstance(
        type_ := lift(element.value).type, TensorType
    ):
        _widen(items, element := forms.Slot(type_))
    if isinstance(element, forms.Slot) and isinstance(element.type, TensorType):
        return Staged(items.columns[0], nonempty=is_known_nonempty(items))
    return None
