"""Runs a function's fused graph natively, beside the plain function."""

import copy

import numpy as np

import autograph
from autograph_runtime.backends import native
from autograph_runtime.backends.native import loops
from autograph_runtime.graph.verifier import verify
from autograph_runtime.passes import optimize
from autograph_runtime.passes.fuse import fuse
from graphs import assert_same, outcome


def staged(function, *examples, any_size=False):
    """The decorated function. With `any_size`, its arrays' sizes are unknown to the graph."""
    if not any_size:
        return autograph.function(function)
    specs = [autograph.ArraySpec((None,) * a.ndim, a.dtype) for a in map(np.asarray, examples)]
    return autograph.function(function, input_signature=specs)


def fused_graph(function, *examples, any_size=False):
    concrete = staged(function, *examples, any_size=any_size).get_concrete_function(*examples)
    graph = fuse(optimize(concrete.graph), loops.supports)
    verify(graph)
    return graph


def nests(graph):
    """The fused nodes, all of which must be native."""
    reasons = native.program_of(native.compile_graph(graph)).kernel_reasons
    found = [node for node in graph.walk() if node.op.name == "fused"]
    assert not [reasons[node] for node in found if node in reasons]
    return found


def assert_matches(function, *arguments, any_size=False, run=None):
    """Compare results, layouts, the kinds of error and writes."""
    run = run or staged(function, *arguments, any_size=any_size)
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    actual, expected = outcome(run, ours), outcome(function, theirs)
    if isinstance(expected, Exception):
        assert type(actual) is type(expected)
    else:
        assert_same(actual, expected)
    assert_same(ours, theirs)
