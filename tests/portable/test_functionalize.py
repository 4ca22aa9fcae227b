"""The pure graph, run on NumPy kernels, agrees with Python or is refused at the write."""

import numpy as np
import pytest

import autograph
from autograph.dispatch import gather_inputs
from autograph_runtime.backends.numpy import compile_graph
from autograph_runtime.graph.template import fill
from autograph_runtime.graph.verifier import verify
from autograph_runtime.passes.functionalize import functionalize
from parity import assert_same, clone
from portable_programs import IN_PLACE, line_of, sample


def run_pure(fn, *args):
    concrete = autograph.function(fn, backend="numpy").get_concrete_function(*args)
    pure = functionalize(concrete.optimized_graph)
    verify(pure.graph)
    assert not any(node.effects.writes for node in pure.graph.walk())
    inputs = gather_inputs(concrete._traced, args, {})
    before = clone(inputs)
    outputs = compile_graph(pure.graph)(*inputs)
    assert_same(inputs, before)
    last = outputs[len(outputs) - len(pure.written) :]
    result = clone(fill(concrete._traced.result, outputs))
    for place, contents in zip(pure.written, last, strict=True):
        inputs[place][...] = contents
    return result


def sorts_a_row(a):
    a[1].sort()
    np.fill_diagonal(a, 0)
    return a.sum(axis=0)


@pytest.mark.parametrize("fn", [*IN_PLACE, sorts_a_row])
def test_agrees_with_python(fn):
    got, want = sample(), sample()
    assert_same(run_pure(fn, got), fn(want))
    assert_same(got, want)


def chosen_by_branch(a):
    b, c = a.copy(), a.copy()
    chosen = b if a[0, 0] > 0 else c
    chosen[0] = 1  # here
    return b


def swaps_with_argument(a):
    spare = np.zeros_like(a)
    for _ in range(int(a[0, 0])):
        spare[1:] = a[:-1]  # here
        a, spare = spare, a
    return a.sum()


def changes_a_listed_array(a):
    rows, row = [], a[0].copy()
    for i in range(len(a)):
        rows.append(row)
        row += a[i]  # here
    return np.array(rows)


def shares_on_a_later_trip(a):
    first, second = a[0].copy(), a[1].copy()
    total = 0.0
    for _ in range(len(a)):
        first[0] += 1  # here
        total += second[0]
        first = second = first * 2
    return total


@pytest.mark.parametrize(
    "fn", [chosen_by_branch, swaps_with_argument, changes_a_listed_array, shares_on_a_later_trip]
)
def test_refuses_aliasing_chosen_at_run_time(fn):
    with pytest.raises(autograph.StagingError, match=f":{line_of(fn)}: only the run can tell"):
        run_pure(fn, np.full((4, 6), 3.0))
