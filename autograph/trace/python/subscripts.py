"""`holder[key]`, to read, write and delete, and `len(holder)`."""

import operator
from typing import Any

import numpy as np

from autograph.trace import numpy
from autograph.trace.control.branches import distribute
from autograph.trace.core.context import fail, invoke
from autograph.trace.core.emit import natively
from autograph.trace.core.values import StagedList, is_plain, is_tensor
from autograph.trace.objects import characters
from autograph.trace.objects.host import host_call, host_operator, host_query
from autograph.trace.python import lists, mappings, sequences
from autograph.trace.python.classes import class_of, special
from autograph.trace.python.numeric import apply_rule
from autograph.trace.python.wording import worded_by_numpy
from autograph_runtime.graph.types import INT


def length(value: Any) -> Any:
    if method := special(value, "len"):
        return sequences.as_index(invoke(method, value))
    if is_tensor(value) or isinstance(value, numpy.Flat):
        return numpy.length(value)
    if isinstance(value, sequences.SEQUENCES):
        return sequences.length(value)
    if (codes := characters.table_of(value)) is not None:
        return numpy.length(codes)
    holder = value.holder if isinstance(value, mappings.View) else value
    if isinstance(holder, dict | set) and (keys := mappings.keys(holder)) is not None:
        return len(keys)
    return natively(len, value) if is_plain(value) else host_query(len, value, result=INT)


def _by_numpy(rule: Any, function: Any, holder: Any, key: Any, *value: Any) -> Any:
    args = (holder, sequences.as_index(key) if special(key, "index") else key, *value)
    with worded_by_numpy(function, args):
        return apply_rule(rule, args, lambda: host_call(function, args))


def get_item(holder: Any, key: Any) -> Any:
    return distribute(_get_item, holder, key)


def _get_item(holder: Any, key: Any) -> Any:
    if is_tensor(holder) or numpy.is_indexer(holder):
        return _by_numpy(numpy.get_item, operator.getitem, holder, key)
    if method := special(holder, "getitem"):
        return invoke(method, holder, key)
    is_known = not isinstance(holder, tuple | np.generic) and is_plain(holder) and is_plain(key)
    if is_known:
        return natively(operator.getitem, holder, key)
    if not isinstance(key, slice) and (codes := characters.table_of(holder)) is not None:
        return characters.item_at(codes, sequences.as_index(key))
    if isinstance(holder, sequences.SEQUENCES):
        return sequences.get(holder, key)
    if isinstance(holder, dict):
        return mappings.get(holder, key)
    return host_operator(operator.getitem, class_of(holder), holder, key)


def set_item(holder: Any, key: Any, value: Any) -> None:
    distribute(lambda option, index: _set_item(option, index, value), holder, key)


def _set_item(holder: Any, key: Any, value: Any) -> None:
    if is_tensor(holder) or numpy.is_indexer(holder):
        _by_numpy(numpy.set_item, operator.setitem, holder, key, value)
    elif method := special(holder, "setitem"):
        invoke(method, holder, key, value)
    elif isinstance(holder, list | StagedList):
        sequences.put(holder, key, value)
    elif isinstance(holder, dict):
        mappings.put(holder, key, value)
    elif isinstance(holder, tuple) or is_plain(holder):
        fail(TypeError(f"'{type(holder).__name__}' object does not support item assignment"))
    else:
        host_operator(operator.setitem, class_of(holder), holder, key, value)


def delete_item(holder: Any, key: Any) -> None:
    distribute(_delete_item, holder, key)


def _delete_item(holder: Any, key: Any) -> None:
    if method := special(holder, "delitem"):
        invoke(method, holder, key)
    elif isinstance(holder, StagedList) and not isinstance(key, slice):
        lists.pop(holder, sequences.as_index(key))
    elif isinstance(holder, list | StagedList):
        sequences.change(holder, operator.delitem, key)
    elif isinstance(holder, dict):
        mappings.change(holder, operator.delitem, key)
    else:
        host_operator(operator.delitem, class_of(holder), holder, key)
