"""The derivative of each op, by the op's name.

A rule is called as `rule(g, out, *operands, **attributes)`, where `g` is the cotangent of the
output `out`; both are tuples if the op has several. A function of NumPy's long tail has its own
arguments in place of the operands. The rule must answer for every active operand, or it is refused.

The cotangent of a complex number is `d/d(real) + 1j * d/d(imag)`.

Each rule comes with examples, which the tests check against finite differences. An example is an
expression, after any statements, over these names: floats `s` and `t`, vectors `v` and `w` of three
items, well-conditioned matrices `a` and `b` of three rows, and `c`, a stack of two such matrices.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Node, Op
from autograph_runtime.ops import Library

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    pull_back: Callable[..., None]
    examples: tuple[str, ...]


RULES: dict[str, Rule] = {}

ANY_UFUNC = "ufunc with options"
"""The name of the rule for a long-tail call of a ufunc that has none of its own."""

FLAT = frozenset(
    """
    floor ceil trunc rint sign floor_divide spacing py.floordiv py.round math.ulp python.round
    np.fix np.round np.around np.ndarray.round np.generic.round
    np.zeros_like np.ones_like np.empty_like
    """.split()  # noqa: SIM905
)
"""Ops whose derivative is zero wherever it exists."""


class NoDerivative(Exception):
    """From a rule that does not cover these arguments. The message says which it does not."""


def rule(name: str, *examples: str) -> Callable[[Function], Function]:
    def register(pull_back: Function) -> Function:
        RULES[name] = Rule(pull_back, examples)
        return pull_back

    return register


def rule_for(op: Op) -> Rule | None:
    is_ufunc = isinstance(op, Library) and isinstance(op.function, np.ufunc)
    return RULES.get(op.name, RULES[ANY_UFUNC] if is_ufunc else None)


def is_flat(node: Node) -> bool:
    turns = node.op.name == "sign" and node.output.tensor.dtype.kind == "c"
    return node.op.name in FLAT and not turns and not node.effects.writes


def refusal(node: Node, problem: str, remedy: str) -> StagingError:
    return StagingError.at(node.position.filename, node.position.line, problem, remedy)
