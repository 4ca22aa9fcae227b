"""A table keyed weakly by identity, since equal code objects may come from different files."""

import weakref
from typing import Generic, TypeVar

Value = TypeVar("Value")


class IdentityTable(Generic[Value]):
    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[object], Value]] = {}

    def get(self, key: object) -> Value | None:
        entry = self._entries.get(id(key))
        return None if entry is None else entry[1]

    def put(self, key: object, value: Value) -> None:
        entries, address = self._entries, id(key)
        entries[address] = weakref.ref(key, lambda _: entries.pop(address, None)), value
