"""How traced values cross the edge of a block.

A *form* says which parts of a value are the same on every path, and which need a graph value: a
*slot*. Joining the forms of two paths gives one that both flatten into. The value after the block
is then rebuilt from its slots.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeAlias

import numpy as np

from autograph.trace.core.context import restart, trace
from autograph.trace.core.decisions import Site
from autograph.trace.core.emit import type_in_trace
from autograph.trace.core.journal import Birth
from autograph.trace.core.values import (
    UNBOUND,
    BoundMethod,
    Choice,
    LocalIterator,
    Lost,
    Partial,
    Staged,
    StagedList,
    StagedRange,
    is_plain,
)
from autograph.trace.objects.characters import Character
from autograph.trace.objects.heap import Snapshot, birth_of, make_at_run_time
from autograph_runtime.graph import types
from autograph_runtime.graph.types import Kind, TensorType, Type

_MOST_LENGTHS = 2
"""A list with more lengths than this is taken to keep growing."""
MAX_OPTIONS = 16
"""A value with more unlike forms than this becomes an opaque object."""


@dataclass(frozen=True, eq=False)
class Same:
    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same):
            return False
        mine, theirs = self.value, other.value
        if mine is theirs or type(mine) is not type(theirs):
            return mine is theirs
        if isinstance(mine, Staged):
            return mine.value is theirs.value
        if isinstance(mine, float | complex | np.inexact):
            return repr(mine) == repr(theirs)
        return isinstance(mine, Lost) or (is_plain(mine) and bool(mine == theirs))


@dataclass(frozen=True)
class Slot:
    type: Type


@dataclass(frozen=True)
class Boxed:
    """Anything at all, as one opaque object."""


@dataclass(frozen=True)
class Fields:
    """A value made of parts. `sites` is set if it is a mutable object, which is rebuilt anew."""

    cls: type
    label: Any
    """Whatever else two such values must share, such as their keys."""
    parts: tuple["Form", ...]
    sites: frozenset[Site] | None = field(default=None, compare=False)
    copied: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Either:
    options: tuple["Form", ...]


Form: TypeAlias = Same | Slot | Boxed | Fields | Either


def taken_apart(value: Any) -> tuple[Any, Sequence[Any]] | None:
    """The label and parts of a compound value."""
    if isinstance(value, tuple):
        return None, value
    if isinstance(value, slice | StagedRange):
        return None, (value.start, value.stop, value.step)
    if isinstance(value, BoundMethod):
        return value.name, (value.holder,)
    if isinstance(value, Partial):
        return value.is_method, (value.function, value.args, value.keywords)
    if isinstance(value, Character):
        return None, (value.code,)
    if isinstance(value, StagedList):
        return (value.element, value.template), [Staged(column) for column in value.columns]
    if isinstance(value, Snapshot) or birth_of(value):
        held = value if isinstance(value, Snapshot) else Snapshot.of(value)
        return (held.cls, held.keys, tuple(map(type, held.keys))), held.items
    return None


def put_together(form: Fields, parts: list[Any]) -> Any:
    if issubclass(form.cls, tuple):
        return tuple.__new__(form.cls, parts)
    if form.cls in (slice, StagedRange, Character):
        return form.cls(*parts)
    if form.cls is Partial:
        return Partial(parts[0], parts[1], parts[2], form.label)
    if form.cls is BoundMethod:
        return BoundMethod(parts[0], form.label)
    if form.cls is StagedList:
        return StagedList(*form.label, [column.value for column in parts])  # type: ignore[call-arg]
    held = Snapshot(form.label[0], form.label[1], tuple(parts))
    return held if form.cls is Snapshot else held.make()


def describe(value: Any, since: int, seen: set[int] | None = None) -> Form:
    """The exact form of a value. Objects born before `since` keep their identity."""
    seen = set() if seen is None else seen
    if isinstance(value, Choice):
        options = (describe(option, since, set(seen)) for option in value.options.values())
        return functools.reduce(join, map(generalize, options))
    birth = birth_of(value)
    if birth is not None and birth.time < since:
        return Same(value)
    if isinstance(value, LocalIterator) and value.time > since:
        return Same(Lost("an iterator"))
    apart = taken_apart(value)
    if apart is None:
        return Same(value)
    if birth is not None and not isinstance(value, StagedList):
        if id(value) in seen:
            make_reference(birth)  # Two rebuilt copies would no longer be one object.
        seen.add(id(value))
    parts = tuple(describe(part, since, seen) for part in apart[1])
    form = Fields(type(value), apart[0], parts)
    return form if birth is None else replace(form, sites=birth.sites, copied=birth.copied)


def make_reference(birth: Birth, items: Sequence[Any] | None = None) -> None:
    """Start again, with this object as one that lives at run time."""
    decisions = trace().decisions
    if type(birth.made) is not list or birth.sites <= decisions.staged_lists.keys():
        make_at_run_time(birth)
    forms = [item_form(item) for item in (birth.made if items is None else items)]
    restage_list(birth, functools.reduce(join, forms) if forms else None)
    restart()


def restage_list(birth: Birth, element: Form | None) -> None:
    """Decide that this list is a staged one whose items have this form. The attempt is void."""
    state = trace()
    if element is not None and not is_portable(element):
        _unroll_or_make_real(birth)
    known = state.decisions.staged_lists
    # What was learnt about lists of lists may rest on the old form of this one.
    stale = [where for where, form in known.items() if form and _holds_list_from(form, birth.sites)]
    known.update(dict.fromkeys(stale))
    for where in birth.sites:
        earlier = known.get(where)
        known[where] = join(earlier, element) if earlier and element else element
    state.is_void = True
    if stale:
        restart()


def _unroll_or_make_real(birth: Birth) -> NoReturn:
    """A staged list cannot hold functions and the like, but an unrolled loop needs none."""
    state = trace()
    loops = [loop for loop in state.open_loops if loop.start > birth.time]
    sites = {loop.site for loop in loops if loop.trips} - state.decisions.unrolled
    if not sites:
        make_at_run_time(birth)
    state.decisions.unrolled |= sites
    state.decisions.start_over()
    restart()


def _holds_list_from(form: Form, sites: frozenset[Site]) -> bool:
    if isinstance(form, Fields) and form.sites and form.sites & sites:
        return True
    return any(_holds_list_from(child, sites) for child in children(form))


def item_form(item: Any) -> Form:
    """The form in which a staged list would hold the item."""
    return generalize(describe(item, since=0))


def is_portable(form: Form) -> bool:
    """Whether the form still means the same in another pass, since it names no object."""
    if isinstance(form, Same):
        return is_plain(form.value)
    return all(map(is_portable, children(form)))


def children(form: Form) -> tuple[Form, ...]:
    if isinstance(form, Fields):
        return form.parts
    return form.options if isinstance(form, Either) else ()


def generalize(form: Form) -> Form:
    """The form with a slot for every staged value."""
    if isinstance(form, Same) and isinstance(form.value, Staged):
        return Slot(form.value.type)
    if isinstance(form, Fields):
        return replace(form, parts=tuple(map(generalize, form.parts)))
    return form


def join(first: Form, second: Form) -> Form:
    alike = join_alike(first, second)
    if alike is not None:
        return alike
    options: list[Form] = []
    for form in (*_options(first), *_options(second)):
        merged = generalize(form)
        place = len(options)
        for index in reversed(range(len(options))):
            wider = join_alike(options[index], merged)
            if wider is not None:
                merged, place = wider, index
                del options[index]
        options.insert(place, merged)
    lists = [option for option in options if isinstance(option, Fields) and option.cls is list]
    if len(lists) > _MOST_LENGTHS:
        sites = frozenset().union(*(option.sites or () for option in lists))
        make_reference(Birth([], 0, sites))
    tuples = [option for option in options if isinstance(option, Fields) and option.cls is tuple]
    if len(options) > MAX_OPTIONS or len(tuples) > 2 * _MOST_LENGTHS:
        return boxed(Either(tuple(options)))
    return options[0] if len(options) == 1 else Either(tuple(options))


def boxed(form: Form) -> Form:
    """A form that no value can widen any further."""
    if isinstance(form, Fields) and form.cls is Snapshot:
        return replace(form, parts=tuple(Boxed() for _ in form.parts))
    return Either((Same(UNBOUND), Boxed())) if Same(UNBOUND) in _options(form) else Boxed()


def _options(form: Form) -> tuple[Form, ...]:
    return form.options if isinstance(form, Either) else (form,)


def join_alike(first: Form, second: Form) -> Form | None:
    """One form for both that needs no tag, if there is one."""
    if isinstance(first, Either) or isinstance(second, Either):
        return None
    if isinstance(first, Fields) and isinstance(second, Fields):
        if (first.cls, len(first.parts), first.label) != (
            second.cls,
            len(second.parts),
            second.label,
        ):
            return None
        sites = first.sites and second.sites and first.sites | second.sites
        parts = tuple(map(join, first.parts, second.parts))
        return Fields(first.cls, first.label, parts, sites, first.copied or second.copied)
    if first == second:
        return first
    if Boxed() in (first, second):
        return None if Same(UNBOUND) in (first, second) else Boxed()
    one, other = _slot_type(first), _slot_type(second)
    if one is None or other is None:
        return None
    joined = types.join(one, other)
    if joined is None:
        joined = other if _widens(first, other) else one if _widens(second, one) else None
    return None if joined is None else Slot(joined)


def _slot_type(form: Form) -> Type | None:
    if isinstance(form, Slot):
        return form.type
    if not isinstance(form, Same):
        return None
    type_ = type_in_trace(form.value)
    return type_ if isinstance(form.value, Staged) or isinstance(type_, TensorType) else None


def _widens(form: Form, target: Type) -> bool:
    """Whether this is a Python number that the scalar type `target` holds exactly."""
    source = _slot_type(form)
    if not (isinstance(source, TensorType) and isinstance(target, TensorType)):
        return False
    wider = {"b": "b", "i": "iufc", "f": "fc", "c": "c"}
    if (
        source.kind is not Kind.NUMBER
        or target.is_array
        or target.dtype.kind not in wider[source.dtype.kind]
    ):
        return False
    if not isinstance(form, Same) or isinstance(form.value, Staged):
        return source.dtype == target.dtype or (source.dtype.char, target.dtype.char) == ("d", "D")
    try:
        with np.errstate(all="raise"):
            back = np.asarray(target.python_type(form.value)).item()
    except (OverflowError, FloatingPointError):
        return False
    return bool(back == form.value or (back != back and form.value != form.value))


def is_uniform(form: Form) -> bool:
    """Whether every value of the form can be used in one way, with no branching."""
    return not isinstance(form, Either | Boxed) and all(map(is_uniform, children(form)))
