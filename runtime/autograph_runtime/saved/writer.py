"""Turns a description into a file's JSON document and arrays. docs/saving.md has the format."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograph_runtime.graph.aliasing import written_inputs
from autograph_runtime.graph.nodes import Block, Node, Position, Value
from autograph_runtime.saved import schema
from autograph_runtime.saved.attributes import write_attributes
from autograph_runtime.saved.data import Array, DataWriter
from autograph_runtime.saved.description import Description, Marker, Part
from autograph_runtime.saved.faults import Damaged, Unstorable
from autograph_runtime.saved.obstacles import Obstacles
from autograph_runtime.saved.types import write_type

_MOVE_IT = "Move it out of the function, or write it with NumPy."
_BIND_IT = (
    "Use arrays, numbers, strings and containers of them; bind the rest with functools.partial."
)


def write_document(
    description: Description, obstacles: Obstacles
) -> tuple[dict[str, Any], list[Array]]:
    """Raises an `AutographError` that lists `obstacles`, and all else that cannot be stored."""
    writer = _Writer(description, obstacles)
    document = writer.document()
    obstacles.refuse_if_any(description.graph.name)
    return document, writer.data.arrays


class _Table:
    def __init__(self) -> None:
        self.entries: list[Any] = []
        self._places: dict[str, int] = {}

    def place(self, entry: Any) -> int:
        place = self._places.setdefault(json.dumps(entry), len(self.entries))
        if place == len(self.entries):
            self.entries.append(entry)
        return place


class _Writer:
    def __init__(self, description: Description, obstacles: Obstacles) -> None:
        self.data = DataWriter()
        self._description, self._obstacles = description, obstacles
        self._types, self._positions = _Table(), _Table()
        self._numbers: dict[Value, int] = {}
        self._untyped: list[Value] = []
        """Their types cannot be stored. A line's other problems say more, so these go last."""

    def document(self) -> dict[str, Any]:
        description, graph = self._description, self._description.graph
        document: dict[str, Any] = {
            "name": graph.name,
            "definition": self._position(description.definition),
            "body": self._block(graph.body),
            "parameters": [
                {"name": each.name, "keyword_only": each.keyword_only}
                | self._default("default", each.default)
                for each in description.parameters
            ],
            "parts": [self._part(part) for part in description.parts],
            "state": self._state(),
        }
        with self._noting(None, "the result has", _BIND_IT):
            document["result"] = self.data.write(description.result)
        for value in self._untyped:
            with self._noting(value.node or value, "this uses", _BIND_IT):
                write_type(value.type)
        if description.custom_vjp is not None:
            document["custom_vjp"] = self._position(description.custom_vjp)
        tables = {"types": self._types.entries, "positions": self._positions.entries}
        return document | tables | {"objects": self.data.objects}

    @contextmanager
    def _noting(self, culprit: Node | Value | None, subject: str, remedy: str) -> Iterator[None]:
        """Blames a node's line, the lines that use a value, or else the function's first line."""
        try:
            yield
        except (Unstorable, Damaged) as error:
            unstorable = f"{subject} {error}, which no file can hold."
            problem = (
                unstorable if isinstance(error, Unstorable) else f"this cannot be saved: {error}."
            )
            lines = (
                [culprit.position] if isinstance(culprit, Node) else self._description.uses(culprit)
            )
            for where in lines:
                self._obstacles.add(where, problem, remedy)

    def _position(self, position: Position) -> int:
        place = None
        for each in reversed(list(position.with_callers())):
            columns = each.columns and list(each.columns)
            place = self._positions.place([each.filename, each.line, each.function, place, columns])
        assert place is not None
        return place

    def _define(self, values: list[Value]) -> list[Any]:
        self._numbers.update(zip(values, itertools.count(len(self._numbers))))
        defined = []
        for value in values:
            try:
                defined.append([self._types.place(write_type(value.type)), value.name])
            except Unstorable:
                self._untyped.append(value)
        return defined

    def _block(self, block: Block) -> dict[str, Any]:
        return {
            "params": self._define(block.params),
            "nodes": [self._node(node) for node in block.nodes],
            "results": [self._numbers[value] for value in block.results],
        }

    def _node(self, node: Node) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "op": node.op.name,
            "inputs": [self._numbers[value] for value in node.inputs],
            "at": self._position(node.position),
        }
        with self._noting(node, "this has", _MOVE_IT):
            forms = schema.schema_of(node.op).attributes
            fields["attributes"] = write_attributes(node, forms, self.data)
            schema.check(node)
        fields["errstate"] = dict(node.errstate)
        fields["blocks"] = [self._block(block) for block in node.blocks]
        fields["outputs"] = self._define(node.outputs)
        return {key: value for key, value in fields.items() if value not in ([], {})}

    def _default(self, key: str, value: Any) -> dict[str, Any]:
        try:
            return {} if value is Marker.NOTHING else {key: self.data.write(value)}
        except Unstorable:
            return {key: self.data.write(Marker.UNSTORED)}

    def _part(self, part: Part) -> dict[str, Any]:
        plain = ("path", "access", "parent", "kind", "class_name", "input", "apart")
        fields = {name: getattr(part, name) for name in plain}
        fields = {name: value for name, value in fields.items() if value is not None}
        is_default = part.access == "argument" and any(
            each.name == part.key and each.default is part.fixed
            for each in self._description.parameters
        )
        with self._noting(None, f"`{part.path}` is", _BIND_IT):
            if part.access in ("argument", "item"):
                fields["key"] = self.data.write(part.key)
            if is_default:
                fields |= self._default("fixed", part.fixed)
            elif part.fixed is not Marker.NOTHING:
                fields["fixed"] = self.data.write(part.fixed)
        return fields

    def _state(self) -> list[Any]:
        description, entries = self._description, []
        params = description.graph.body.params
        parts, written = description.inputs, written_inputs(description.graph)
        places = {parts[place].key: place for place in description.captured}
        for name, value in description.state.items():
            param = params[places[name]] if name in places else None
            with self._noting(param, f"`{name}` is", _BIND_IT):
                entries.append([name, self.data.write(value)])
                if places.get(name) in written:
                    _require_own_memory(value, description.state)
        return entries


def _require_own_memory(array: Array, state: dict[str, Any]) -> None:
    """Each array is stored whole, so a write to one would no longer reach another."""
    for name, other in state.items():
        if other is not array and isinstance(other, np.ndarray) and np.shares_memory(array, other):
            raise Unstorable(f"an array that is written and overlaps `{name}`")
