"""Lists, dicts, sets and instances that the traced code makes.

They are real objects, changed as the trace goes, with staged values inside. One that the graph
cannot treat so is marked at its birthplace, and the next attempt makes it a staged list or a
run-time object instead.
"""

import operator
import types
from dataclasses import dataclass
from typing import Any, NoReturn

from autograph.trace.core.context import refuse, restart, site, trace
from autograph.trace.core.journal import Birth, Cell, Location
from autograph.trace.core.kinds import fields_of, make_instance, set_fields


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What a mutable object holds at one moment. A list has no keys, and a set no items."""

    cls: type
    keys: tuple[Any, ...]
    items: tuple[Any, ...]

    @classmethod
    def of(cls, made: Any) -> "Snapshot":
        if type(made) is list:
            return cls(list, (), tuple(made))
        if type(made) is set:
            return cls(set, tuple(made), ())
        fields = made if type(made) is dict else fields_of(made)
        return cls(type(made), tuple(fields), tuple(fields.values()))

    def make(self) -> Any:
        made = self.cls() if self.cls in (list, set, dict) else make_instance(self.cls, {})
        self.restore(made)
        return made

    def restore(self, made: Any) -> None:
        if self.cls is list:
            made[:] = self.items
        elif self.cls in (set, dict):
            made.clear()
            made.update(self.keys if self.cls is set else zip(self.keys, self.items, strict=True))
        else:
            set_fields(made, dict(zip(self.keys, self.items, strict=True)))

    def holds_same(self, other: "Snapshot") -> bool:
        mine, theirs = self.keys + self.items, other.keys + other.items
        return len(mine) == len(theirs) and all(map(operator.is_, mine, theirs))


class Contents(Location):
    """Everything in one object, as a `Snapshot`."""

    def __init__(self, birth: Birth) -> None:
        self.birth, self.time = birth, birth.time
        self.name, self.key = "", ("contents", birth.sites)
        self._last = Snapshot.of(birth.made)

    def get(self) -> Snapshot:
        now = Snapshot.of(self.birth.made)
        if not now.holds_same(self._last):
            self._last = now
        return self._last

    def set(self, value: Snapshot) -> None:
        value.restore(self.birth.made)
        self._last = value


def birth_of(value: Any) -> Birth | None:
    return trace().journal.birth_of(value)


def before_change(made: Any) -> None:
    journal = trace().journal
    birth = journal.births[id(made)]
    if birth.copied:
        make_at_run_time(birth)
    if journal.is_older_than_block(birth.time):
        if id(made) not in journal.locations:
            journal.add(id(made), Contents(birth))
        journal.touch(journal.locations[id(made)])


def note_copy(birth: Birth) -> None:
    """The run is given a copy to keep, which must be the only one that it gets."""
    state = trace()
    if birth.copied or (state.open_loops and birth.time < state.open_loops[-1].start):
        make_at_run_time(birth)
    birth.copied = True


def make_at_run_time(birth: Birth) -> NoReturn:
    hosted = trace().decisions.hosted
    if birth.sites <= hosted:
        refuse(
            f"this {type(birth.made).__name__} changes in a way that only the run can follow.",
            "Make it outside the function and pass it in.",
        )
    hosted |= birth.sites
    lists = trace().decisions.staged_lists
    lists.update(dict.fromkeys(lists))  # Their items may be such objects.
    restart()


def require_up_to_date(value: Any) -> None:
    birth = birth_of(value)
    if birth is not None and birth.given_away and birth.copied:
        make_at_run_time(birth)


def require_identity(value: Any) -> None:
    """Python asks which object this is, so it must not be one of several copies."""
    birth = birth_of(value)
    if birth is not None and birth.copied:
        make_at_run_time(birth)


def make_stand_in_real(stand_in: Any) -> NoReturn:
    """A view of a dict is real once the dict is."""
    make_at_run_time(trace().journal.births[id(vars(stand_in).get("_holder", stand_in))])


def raise_for_real(error: BaseException) -> NoReturn:
    """The program changes an exception, so each run must have its own to change."""
    where = trace().exception_sites.get(id(error))
    make_at_run_time(Birth(error, 0, frozenset([where] if where is not None else [])))


def variable(name: str, value: Any) -> Location:
    """State of the tracer's own that staged blocks must merge, such as the total of `sum`."""
    journal = trace().journal
    cell = Cell(types.CellType(value), name, site(), journal.tick())
    journal.add(id(cell.cell), cell)
    return cell


def assign(location: Location, value: Any) -> None:
    trace().journal.write(location, value)
