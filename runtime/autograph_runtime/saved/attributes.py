"""A node's attributes as JSON. The schema gives each a form, which says how it is spelled."""

from collections.abc import Mapping
from typing import Any

from autograph_runtime.graph.nodes import Node
from autograph_runtime.ops import Reach, Slice
from autograph_runtime.saved import names
from autograph_runtime.saved.data import DataReader, DataWriter, function_name
from autograph_runtime.saved.faults import Unstorable, exactly, require
from autograph_runtime.saved.types import read_dtype, read_type, write_dtype, write_type

_PLAIN = {"bool": bool, "int": int, "text": str}


def write_attributes(node: Node, forms: Mapping[str, str], data: DataWriter) -> dict[str, Any]:
    if unknown := sorted(node.attrs.keys() - forms.keys()):
        raise Unstorable(f"`{node.op.name}` with `{unknown[0]}`")
    # The function comes first, since it best explains why a call cannot be stored.
    order = sorted(node.attrs, key=lambda name: (name != "function", name))
    return {name: _write(forms[name].rstrip("?"), node.attrs[name], data) for name in order}


def _write(form: str, value: Any, data: DataWriter) -> Any:
    if value is None or form in _PLAIN:
        return value
    match form:
        case "ints" | "places":
            return [int(item) for item in value]
        case "dtype":
            return write_dtype(value)
        case "type":
            return write_type(value)
        case "types":
            return [write_type(item) for item in value]
        case "index":
            return [[e.start, e.stop, e.step] if isinstance(e, Slice) else e for e in value]
        case "ufunc":
            return data.write(value)["name"].removeprefix("ufunc.")
        case "function":
            return function_name(value)
        case "reach":
            return value.value
        case "kwargs":
            return [[key, data.write(item)] for key, item in value.items()]
    return data.write(tuple(value) if form == "args" else value)


def read_attributes(
    fields: Any, forms: Mapping[str, str], operands: int, data: DataReader
) -> dict[str, Any]:
    require(exactly(dict, fields).keys() <= forms.keys(), "an attribute is unknown")
    return {
        name: None
        if form.endswith("?") and fields.get(name) is None
        else _read(form.rstrip("?"), fields[name], operands, data)
        for name, form in forms.items()
        if name in fields or not form.endswith("?")
    }


def _read(form: str, value: Any, operands: int, data: DataReader) -> Any:
    if form in _PLAIN:
        return exactly(_PLAIN[form], value)
    match form:
        case "ints" | "places":
            items = tuple(exactly(int, item) for item in exactly(list, value))
            in_range = all(0 <= item < operands for item in items)
            require(form == "ints" or in_range, "an operand is missing")
            return items
        case "dtype":
            return read_dtype(value)
        case "type":
            return read_type(value)
        case "types":
            return tuple(map(read_type, exactly(list, value)))
        case "index":
            return tuple(map(_index_entry, exactly(list, value)))
        case "ufunc":
            return names.UFUNCS[value]
        case "function":
            return names.FUNCTIONS[value]
        case "reach":
            return Reach(value)
        case "args":
            return data.read(exactly(list, value), operands)
        case "kwargs":
            pairs = (exactly(list, pair) for pair in exactly(list, value))
            return {exactly(str, key): data.read(item, operands) for key, item in pairs}
    return data.read(value)


def _index_entry(entry: Any) -> Any:
    if entry in ("int", "array", "new"):
        return entry
    start, stop, step = (exactly(bool, given) for given in exactly(list, entry))
    return Slice(start, stop, step)
