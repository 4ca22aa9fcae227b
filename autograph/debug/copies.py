"""Copies of arguments that a function cannot tell from the originals.

Unlike a plain deep copy, they keep each array's strides, alignment and flags, and the overlaps.
"""

import copy
import gc
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

_ALIGNMENT = 64
_NEVER_COPIED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


class Copier:
    def __init__(self) -> None:
        self._memo: dict[int, Any] = {}

    def deep(self, value: Any) -> Any:
        parts = list(_parts_of(value))
        self._copy_arrays(list(filter(_is_plain_array, parts)))
        self._memo.update((id(part), part) for part in parts if type(part) is types.ModuleType)
        return copy.deepcopy(value, self._memo)

    def arrays(self, values: Sequence[Any]) -> list[Any]:
        """The values, with a copy for each that is an array."""
        self._copy_arrays(list(filter(_is_plain_array, values)))
        return [
            copy.deepcopy(value, self._memo) if isinstance(value, np.ndarray) else value
            for value in values
        ]

    def made(self) -> set[int]:
        """The identities of the copies, and of the dictionaries that hold their attributes."""
        copies = [made for key, made in self._memo.items() if id(made) != key]
        return {id(each) for made in copies for each in (made, getattr(made, "__dict__", made))}

    def _copy_arrays(self, arrays: list[Any]) -> None:
        groups: list[list[Any]] = []
        end = 0
        for array in sorted(arrays, key=byte_bounds):
            low, high = byte_bounds(array)
            if not groups or low >= end:
                groups.append([])
            groups[-1].append(array)
            end = max(end, high)
        for group in groups:
            self._copy_overlapping(group)

    def _copy_overlapping(self, arrays: list[Any]) -> None:
        low, high = byte_bounds(arrays[0])[0], max(byte_bounds(array)[1] for array in arrays)
        memory = np.zeros(max(high - low, 0) + _ALIGNMENT, np.uint8)
        shift = (low - memory.ctypes.data) % _ALIGNMENT - low
        for array in arrays:
            offset = array.ctypes.data + shift
            twin = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
            twin[...] = array
            twin.flags.writeable = array.flags.writeable
            self._memo[id(array)] = twin


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.size > 0 and not value.dtype.hasobject


def _parts_of(value: Any) -> Iterator[Any]:
    pending, seen = [value], {}
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            yield value
            pending += [] if isinstance(value, _NEVER_COPIED) else gc.get_referents(value)
