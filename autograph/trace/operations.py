"""Python's operators, subscripts and truth, on the values of a trace."""

import enum
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.trace import characters, iteration, lists, mappings, numpy, outside, sequences, state
from autograph.trace.attributes import class_of, find_in_class
from autograph.trace.branches import branch, distribute
from autograph.trace.concretize import concrete_if_possible
from autograph.trace.context import fail, invoke, refuse, trace
from autograph.trace.emit import emit, natively
from autograph.trace.heap import assign, birth_of, variable
from autograph.trace.host import TEXT, host_call, host_query, mark_reachable
from autograph.trace.kinds import is_generated, is_transparent, is_users_class
from autograph.trace.numeric import apply_rule
from autograph.trace.values import (
    Staged,
    StagedList,
    StagedRange,
    Symbolic,
    is_array,
    is_number,
    is_opaque,
    is_plain,
    is_tensor,
)
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import BOOL, INT, OBJECT
from autograph_runtime.ops import Reach
from autograph_runtime.ops.inference import stand_in

_REFLECTED = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "ge": "le", "gt": "lt"}
_NOT_IN_PLACE = ("invert", "index", "in_", "is_", "is_not")


def has_users_methods(value: Any) -> bool:
    cls = type(value)
    return is_transparent(cls) or (isinstance(value, tuple | enum.Enum) and is_users_class(cls))


def special(value: Any, name: str) -> Any:
    """The user's own `__name__` method for the value, or None."""
    if not has_users_methods(value):
        return None
    found = find_in_class(type(value), f"__{name}__")
    return found if isinstance(found, types.FunctionType) else None


def _at_run_time(function: Callable[..., Any], *operands: Any, result: Any = OBJECT) -> Staged:
    changes_first = function.__name__.startswith("i") and birth_of(operands[0])
    if sequences.reach_of(class_of(operands[0])) is Reach.OUTPUT and not changes_first:
        mark_reachable(operands)
        return host_call(function, operands, reach=Reach.OUTPUT, result=result)
    return host_call(function, operands, result=result)


def truth(value: Any) -> Any:
    """`bool(value)`: a Python bool, which may be staged."""
    return value if type(value) is bool else distribute(_truth, value)


def _truth(value: Any) -> Any:
    if is_tensor(value):
        return numpy.truth(value)
    if is_opaque(value):
        return host_query(bool, value, result=BOOL)
    if method := special(value, "bool"):
        return truth(invoke(method, value))
    sized = isinstance(value, list | dict | set | StagedList | StagedRange | mappings.View)
    if sized or special(value, "len"):
        return operate("gt", length(value), 0)
    return isinstance(value, Symbolic) or natively(bool, value)


def negation(value: Any) -> Any:
    test = truth(value)
    return emit(ops.NUMBER_OPS[operator.not_], test) if isinstance(test, Staged) else not test


def length(value: Any) -> Any:
    if method := special(value, "len"):
        return sequences.as_index(invoke(method, value))
    if is_tensor(value) or isinstance(value, numpy.Flat):
        return numpy.length(value)
    if isinstance(value, sequences.SEQUENCES):
        return sequences.length(value)
    if (codes := characters.table_of(value)) is not None:
        return numpy.length(codes)
    holder = value.holder if isinstance(value, mappings.View) else value
    if isinstance(holder, dict | set) and (keys := mappings.keys(holder)) is not None:
        return len(keys)
    return natively(len, value) if is_plain(value) else host_query(len, value, result=INT)


def operate(name: str, *operands: Any) -> Any:
    """An operator, by its name in the `operator` module."""
    return distribute(lambda *options: _operate(name, options), *operands)


def _operate(name: str, operands: tuple[Any, ...]) -> Any:
    if name in ("is_not", "not_in"):
        return negation(_operate("is_" if name == "is_not" else "in_", operands))
    if name == "is_":
        return _identical(*operands)
    if name == "in_":
        return contains(operands[1], operands[0])
    function = getattr(operator, name)
    if any(map(has_users_methods, operands)):
        result = _overloaded(name, operands)
        if result is not NotImplemented:
            return result
    if all(map(is_plain, operands)) and not any(isinstance(each, np.generic) for each in operands):
        return natively(function, *operands)
    codes = [characters.code_of(operand) for operand in operands]
    if name in _REFLECTED and not any(code is None for code in codes):
        return operate(name, *codes)
    if name in ("mod", "imod") and class_of(operands[0]) is str:
        return host_query(operator.mod, *operands, result=TEXT)
    if all(class_of(operand) is str for operand in operands) and len(operands) == 2:
        return host_query(function, *operands, result=BOOL if name in _REFLECTED else TEXT)
    if any(is_opaque(operand) or state.is_volatile(operand) for operand in operands):
        return _at_run_time(function, *operands)
    result = _on_containers(name, *operands) if len(operands) == 2 else NotImplemented
    return _numeric(name, operands) if result is NotImplemented else result


def _numeric(name: str, operands: tuple[Any, ...]) -> Any:
    function = getattr(operator, name)
    odd = [each for each in operands if each is None or isinstance(each, type | str | bytes)]
    if (
        odd
        and not any(map(is_array, operands))
        and all(is_tensor(each) or is_plain(each) for each in operands)
    ):
        if name in ("eq", "ne") or any(each is None for each in odd):
            # The outcome, False or a TypeError, does not depend on the number.
            samples = (stand_in(each.tensor) if is_tensor(each) else each for each in operands)
            return natively(function, *samples)
    if any(is_tensor(operand) or isinstance(operand, np.generic) for operand in operands):
        return apply_rule(
            numpy.operate, (name, *operands), lambda: _at_run_time(function, *operands)
        )
    if name in ("eq", "ne") and not any(
        isinstance(each, Symbolic | tuple | list | dict | set) for each in operands
    ):
        same = _identical(*operands)
        return same if name == "eq" else negation(same)
    return _at_run_time(function, *operands)


def _identical(first: Any, second: Any) -> Any:
    cls, other = class_of(first), class_of(second)
    if cls is not None and other is not None and cls is not other:
        return False
    staged = isinstance(first, Staged) or isinstance(second, Staged)
    if staged and first is second:
        return True
    if cls is other and cls in (bool, np.bool_):
        return truth(operate("eq", first, second))
    if _has_no_identity(first) and _has_no_identity(second):
        refuse(
            "a graph does not keep the identity of numbers and tuples, which `is` asks for.",
            "Compare them with `==`.",
        )
    if isinstance(first, StagedList) and isinstance(second, StagedList):
        return emit(ops.identical, first.columns[0], second.columns[0])
    operands = (
        [outside.as_input(each) if outside.source_of(each) else each for each in (first, second)]
        if staged
        else []
    )
    if staged and all(isinstance(each, Staged | Value) or is_plain(each) for each in operands):
        return emit(ops.identical, *operands)
    trace().guards.distinct.update(id(each) for each in (first, second) if outside.source_of(each))
    return first is second


def _has_no_identity(value: Any) -> bool:
    if isinstance(value, Staged):
        return is_tensor(value) and not is_array(value)
    if type(value) is int:
        return not -5 <= value <= 256  # Python keeps one object for each of these.
    return isinstance(value, float | complex | np.number) or (
        isinstance(value, tuple) and len(value) > 0
    )


def _overloaded(name: str, operands: tuple[Any, ...]) -> Any:
    """Try the user's special methods, in Python's order."""
    stem = name.rstrip("_")
    attempts = [(stem, operands)]
    if len(operands) == 2:
        left, right = operands
        if stem.startswith("i") and name not in _NOT_IN_PLACE:
            stem = stem[1:]
            attempts.append((stem, operands))
        reflected = (_REFLECTED.get(stem, f"r{stem}"), (right, left))
        if type(right) is not type(left) and isinstance(right, type(left)):
            attempts.insert(-1, reflected)
        elif not is_tensor(left) or is_number(left):
            attempts.append(reflected)
    for method_name, args in attempts:
        method = special(args[0], method_name)
        if method is None and method_name == "ne" and special(args[0], "eq"):
            return negation(operate("eq", *args))
        if method is not None and is_generated(method):
            return host_query(getattr(operator, name), *operands)
        if method is not None and (result := invoke(method, *args)) is not NotImplemented:
            return result
    return NotImplemented


def _on_containers(name: str, left: Any, right: Any) -> Any:
    classes = class_of(left), class_of(right)
    is_list = classes[0] is list
    if name == "iadd" and is_list and not is_tensor(right):
        invoke(list.extend, left, right)
        return left
    if name in ("add", "iadd") and isinstance(left, tuple) and isinstance(right, tuple):
        return tuple(left) + tuple(right)
    if name == "add" and classes == (list, list):
        joined = iteration.collect(left)
        invoke(list.extend, joined, right)
        return joined
    if name in ("mul", "imul") and not (name == "imul" and is_list):
        for items, count in ((left, right), (right, left)):
            counts = not is_array(count) and issubclass(class_of(count) or object, int | np.integer)
            if counts and (isinstance(items, tuple) or class_of(items) is list):
                return _repeated(items, sequences.as_index(count))
    if name in ("or_", "ior") and isinstance(left, dict) and isinstance(right, dict):
        merged = left if name == "ior" else invoke(dict, left)
        invoke(dict.update, merged, right)
        return merged
    if name in _REFLECTED and (
        classes == (list, list) or (isinstance(left, tuple) and isinstance(right, tuple))
    ):
        return _compared(name, left, right)
    if all(isinstance(each, set | frozenset | dict | mappings.View) for each in (left, right)):
        return _on_sets(name, left, right)
    if (
        name in ("eq", "ne")
        and (left is None or right is None)
        and not (is_tensor(left) or is_tensor(right))
    ):
        return name == "ne"
    return NotImplemented


def _on_sets(name: str, left: Any, right: Any) -> Any:
    members = [
        mappings.keys(each) if isinstance(each, set | frozenset) else None for each in (left, right)
    ]
    if None in members or (name.startswith("i") and type(left) is set):
        return NotImplemented
    first, second = (type(each)(keys) for each, keys in zip((left, right), members, strict=True))
    return lists.with_births(natively(getattr(operator, name), first, second))


def _repeated(items: Any, count: Any) -> Any:
    if isinstance(items, tuple):
        count = concrete_if_possible(count)
        return tuple(items) * count if is_plain(count) else host_call(operator.mul, (items, count))
    if is_plain(count) and count <= 64 and not isinstance(items, StagedList):
        return lists.born(list(sequences.items_of(items)) * count)
    result = lists.born([])
    iteration.for_each(invoke(range, count), lambda _: invoke(list.extend, result, items))
    return result


def equal(first: Any, second: Any) -> Any:
    """As containers compare their items: by identity first."""
    if first is second:
        return True
    if is_array(first) and is_array(second):
        return branch(
            _identical(first, second), lambda: True, lambda: truth(operate("eq", first, second))
        )
    return truth(operate("eq", first, second))


def _compared(name: str, left: Any, right: Any) -> Any:
    if isinstance(left, StagedList) or isinstance(right, StagedList):
        return host_query(getattr(operator, name), left, right)
    lefts, rights = sequences.items_of(left), sequences.items_of(right)
    if name in ("eq", "ne") and len(lefts) != len(rights):
        return name == "ne"

    def from_place(start: int) -> Any:
        for place in range(start, min(len(lefts), len(rights))):
            same = equal(lefts[place], rights[place])
            if same is not True:
                pair = lefts[place], rights[place]
                return branch(
                    same,
                    lambda place=place: from_place(place + 1),  # type: ignore[misc]
                    lambda pair=pair: (
                        name == "ne" if name in ("eq", "ne") else operate(name, *pair)
                    ),  # type: ignore[misc]
                )
        return getattr(operator, name)(len(lefts), len(rights))

    return from_place(0)


def contains(holder: Any, item: Any) -> Any:
    if method := special(holder, "contains"):
        return truth(invoke(method, holder, item))
    if isinstance(holder, mappings.View) and holder.name == "keys":
        holder = holder.holder
    if is_plain(holder) and is_plain(item):
        return natively(operator.contains, holder, item)
    if is_array(holder):
        return truth(invoke(np.any, operate("eq", holder, item)))
    if (
        isinstance(item, characters.Character)
        and is_plain(holder)
        and not isinstance(holder, bytes)
    ):
        holder = tuple(holder)
    small_set = isinstance(holder, set | frozenset) and is_tensor(item) and not is_array(item)
    if isinstance(holder, dict | set | frozenset) and not small_set:
        return mappings.contains(holder, item)
    if is_opaque(holder) or state.is_volatile(holder) or isinstance(holder, str | bytes):
        return host_query(operator.contains, holder, item, result=BOOL)
    found = variable("found", False)
    iteration.for_each(holder, lambda member: assign(found, equal(member, item)), found.get)
    return found.get()


def get_item(holder: Any, key: Any) -> Any:
    return distribute(_get_item, holder, key)


def _get_item(holder: Any, key: Any) -> Any:
    if is_tensor(holder) or numpy.is_indexer(holder):
        return apply_rule(
            numpy.get_item,
            (holder, _as_key(key)),
            lambda: host_call(operator.getitem, (holder, key)),
        )
    if method := special(holder, "getitem"):
        return invoke(method, holder, key)
    at_staged_place = not isinstance(key, slice) and not (is_plain(holder) and is_plain(key))
    if at_staged_place and (codes := characters.table_of(holder)) is not None:
        return characters.character_at(codes, sequences.as_index(key))
    if isinstance(holder, sequences.SEQUENCES):
        return sequences.get(holder, key)
    if isinstance(holder, dict):
        return mappings.get(holder, key)
    if is_plain(holder) and is_plain(key) and not isinstance(holder, np.generic):
        return natively(operator.getitem, holder, key)
    return _at_run_time(operator.getitem, holder, key)


def _as_key(key: Any) -> Any:
    return sequences.as_index(key) if special(key, "index") else key


def set_item(holder: Any, key: Any, value: Any) -> None:
    distribute(lambda option, index: _set_item(option, index, value), holder, key)


def _set_item(holder: Any, key: Any, value: Any) -> None:
    if is_tensor(holder) or numpy.is_indexer(holder):
        args = (holder, _as_key(key), value)
        apply_rule(numpy.set_item, args, lambda: host_call(operator.setitem, args))
    elif method := special(holder, "setitem"):
        invoke(method, holder, key, value)
    elif isinstance(holder, list | StagedList):
        sequences.put(holder, key, value)
    elif isinstance(holder, dict):
        mappings.put(holder, key, value)
    elif isinstance(holder, tuple) or is_plain(holder):
        fail(TypeError(f"'{type(holder).__name__}' object does not support item assignment"))
    else:
        _at_run_time(operator.setitem, holder, key, value)


def delete_item(holder: Any, key: Any) -> None:
    distribute(_delete_item, holder, key)


def _delete_item(holder: Any, key: Any) -> None:
    if method := special(holder, "delitem"):
        invoke(method, holder, key)
    elif isinstance(holder, StagedList) and not isinstance(key, slice):
        lists.pop(holder, sequences.as_index(key))
    elif isinstance(holder, list | StagedList):
        sequences.change(holder, operator.delitem, key)
    elif isinstance(holder, dict):
        mappings.change(holder, operator.delitem, key)
    else:
        _at_run_time(operator.delitem, holder, key)
