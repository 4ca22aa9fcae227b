"""The routines that all compiled graphs share: memory, boxing, kernel calls and the GIL.

They are written in LLVM's own language and compiled once. Two shorthands keep them readable:
`%pointer->field` is the address of a field that `abi` lists, and `$NAME` is one of its constants.
"""

import ctypes
import enum
import itertools
import re
import string
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from llvmlite import ir

from autograph_runtime.backends.native import engine, symbols
from autograph_runtime.backends.native.support import abi
from autograph_runtime.errors import AutographError

_FIELD = re.compile(r"(%\w+)->(\w+)")
_EXPORT = re.compile(r"^define (noalias |preserve_mostcc )?(\w+) @(\w+)\((.*)\)", re.MULTILINE)
_TYPES = {"void": symbols.VOID, "ptr": symbols.POINTER, "i64": symbols.I64}
_NUMPY_API = {
    "PyArray_Type": 2,
    "PyArray_Scalar": 60,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
    "PyArray_SetBaseObject": 282,
}
_ACQUIRE, _RELEASE = "acquire", "release"
_HUGE_PAGE_BYTES = 4 * 2**20


class Support:
    """Calls from one generated function into the library."""

    def __init__(self, builder: ir.IRBuilder, prologue: ir.IRBuilder) -> None:
        self._builder = builder
        self.state = symbols.stack_slot(prologue, symbols.I64, abi.CALL_BYTES // abi.WORD)
        """The `CALL` structure, which is every routine's first argument."""

    def call(self, name: str, *arguments: ir.Value) -> ir.Value:
        module = self._builder.module
        function = module.globals.get(f"support.{name}") or _declare(module, name)
        return self._builder.call(function, [self.state, *arguments])


def address_of(name: str) -> int:
    return _library().code.address(name)


def keep_forever(value: object) -> None:
    """For what must outlive even the teardown of modules when Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@dataclass(frozen=True)
class _Library:
    code: engine.MachineCode
    definitions: dict[str, re.Match[str]]


def _declare(module: ir.Module, name: str) -> ir.Function:
    library = _library()
    mark, result, _, parameters = library.definitions[name].groups()
    types = [_TYPES[parameter.split()[0]] for parameter in parameters.split(",")]
    function = symbols.declare_function(
        module, f"support.{name}", _TYPES[result], types, library.code.address(name)
    )
    if mark == "noalias ":
        function.return_value.add_attribute("noalias")
    elif mark:
        function.calling_convention = mark.strip()
    return function


@engine.once
def _library() -> _Library:
    source = _source()
    code = engine.compile_module(source, _addresses())
    # Arrays that we return free their memory through this code.
    keep_forever(code)
    ctypes.PYFUNCTYPE(None)(code.address("initialize"))()
    return _Library(code, {match[3]: match for match in _EXPORT.finditer(source)})


def _source() -> str:
    text = "".join(path.read_text() for path in sorted(Path(__file__).parent.glob("*.ll")))
    return expand(text, _constants(), abi.OFFSETS)


def expand(text: str, constants: Mapping[str, object], offsets: Mapping[str, int]) -> str:
    """Plain IR, from text that uses the two shorthands."""
    numbers = itertools.count()
    lines = []

    def field_address(match: re.Match[str]) -> str:
        name = f"%{match[2]}.{next(numbers)}"
        lines.append(f"  {name} = getelementptr i8, ptr {match[1]}, i64 {offsets[match[2]]}")
        return name

    for line in string.Template(text).substitute(constants).splitlines():
        expanded = _FIELD.sub(field_address, line.partition(";")[0])
        lines.append(expanded)
    return "\n".join(lines)


def _constants() -> dict[str, int]:
    constants = {name: value for name, value in vars(abi).items() if type(value) is int}
    families: dict[str, type[enum.Enum]] = {
        "KIND": abi.OwnerKind,
        "FORM": abi.Form,
        "IS": abi.Trait,
        "BAD": abi.Misfit,
    }
    for prefix, family in families.items():
        constants |= {f"{prefix}_{member.name}": member.value for member in family}
    return constants | {
        "OWNER_BYTES": abi.WORD * len(abi.OWNER),
        "MONOTONIC_CLOCK": time.CLOCK_MONOTONIC,
        "HUGE_PAGE_BYTES": _HUGE_PAGE_BYTES if sys.platform == "linux" else sys.maxsize,
    }


def _addresses() -> dict[str, int]:
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsule = sys.modules["numpy._core._multiarray_umath"]._ARRAY_API
    api = ctypes.cast(pointer_of(capsule, None), ctypes.POINTER(ctypes.c_void_p))
    objects = {
        "None": None,
        "NotImplemented": NotImplemented,
        "True": True,
        "False": False,
        "acquire_name": _ACQUIRE,
        "release_name": _RELEASE,
        "AutographError": AutographError,
        "uint8": np.dtype(np.uint8),
    }
    return {
        **{name: api[place] for name, place in _NUMPY_API.items()},
        **{name: id(value) for name, value in objects.items()},
    }
