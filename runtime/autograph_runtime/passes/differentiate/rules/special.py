"""The special functions of `math` and `scipy.special`."""

import math
from typing import Any

import numpy as np

from autograph_runtime.passes.differentiate.rules.elementwise import define
from autograph_runtime.passes.differentiate.terms import where

_ROOT_OF_PI, _ROOT_OF_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


def _digamma(x: Any) -> Any:
    """By reflection, ten steps of the recurrence and the asymptotic series."""
    positive = where(x > 0, x, 1 - x)
    shifted = positive + 10
    series: Any = 0.0
    for coefficient in (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (shifted * shifted)
    steps = sum(1 / (positive + step) for step in range(10))
    reflection = where(x > 0, 0, math.pi / np.tan(math.pi * where(x > 0, 0.5, x)))
    return np.log(shifted) - 0.5 / shifted - series - steps - reflection


def _trigamma(x: Any) -> Any:
    """In the same way as `_digamma`."""
    positive = where(x > 0, x, 1 - x)
    shifted = positive + 10
    series: Any = 0.0
    for coefficient in (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6):
        series = (series + coefficient) / (shifted * shifted)
    steps = sum(1 / (positive + step) ** 2 for step in range(10))
    value = (1 + 0.5 / shifted + series) / shifted + steps
    return where(x > 0, value, (math.pi / np.sin(math.pi * where(x > 0, 0.5, x))) ** 2 - value)


def _by_first_of_beta(x: Any, y: Any) -> Any:
    return _digamma(x) - _digamma(x + y)


def _gaussian(x: Any) -> Any:
    return np.exp(-x * x) * (2 / _ROOT_OF_PI)


define("math.erf ufunc.erf", lambda out, x: _gaussian(x))
define("math.erfc ufunc.erfc", lambda out, x: -_gaussian(x))
define("ufunc.ndtr", lambda out, x: _gaussian(x * math.sqrt(0.5)) * math.sqrt(0.125))
define("ufunc.expit", lambda out, x: out * (1 - out))
define("ufunc.log_expit", lambda out, x: -np.expm1(out))
define("ufunc.logit", lambda out, x: 1 / (x * (1 - x)))
define("ufunc.xlogy", lambda out, x, y: np.log(y), lambda out, x, y: x / where(x.equals(0), 1, y))
define("math.lgamma ufunc.gammaln", lambda out, x: _digamma(x))
define("math.gamma ufunc.gamma", lambda out, x: out * _digamma(x), shift=" - 1")
define("ufunc.psi", lambda out, x: _trigamma(x), example="special.psi(c - 1)")
define(
    "ufunc.betaln",
    lambda out, x, y: _by_first_of_beta(x, y),
    lambda out, x, y: _by_first_of_beta(y, x),
)
define(
    "ufunc.beta",
    lambda out, x, y: out * _by_first_of_beta(x, y),
    lambda out, x, y: out * _by_first_of_beta(y, x),
)
define("ufunc.log_ndtr", lambda out, x: np.exp(-0.5 * x * x - out) / _ROOT_OF_TAU)
define("ufunc.ndtri", lambda out, x: np.exp(0.5 * out * out) * _ROOT_OF_TAU)
define("ufunc.erfinv", lambda out, x: 1 / _gaussian(out))
define("ufunc.entr", lambda out, x: -1 - np.log(x))
define(
    "ufunc.rel_entr",
    lambda out, x, y: 1 + np.log(x / y),
    lambda out, x, y: -x / where(x.equals(0), 1, y),
)
define(
    "ufunc.xlog1py",
    lambda out, x, y: np.log1p(y),
    lambda out, x, y: x / where(x.equals(0), 1, 1 + y),
)
