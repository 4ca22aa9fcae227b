"""Constants and templates as JSON.

Arrays and generators go into one table, each once, so that what was one object is loaded as one.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.template import Construct, Operand, Rows, Select
from autograph_runtime.graph.types import TensorType, c_order, layout_of, type_of
from autograph_runtime.saved import names, streams
from autograph_runtime.saved.faults import Damaged, Unstorable, entry, exactly, require
from autograph_runtime.saved.types import read_dtype, read_order, write_dtype, write_type

Array = np.ndarray[Any, Any]

_EXACT_IN_JSON = 2**53
_COLLECTIONS = {"list": list, "set": set, "frozenset": frozenset}


def function_name(function: Any) -> str:
    if id(function) not in names.FUNCTION_NAMES:
        name = getattr(function, "__qualname__", getattr(function, "__name__", ""))
        name = name.rpartition(".")[2]
        is_ours = str(getattr(function, "__module__", "")).startswith("autograph.")
        if is_ours or not name.isidentifier() or name.startswith("_"):
            raise Unstorable("a py_function, logging, a generator or other work for Python")
        raise Unstorable(
            "an attribute of a Python object" if function is getattr else f"a call of `{name}`"
        )
    return names.FUNCTION_NAMES[id(function)]


class DataWriter:
    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        self._places: dict[int, int] = {}

    def write(self, value: Any) -> Any:
        cls = type(value)
        if value is None or cls in (bool, str) or (cls is int and abs(value) < _EXACT_IN_JSON):
            return value
        if cls is tuple:
            return self._each(value)
        if id(value) in names.CONSTANT_NAMES:
            return {"name": names.CONSTANT_NAMES[id(value)]}
        tag, content = self._template(value) or self._container(value) or self._atom(value)
        return {tag: content}

    def _each(self, values: Any) -> list[Any]:
        return [self.write(value) for value in values]

    def _template(self, value: Any) -> tuple[str, Any] | None:
        match value:
            case Operand(index):
                return "operand", index
            case Select(tag, options):
                return "select", [tag.index, self._each(options)]
            case Rows(columns, item):
                return "rows", [[column.index for column in columns], self.write(item)]
            case Construct(function, args):
                return "construct", [function_name(function), self._each(args)]
        return None

    def _container(self, value: Any) -> tuple[str, Any] | None:
        cls = type(value)
        if cls is list:
            return "list", self._each(value)
        if cls is set or cls is frozenset:
            return cls.__name__, sorted(self._each(value), key=repr)
        if cls is dict:
            return "dict", self._each(value.items())
        if cls is slice or cls is range:
            return cls.__name__, self._each((value.start, value.stop, value.step))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return "namedtuple", [cls.__name__, list(value._fields), self._each(value)]
        return None

    def _atom(self, value: Any) -> tuple[str, Any]:
        cls = type(value)
        if cls is int:
            return "int", hex(value)
        if cls is float:
            return "float", _float_text(value)
        if cls is complex:
            return "complex", [_float_text(value.real), _float_text(value.imag)]
        if cls is bytes:
            return "bytes", value.hex()
        if isinstance(value, np.dtype):
            return "dtype", write_dtype(value)
        if isinstance(value, np.generic) and isinstance(type_of(value), TensorType):
            return "scalar", [write_dtype(value.dtype), value.tobytes().hex()]
        if id(value) not in self._places:
            self.objects.append(self._object(value))
            self._places[id(value)] = len(self.objects) - 1
        return "object", self._places[id(value)]

    def _object(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        if cls in names.GENERATORS.values():
            return {"generator": self.write(cls), "state": self.write(streams.state_of(value))}
        if cls is not np.ndarray:
            named = isinstance(value, type) or (callable(value) and hasattr(value, "__name__"))
            raise Unstorable(
                f"`{value.__name__}`" if named else f"an object of the class {cls.__name__}"
            )
        write_dtype(value.dtype)
        write_type(type_of(value))
        order = layout_of(value)[0] or c_order(value.ndim)
        self.arrays.append(value.transpose(order))
        place = len(self.arrays) - 1
        return {"array": place, "order": list(order), "writeable": value.flags.writeable}


def _float_text(number: float) -> str:
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else repr(number)


class DataReader:
    def __init__(self, objects: Any, arrays: list[Array]) -> None:
        self._objects: list[Any] = []
        for fields in exactly(list, objects):
            self._objects.append(self._object(exactly(dict, fields), arrays))

    def _object(self, fields: dict[str, Any], arrays: list[Array]) -> Any:
        if "generator" in fields:
            cls = self.read(fields["generator"])
            require(cls in names.GENERATORS.values(), "a generator's class is unknown")
            return streams.restored(cls, self.read(fields["state"]))
        stored = entry(arrays, fields["array"])
        order = read_order(fields["order"], stored.ndim)
        array = stored.transpose([order.index(axis) for axis in range(stored.ndim)])
        array.flags.writeable = exactly(bool, fields["writeable"])
        return array

    def read(self, data: Any, operands: int | None = None) -> Any:
        """With `operands`, the data may be a template over that many values."""
        if data is None or type(data) in (bool, int, str):
            return data
        if type(data) is list:
            return self._each(data, operands)
        ((tag, content),) = exactly(dict, data).items()
        if tag in ("operand", "select", "rows", "construct"):
            if operands is None:
                raise Damaged("a constant refers to an operand")
            return self._template(tag, content, operands)
        if tag in ("list", "slice"):
            items = self._each(content, operands)
            return list(items) if tag == "list" else slice(*items)
        if tag == "dict":
            pairs = (exactly(list, pair) for pair in exactly(list, content))
            return {self.read(key): self.read(item, operands) for key, item in pairs}
        if tag == "namedtuple":
            name, fields, items = exactly(list, content)
            require(len(exactly(list, fields)) == len(items), "a namedtuple lacks a field")
            cls = _namedtuple(exactly(str, name), tuple(exactly(str, each) for each in fields))
            return cls(self._each(items, operands))
        return self._atom(tag, content)

    def _each(self, items: Any, operands: int | None = None) -> tuple[Any, ...]:
        return tuple(self.read(item, operands) for item in exactly(list, items))

    def _template(self, tag: str, content: Any, operands: int) -> Any:
        def operand(index: Any) -> Operand:
            require(0 <= exactly(int, index) < operands, "an operand is missing")
            return Operand(index)

        if tag == "operand":
            return operand(content)
        first, second = exactly(list, content)
        if tag == "select":
            return Select(operand(first), self._each(second, operands))
        if tag == "rows":
            return Rows(tuple(map(operand, exactly(list, first))), self.read(second, len(first)))
        return Construct(names.QUERIES[first], self._each(second, operands))

    def _atom(self, tag: str, content: Any) -> Any:
        match tag, content:
            case "name", str():
                return names.CONSTANTS[content]
            case "object", _:
                return entry(self._objects, content)
            case "int", str():
                return int(content, 16)
            case "float", str():
                return float(content)
            case "complex", [str(real), str(imaginary)]:
                return complex(float(real), float(imaginary))
            case "bytes", str():
                return bytes.fromhex(content)
            case "dtype", _:
                return read_dtype(content)
            case "scalar", [dtype, str(digits)]:
                (scalar,) = np.frombuffer(bytes.fromhex(digits), read_dtype(dtype))
                return scalar
            case "range", _:
                return range(*self._each(content))
            case "set" | "frozenset", _:
                return _COLLECTIONS[tag](self._each(content))
        raise Damaged("a value has an unknown tag")


class _NamedTuple(tuple[Any, ...]):
    """`collections.namedtuple` would paste the file's names into source code."""

    __slots__ = ()
    _fields: Sequence[str] = ()

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self[self._fields.index(name)]

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={item!r}" for name, item in self._asdict().items())
        return f"{type(self).__name__}({fields})"


@functools.lru_cache(maxsize=256)
def _namedtuple(name: str, fields: tuple[str, ...]) -> type[_NamedTuple]:
    require(not any(field.startswith("_") for field in fields), "a field's name is private")
    return type(name, (_NamedTuple,), {"__slots__": (), "_fields": fields})
