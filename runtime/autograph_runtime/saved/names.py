"""All that a file can name. A name is only ever a key of these tables, and never changes."""

import builtins
import collections
import operator
import random
import time
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy._core import umath

from autograph_runtime.ops import host_functions
from autograph_runtime.saved.description import Marker


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _from(namespace: Any, prefix: str, names: str) -> dict[str, Any]:
    return {prefix + name: getattr(namespace, name) for name in names.split()}


def record(fields: Mapping[str, Any]) -> types.SimpleNamespace:
    """Stands for an instance of one of the user's classes."""
    return types.SimpleNamespace(**fields)


UFUNCS: dict[str, np.ufunc] = {
    ufunc.__name__: ufunc
    for ufunc in (*vars(np).values(), umath.clip)  # type: ignore[attr-defined]
    if isinstance(ufunc, np.ufunc)
}

EXCEPTIONS: dict[str, type[BaseException]] = {
    **{
        cls.__name__: cls
        for cls in vars(builtins).values()
        if isinstance(cls, type) and issubclass(cls, BaseException)
    },
    **_from(np.exceptions, "np.", "AxisError ComplexWarning DTypePromotionError"),
    "np.LinAlgError": np.linalg.LinAlgError,
}

GENERATORS: dict[str, type] = {
    **_from(np.random, "np.", "Generator RandomState"),
    "random.Random": random.Random,
}
BIT_GENERATORS: dict[str, type] = _from(np.random, "", "MT19937 PCG64 PCG64DXSM Philox SFC64")

_SCALARS = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 longdouble
    complex64 complex128 clongdouble datetime64 timedelta64 ndarray
"""
_CLASSES = "bool int float complex str bytes tuple list dict set frozenset range slice"
_TABLES = _from(collections, "collections.", "Counter defaultdict OrderedDict")

CONSTANTS: dict[str, Any] = {
    **_from(builtins, "", _CLASSES),
    **_TABLES,
    **_from(np, "np.", _SCALARS),
    **{f"ufunc.{name}": ufunc for name, ufunc in UFUNCS.items()},
    **EXCEPTIONS,
    **GENERATORS,
    "NoneType": type(None),
    "ellipsis": ...,
    "absent": Marker.ABSENT,
    "unstored": Marker.UNSTORED,
    "np.random": np.random.random.__self__,  # type: ignore[attr-defined]
    "random": random.random.__self__,  # type: ignore[attr-defined]
}
"""Objects that mean the same in every process. The last two are the modules' own streams."""

QUERIES: dict[str, Callable[..., Any]] = {
    **_from(builtins, "", "str repr ascii format bin hex oct chr len isinstance"),
    **_from(builtins, "", "bool int float tuple list dict set range zip ord abs round"),
    **_from(builtins, "", "sum min max any all sorted"),
    **_TABLES,
    **_from(operator, "operator.", "add iadd mul mod eq ne lt le gt ge contains getitem"),
    **_from(host_functions, "", "joined identity in_context caused_by sorted_order"),
    **EXCEPTIONS,
    "np.array2string": np.array2string,
    "record": record,
}
"""Host functions that change no container and print nothing."""

ACTIONS: dict[str, Callable[..., Any]] = {
    **_from(host_functions, "", "method_call fail_to_unpack zip_strictly"),
    **_from(time, "time.", "time perf_counter monotonic process_time"),
    **GENERATORS,
    "np.default_rng": np.random.default_rng,
    "print": print,
    "operator.setitem": operator.setitem,
    "list.append": list.append,
}

FUNCTIONS = QUERIES | ACTIONS

METHODS = _words("""
    format join upper lower strip lstrip rstrip replace center ljust rjust zfill title capitalize
    startswith endswith split find most_common
    add append clear count discard extend get index insert items keys pop remove reverse setdefault
    update values
""")
"""Those of strings and containers that `method_call` may call."""

DRAWS = _words("""
    beta binomial chisquare choice dirichlet exponential f gamma geometric gumbel hypergeometric
    integers laplace logistic lognormal logseries multinomial multivariate_normal negative_binomial
    noncentral_chisquare noncentral_f normal pareto permutation poisson power rand randint randn
    random random_sample rayleigh shuffle standard_cauchy standard_exponential standard_gamma
    standard_normal standard_t triangular uniform vonmises wald weibull zipf betavariate expovariate
    gammavariate gauss getrandbits lognormvariate normalvariate paretovariate randrange
    vonmisesvariate weibullvariate
""")

CONSTANT_NAMES = {id(value): name for name, value in CONSTANTS.items()}
FUNCTION_NAMES = {id(function): name for name, function in FUNCTIONS.items()}
