"""Every rule in the registry, on its own examples. A new rule needs no new code here."""

import ast

import numpy as np
import pytest

import autograph
from autograph.trace.numpy.registry import RULES as DECOMPOSITIONS
from autograph_runtime.ops.long_tail import library_functions
from autograph_runtime.passes.differentiate import FLAT, RULES, rule_for
from finite_differences import assert_gradient, assert_second_order, function_from

_rng = np.random.default_rng(3)
SAMPLES = {
    "s": 0.63,
    "t": 0.27,
    "v": np.array([0.71, 0.22, 0.58]),
    "w": np.array([0.35, 0.83, 0.14]),
    "a": _rng.uniform(0.1, 0.9, (3, 3)) + 2 * np.eye(3),
    "b": _rng.uniform(0.1, 0.9, (3, 3)) + np.diag([1, 2, 4]),
    "c": _rng.uniform(0.1, 0.9, (2, 3, 3)) + 1.5 * np.eye(3),
}
SOURCE = """
import math
import numpy as np
from scipy import special

def f({names}):
    {body}
    items = np.ravel(result)
    weights = np.cos(np.arange(items.size) + 1.0)
    return np.sum((np.sin(items.real) + np.cos(items.imag + 1)) * weights)
"""
CASES = [
    pytest.param(name, example, id=f"{name}-{number}")
    for name, rule in RULES.items()
    for number, example in enumerate(rule.examples)
]


def _family(rule):
    return getattr(rule.pull_back, "func", rule.pull_back).__code__


# One function serves many names, such as all the ufuncs. A second derivative takes the first of
# each family, and those that treat some points specially.
_SAMPLED = {
    *{_family(rule): name for name, rule in reversed(RULES.items())}.values(),
    *("power", "absolute", "hypot", "maximum", "math.lgamma", "np.sinc"),
}
SECOND_ORDER_CASES = [case for case in CASES if case.values[0] in _SAMPLED]


@pytest.fixture
def program(name, example, tmp_path, monkeypatch):
    """The example as a function, and its arguments."""
    # The tracer decomposes the usual calls of some functions, and only the others reach the rule.
    monkeypatch.delitem(DECOMPOSITIONS, library_functions().get(name), raising=False)
    tree = ast.parse(example)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names = [name for name in SAMPLES if name in used]
    lines = ast.unparse(tree).splitlines()
    body = "\n    ".join([*lines[:-1], f"result = {lines[-1]}"])
    fn = function_from(SOURCE.format(names=", ".join(names), body=body), tmp_path, "example")
    return fn, [SAMPLES[name] for name in names]


@pytest.mark.parametrize(("name", "example"), CASES)
def test_rule(name, program):
    fn, args = program
    compiled = assert_gradient(fn, *args, backends=["numpy"])
    graph = compiled.get_concrete_function(*args).graph
    assert any(rule_for(node.op) is RULES[name] for node in graph.walk())


@pytest.mark.parametrize(("name", "example"), SECOND_ORDER_CASES)
def test_rule_can_be_differentiated_again(program):
    fn, args = program
    assert_second_order(fn, *args, backends=["numpy"])


def test_every_rule_has_an_example():
    assert [name for name, rule in RULES.items() if not rule.examples] == ["custom_vjp", "draw"]


def test_every_ufunc_from_floats_to_floats_is_covered():
    ufuncs = {each for each in vars(np).values() if isinstance(each, np.ufunc)}
    names = {u.__name__ for u in ufuncs if any(t[0] == "d" and "->d" in t for t in u.types)}
    known = {name.removeprefix("np.") for name in (*RULES, *FLAT)}
    assert names - known == set()


def test_flat_functions_give_zero():
    def stairs(x):
        return np.sum(np.floor(x) + np.ceil(x) + np.sign(x) + np.round(x, 1) + x // 2 + np.fix(x))

    assert not autograph.grad(stairs)(np.array([0.33, -1.27])).any()
