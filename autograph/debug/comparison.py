"""Finds the first difference between what plain Python and the compiled function gave.

Only what the promise allows may differ: the rounding of floats, and a Python number that has
become a NumPy scalar or a wider number.
"""

import random
import reprlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_NUMBERS = (bool, int, float, complex)
_ULPS_OF_LARGEST = 64
"""An item that cancels to nearly nothing keeps the rounding error of the large ones."""


class Comparison:
    def __init__(self) -> None:
        self.rounding = 0.0
        """The largest difference that was allowed, relative to the largest item of its array."""
        self._seen: dict[tuple[int, int], tuple[Any, Any]] = {}

    def differences(self, plain: Any, compiled: Any, path: str) -> Iterator[str]:
        if plain is compiled or (id(plain), id(compiled)) in self._seen:
            return
        self._seen[id(plain), id(compiled)] = plain, compiled
        if type(plain) in _NUMBERS and isinstance(compiled, (*_NUMBERS, np.number, np.bool_)):
            yield from self._items(np.asarray(plain), np.asarray(compiled), path)
        elif type(plain) is not type(compiled):
            yield contrast(f"the type of {path}", type(plain).__name__, type(compiled).__name__)
        elif isinstance(plain, np.ma.MaskedArray):
            yield from self.differences(plain.mask, compiled.mask, f"{path}.mask")
            yield from self.differences(plain.filled(), compiled.filled(), path)
        elif isinstance(plain, np.ndarray | np.generic):
            yield from self._arrays(np.asarray(plain), np.asarray(compiled), path)
        elif (parts := _parts(plain)) is not None:
            yield from self._containers(parts, _parts(compiled) or {}, path)
        elif _compares_by_value(type(plain)) and plain != compiled:
            yield contrast(path, reprlib.repr(plain), reprlib.repr(compiled))

    def _containers(
        self, plain: dict[str, Any], compiled: dict[str, Any], path: str
    ) -> Iterator[str]:
        if len(plain) != len(compiled):
            yield contrast(f"the length of {path}", len(plain), len(compiled))
        for (key, item), (other_key, other) in zip(plain.items(), compiled.items(), strict=False):
            if key != other_key:
                yield contrast(f"the next part of {path}", key, other_key)
            yield from self.differences(item, other, path + key)

    def _arrays(self, plain: Any, compiled: Any, path: str) -> Iterator[str]:
        for name in ("dtype", "shape"):
            if getattr(plain, name) != getattr(compiled, name):
                yield contrast(f"{path}.{name}", getattr(plain, name), getattr(compiled, name))
                return
        if plain.dtype.names or plain.dtype.hasobject:
            yield from self.differences(plain.tolist(), compiled.tolist(), path)
        else:
            yield from self._items(plain, compiled, path)
        if _layout(plain) != _layout(compiled):
            yield contrast(f"the layout of {path}", _layout(plain), _layout(compiled))

    def _items(self, plain: Any, compiled: Any, path: str) -> Iterator[str]:
        wrong = (plain != compiled) & ((plain == plain) | (compiled == compiled))
        if compiled.dtype.kind in "fc" and wrong.any():
            wrong &= ~self._within_rounding(plain, compiled)
        if wrong.any():
            index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
            found = contrast(f"{path}{list(index) or ''}", plain[index], compiled[index])
            count = f" ({wrong.sum()} of {wrong.size} items differ)" if index else ""
            yield found + count

    def _within_rounding(self, plain: Any, compiled: Any) -> Any:
        """Half the digits must agree, which leaves room for a long sum in another order."""
        epsilon = float(np.finfo(compiled.dtype).eps)
        largest = float(np.abs(plain[np.isfinite(plain)]).max(initial=0))
        with np.errstate(all="ignore"):
            gap = np.asarray(np.abs(plain - compiled))
            limit = epsilon**0.5 * np.abs(plain) + _ULPS_OF_LARGEST * epsilon * largest
            close = np.isfinite(gap) & (gap <= limit)
        if largest:
            self.rounding = max(self.rounding, float(gap[close].max(initial=0)) / largest)
        return close


def contrast(what: str, plain: object, compiled: object) -> str:
    return f"{what} is {plain!s} in plain Python, but {compiled!s} compiled"


def _compares_by_value(cls: type) -> bool:
    return any("__eq__" in vars(base) for base in cls.__mro__[:-1])


def _layout(array: Any) -> str:
    return "C" if array.flags.c_contiguous else "F" if array.flags.f_contiguous else "strided"


def _parts(value: Any) -> dict[str, Any] | None:
    """What a container holds, by how the user would spell the way to each part."""
    if isinstance(value, tuple | list | deque):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, np.random.Generator):
        return {".bit_generator.state": value.bit_generator.state}
    if isinstance(value, np.random.RandomState):
        return {".get_state()": value.get_state()}
    if isinstance(value, random.Random):
        return {".getstate()": value.getstate()}
    if isinstance(value, type):
        return None
    # The default state is the instance's dictionary, or else that and a dictionary of its slots.
    state: Any = object.__getstate__(value)
    tables = [table or {} for table in (state if isinstance(state, tuple) else [state])]
    fields = {name: item for table in tables for name, item in table.items()}
    return {f".{name}": fields[name] for name in sorted(fields)} or None
