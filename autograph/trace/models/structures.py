"""Heaps, searches, queues and hash tables: where the prelude stands in for the standard library."""

import bisect
import collections
import functools
import heapq
import operator
from typing import Any

import numpy as np

from autograph.trace.core import prelude
from autograph.trace.core.context import invoke, site, trace
from autograph.trace.core.registry import models
from autograph.trace.core.values import is_array, is_opaque
from autograph.trace.objects.characters import code_of
from autograph.trace.objects.heap import birth_of, make_stand_in_real
from autograph.trace.python.classes import class_of

# Products of numbers below this prime fit in 64 bits.
_PRIME, _MULTIPLIER = 2**31 - 1, 1_583_458_089


def _on_local_heap(restated: Any, heap: Any, *item: Any) -> Any:
    is_local = class_of(heap) is list and birth_of(heap) is not None
    return invoke(restated, heap, *item) if is_local else NotImplemented


for _name in ("heappush", "heappop", "heapreplace", "heappushpop", "heapify"):
    models(getattr(heapq, _name))(functools.partial(_on_local_heap, getattr(prelude, _name)))


def _search(restated: Any, items: Any, wanted: Any, *bounds: Any, **options: Any) -> Any:
    is_sequence = is_array(items) or (class_of(items) in (list, tuple) and not is_opaque(items))
    return (
        invoke(restated, items, wanted)
        if is_sequence and not bounds and not options
        else NotImplemented
    )


for _name in ("bisect_left", "bisect_right"):
    models(getattr(bisect, _name))(functools.partial(_search, getattr(prelude, _name)))


@models(collections.deque)
def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    has_plain_limit = maxlen is None or class_of(maxlen) is int
    if not has_plain_limit or site() in trace().decisions.hosted:
        return NotImplemented
    return invoke(prelude.Deque, iterable, maxlen)


@models(collections.defaultdict)
def _defaultdict(factory: Any = None, *args: Any, **items: Any) -> Any:
    is_simple = factory is int or factory is float or factory is list
    if args or items or not is_simple or site() in trace().decisions.hosted:
        return NotImplemented
    return invoke(prelude.DefaultDict, factory)


@models(prelude.spread)
def _spread(table: prelude.Table, key: Any) -> Any:
    def apply(name: str, left: Any, right: Any) -> Any:
        return invoke(getattr(operator, name), left, right)

    if isinstance(key, tuple):
        hashes = (invoke(prelude.spread, table, part) for part in key)
        number = functools.reduce(
            lambda a, b: apply("add", apply("mul", apply("mod", a, _PRIME), 92821), b), hashes, 0
        )
    elif issubclass(class_of(key) or object, int | np.integer | np.bool_):
        number = invoke(int, key)
    elif (number := code_of(key)) is None:
        make_stand_in_real(table)
    return apply("mod", apply("mul", apply("mod", number, _PRIME), _MULTIPLIER), _PRIME)


models(prelude.needs_real_object)(make_stand_in_real)
