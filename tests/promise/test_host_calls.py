"""What Python does on every run, and what that does to the things that the trace assumed."""

import collections
import copy
import itertools
import logging
import threading
import time
import types
import warnings

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import autograph
from parity import assert_matches_calls

VECTORS = [np.array(values, float) for values in ([1, 3, 2], [-1, 0, 3, -3], [2] * 11, [])]


class Body:
    def __init__(self, mass):
        self.mass = mass


def test_objects_in_a_staged_list_keep_their_identity():
    def f(x):
        bodies = [Body(v) for v in x]
        pairs = sum(1 for a in bodies for b in bodies if a is not b)
        bodies.remove(max(bodies, key=lambda body: body.mass))
        return pairs, len(bodies)

    assert_matches_calls(f, *zip(VECTORS))


def test_closures_over_a_loop_variable_go_to_scipy():
    def f(x):
        areas = []
        for v in x:
            areas.append(scipy.integrate.quad(lambda t: t * v, 0, 1)[0])  # noqa: B023 (used at once)
        seen, centre = [], x.sum()
        scipy.optimize.minimize(
            lambda p: (p[0] - centre) ** 2, 0, callback=lambda p: seen.append(1)
        )
        return areas, len(seen)

    assert_matches_calls(f, *zip(VECTORS))


def test_a_lent_closure_is_refused_once_its_variables_have_moved_on():
    kept = []
    keep = autograph.py_function(kept.append)

    @autograph.function
    def f(x):
        total = 0.0
        for v in x:
            total += v
            keep(lambda: total)  # noqa: B023 (the fault under test)

    f(VECTORS[0])
    with pytest.raises(autograph.StagingError, match=r"test_host_calls\.py:\d+"):
        kept[0]()


def test_iterators_go_to_itertools():
    def f(x):
        running = list(itertools.accumulate(v * v for v in x))
        first = list(itertools.islice((1 / float(v) for v in x), 1))
        return running, first, [b - a for a, b in itertools.pairwise(x)], np.array(range(len(x)))

    assert_matches_calls(f, *zip(VECTORS))


def test_unpacking_takes_one_item_too_many_and_no_more():
    def f(x):
        a, b = map(print, x)
        return a, b

    assert_matches_calls(f, *zip(VECTORS), (np.ones(2),))


def test_copies_keep_what_is_shared():
    def f(x):
        row = [x.sum()]
        twin = copy.deepcopy([row, row])
        twin[0].append(2)
        return twin, row

    assert_matches_calls(f, *zip(VECTORS))


def test_added_keys_keep_their_order():
    def f(x, table):
        if "b" not in table and x.sum() > 0:
            table["a"] = table["b"] = 1
        else:
            table["b"] = table["a"] = 2
        return list(table)

    assert_matches_calls(f, *((x, {}) for x in VECTORS))


def test_a_list_of_numbers_is_shuffled_itself():
    def f(order, rng):
        code = 0
        for _ in range(3):
            for i in order:
                code = code * 2 + i
            rng.shuffle(order)
        return code

    assert_matches_calls(f, (list(range(12)), np.random.default_rng(0)))


def test_a_container_changed_through_its_holder():
    def f(history):
        entry = {"n": 1}
        history.append(entry)
        history[-1]["n"] += 1
        return entry["n"], history[-1] is entry

    assert_matches_calls(f, ([],), ([{}],))


def test_a_list_that_grows_under_its_loop():
    def f(pending):
        for depth in pending:
            if depth < 3:
                pending.append(depth + 1)
        return len(pending)

    assert_matches_calls(f, ([0],), ([1, 2],))


def test_an_alias_that_appears_behind_an_opaque_object(agree):
    def scenario(jit):
        config, queue = {"a": 1.0}, collections.deque([{"a": 5.0}])

        @jit
        def f():
            queue[0]["a"] += 1
            return config["a"]

        before = f()
        queue[0] = config
        return before, f(), f()

    agree(scenario)


def test_the_users_handlers_and_str_methods_have_effects(agree):
    def scenario(jit):
        records, log = [], logging.Logger("test")

        class Keeper(logging.Handler):
            def emit(self, record):
                records.append((record.getMessage(), record.funcName, record.lineno))

        class Counter:
            shown = 0

            def __str__(self):
                self.shown += 1
                return str(self.shown)

        log.addHandler(Keeper())
        counter = Counter()

        @jit
        def f(x):
            log.warning("sum %s", x.sum())
            warnings.warn("careful")  # noqa: B028 (the default level is under test)
            return len(records), f"{counter}", counter.shown

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return [f(x) for x in VECTORS], records, [(w.filename, w.lineno) for w in caught]

    agree(scenario)


def test_values_are_read_under_the_users_lock():
    shared, lock = types.SimpleNamespace(count=0), threading.Lock()

    @autograph.function
    def bump():
        with lock:
            count = shared.count
            time.sleep(0)
            shared.count = count + 1

    threads = [threading.Thread(target=lambda: [bump() for _ in range(50)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert shared.count == 200


def test_an_inner_function_keeps_its_fallback():
    inner = autograph.function(lambda x: eval("x * 2"), fallback=True)
    with pytest.warns(RuntimeWarning, match="runs as plain Python"):
        assert autograph.function(lambda x: inner(x) + 1)(1.5) == 4


@pytest.mark.filterwarnings("ignore:.*keeps being traced")
def test_containers_that_keep_changing_stop_causing_traces():
    memo, bodies = {}, []

    @autograph.function(backend="numpy")
    def root(k):
        if k not in memo:
            memo[k] = k**0.5
        return memo[k]

    @autograph.function(backend="numpy")
    def total_mass():
        return sum(body.mass for body in bodies)

    for k in range(60):
        bodies.append(Body(1.0))
        assert (root(k), total_mass()) == (k**0.5, k + 1)
    assert root.trace_count <= 10 and total_mass.trace_count <= 26


def test_new_objects_go_into_outside_lists_tuples_and_exceptions():
    def f(x, bodies):
        rows = [[v] for v in x if v > 0]
        for row in tuple(rows):
            row.append(0.0)
            bodies.append(Body(row[0]))
        try:
            raise ValueError(rows)
        except ValueError as error:
            error.args[0].append([])
        return rows

    assert_matches_calls(f, *((x, []) for x in VECTORS))


def test_decorated_special_methods_and_copied_models(agree):
    def scenario(jit):
        class Model:
            @jit
            def __init__(self, count):
                self.count = count

            @jit
            def __setattr__(self, name, value):
                object.__setattr__(self, name, value if callable(value) else value * 2)

            def bump(self):
                self.count += 1

        model = Model(1)
        model.step = jit(model.bump)
        twin = copy.deepcopy(model)
        twin.step()
        return model.count, twin.count, jit(lambda k: Model(k).count)(3)

    agree(scenario)


def test_equal_keys_of_other_types_are_told_apart():
    assert_matches_calls(lambda table: repr(list(table)), ({(1, 2): 0},), ({(1.0, 2): 0},))


def test_a_dict_that_python_takes_over_during_a_loop_over_it():
    def bumped(counts, keys):
        for key in counts:
            counts[int(keys[key])] += 1

    assert_matches_calls(bumped, ({0: 1.0, 1: 2.0}, np.array([1, 1])))


def test_an_unrolled_loop_whose_length_is_then_left_to_the_run():
    def emptied(table, x):
        items = [3, 1, 2]
        for key in range(len(items)):
            table.pop(key, 0)
        for value in x:
            items[int(value)] = 7
        return items

    assert_matches_calls(emptied, ({0: 1, 5: 3}, np.array([1, 0])))


def test_an_array_that_may_be_none_keeps_its_type():
    def drift(rows):
        previous, change = None, np.zeros(2)
        for row in rows:
            if previous is not None:
                change = change + (row - previous)
            if row[0] > 0:
                previous = row * 2
        return change

    def careless(row):
        return row - (row if row.sum() > 0 else None)

    rows = np.array([[-1.0, 2], [3, 4], [5, 6]])
    graph = assert_matches_calls(drift, (rows,)).get_concrete_function(rows).graph
    assert str(graph.body.results[0].type) == "float64[2]"
    assert_matches_calls(careless, (np.ones(2),), (-np.ones(2),))
