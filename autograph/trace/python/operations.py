"""Python's operators and truth, on the values of a trace."""

import operator
from typing import Any

import numpy as np

from autograph.trace import numpy
from autograph.trace.control.branches import distribute
from autograph.trace.core.context import fail, invoke, position, refuse, trace
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.kinds import is_generated
from autograph.trace.core.values import (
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
from autograph.trace.objects import characters, outside, state
from autograph.trace.objects.heap import require_identity
from autograph.trace.objects.host import TEXT, host_operator, host_query
from autograph.trace.python import containers, mappings
from autograph.trace.python.classes import class_of, has_users_methods, special
from autograph.trace.python.containers import COMPARISONS
from autograph.trace.python.numeric import apply_rule
from autograph.trace.python.subscripts import length
from autograph.trace.python.wording import worded_by_numpy
from autograph_runtime import ops
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.types import BOOL
from autograph_runtime.ops.inference import stand_in

_MIRRORED = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "ge": "le", "gt": "lt"}
_SHARED_INTS = range(-5, 257)
"""Python keeps one object for each of these."""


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


def operate(name: str, *operands: Any) -> Any:
    """An operator, by its name in the `operator` module, or "in_" or "not_in"."""
    return distribute(lambda *options: _operate(name, options), *operands)


def _operate(name: str, operands: tuple[Any, ...]) -> Any:
    if name in ("is_not", "not_in"):
        return negation(_operate("is_" if name == "is_not" else "in_", operands))
    if name == "is_":
        return _identical(*operands)
    if name == "in_":
        return containers.contains(operands[1], operands[0])
    for rule in (
        _overloaded,
        _on_constants,
        _on_text,
        _on_containers,
        _on_array_and_none,
        _on_unlike_things,
    ):
        result = rule(name, operands)
        if result is not NotImplemented:
            return result

    def by_python() -> Any:
        return host_operator(getattr(operator, name), class_of(operands[0]), *operands)

    if any(is_tensor(operand) or isinstance(operand, np.generic) for operand in operands):
        with worded_by_numpy(getattr(operator, name), operands):
            return apply_rule(numpy.operate, (name, *operands), by_python)
    return by_python()


def _overloaded(name: str, operands: tuple[Any, ...]) -> Any:
    """Try the user's special methods, in Python's order."""
    if not any(map(has_users_methods, operands)):
        return NotImplemented
    for method_name, args in _special_methods(name.rstrip("_"), operands):
        method = special(args[0], method_name)
        if method is None and method_name == "ne" and special(args[0], "eq"):
            return negation(operate("eq", *args))
        if method is not None and is_generated(method):
            return host_query(getattr(operator, name), *operands)
        if method is not None and (result := invoke(method, *args)) is not NotImplemented:
            return result
    return NotImplemented


def _special_methods(name: str, operands: tuple[Any, ...]) -> list[tuple[str, tuple[Any, ...]]]:
    attempts = [(name, operands)]
    if len(operands) == 1:
        return attempts
    left, right = operands
    if name.startswith("i"):
        name = name[1:]
        attempts.append((name, operands))
    reflected = (_MIRRORED.get(name, f"r{name}"), (right, left))
    if type(right) is not type(left) and isinstance(right, type(left)):
        attempts.insert(-1, reflected)
    elif not is_tensor(left) or is_number(left):  # NumPy decides for itself whether to give way.
        attempts.append(reflected)
    return attempts


def _on_constants(name: str, operands: tuple[Any, ...]) -> Any:
    if is_plain(operands) and not any(isinstance(operand, np.generic) for operand in operands):
        return natively(getattr(operator, name), *operands)
    return NotImplemented


def _on_text(name: str, operands: tuple[Any, ...]) -> Any:
    if len(operands) == 1 or class_of(operands[0]) is not str:
        return NotImplemented
    first, second = map(characters.code_of, operands)
    if name in COMPARISONS and first is not None and second is not None:
        return operate(name, first, second)
    if name in ("mod", "imod") or class_of(operands[1]) is str:
        result = BOOL if name in COMPARISONS else TEXT
        return host_query(getattr(operator, name), *operands, result=result)
    return NotImplemented


def _on_containers(name: str, operands: tuple[Any, ...]) -> Any:
    if len(operands) == 1 or any(is_opaque(each) or state.is_volatile(each) for each in operands):
        return NotImplemented
    return containers.operate(name, *operands)


def _on_array_and_none(name: str, operands: tuple[Any, ...]) -> Any:
    """End the path, since an opaque result would make all that follows opaque.

    It is traced, though never run, in `if previous is not None: change = x - previous`.
    """
    has_array = any(is_array(each) and each.tensor.dtype.kind in "biufc" for each in operands)
    if name in ("eq", "ne") or not has_array or all(each is not None for each in operands):
        return NotImplemented
    host_query(getattr(operator, name), *operands)  # This raises, unless the array is empty.
    where, problem = position(), "an empty array is combined with None."
    fail(StagingError.at(where.filename, where.line, problem, "Test for None first."))


def _on_unlike_things(name: str, operands: tuple[Any, ...]) -> Any:
    """Such as `best == None` and `None < 1.5`, whose outcome depends on no value."""
    if any(is_array(each) or is_opaque(each) for each in operands):
        return NotImplemented
    asks_equality = name in ("eq", "ne")
    if any(map(is_tensor, operands)) and all(
        is_tensor(each) or is_plain(each) for each in operands
    ):
        no_numbers = type(None) | type | str | bytes if asks_equality else type(None)
        if not any(isinstance(each, no_numbers) for each in operands):
            return NotImplemented
        samples = (stand_in(each.tensor) if is_tensor(each) else each for each in operands)
        return natively(getattr(operator, name), *samples)
    has_contents = any(
        isinstance(each, Symbolic | np.generic | tuple | list | dict | set) for each in operands
    )
    if asks_equality and (not has_contents or any(each is None for each in operands)):
        return operate("is_" if name == "eq" else "is_not", *operands)
    return NotImplemented


def _identical(first: Any, second: Any) -> Any:
    pair, cls, other = (first, second), class_of(first), class_of(second)
    if cls is not None and other is not None and cls is not other:
        return False
    if isinstance(first, Symbolic) and first is second:
        return True
    if cls is other and cls in (bool, np.bool_):
        return truth(operate("eq", first, second))
    if all(map(_has_no_identity, pair)):
        refuse(
            "a graph does not keep the identity of numbers and tuples, which `is` asks for.",
            "Compare them with `==`.",
        )
    for each in pair if first is not second else ():
        require_identity(each)
    if isinstance(first, StagedList) and isinstance(second, StagedList):
        return emit(ops.identical, first.columns[0], second.columns[0])
    outsiders = [each for each in pair if outside.source_of(each)]
    if any(isinstance(each, Staged) for each in pair):
        if any(trace().journal.birth_of(each) for each in pair):
            return False
        if outsiders:
            pair = (
                next(each for each in pair if isinstance(each, Staged)),
                outside.as_input(outsiders[0]),
            )
        return emit(ops.identical, *pair)
    trace().guards.distinct.update(map(id, outsiders))
    return first is second


def _has_no_identity(value: Any) -> bool:
    if isinstance(value, Staged):
        return is_tensor(value) and not is_array(value)
    if type(value) is int:
        return value not in _SHARED_INTS
    return (
        bool(value) if isinstance(value, tuple) else isinstance(value, float | complex | np.number)
    )
