"""Compiled parts of the standard library, restated in Python so that they can be traced.

Nothing here is ever run. It is converted and traced like the user's code, but its nodes carry the
line of the user's call. Each function leaves its list exactly as the real one would.
"""

import collections
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np


def heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, item, len(heap) - 1, 0)


def heappop(heap: list[Any]) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heapreplace(heap: list[Any], item: Any) -> Any:
    smallest = heap[0]
    _sink(heap, item, 0)
    return smallest


def heappushpop(heap: list[Any], item: Any) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[Any]) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, heap[top], top)


def _rise(heap: list[Any], item: Any, hole: int, top: int) -> None:
    while hole > top and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def _sink(heap: list[Any], item: Any, top: int) -> None:
    """Move the hole down to a leaf along the smaller children, and let the item rise from there."""
    hole = top
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole] = heap[child]
        hole = child
    _rise(heap, item, hole, top)


def bisect_left(items: Any, wanted: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if items[middle] < wanted else (low, middle)
    return low


def bisect_right(items: Any, wanted: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if wanted < items[middle] else (middle + 1, high)
    return low


def power_modulo(base: int, exponent: int, modulus: int) -> int:
    result, base = 1 % modulus, base % modulus
    while exponent > 0:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


def bit_length(number: int) -> int:
    length, rest = 0, -number if number < 0 else number
    while rest > 0:
        length, rest = length + 1, rest >> 1
    return length


def bit_count(number: int) -> int:
    count, rest = 0, -number if number < 0 else number
    while rest > 0:
        count, rest = count + (rest & 1), rest >> 1
    return count


def needs_real_object(stand_in: Any) -> Any:
    """The tracer takes this as the sign to start again with the library's own class."""
    raise NotImplementedError


class StandIn:
    """Takes the place of an instance of `real`, for as long as it is used in the ways below."""

    real: ClassVar[type]

    def __getattr__(self, name: str) -> Any:
        return needs_real_object(self)

    def __eq__(self, other: object) -> Any:
        return needs_real_object(self)

    def __setitem__(self, key: Any, value: Any) -> None:
        needs_real_object(self)

    def __delitem__(self, key: Any) -> None:
        needs_real_object(self)


class Deque(StandIn):
    real = collections.deque

    def __init__(self, items: Iterable[Any], limit: int | None) -> None:
        if limit is not None and limit < 0:
            raise ValueError("maxlen must be non-negative")
        self._items, self._limit, self._changes = list(items), limit, 0
        self._taken = 0 if limit is None else max(0, len(self._items) - limit)

    def __iter__(self) -> Iterator[Any]:
        size, changes = len(self), self._changes
        places = (place for place in range(size + 1) if self._is_as_after(changes) and place < size)
        return (self._items[self._taken + place] for place in places)

    def _is_as_after(self, changes: int) -> bool:
        if self._changes != changes:
            raise RuntimeError("deque mutated during iteration")
        return True

    def __len__(self) -> int:
        return len(self._items) - self._taken

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError("deque index out of range")
        return self._items[index if index < 0 else self._taken + index]

    def append(self, item: Any) -> None:
        self._items.append(item)
        self._changes += 1
        if self._limit is not None and len(self) > self._limit:
            self.popleft()

    def pop(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        self._changes += 1
        return self._items.pop()

    def popleft(self) -> Any:
        if not self:
            raise IndexError("pop from an empty deque")
        item = self._items[self._taken]
        self._taken += 1
        self._changes += 1
        if self._taken > len(self) + 64:
            self._close_up()
        return item

    def _close_up(self) -> None:
        for place in range(len(self)):
            self._items[place] = self._items[self._taken + place]
        for _ in range(self._taken):
            self._items.pop()
        self._taken = 0


def spread(table: "Table", key: Any) -> int:
    """A hash of an integer, a character or a tuple of those. The tracer supplies it."""
    raise NotImplementedError


class Table(StandIn):
    """Keys in their order of insertion, found by open addressing."""

    def __init__(self) -> None:
        self._keys: list[Any] = []
        self._places = np.full(8, -1)

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: Any) -> bool:
        return self._place_of(key) >= 0

    def _slot_of(self, key: Any) -> int:
        mask = len(self._places) - 1
        slot = spread(self, key) & mask
        while self._places[slot] >= 0 and self._keys[self._places[slot]] != key:
            slot = (slot + 1) & mask
        return slot

    def _place_of(self, key: Any) -> int:
        return int(self._places[self._slot_of(key)])

    def _insert(self, key: Any) -> None:
        self._keys.append(key)
        first = len(self._keys) - 1
        if 2 * first >= len(self._places):
            self._places, first = np.full(4 * len(self._places), -1), 0
        for place in range(first, len(self._keys)):
            self._places[self._slot_of(self._keys[place])] = place


class Set(Table):
    """It cannot be iterated, since the order would have to be Python's own."""

    real = set

    def add(self, key: Any) -> None:
        if key not in self:
            self._insert(key)


class Dict(Table):
    real: ClassVar[type] = dict

    def __init__(self) -> None:
        super().__init__()
        self._values: list[Any] = []

    def __getitem__(self, key: Any) -> Any:
        place = self._place_of(key)
        return self._values[place] if place >= 0 else self._missing(key)

    def _missing(self, key: Any) -> Any:
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        place = self._place_of(key)
        if place >= 0:
            self._values[place] = value
        else:
            self._values.append(value)
            self._insert(key)

    def get(self, key: Any, default: Any = None) -> Any:
        place = self._place_of(key)
        return self._values[place] if place >= 0 else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self._values[self._place_of(key)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def keys(self) -> "Keys":
        return Keys(self)

    def values(self) -> "Values":
        return Values(self)

    def items(self) -> "Items":
        return Items(self)


class DefaultDict(Dict):
    real = collections.defaultdict

    def __init__(self, factory: Any) -> None:
        super().__init__()
        self._factory = factory

    def _missing(self, key: Any) -> Any:
        self[key] = self._factory()
        return self._values[-1]


class Keys(StandIn):
    real: ClassVar[type] = type({}.keys())

    def __init__(self, holder: Dict) -> None:
        self._holder = holder

    def __len__(self) -> int:
        return len(self._holder)

    def __iter__(self) -> Iterator[Any]:
        size = len(self)
        return (self._at(place) for place in range(size + 1) if self._has(place, size))

    def _has(self, place: int, size: int) -> bool:
        if len(self) != size:
            raise RuntimeError("dictionary changed size during iteration")
        return place < size

    def _at(self, place: int) -> Any:
        return self._holder._keys[place]


class Values(Keys):
    real: ClassVar[type] = type({}.values())

    def _at(self, place: int) -> Any:
        return self._holder._values[place]


class Items(Keys):
    real: ClassVar[type] = type({}.items())

    def _at(self, place: int) -> Any:
        return self._holder._keys[place], self._holder._values[place]
