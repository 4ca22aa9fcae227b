"""Dicts and sets, local or outside. Their keys must be known while tracing, or they are opaque."""

import operator
import types
from dataclasses import dataclass
from typing import Any

from autograph.trace.control.branches import distribute, if_unbound
from autograph.trace.control.loops import is_too_long
from autograph.trace.core.concretize import concrete_if_possible
from autograph.trace.core.context import fail, restart, trace
from autograph.trace.core.emit import natively
from autograph.trace.core.values import UNBOUND, Symbolic, is_array, is_plain, is_tensor
from autograph.trace.objects import outside, state
from autograph.trace.objects.heap import before_change, birth_of, make_at_run_time, require_identity
from autograph.trace.objects.host import host_call
from autograph_runtime.graph.template import leaves
from autograph_runtime.graph.types import BOOL
from autograph_runtime.ops import Reach

_SHORT_LOOP = 16


@dataclass(eq=False, repr=False)
class View(Symbolic):
    """`holder.keys()`, `.values()` or `.items()`."""

    holder: Any
    name: str

    def recipe(self) -> tuple[Any, ...]:
        return operator.methodcaller(self.name), self.holder


def known_key(holder: Any, key: Any) -> Any:
    """The key as Python would hash it, or `UNBOUND` if only the run can know it."""
    if is_array(key):
        fail(TypeError("unhashable type: 'numpy.ndarray'"))
    if type(key) in (list, dict, set):
        natively(hash, key)
    # A local dict can hash integers at run time, so it takes a short loop to be worth unrolling.
    is_cheap = birth_of(holder) and all(map(is_tensor, leaves(key)))
    key = concrete_if_possible(key, _SHORT_LOOP) if is_cheap else concrete_if_possible(key)
    return key if _hashes_now(key) else UNBOUND


def _hashes_now(key: Any) -> bool:
    if isinstance(key, tuple):
        return all(map(_hashes_now, key))
    if is_plain(key):
        return True
    require_identity(key)
    if outside.source_of(key):
        trace().guards.distinct.add(id(key))
    by_identity = getattr(type(key), "__hash__", None) is object.__hash__ or isinstance(
        key, types.BuiltinFunctionType
    )
    return by_identity and not isinstance(key, Symbolic)


def _is_static(holder: Any, known: Any) -> bool:
    """Whether the trace can work on the container itself, given a result of `known_key`."""
    birth = birth_of(holder)
    if known is UNBOUND and birth is not None:
        keyed = trace().decisions.keyed_by_data
        if birth.sites <= keyed:
            make_at_run_time(birth)
        keyed |= birth.sites
        restart()
    return known is not UNBOUND and not state.is_volatile(holder)


def look_up(holder: Any, key: Any) -> Any:
    """The value under a key of a dict. It may be `UNBOUND`."""
    known = known_key(holder, key)
    if not _is_static(holder, known):
        return state.or_unbound(state.at_run_time(dict.get, holder, key, UNBOUND))
    if outside.source_of(holder) is None:
        return holder.get(known, UNBOUND)
    looked_up = trace().keys_looked_up.setdefault(id(holder), set())
    looked_up.add(known)
    if is_too_long(len(looked_up)):
        state.volatile_from_the_start(holder)
    return state.read(outside.item_place(holder, known))


def get(holder: Any, key: Any) -> Any:
    def missing() -> Any:
        if is_plain(key):
            fail(KeyError(key))
        return host_call(operator.getitem, (holder, key), reach=Reach.OUTPUT, keeps=False)

    return if_unbound(look_up(holder, key), missing)


def contains(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        return distribute(lambda value: value is not UNBOUND, look_up(holder, key))
    known = known_key(holder, key)
    members = None if known is UNBOUND or state.is_volatile(holder) else keys(holder)
    if members is None:
        args = (holder, key)
        return host_call(operator.contains, args, reach=Reach.OUTPUT, keeps=False, result=BOOL)
    return known in members


def put(holder: Any, key: Any, value: Any) -> None:
    known = known_key(holder, key)
    if not _is_static(holder, known):
        change_at_run_time(holder, operator.setitem, key, value)
    elif birth_of(holder):
        before_change(holder)
        holder[known] = value
    else:
        state.write(outside.item_place(holder, known), value)


def change(holder: Any, function: Any, *keys: Any, others: tuple[Any, ...] = ()) -> Any:
    """`function(holder, *keys, *others)`, which may add or remove keys."""
    known = [known_key(holder, key) for key in keys]
    if birth_of(holder) and all(_is_static(holder, key) for key in known):
        before_change(holder)
        return natively(function, holder, *known, *others)
    return change_at_run_time(holder, function, *keys, *others)


def change_at_run_time(holder: Any, function: Any, *args: Any) -> Any:
    state.make_volatile(holder)
    return state.at_run_time(function, holder, *args)


def keys(holder: Any) -> list[Any] | None:
    """The keys or members in order, or None if only the run can know them."""
    source = outside.source_of(holder)
    if source is None:
        return list(holder)
    written = outside.written_places(holder)
    added = [place for place in written if place.item not in holder]
    if state.is_volatile(holder) or any(place.first_write is None for place in added):
        return None
    path = f"the keys of {source.path}"
    if is_too_long(len(holder)) or trace().history.keeps_changing(path, list(holder)):
        state.make_volatile(holder)
        return None
    added.sort(key=lambda place: place.first_write or 0)
    found = outside.keys_of(holder) + [place.item for place in added if place.get() is not UNBOUND]
    state.require_unchanged(tuple, (holder,), tuple(found), source.path)
    return found
