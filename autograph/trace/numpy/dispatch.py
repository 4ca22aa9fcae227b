"""Finds the rule for a call: its own, else the generic one, else none."""

import cmath
import math
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.trace.control.branches import branch
from autograph.trace.core.context import refuse
from autograph.trace.core.emit import emit, natively
from autograph.trace.core.values import Staged, is_number, is_opaque
from autograph.trace.numpy import (  # noqa: F401 (they add rules)
    contractions,
    covariance,
    formulas,
    joining,
    padding,
    queries,
)
from autograph.trace.numpy.arrays import is_known, is_staged_list
from autograph.trace.numpy.attributes import Flat
from autograph.trace.numpy.draws import GENERATORS, draw
from autograph.trace.numpy.elementwise import call_ufunc
from autograph.trace.numpy.generic import generic
from autograph.trace.numpy.numbers import BUILTINS, make_scalar, number_method
from autograph.trace.numpy.reductions import UFUNC_METHOD_RULES
from autograph.trace.numpy.registry import RULES, Decline, apply_rule, decline_unless
from autograph.trace.numpy.shapes import flatten
from autograph.trace.numpy.sizes import python_op
from autograph_runtime import ops
from autograph_runtime.graph.template import leaves, map_leaves
from autograph_runtime.graph.types import TensorType
from autograph_runtime.ops.long_tail import library_name

_ROUTINES = (
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.MethodDescriptorType),
    *(type, np.ufunc, type(np.sum), type(np.random.default_rng)),
)
_REFUSED: dict[Any, tuple[str, str]] = {
    np.seterr: ("np.seterr changes how the graph must run.", "Use `with np.errstate(...)`."),
    np.ndarray.resize: ("`.resize()` changes an array's shape in place.", "Use np.resize."),
    np.ndarray.setflags: ("`.setflags()` changes an array's type in place.", "Call it outside."),
}
_NEED_AN_ITEM = (np.stack, np.concatenate, np.vstack, np.hstack, np.column_stack, np.dstack)


def _is_math(module: Any) -> bool:
    return module is math or module is cmath


def handles(callee: Any) -> bool:
    if not isinstance(callee, _ROUTINES):
        return False
    if isinstance(callee, np.ufunc) or any(callee is builtin for builtin in BUILTINS):
        return True
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, np.ufunc) or _is_math(owner) or type(owner) in GENERATORS:
        return True
    if owner is not None and not isinstance(owner, types.ModuleType):
        return False
    module = getattr(getattr(callee, "__objclass__", callee), "__module__", None) or ""
    is_control_flow = callee in (np.errstate, np.ndindex, np.ndenumerate)
    return module.partition(".")[0] == "numpy" and not is_control_flow


def call(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if callee in _REFUSED:
        refuse(*_REFUSED[callee])
    owner = getattr(callee, "__self__", None)
    if type(owner) in GENERATORS:
        return draw(owner, type(owner), callee.__name__, args, kwargs)
    if (_is_math(owner) or callee in BUILTINS) and is_known((args, kwargs)):
        return natively(callee, *args, **kwargs)
    args, kwargs = map_leaves(_without_flat, (tuple(args), dict(kwargs)))
    return _for_any_length(callee, lambda args, kwargs: _call(callee, args, kwargs), args, kwargs)


def _without_flat(leaf: Any) -> Any:
    return flatten(leaf.array) if isinstance(leaf, Flat) else leaf


def _for_any_length(callee: Any, stage: Callable[..., Any], *arguments: Any) -> Any:
    """`stage(*arguments)`, once more for each list in them that may be empty.

    NumPy reads an empty list as a vector of floats, whatever its items would have been.
    """
    doubtful = next((leaf for leaf in leaves(arguments) if _emptiness_matters(leaf, callee)), None)
    if doubtful is None or not (callee in RULES or library_name(callee)):
        return stage(*arguments)

    def given(items: Any) -> Any:
        replaced = map_leaves(lambda leaf: items if leaf is doubtful else leaf, arguments)
        result = _for_any_length(callee, stage, *replaced)
        if result is NotImplemented:
            refuse(
                f"the type of `{callee.__name__}` of this list cannot be told.",
                "Turn the list into an array with np.array first.",
            )
        return result

    has_items = python_op(operator.gt, emit(ops.list_length, doubtful), 0)
    return branch(
        has_items, lambda: given(Staged(doubtful.value, nonempty=True)), lambda: given([])
    )


def _emptiness_matters(value: Any, callee: Any) -> bool:
    if not is_staged_list(value) or value.nonempty:
        return False
    element = value.type.element
    if not isinstance(element, TensorType):
        return False
    return bool(element.ndim) or element.dtype != np.float64 or callee in _NEED_AN_ITEM


def _call(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return _by_rule(callee, args, kwargs)
    except Decline:
        return generic(callee, *args, **kwargs)


def _by_rule(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if callee in RULES:
        return apply_rule(RULES[callee], args, kwargs)
    if isinstance(callee, np.ufunc):
        return call_ufunc(callee, args, kwargs)
    if isinstance(callee, type) and issubclass(callee, np.generic):
        return apply_rule(make_scalar, (callee, *args), kwargs)
    owner = getattr(callee, "__self__", None)
    if not isinstance(owner, np.ufunc) or callee.__name__ not in UFUNC_METHOD_RULES:
        raise Decline
    decline_unless((owner.nin, owner.nout, owner.signature) == (2, 1, None))
    return apply_rule(UFUNC_METHOD_RULES[callee.__name__], (owner, *args), kwargs)


def _class_of(value: Any) -> Any:
    if not isinstance(value, Staged):
        return type(value)
    return value.type.cls if is_opaque(value) else value.tensor.python_type  # type: ignore[union-attr]


def has_method(value: Any, name: str) -> bool:
    return not name.startswith("_") and callable(getattr(_class_of(value), name, None))


def call_method(value: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    cls = _class_of(value)
    if is_opaque(value):
        return draw(value, cls, name, args, kwargs) if cls in GENERATORS else NotImplemented
    if is_number(value):
        return NotImplemented if kwargs else number_method(value, name, *args)
    owner = np.generic if cls is not np.ndarray and hasattr(np.generic, name) else cls
    return call(getattr(owner, name), (value, *args), kwargs)
