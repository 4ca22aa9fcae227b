"""Turns a file's JSON document and arrays into a description, trusting none of it.

A fault raises `Damaged`, or whatever Python raises for a field that is missing or misshapen.
"""

from typing import Any

from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, ErrState, Node, Position, Value
from autograph_runtime.graph.types import ListType
from autograph_runtime.graph.verifier import verify
from autograph_runtime.saved import schema
from autograph_runtime.saved.attributes import read_attributes
from autograph_runtime.saved.data import Array, DataReader
from autograph_runtime.saved.description import (
    ACCESSES,
    KINDS,
    Description,
    Marker,
    Parameter,
    Part,
)
from autograph_runtime.saved.faults import entry, exactly, require
from autograph_runtime.saved.types import read_type

MAX_CALLERS = 256


def read_document(document: dict[str, Any], arrays: list[Array]) -> Description:
    return _Reader(document, arrays).description()


def _text(value: Any) -> str:
    """Names end up in code objects and symbols, which take only text that can be encoded."""
    require(b"\0" not in exactly(str, value).encode(), "a name has a null character")
    return str(value)


def _count(value: Any) -> int:
    require(0 <= exactly(int, value) < 2**31, "a line or column is out of range")
    return int(value)


def _read_positions(entries: Any) -> list[Position]:
    positions: list[Position] = []
    depths: list[int] = []
    for filename, line, function, place, columns in exactly(list, entries):
        caller = None if place is None else entry(positions, place)
        depths.append(0 if place is None else depths[place] + 1)
        require(depths[-1] <= MAX_CALLERS, f"a line has more than {MAX_CALLERS} callers")
        if columns is not None:
            start, end = map(_count, columns)
            columns = start, end
        positions.append(Position(_text(filename), _count(line), _text(function), caller, columns))
    return positions


def _read_errstate(settings: Any) -> ErrState:
    known = exactly(dict, settings).keys() <= {"divide", "over", "under", "invalid"}
    require(known and {*settings.values()} <= {"ignore", "warn", "raise"}, "an errstate is unknown")
    return tuple(settings.items())


class _Reader:
    def __init__(self, document: dict[str, Any], arrays: list[Array]) -> None:
        self._document = document
        self._data = DataReader(document["objects"], arrays)
        self._types = [read_type(fields) for fields in exactly(list, document["types"])]
        self._positions = _read_positions(document["positions"])
        self._values: list[Value] = []
        self._parts: list[Part] = []

    def description(self) -> Description:
        document = self._document
        graph = Graph(_text(document["name"]), self._block(document["body"]))
        verify(graph)
        for fields in exactly(list, document["parts"]):
            self._parts.append(self._part(exactly(dict, fields)))
        state = exactly(list, document["state"])
        description = Description(
            graph,
            [self._parameter(fields) for fields in exactly(list, document["parameters"])],
            self._parts,
            {_text(name): self._data.read(value) for name, value in state},
            self._data.read(document["result"], len(graph.body.results)),
            entry(self._positions, document["definition"]),
        )
        if "custom_vjp" in document:
            description.custom_vjp = entry(self._positions, document["custom_vjp"])
        _check_parts(description)
        return description

    def _define(self, definitions: Any, node: Node | None) -> list[Value]:
        pairs = exactly(list, definitions)
        values = [Value(entry(self._types, place), node, _text(name)) for place, name in pairs]
        self._values += values
        return values

    def _use(self, numbers: Any) -> list[Value]:
        return [entry(self._values, number) for number in exactly(list, numbers)]

    def _block(self, fields: Any) -> Block:
        params = self._define(fields["params"], None)
        nodes = [self._node(exactly(dict, node)) for node in exactly(list, fields["nodes"])]
        return Block(params, nodes, self._use(fields["results"]))

    def _node(self, fields: dict[str, Any]) -> Node:
        op, inputs = (
            schema.op_named(exactly(str, fields["op"])),
            self._use(fields.get("inputs", [])),
        )
        forms = schema.schema_of(op).attributes
        node = Node(
            op,
            inputs,
            read_attributes(fields.get("attributes", {}), forms, len(inputs), self._data),
            [self._block(block) for block in exactly(list, fields.get("blocks", []))],
            entry(self._positions, fields["at"]),
            _read_errstate(fields.get("errstate", {})),
        )
        schema.check(node)
        node.outputs = self._define(fields.get("outputs", []), node)
        return node

    def _optional(self, fields: dict[str, Any], key: str) -> Any:
        return self._data.read(fields[key]) if key in fields else Marker.NOTHING

    def _parameter(self, fields: Any) -> Parameter:
        keyword_only = exactly(bool, fields["keyword_only"])
        return Parameter(_text(fields["name"]), keyword_only, self._optional(fields, "default"))

    def _part(self, fields: dict[str, Any]) -> Part:
        part = Part(_text(fields["path"]), fields["access"], fields.get("parent"))
        part.key, part.fixed = self._data.read(fields.get("key")), self._optional(fields, "fixed")
        part.kind, part.apart = fields.get("kind"), exactly(bool, fields["apart"])
        part.class_name = _text(fields["class_name"]) if "class_name" in fields else None
        part.input = exactly(int, fields["input"]) if "input" in fields else None
        require(part.access in ACCESSES and part.kind in (*KINDS, None), "a part is unknown")
        if part.access in ("argument", "state"):
            require(part.parent is None, "an argument has a parent")
        else:
            entry(self._parts, part.parent)
        hash(part.key)
        return part


def _check_parts(description: Description) -> None:
    params, parts = description.graph.body.params, description.parts
    inputs = sorted(part.input for part in parts if part.input is not None)
    require(inputs == list(range(len(params))), "the parts do not match the graph's inputs")
    require(not any(isinstance(param.type, ListType) for param in params), "an input is a list")
    names = [parameter.name for parameter in description.parameters]
    arguments = [part.key for part in parts if part.access == "argument"]
    unique = len(set(names)) == len(names)
    require(unique and sorted(arguments) == sorted(names), "the parts do not match the parameters")
    for part in parts:
        parent = None if part.parent is None else parts[part.parent]
        if parent is not None and parent.access == "state":
            is_name = part.access == "item" and part.key in description.state
            require(is_name and part.input is not None, "the state lacks a value")
        elif parent is not None:
            require(parent.kind or parent.access == "keys", "a part's parent is no container")
