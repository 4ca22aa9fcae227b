"""Printing and setting attributes under control flow, on engines that can do neither."""

import numpy as np
import pytest

import autograph
from onnx_runs import session_of
from parity import assert_matches_calls, assert_same
from portable_programs import sample


class Model:
    def __init__(self):
        self.weights, self.steps, self.best = np.zeros(6), 0, np.float64(np.inf)
        self.history = []


def chatty(model, x):
    for i, row in enumerate(x):
        print(row)
        row *= 2
        if row[0] > 0:
            print(f"row {i} starts at {row[0]:.3f}", end="!\n")
    print(x)
    x += 1


def trains(model, x):
    for step in range(20):
        error = x @ model.weights - 1
        loss = (error**2).mean()
        model.weights = model.weights - 0.05 * error @ x
        model.steps += 1
        model.history.append(loss)
        if loss < model.best:
            model.best = loss
        if step % 5 == 0:
            print(step, f"{loss:.4f}", model.steps)


def keeps_rows(model, x):
    for row in x:
        if row[0] > 0:
            model.row = row
            model.history.append(row)
    x *= 3


def keeps_a_buffer(model, x):
    total = np.zeros(6)
    for row in x:
        total += row
        if row[0] > 0:
            model.total = total
            model.history.append(total)


def fails_midway(model, x):
    for i in range(6):
        print(i)
        model.steps += 1
        model.best = x[i, 0]


def shows_its_state(model, x):
    for row in x:
        model.history.append(row[0])
        print(len(model.history))


def stops_early(model, x):
    while model.steps < 10:
        model.steps += 1
        if x[model.steps % 4, 0] < -1:
            print("stopped")
            return model.steps
    return -1


@pytest.mark.parametrize("fn", [chatty, trains, fails_midway, shows_its_state, stops_early])
def test_on_xla(fn):
    calls = [(Model(), x) for x in (sample(), -sample(), np.abs(sample()), -np.abs(sample()))]
    assert_matches_calls(fn, *calls, backends=["xla"], rtol=1e-9)


@pytest.mark.parametrize("fn", [keeps_rows, keeps_a_buffer])
def test_xla_refuses_to_keep_an_array_that_changes_later(fn):
    with pytest.raises(autograph.StagingError, match=r"test_effects.py:\d+: "):
        autograph.function(fn, backend="xla")(Model(), sample())


def test_onnx_gives_the_last_value_of_an_attribute():
    class Record:
        def __init__(self):
            self.best = np.float64(1)

        def update(self, x):
            for value in x:
                if value > self.best:
                    self.best = value
            return x.sum()

    record, x = Record(), np.array([0.5, 3.0, 2.0])
    session = session_of(autograph.function(record.update).get_concrete_function(x))
    (name,) = (each.name for each in session.get_outputs() if each.name.startswith("updated_"))
    assert session.run([name], {"x": x}) == [3.0]
    assert session.run([name], {"x": -x}) == [1.0]


def test_gradient_through_a_loop_of_any_size():
    def loss(w, x):
        state = np.zeros(len(w))
        for row in x:
            state = np.tanh(state * w + row)
        return state.sum()

    on_xla = autograph.function(autograph.grad(loss), backend="xla")
    for size in (6, 4, 3):
        args = np.linspace(0, 1, size), sample()[: size // 2, :size]
        assert_same(on_xla(*args), autograph.grad(loss)(*args), 1e-10)


def test_a_loop_appends_the_very_arrays_that_it_was_given():
    log = []

    def note(x):
        doubled = x * 2
        for _ in x:
            log.append((x, doubled))
        return doubled

    x = np.ones(40)
    doubled = autograph.function(note, backend="xla")(x)
    assert len(log) == 40 and all(first is x and second is doubled for first, second in log)
