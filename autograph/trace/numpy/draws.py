"""Draws from `np.random.Generator`, `np.random.RandomState` and `random.Random`.

Made-up parameters would often be invalid, so the type of a draw is worked out from the tables
here. The node passes on the user's own arguments, and checks the type when it runs.
"""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autograph.trace.core.emit import emit
from autograph.trace.core.values import Staged, is_array, is_number
from autograph.trace.numpy.arrays import as_array, as_dtype, as_operand, is_numeric, tensor_of
from autograph.trace.numpy.registry import Decline, decline_unless
from autograph.trace.numpy.sizes import as_flag, as_sizes, is_integer
from autograph.trace.numpy.stand_ins import templates
from autograph_runtime import ops
from autograph_runtime.graph.nodes import AlwaysRaises
from autograph_runtime.graph.types import (
    FLOAT,
    INT,
    ObjectType,
    Shape,
    TensorType,
    Type,
    array_type,
    laid_out,
    scalar_type,
)
from autograph_runtime.ops.inference import broadcast, stand_in

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_REALS = {
    "beta": "a b size",
    "chisquare": "df size",
    "exponential": "scale size",
    "f": "dfnum dfden size",
    "gamma": "shape scale size",
    "gumbel": "loc scale size",
    "laplace": "loc scale size",
    "logistic": "loc scale size",
    "lognormal": "mean sigma size",
    "noncentral_chisquare": "df nonc size",
    "noncentral_f": "dfnum dfden nonc size",
    "normal": "loc scale size",
    "pareto": "a size",
    "power": "a size",
    "random": "size dtype",
    "random_sample": "size",
    "rayleigh": "scale size",
    "standard_cauchy": "size",
    "standard_exponential": "size dtype method",
    "standard_gamma": "shape size dtype",
    "standard_normal": "size dtype",
    "standard_t": "df size",
    "triangular": "left mode right size",
    "uniform": "low high size",
    "vonmises": "mu kappa size",
    "wald": "mean scale size",
    "weibull": "a size",
}
_COUNTS = {
    "binomial": "n p size",
    "geometric": "p size",
    "hypergeometric": "ngood nbad nsample size",
    "integers": "low high size dtype endpoint",
    "logseries": "p size",
    "negative_binomial": "n p size",
    "poisson": "lam size",
    "randint": "low high size dtype",
    "zipf": "a size",
}
_OTHERS = {
    "choice": "a size replace p",
    "dirichlet": "alpha size",
    "multinomial": "n pvals size",
    "multivariate_normal": "mean cov size",
    "permutation": "x",
    "shuffle": "x",
}
_OPTIONS = ("size", "dtype", "method", "endpoint")
_PYTHON_REALS = (
    *("betavariate", "expovariate", "gammavariate", "gauss", "lognormvariate", "normalvariate"),
    *("paretovariate", "random", "uniform", "vonmisesvariate", "weibullvariate"),
)
_PYTHON_COUNTS = ("getrandbits", "randint", "randrange")
NUMPY_METHODS = (*_REALS, *_COUNTS, *_OTHERS, "rand", "randn")


def draw(
    generator: Any, cls: type, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """`generator.name(*args, **kwargs)`. The generator is staged, or is a module's hidden one."""
    try:
        if cls is random.Random and name == "choice" and len(args) == 1 and not kwargs:
            return _python_choice(generator, args[0])
        if cls is random.Random:
            type_ = _python_type(name, [*args, *kwargs.values()])
        else:
            type_ = _numpy_type(cls, name, args, kwargs)
        operands = [generator]
        args, kwargs = templates((tuple(args), dict(kwargs)), operands)
    except (Decline, AlwaysRaises):
        return NotImplemented
    attrs = {"writes": (1,)} if name == "shuffle" else {}
    result = emit(ops.draw, *operands, method=name, args=args, kwargs=kwargs, type=type_, **attrs)
    return None if name == "shuffle" else result


def _python_choice(generator: Any, options: Any) -> Any:
    """`random.choice` among numbers of one type. It draws just as `randrange` does."""
    decline_unless(isinstance(options, list | tuple) and options and all(map(is_number, options)))
    type_, table = tensor_of(options[0]), as_array(options)
    decline_unless(all(tensor_of(each) == type_ for each in options))
    decline_unless(table.tensor.dtype == type_.dtype)
    place = draw(generator, random.Random, "randrange", [len(options)], {})
    return emit(ops.convert, emit(ops.load, table, place), type=type_)


def _python_type(name: str, parameters: Sequence[Any]) -> Type:
    if name in _PYTHON_COUNTS:
        decline_unless(all(map(is_integer, parameters)))
        return INT
    decline_unless(name in _PYTHON_REALS)
    types = [tensor_of(parameter) for parameter in parameters]
    if all(type_ in (INT, FLOAT) for type_ in types):
        return FLOAT
    # These two compute with their parameters, whose types therefore carry over.
    decline_unless(name in ("uniform", "gauss", "normalvariate") and not any(t.ndim for t in types))
    return tensor_of(sum(map(stand_in, types), 1.0))


def _shape(size: Any) -> Shape:
    shape = tuple(None if isinstance(each, Staged) else each for each in as_sizes(size))
    decline_unless(all(each is None or each >= 0 for each in shape))
    return shape


def _numpy_type(cls: type, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Type:
    if name in ("rand", "randn"):
        return array_type(float, _shape(args)) if args else FLOAT
    names = (_REALS | _COUNTS | _OTHERS).get(name, "").split()
    decline_unless(names and len(args) <= len(names) and set(kwargs) <= set(names[len(args) :]))
    given = dict(zip(names, args, strict=False)) | dict(kwargs)
    given = {key: value for key, value in given.items() if value is not None}
    size = _shape(given["size"]) if "size" in given else None
    if name in _OTHERS:
        decline_unless(names[0] in given)
        return _arrangement_type(cls, name, given, size)
    parameters = [as_operand(value) for key, value in given.items() if key not in _OPTIONS]
    dtype = as_dtype(given.get("dtype"), float if name in _REALS else np.int64)
    shape = broadcast(*(tensor_of(each).shape for each in parameters)) if size is None else size
    if shape or size is not None:
        return array_type(dtype, shape)
    if name in ("integers", "randint"):
        requested = given.get("dtype", int if name == "randint" else np.int64)
        return tensor_of(requested(0)) if isinstance(requested, type) else scalar_type(dtype)
    return FLOAT if name in _REALS else INT


def _arrangement_type(cls: type, name: str, given: Mapping[str, Any], size: Shape | None) -> Type:
    if name == "shuffle":
        decline_unless(is_array(given["x"]))
        return ObjectType(type(None))
    if name == "choice":
        return _choice_type(cls, given, size)
    if name == "permutation":
        return _permutation_type(given["x"])
    vector = as_array(given.get("pvals", given.get("alpha", given.get("mean")))).tensor
    decline_unless(vector.ndim == 1 and is_integer(given.get("n", 0)))
    return array_type(np.int64 if name == "multinomial" else float, (*(size or ()), *vector.shape))


def _permutation_type(items: Any) -> TensorType:
    if is_integer(items):
        decline_unless(is_number(items) or tensor_of(items).dtype == np.int64)
        return array_type(np.int64, [None if isinstance(items, Staged) else max(int(items), 0)])
    source = as_array(items).tensor
    return laid_out(
        array_type(source.dtype, source.shape), source.order if source.c_ordered else None
    )


def _choice_type(cls: type, given: Mapping[str, Any], size: Shape | None) -> Type:
    pool = given["a"]
    decline_unless(size != ())
    if is_numeric(pool) and not tensor_of(pool).ndim:
        if size is not None:
            return array_type(np.int64, size)
        replace = as_flag(given.get("replace", True))
        scratch: Any = np.random.default_rng(0) if cls is np.random.Generator else cls(0)
        return tensor_of(scratch.choice(1, replace=replace, p=[1.0] if "p" in given else None))
    source = as_array(pool).tensor
    shape = (*(size or ()), *source.shape[1:])
    return array_type(source.dtype, shape) if shape else scalar_type(source.dtype)
