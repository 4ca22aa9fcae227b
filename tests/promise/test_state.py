"""Nothing goes stale, and every effect happens on every call."""

import contextlib
import copyreg
import dataclasses
import functools
import gc
import io
import logging
import random
import weakref

import numpy as np
import pytest

import autograph
from parity import assert_same

SCALE = 2.0
CALLS = 0
ONES = np.ones(3)


def test_model_updates_its_own_attributes(agree):
    def scenario(jit):
        class Model:
            made = 0

            def __init__(self):
                self.w, self.steps, self.best, self.losses = np.ones(3), 0, None, []
                self.velocity = {"w": np.zeros(3)}

            @jit
            def step(self, x, lr=0.1):
                gradient = self.w - x
                self.velocity["w"] = 0.9 * self.velocity["w"] + gradient
                self.w -= lr * self.velocity["w"]
                self.steps += 1
                Model.made += 1
                loss = (gradient**2).sum()
                self.losses.append(loss)
                if self.best is None or loss < self.best:
                    self.best = loss
                return loss

        first, second = Model(), Model()
        seen = [model.step(ONES * k) for k in range(5) for model in (first, second, first)]
        return seen, vars(first), vars(second), Model.made

    agree(scenario)


def test_writes_in_loops_and_branches_follow_the_path_taken(agree):
    def scenario(jit):
        @dataclasses.dataclass(slots=True)
        class Counts:
            up: int = 0
            last: float = 0.0

        counts, total = Counts(), 0.0

        @jit
        def f(x):
            global CALLS
            nonlocal total
            CALLS += 1
            for v in x:
                if v > 0:
                    counts.up += 1
                    counts.last = float(v)
                total += float(v) * counts.up
            return x[3]

        global CALLS
        CALLS, seen = 0, []
        for x in ([1, -2, 3, 4], [-1, -1, -1, -1], [5, 6]):
            with contextlib.suppress(IndexError):
                f(np.array(x, float))
            seen.append((counts.up, counts.last, total, CALLS))
        return seen

    agree(scenario)


def test_every_kind_of_change_between_calls_is_seen(agree):
    def scenario(jit):
        global SCALE

        class Layer:
            gain = 1.0

            def apply(self, x, shift=0.0, *, power=1):
                return (x * self.gain + shift) ** power

        layer, extras = Layer(), [functools.partial(np.add, 1)]

        @jit
        def f(x):
            for extra in extras:
                x = extra(x)
            return layer.apply(x) * SCALE + getattr(layer, "bonus", 0)

        changes = [
            lambda: setattr(Layer, "gain", 3.0),
            lambda: setattr(layer, "gain", np.arange(3.0)),
            lambda: delattr(layer, "gain"),
            lambda: setattr(Layer.apply, "__defaults__", (5.0,)),
            lambda: Layer.apply.__kwdefaults__.update(power=2),
            lambda: setattr(layer, "bonus", -0.0),
            lambda: extras.append(lambda x: x * 7),
            lambda: setattr(Layer, "apply", lambda self, x: -x),
            lambda: globals().update(SCALE=4),
        ]
        SCALE = 2.0
        return [f(ONES)] + [(change(), f(ONES))[1] for change in changes]

    agree(scenario)


def test_keys_tell_equal_numbers_apart(agree):
    def scenario(jit):
        f = jit(lambda x, k: (x * k, np.signbit(x * k), type(k).__name__))
        return [f(np.ones(2, np.int8), k) for k in (1, 1.0, True, 0.0, -0.0, 0, np.int16(1), 1)]

    agree(scenario)


def test_argument_containers_are_changed_in_place(agree):
    def scenario(jit):
        @jit
        def f(values, table, out):
            for i in range(len(values) - 1):
                if values[i] > values[i + 1]:
                    values[i], values[i + 1] = values[i + 1], values[i]
            table["sum"] = sum(values)
            table.pop("stale", None)
            out.append([table["sum"]])
            out[-1].append(len(table))
            return values

        seen = []
        for values in ([3, 1, 2], [5.0, 4.0] * 6, []):
            table, out = {"stale": 1}, []
            seen.append((f(values, table, out) is values, values, table, out))
        return seen

    agree(scenario)


def test_a_list_stored_outside_stays_one_object(agree):
    def scenario(jit):
        class Holder:
            pass

        @jit
        def f(holder, x):
            rows = holder.rows = [x.sum()]
            rows.append(x[0])
            return rows

        holder = Holder()
        results = [f(holder, ONES), f(holder, ONES * 2)]
        return results, results[1] is holder.rows, results[0] is holder.rows

    agree(scenario)


def test_lazy_initialisation(agree):
    def scenario(jit):
        class Smoother:
            @functools.cached_property
            def weights(self):
                print("computing")
                return np.arange(3.0)

            @jit
            def __call__(self, x):
                if not hasattr(self, "state"):
                    self.state = np.zeros_like(x)
                self.state = 0.5 * self.state + x * self.weights
                return self.state

        smooth, out = Smoother(), io.StringIO()
        with contextlib.redirect_stdout(out):
            return [smooth(ONES * k) for k in range(3)], out.getvalue()

    agree(scenario)


def test_draws_come_from_the_users_streams(agree):
    def scenario(jit):
        @jit
        def f(rng, n):
            own = np.random.default_rng(n)
            total = own.normal()
            while total < 3:
                total += rng.random() + np.random.rand() + random.uniform(0, 1)
            return total, rng.integers(0, 9, n), random.choice("abc")

        random.seed(1)
        np.random.seed(2)
        rng = np.random.default_rng(3)
        return [f(rng, n) for n in (1, 2, 3)], rng, random.random(), np.random.rand()

    agree(scenario)


def test_logging_sees_the_exception_being_handled(agree):
    def scenario(jit):
        out, log = io.StringIO(), logging.Logger("test")
        log.addHandler(handler := logging.StreamHandler(out))
        handler.format = lambda record: f"{record.getMessage()} {record.exc_info[0].__name__}"

        @jit
        def f(x, i):
            try:
                return x[i]
            except IndexError:
                log.exception("no item %d", i)

        return [f(ONES, i) for i in (0, 5, 1, 7)], out.getvalue()

    agree(scenario)


def test_an_exception_keeps_its_context_when_the_caller_is_handling_another(agree):
    def scenario(jit):
        @jit
        def f(x, i):
            try:
                return x[i]
            except IndexError:
                raise ValueError("no such item")  # noqa: B904

        try:
            raise OSError
        except OSError:
            with pytest.raises(ValueError) as raised:
                f(ONES, np.int64(9))
        context = raised.value.__context__
        return type(context).__name__, type(context.__context__).__name__

    agree(scenario)


def test_each_call_raises_its_own_exception_whatever_copyreg_says(agree, monkeypatch):
    # Dask registers such a reducer for the errors that its workers raise.
    monkeypatch.setitem(copyreg.dispatch_table, KeyError, lambda error: (lambda: error, ()))

    def scenario(jit):
        @jit
        def f(x):
            try:
                raise KeyError(1)
            except KeyError as error:
                error.add_note("seen")
                return len(error.__notes__)

        return [f(ONES) for _ in range(3)]

    agree(scenario)


def test_py_function_runs_on_every_call_and_its_writes_are_seen(agree):
    def scenario(jit):
        calls, seen = 0, []

        def record(v):
            nonlocal calls
            calls += 1
            seen.append(float(v))
            return np.full(calls, v), calls

        spec = (autograph.ArraySpec([None], float), autograph.ArraySpec((), int))
        wrapped = autograph.py_function(record, returns=spec)

        @jit
        def f(x):
            total = 0.0
            for v in x:
                values, count = wrapped(v)
                total += values.sum() + count + calls + seen[-1]
            return total

        return f(ONES), f(ONES * 2), calls, seen

    agree(scenario)


def test_py_function_result_is_checked():
    wrong = autograph.py_function(lambda x: x[:2], returns=autograph.ArraySpec([3], float))
    with pytest.raises(autograph.StagingError, match=r"test_state\.py:\d+: .*shape \(2,\)"):
        autograph.function(lambda x: wrong(x))(ONES)


def test_do_not_convert_is_traced_as_it_stands():
    @autograph.do_not_convert
    def repeat(x):
        for _ in range(3):
            x = x * 2
        return x

    f = autograph.function(lambda x: repeat(x))
    assert_same(f(ONES), ONES * 8)
    assert "for" not in [node.op.name for node in f.get_concrete_function(ONES).graph.walk()]


def test_a_returned_closure_works_afterwards(agree):
    def scenario(jit):
        @jit
        def make(x):
            mean = x.mean()
            return lambda y, k=2: (y - mean) * k * SCALE

        return make(ONES)(3.0), make(ONES * 2)(3.0, 1)

    agree(scenario)


def test_traces_keep_no_instance_or_array_alive():
    class Model:
        @autograph.function
        def apply(self, x):
            self.calls = 1
            return x * self.w, self

    model, x = Model(), np.ones(3)
    model.w = np.ones(3)
    model.apply(x)
    references = [weakref.ref(each) for each in (model, model.w, x)]
    del model, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
