"""Strings and bytes read at staged places. Characters are compared as code points, natively."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autograph.trace.core.context import trace
from autograph.trace.core.emit import emit, lift
from autograph.trace.core.values import Staged, Symbolic
from autograph.trace.objects import outside
from autograph_runtime import ops
from autograph_runtime.graph.types import INT, ObjectType, array_type


@dataclass(eq=False, repr=False)
class Character(Symbolic):
    """A string of length 1."""

    code: Any

    def recipe(self) -> tuple[Any, ...]:
        return chr, self.code


def code_points(text: str | bytes) -> np.ndarray[Any, Any]:
    if isinstance(text, bytes):
        return np.frombuffer(text, np.uint8).copy()
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint32)


def table_of(text: Any) -> Staged | None:
    """The codes of a string or bytes that is a constant or an input of the graph."""
    if type(text) in (str, bytes):
        return Staged(lift(code_points(text)))
    if not isinstance(text, Staged) or text.type not in (ObjectType(str), ObjectType(bytes)):
        return None
    state = trace()
    source = next((each.source for each in state.guards.inputs if each.value is text.value), None)
    if source is not None and id(text.value) not in state.tables:
        call = f"{state.guards.bind(code_points)}({source.variable})"
        codes = state.guards.fetch(call, f"{source.path}[:]")
        dtype = np.uint32 if text.type == ObjectType(str) else np.uint8
        table = outside.new_input(codes, array_type(dtype, [None]), None)
        state.pinnable[table.value] = source.path
        state.tables[id(text.value)] = table
    return state.tables.get(id(text.value))


def item_at(table: Staged, index: Any) -> Any:
    """A character of a string, or an int of bytes."""
    code = emit(ops.convert, emit(ops.load, table, index), type=INT)
    return code if table.tensor.dtype == np.uint8 else Character(code)


def code_of(value: Any) -> Any:
    """The code point of a string of length 1, else None."""
    if isinstance(value, Character):
        return value.code
    return ord(value) if type(value) is str and len(value) == 1 else None
