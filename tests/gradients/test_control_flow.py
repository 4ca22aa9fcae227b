"""Gradients through branches, loops, writes and lists, against finite differences."""

import math

import numpy as np
import pytest

import autograph
from finite_differences import assert_gradient, assert_gradient_calls, assert_second_order

rng = np.random.default_rng(1)
X, Y, LONGER = (rng.uniform(0.2, 1.2, size) for size in (4, 4, 6))


def branches(x, y):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 1.0:
            total += np.sqrt(x[i] - 1.0) * y[i]
        elif x[i] > 0.5:
            total *= y.sum()
        else:
            continue
        total = np.sin(total)
    return total


def newton(x, y):
    root = x.copy()
    while np.abs(root * root - y).max() > 1e-13:
        root = (root + y / root) / 2
    return (root * x).sum()


def leaves_early(x, y):
    state = x
    for step in range(1, 40, 3):
        state = state * y + 0.1 * step
        if state.sum() > 1000:
            return np.log(state[0])
        if state.sum() > 9:
            break
    return np.log(state).sum()


def returns_array_from_loop(x, y):
    def search(state):
        for _ in range(20):
            state = state + y * np.sin(state)
            if state.sum() > 6:
                return state * x
        return state

    return (search(x) ** 2).sum()


def nested_loops(x, y):
    total = 0.0
    for i in range(len(x) - 1, -1, -1):
        for j in range(i):
            k = 0
            while k < j + 1:
                total = math.cos(total + x[i] * y[j] / (k + 1))
                k += 1
    return total


def item_by_item(x, y):
    a = np.ones(len(x))
    for i in range(1, len(x)):
        a[i] += np.sin(a[i - 1] * x[i]) * y[i]
        a[0] *= a[i]
    return (a * a).sum()


def writes_its_argument(x, y):
    for i in range(len(x)):
        x[i] = np.sin(x @ y)
    x[::2] *= x[1::2]
    return (x * y).sum()


def swapped_buffers(x, y):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(5):
        new[1:-1] = old[1:-1] + y[1:-1] * (old[2:] - old[:-2]) ** 2
        old, new = new, old
    return (old * new).sum()


def views_of_views(x, y):
    grid = np.outer(x, y)
    row, column, flat = grid[1], grid.T[2], grid.reshape(-1)
    before = np.sin(row)
    row *= column
    flat[::3] += before[0]
    column[::-1] = column * before
    return (grid**2).sum()


def alias_chosen_by_data(x, y):
    first, second = x * 1, y * 1
    for i in range(len(x)):
        target = first if x[i] > 0.7 else second[::-1]
        target[i] = (first * second).sum() / 4
    return (first * second).sum()


def substitution(x, y):
    solution = np.zeros(len(x))
    for i in range(len(x)):
        solution[i] = (y[i] - x[:i] @ solution[:i]) / x[i]
        solution[[0, i]] *= np.tanh(solution).sum()
        solution[1:] += 0.1 * solution[:-1] ** 2
    return np.sin(solution).sum()


def masks_and_repeats(x, y):
    a = np.log(x - 0.6)
    a[x <= 0.6] = 0.0
    a[a < -0.7] *= y[a < -0.7]
    a[np.array([0, 0, 1])] = y[:3] * a[1:4]
    np.add.at(a, np.argsort(x) // 2, y * a)
    return (a * a).sum()


def index_array_is_reused(x, y):
    at, total = np.zeros(2, int), 0.0
    for i in range(3):
        at[i % 2] = i + 1
        total += (x[at] * y[at]).prod()
    return total


def lists(x, y):
    states, sums = [x], []
    for i in range(len(x)):
        states.append(np.tanh(states[-1] * y + states[i // 2]))
        sums.append(states[-1].sum())
    return np.stack(states).var() + sum(sums) * np.concatenate(states)[5]


def writes_into_listed_arrays(x, y):
    rows = []
    for i in range(len(x)):
        rows.append(x * y[i])
        rows[i // 2][i] *= rows[-1][0]
    while len(rows) > 2:
        last = rows.pop()
        rows[0] += np.sin(last)
    return (rows[0] * rows[1]).sum()


def growing_array(x, y):
    grown = x[:1]
    for i in range(len(x)):
        grown = np.concatenate([grown * y[i], x[i : i + 1]])
    return (grown**2).sum()


def starts_as_none(x, y):
    best = None
    for i in range(len(x)):
        if best is None or x[i] > 0.7:
            best = y * x[i] if best is None else best * y
    return best.sum()


def accumulates_in_place(x, y):
    total = np.zeros((2, len(x)))
    for i in range(len(x)):
        hidden = x * y[i]
        hidden += y
        total -= np.broadcast_to(hidden, total.shape) * total[0, i] + hidden
    return total.prod()


def complex_steps(x, y):
    z = x + 1j * y
    for i in range(len(x)):
        z.imag[i] *= z.real.sum()
        z *= np.exp(0.1j * z[i])
    return np.abs(np.fft.fft(z)).sum()


def recovers_from_error(x, y):
    total = 0.0
    for i in range(len(x)):
        try:
            total += math.log(x[i] - 0.7) * y[i]
        except ValueError:
            total += x[i] * y[i]
    return total


PROGRAMS = [
    branches,
    newton,
    leaves_early,
    returns_array_from_loop,
    nested_loops,
    item_by_item,
    writes_its_argument,
    swapped_buffers,
    views_of_views,
    alias_chosen_by_data,
    substitution,
    masks_and_repeats,
    index_array_is_reused,
    lists,
    writes_into_listed_arrays,
    growing_array,
    starts_as_none,
    accumulates_in_place,
    complex_steps,
    recovers_from_error,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradient(program):
    assert_gradient(program, X, Y, backends=["native"])


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradient_with_unknown_sizes(program):
    assert_gradient_calls(program, (X, Y), (LONGER, LONGER[::-1].copy()), backends=["numpy"])


@pytest.mark.parametrize("program", PROGRAMS)
def test_second_order(program):
    assert_second_order(program, X, Y, backends=["numpy"])


def test_an_unknown_size_may_be_one():
    def f(x, y):
        z = np.zeros((3, len(y)))
        z[:] = x[:1]
        return np.sin(x * y + z).sum()

    calls = [(X, Y), (LONGER, LONGER), (X[:1], LONGER), (LONGER, Y[:1]), (X[:1], Y[:0])]
    assert assert_gradient_calls(f, *calls).trace_count == 2


def test_a_loop_may_make_no_trips():
    def f(x, trips):
        for _ in range(trips):
            x = np.sin(x)
        return x.sum()

    assert_gradient_calls(f, (X, 3), (X, 4), (X, 0), (X, -2))


def test_no_nan_leaks_from_what_is_not_chosen():
    def f(x):
        root = np.sqrt(x[0])
        chosen = root if x[0] > 0 else x[0] ** 2
        masked = np.where(x > 0, x * np.log(x), 0) + np.sqrt(np.maximum(x, 0))
        return chosen + masked.sum()

    assert_gradient(f, np.array([-1.5, 2.0, -0.5]))


def test_third_derivative_through_a_while_loop():
    def fifth_power(x):
        result, count = 1.0, 0
        while count < 5:
            result, count = result * x, count + 1
        return result

    assert autograph.grad(autograph.grad(autograph.grad(fifth_power)))(2.0) == 60 * 2.0**2


def test_an_inner_gradient_holds_outer_variables_fixed():
    def outer(x):
        return x * autograph.grad(lambda y: x + y)(x)

    assert autograph.grad(outer)(3.0) == 1.0


@pytest.mark.parametrize("program", [writes_its_argument, item_by_item])
def test_the_tape_of_item_writes_holds_no_arrays(program):
    graph = autograph.grad(program).get_concrete_function(X.copy(), Y).graph
    tapes = [node.output.type.element for node in graph.walk() if node.op.name == "list_new"]
    assert tapes
    assert not any(element.is_array for element in tapes)
