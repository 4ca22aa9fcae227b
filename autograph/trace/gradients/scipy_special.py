"""Under a gradient, SciPy's `logsumexp`, `softmax` and `log_softmax` are traced as formulas.

Elsewhere Python runs them, as it does the rest of SciPy.
"""

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import invoke, trace
from autograph.trace.core.registry import models
from autograph.trace.core.values import is_array, is_opaque
from autograph.trace.gradients.trees import has_kind


def register_formulas() -> None:
    """SciPy is optional, so its functions exist only once the program has imported it."""
    special = sys.modules.get("scipy.special")
    for formula in (logsumexp, softmax, log_softmax):
        if function := getattr(special, formula.__name__, None):
            models(function)(functools.partial(_under_gradient, formula))


def _under_gradient(formula: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not trace().open_gradients or not args or is_opaque(args[0]):
        return NotImplemented
    try:
        inspect.signature(formula).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    items = invoke(np.asarray, args[0])
    if not (is_array(items) and has_kind(items, "f") and items.tensor.ndim):
        return NotImplemented
    return formula(items, *args[1:], **kwargs)


def _total(items: Any, axis: Any) -> Any:
    return invoke(np.sum, items, axis, keepdims=True)


def _less_peak(items: Any, peak: Any) -> Any:
    return invoke(np.subtract, items, invoke(np.where, invoke(np.isfinite, peak), peak, 0))


def softmax(x: Any, axis: Any = None) -> Any:
    weights = invoke(np.exp, invoke(np.subtract, x, invoke(np.max, x, axis, keepdims=True)))
    return invoke(np.divide, weights, _total(weights, axis))


def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = _less_peak(x, invoke(np.max, x, axis, keepdims=True))
    return invoke(np.subtract, shifted, invoke(np.log, _total(invoke(np.exp, shifted), axis)))


def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """Like SciPy, this keeps the digits of terms that are tiny beside the largest."""
    if_empty = {} if all(a.tensor.shape) else {"initial": -math.inf}
    peak = invoke(np.max, a, axis, keepdims=True, **if_empty)
    shifted = invoke(np.where, invoke(np.isfinite, peak), _less_peak(a, peak), 0)
    weights = invoke(np.exp, shifted)
    # The ones come off item by item, so that every derivative holds where the largest are tied.
    ones = invoke(np.astype, invoke(np.equal, shifted, 0), a.tensor.dtype)
    ties = invoke(np.maximum, invoke(np.subtract, _total(ones, axis), 1), 0)
    rest = invoke(np.add, _total(invoke(np.subtract, weights, ones), axis), ties)
    result = invoke(np.add, invoke(np.log1p, rest), peak)
    return (
        result
        if concrete(keepdims, "keepdims")
        else invoke(operator.getitem, invoke(np.squeeze, result, axis), ())
    )
