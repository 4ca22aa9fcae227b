"""The operators of tuples, lists, dicts and sets: joining, repeating, comparing and `in`."""

import operator
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.concretize import concrete_if_possible
from autograph.trace.core.context import invoke
from autograph.trace.core.emit import natively
from autograph.trace.core.values import StagedList, is_array, is_opaque, is_plain, is_tensor
from autograph.trace.objects import state
from autograph.trace.objects.characters import Character
from autograph.trace.objects.heap import assign, variable
from autograph.trace.objects.host import host_call, host_query
from autograph.trace.python import iteration, lists, mappings, sequences
from autograph.trace.python.classes import class_of, special
from autograph_runtime.graph.types import BOOL

COMPARISONS = ("lt", "le", "eq", "ne", "ge", "gt")
_LONGEST_UNROLLED_REPEAT = 64


def operate(name: str, left: Any, right: Any) -> Any:
    """A binary operator, or `NotImplemented` if it is not one between containers."""
    is_list = class_of(left) is list
    are_lists = is_list and class_of(right) is list
    are_tuples = isinstance(left, tuple) and isinstance(right, tuple)
    if name in COMPARISONS and (are_lists or are_tuples):
        return _compared(name, left, right)
    if name in ("add", "iadd") and are_tuples:
        return (*left, *right)
    if (name == "add" and are_lists) or (name == "iadd" and is_list and not is_tensor(right)):
        joined = left if name == "iadd" else iteration.collect(left)
        invoke(list.extend, joined, right)
        return joined
    if name == "mul" or (name == "imul" and not is_list):
        return _repeated(right, left) if _is_count(left) else _repeated(left, right)
    if name in ("or_", "ior") and isinstance(left, dict) and isinstance(right, dict):
        merged = left if name == "ior" else invoke(dict, left)
        invoke(dict.update, merged, right)
        return merged
    if isinstance(left, set | frozenset) and isinstance(right, set | frozenset):
        return _on_sets(name, left, right)
    return NotImplemented


def _on_sets(name: str, left: Any, right: Any) -> Any:
    first, second = mappings.keys(left), mappings.keys(right)
    if first is None or second is None or (name.startswith("i") and type(left) is set):
        return NotImplemented
    return lists.with_births(natively(getattr(operator, name), type(left)(first), set(second)))


def _is_count(value: Any) -> bool:
    return issubclass(class_of(value) or object, int | np.integer)


def _repeated(items: Any, count: Any) -> Any:
    if not _is_count(count) or not (isinstance(items, tuple) or class_of(items) is list):
        return NotImplemented
    count = sequences.as_index(count)
    if isinstance(items, tuple):
        count = concrete_if_possible(count)
        return tuple(items) * count if is_plain(count) else host_call(operator.mul, (items, count))
    if is_plain(count) and count <= _LONGEST_UNROLLED_REPEAT and not isinstance(items, StagedList):
        return lists.born(list(sequences.items_of(items)) * count)
    result = lists.born([])
    iteration.for_each(invoke(range, count), lambda _: invoke(list.extend, result, items))
    return result


def equal(first: Any, second: Any) -> Any:
    """As containers compare their items: by identity first."""

    def by_value() -> Any:
        return invoke(bool, invoke(operator.eq, first, second))

    if is_array(first) and is_array(second):
        return branch(invoke(operator.is_, first, second), lambda: True, by_value)
    return first is second or by_value()


def _compared(name: str, left: Any, right: Any) -> Any:
    compare = getattr(operator, name)
    if isinstance(left, StagedList) or isinstance(right, StagedList):
        return host_query(compare, left, right)
    lefts, rights = sequences.items_of(left), sequences.items_of(right)
    only_equality = name in ("eq", "ne")
    if only_equality and len(lefts) != len(rights):
        return name == "ne"

    def decided_by(place: int) -> Any:
        return name == "ne" if only_equality else invoke(compare, lefts[place], rights[place])

    def from_place(place: int) -> Any:
        while place < min(len(lefts), len(rights)):
            same = equal(lefts[place], rights[place])
            if same is not True:
                break
            place += 1
        else:
            return compare(len(lefts), len(rights))
        return branch(same, lambda: from_place(place + 1), lambda: decided_by(place))

    return from_place(0)


def contains(holder: Any, item: Any) -> Any:
    if method := special(holder, "contains"):
        return invoke(bool, invoke(method, holder, item))
    if isinstance(holder, mappings.View) and holder.name == "keys":
        holder = holder.holder
    if is_plain(holder) and is_plain(item):
        return natively(operator.contains, holder, item)
    if is_array(holder):
        return invoke(bool, invoke(np.any, invoke(operator.eq, holder, item)))
    # Comparing with each constant in turn keeps the test out of Python.
    is_single = isinstance(item, Character) or (is_tensor(item) and not is_array(item))
    by_search = is_single and isinstance(holder, set | frozenset) and not state.is_volatile(holder)
    if isinstance(holder, dict | set | frozenset) and not by_search:
        return mappings.contains(holder, item)
    is_substring = isinstance(holder, str | bytes) and not isinstance(item, Character)
    if is_opaque(holder) or state.is_volatile(holder) or is_substring:
        return host_query(operator.contains, holder, item, result=BOOL)
    found = variable("found", False)
    iteration.for_each(holder, lambda member: assign(found, equal(member, item)), found.get)
    return found.get()
