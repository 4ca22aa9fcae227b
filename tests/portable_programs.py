"""Programs that the pure graph, ONNX and XLA must all agree on. Each takes a 4 by 6 array."""

import inspect
import math

import numpy as np


def sample():
    return np.random.default_rng(0).normal(size=(4, 6))


def line_of(fn, mark="# here"):
    lines, first = inspect.getsourcelines(fn)
    return next(number for number, line in enumerate(lines, first) if mark in line)


def writes_through_views(a):
    row, flat = a[1], a.reshape(-1)
    row += 1
    a.T[2, ::-2] = 7
    flat[3:9:2] *= 2
    a[None, 2:, 1][0, 1] = -1
    return row * 1, flat.sum()


def overlapping_shift(a):
    a[1:] += a[:-1]
    a[:, ::-1] = a
    return a * 1


def steps_a_stencil(a):
    for _ in range(3):
        a[1:, :-1] += 0.25 * (a[:-1, :-1] - a[1:, 1:])
        a[:3] -= a[3]


def writes_in_branches(a):
    counts = np.zeros(3, int)
    for i in range(4):
        for j in range(6):
            if a[i, j] > 0.5:
                counts[0] += 1
                a[i, j] = counts[1]
            elif a[i, j] < -0.5:
                counts[1] += 1
                if j > 3:
                    break
            else:
                a[i] *= 0.5
    return counts


def swaps_buffers(a):
    old, new = a.copy(), np.zeros_like(a)
    for _ in range(5):
        new[1:-1] = old[2:] + old[:-2]
        old, new = new, old
    return old, new


def keeps_the_best(a):
    best, history = np.zeros(6), []
    for row in a:
        trial = best.copy()
        trial += row
        if trial.sum() < best.sum():
            best = trial
        history.append(best)
    return np.array(history)


def writes_after_rebinding(a):
    for i in range(3):
        a = a * 2
        a[i] = 0
    a[3] = 1
    return a


def uses_a_stack(a):
    pending, total = [0], 0.0
    while pending:
        i = pending.pop()
        total += a[i % 4, i % 6]
        if i < 4:
            pending.append(2 * i + 1)
            pending.append(2 * i + 2)
    return total


def scatters(a):
    rows = np.array([0, 2, 2, -1])
    a[rows, rows + 1] = np.arange(4)
    np.add.at(a, rows, 1.5)
    a[a < 0] = 0
    a[1:3, rows] = a[:2, :4]
    return a[rows]


def slides_a_window(a):
    total = np.zeros((2, 3))
    for i in range(3):
        total += a[i : i + 2, i : i + 3]
        a[i : i + 2, -1] = i
    return total


def takes_uneven_batches(a):
    flat, means = a.ravel(), []
    for start in range(0, len(flat), 5):
        means.append(flat[start : start + 5].mean())
    return np.array(means)


def fills_a_triangle(a):
    for i in range(1, 4):
        a[i, :i] = a[:i, i].sum()


def collects(a):
    found = []
    for x in a.ravel():
        if x > 0:
            found.append(x)
    return np.array(found), len(found)


IN_PLACE = [
    writes_through_views,
    overlapping_shift,
    steps_a_stencil,
    writes_in_branches,
    swaps_buffers,
    keeps_the_best,
    writes_after_rebinding,
    uses_a_stack,
    scatters,
    slides_a_window,
    takes_uneven_batches,
    fills_a_triangle,
    collects,
]


def indexes(a, k):
    a[0, 0] = 5
    return a[1, k]  # here


def stores_in_a_loop(a, k):
    for i in range(k):
        if a[i % 4, 0] < 100:
            a[0, i] = i  # here


def gathers(a, k):
    return a[np.arange(3) * k].sum()  # here


def raises_before_an_endless_loop(a, k):
    if k <= 0:
        raise ValueError(f"{k} is not positive")  # here
    while k < 100:
        k *= 2
    return k


def asserts(a, k):
    for row in a:
        assert row.size > k, "too few"  # here
        row += 1


def divides(a, k):
    return 7 // int(k)  # here


def takes_a_root(a, k):
    return math.sqrt(k)  # here


def narrows(a, k):
    return a.astype(np.int8) + int(k)  # here


def inverts(a, k):
    return np.linalg.inv(np.eye(3) * k)  # here


def pops(a, k):
    items = [1.0, 2.0]
    for _ in range(k):
        items.pop()  # here
    return len(items)


CHECKED = [
    (indexes, -6, 6),
    (stores_in_a_loop, 6, 7),
    (gathers, -2, 2),
    (raises_before_an_endless_loop, 3, 0),
    (asserts, 5, 6),
    (divides, -2, 0),
    (takes_a_root, 4, -1),
    (narrows, 100, 200),
    (inverts, 2, 0),
    (pops, 2, 3),
]
"""Each with a second argument for which it returns, and one for which it raises."""


def recurs(a):
    state = np.zeros(6)
    for row in a:
        state = np.tanh(state * row + row[0])
    return (state**2).sum()


def iterates_until_small(a):
    while np.abs(a).max() > 0.1:
        a = np.sin(a) * 0.5 if a[0, 0] > 0.05 else a * a * 0.3
    return a.sum()


def relaxes_in_place(a):
    grid = a * a
    for i in range(1, 4):
        for j in range(1, 6):
            grid[i, j] = np.sqrt(grid[i - 1, j] * grid[i, j - 1] + 1)
    return grid[1:].sum()


def picks_and_multiplies(a):
    return np.exp(a[[0, 2, 2]] @ a.T / 9).max(axis=1).mean()


DIFFERENTIABLE = [recurs, iterates_until_small, relaxes_in_place, picks_and_multiplies]
