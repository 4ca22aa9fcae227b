"""Ufuncs, Python's arithmetic and conversions.

A function is given by its partial derivatives, each a function of the result and the operands.
Where there is a kink, `maximum` and `minimum` share the cotangent and `abs` gives zero.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from autograph_runtime.graph.nodes import Block
from autograph_runtime.passes.differentiate.broadcasting import itemwise, unbroadcast
from autograph_runtime.passes.differentiate.primals import Primal
from autograph_runtime.passes.differentiate.registry import rule
from autograph_runtime.passes.differentiate.terms import Term, apply, where

Partial: TypeAlias = Callable[..., Any] | float

PARTIALS: dict[str, tuple[Partial, ...]] = {}

_LN2, _LN10 = math.log(2), math.log(10)
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "mod": "%", "pow": "**"}
_POWERS = ("power", "py.pow", "math.pow")
_ROOTS = ("sqrt", "math.sqrt")
_MAGNITUDES = ("absolute", "fabs", "py.abs", "math.fabs")


@dataclass(frozen=True)
class Gate:
    """A partial derivative of 1, a half or 0. Where it is 0 it stops even an infinite cotangent."""

    whole: Term
    half: Term | None = None


def times(g: Term, partial: Any, discardable: bool = False) -> Term:
    """The cotangent that passes through a partial derivative."""
    if isinstance(partial, Gate):
        rest = 0 if partial.half is None else where(partial.half, g * 0.5, 0)
        return where(partial.whole, g, rest)
    if not isinstance(partial, Term):
        return g if partial == 1 else -g if partial == -1 else g * partial
    if discardable and not partial.value.is_constant:
        # A value that the run did not use contributes nothing, even if its derivative is NaN.
        partial = where(g.equals(0) & ~np.isfinite(partial), 0, partial)
    factor: Term = partial.conj()
    return g * factor


def evaluate(partial: Partial, out: Term, *operands: Term) -> Any:
    return partial(out, *operands) if callable(partial) else partial


def _share(operand: Primal, g: Term, out: Term, compute: Callable[[Term], Term]) -> None:
    operand.receive(lambda: unbroadcast(itemwise(compute, out, g), operand, out))


def _example(name: str, count: int, shift: str) -> str:
    prefix, _, function = name.rpartition(".")
    if prefix == "py" and function in _OPERATORS:
        return f"s {_OPERATORS[function]} t"
    if prefix == "py":
        return {"neg": "-s", "pos": "+s", "abs": "abs(-s)"}[function]
    module = {"": "np", "ufunc": "special"}.get(prefix, prefix)
    first, *rest = ("s", "t") if module == "math" else ("v", "c")
    return f"{module}.{function}({', '.join([first + shift, *rest][:count])})"


def _through_square(g: Term, out: Primal, operands: Sequence[Primal]) -> bool:
    """`norm(x) ** 2` and `abs(x) ** 2` are smooth at 0, where the chain rule is not."""
    base, exponent = operands[0], operands[-1]
    name, root, sweep = out.step.op.name, base.source.node, out.scope.sweep
    is_square = (
        name == "square"
        or (name in _POWERS and not exponent.ndim and exponent.source.constant == 2)
        or (name in ("multiply", "py.mul") and exponent.source is base.source)
    )
    if not is_square or root is None or root.op.name not in (*_ROOTS, *_MAGNITUDES):
        return False
    if root not in sweep.region.steps.get(sweep.region.block_of.get(root, Block()), ()):
        return False
    x = Primal(out.scope, root, root.inputs[0])
    if any(sweep.storage.is_mutable(each.source) for each in (base, x)):
        return False
    if root.op.name in _ROOTS:
        x.receive(lambda: g)
    else:
        discardable = sweep.activity.may_be_discarded(out.source)
        x.receive(lambda: itemwise(lambda g: times(g, 2 * x.conj(), discardable), out, g.real))
    for operand in operands:
        operand.receive_nothing()
    return True


def define(names: str, *partials: Partial, shift: str = "", example: str = "") -> None:
    """`shift` brings the first operand of the example, between 0 and 1, into the domain."""

    def pull_back(g: Term, out: Primal, *operands: Primal, **_: Any) -> None:
        if _through_square(g, out, operands):
            return
        discardable = out.scope.sweep.activity.may_be_discarded(out.source)

        def through(partial: Partial) -> Callable[[Term], Term]:
            return lambda g: times(g, evaluate(partial, out, *operands), discardable)

        for operand, partial in zip(operands, partials, strict=False):
            if partial == 0:
                operand.receive_nothing()
            else:
                _share(operand, g, out, through(partial))

    for name in names.split():
        PARTIALS[name] = partials
        rule(name, example or _example(name, len(partials), shift))(pull_back)


def _by_base(out: Term, x: Term, y: Term) -> Any:
    exponent = y.source.constant if isinstance(y, Primal) and not y.ndim else None
    if exponent is None:
        return y * x ** where(y.equals(0), 1, y - 1).cast(out.dtype)
    if exponent == 0:
        return 0.0
    return exponent * (x if exponent == 2 else x ** (exponent - 1))


def _by_exponent(out: Term, x: Term, y: Term) -> Any:
    return out * np.log(where(x.equals(0), 1, x).cast(out.dtype))


def _direction(out: Term, x: Term) -> Any:
    return x.conj() / _nonzero(out) if x.is_complex else np.sign(x)


def _nonzero(divisor: Term) -> Term:
    return where(divisor.equals(0), 1, divisor)


def _picked(out: Term, x: Term, other: Term) -> Gate:
    return Gate(x.equals(out) & x.differs(other), x.equals(other))


def _larger(out: Term, x: Term, y: Term) -> Gate:
    return Gate(x > y, x.equals(y))


def _smaller(out: Term, x: Term, y: Term) -> Gate:
    return Gate(x < y, x.equals(y))


define("add py.add", 1, 1)
define("subtract py.sub", 1, -1)
define("multiply py.mul", lambda out, x, y: y, lambda out, x, y: x)
define("divide py.truediv", lambda out, x, y: 1.0 / y, lambda out, x, y: -out / y)
define("negative py.neg", -1)
define("positive py.pos", 1)
define("power float_power py.pow math.pow", _by_base, _by_exponent)
define("square", lambda out, x: 2 * x)
define("reciprocal", lambda out, x: -out * out)
define("sqrt math.sqrt", lambda out, x: 0.5 / out)
define("cbrt math.cbrt", lambda out, x: 1 / (3 * out * out))
define("absolute fabs py.abs math.fabs", _direction, shift=" - 0.5")
define("copysign math.copysign", lambda out, x, y: np.sign(x) * np.sign(out), 0)
define("nextafter math.nextafter", 1, 0)
define("heaviside", 0, lambda out, x, y: Gate(x.equals(0)))
define(
    "remainder fmod py.mod math.fmod math.remainder",
    1,
    lambda out, x, y: np.rint((out - x) / y),
    shift=" * 7",
)
define("ldexp", lambda out, x, y: np.ldexp(out.dtype.type(1), y), example="np.ldexp(v, 3)")
define("math.ldexp", *PARTIALS["ldexp"], example="math.ldexp(s, 3)")

define("exp math.exp", lambda out, x: out)
define("exp2 math.exp2", lambda out, x: out * _LN2)
define("expm1 math.expm1", lambda out, x: np.exp(x))
define("log", lambda out, x: 1 / x)
define(
    "math.log",
    lambda out, x, *base: 1 / (x * np.log(*base)) if base else 1 / x,
    lambda out, x, base: -out / (base * np.log(base)),
)
define("log2 math.log2", lambda out, x: 1 / (x * _LN2))
define("log10 math.log10", lambda out, x: 1 / (x * _LN10))
define("log1p math.log1p", lambda out, x: 1 / (1 + x))
define("logaddexp", lambda out, x, y: np.exp(x - out), lambda out, x, y: np.exp(y - out))
define("logaddexp2", lambda out, x, y: np.exp2(x - out), lambda out, x, y: np.exp2(y - out))

define("sin math.sin", lambda out, x: np.cos(x))
define("cos math.cos", lambda out, x: -np.sin(x))
define("tan math.tan", lambda out, x: 1 + out * out)
define("arcsin math.asin", lambda out, x: 1 / np.sqrt((1 - x) * (1 + x)))
define("arccos math.acos", lambda out, x: -1 / np.sqrt((1 - x) * (1 + x)))
define("arctan math.atan", lambda out, x: 1 / (1 + x * x))
define(
    "arctan2 math.atan2",
    lambda out, y, x: x / (x * x + y * y),
    lambda out, y, x: -y / (x * x + y * y),
)
define("hypot", lambda out, x, y: x / _nonzero(out), lambda out, x, y: y / _nonzero(out))
define("sinh math.sinh", lambda out, x: np.cosh(x))
define("cosh math.cosh", lambda out, x: np.sinh(x))
define("tanh math.tanh", lambda out, x: 1 - out * out)
define("arcsinh math.asinh", lambda out, x: 1 / np.cosh(out))
define("arccosh math.acosh", lambda out, x: 1 / np.sinh(out), shift=" + 1")
define("arctanh math.atanh", lambda out, x: 1 / ((1 - x) * (1 + x)))
define("deg2rad radians math.radians", math.pi / 180)
define("rad2deg degrees math.degrees", 180 / math.pi)

define("maximum", _larger, lambda out, x, y: _larger(out, y, x))
define("minimum", _smaller, lambda out, x, y: _smaller(out, y, x))
define("fmax fmin", _picked, lambda out, x, y: _picked(out, y, x))
define(
    "clip",
    lambda out, x, low, high: Gate((x >= low) & (x <= high)),
    lambda out, x, low, high: Gate((x < low) & (low <= high)),
    lambda out, x, low, high: Gate(np.maximum(x, low) > high),
    example="np.clip(c, v / 2, s)",
)


@rule("math.hypot", "math.hypot(s, t, 2.0)")
def _hypot(g: Term, out: Primal, *sides: Primal) -> None:
    scale = g / _nonzero(out)
    for side in sides:
        side.receive(functools.partial(times, scale, side))


@rule("conjugate", "np.conjugate(v + 1j * w) * (1 + 2j)")
def _conjugate(g: Term, out: Primal, x: Primal, **_: Any) -> None:
    x.receive(g.conj)


@rule("py.complex", "complex(s, t) ** 2")
def _complex(g: Term, out: Primal, real: Primal, imag: Primal | None = None) -> None:
    real.receive(lambda: g)
    if imag is not None:
        imag.receive(lambda: g * -1j)


@rule("real", "np.exp(v + 1j * w).real", "(complex(s, t) ** 2).real")
@rule("convert", "float(v[0]) * np.float64(s)")
@rule("astype", "v.astype(complex)", "np.array(s)")
def _unchanged(g: Term, out: Primal, x: Primal, **_: Any) -> None:
    x.receive(lambda: g)


@rule("imag", "np.exp(v + 1j * w).imag")
def _imag(g: Term, out: Primal, x: Primal) -> None:
    x.receive(lambda: g * 1j)


@rule("where", "np.where(a > 0.5, v, s)", "np.where(v > 0.5, np.sqrt(v - 0.5), w)")
def _where(g: Term, out: Primal, test: Primal, x: Primal, y: Primal, **_: Any) -> None:
    test.receive_nothing()
    _share(x, g, out, lambda g: where(test, g, 0))
    _share(y, g, out, lambda g: where(test, 0, g))


@rule("divmod", "np.divmod(v * 7.3, w)[1]")
def _divmod(g: list[Term | None], out: list[Primal], x: Primal, y: Primal, **_: Any) -> None:
    remainder = g[1]
    for operand in (x, y):
        operand.receive_nothing()
    if remainder is not None:
        _share(x, remainder, out[1], lambda g: g)
        _share(y, remainder, out[1], lambda g: -g * out[0])


@rule("modf", "np.modf(v * 7)[0]")
def _modf(g: list[Term | None], out: list[Primal], x: Primal, **_: Any) -> None:
    fraction = g[0]
    x.receive_nothing()
    if fraction is not None:
        x.receive(lambda: fraction)


@rule("frexp", "np.frexp(v * 7)[0]")
def _frexp(g: list[Term], out: list[Primal], x: Primal, **_: Any) -> None:
    x.receive(lambda: apply(np.ldexp, g[0], -out[1]))
