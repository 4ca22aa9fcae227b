"""Python's own containers, text and errors go through a file."""

import collections
import copy
import logging
import pickle

import numpy as np
import pytest

from autograph import ArraySpec, AutographError
from parity import assert_same
from saved_files import reloaded

VECTOR = ArraySpec((None,), float)


def test_tables_keyed_by_the_data(tmp_path):
    def tally(x):
        last, counts, sums = {}, collections.Counter(), collections.defaultdict(float)
        for v in x:
            last[int(v)] = v
            counts[int(v)] += 1
            sums[int(v)] += v
        return last, counts, sums

    x = np.array([1.5, 3.0, 1.25])
    assert_same(reloaded(tally, tmp_path, VECTOR)(x), tally(x))


def test_shapes_that_clash_on_one_path(tmp_path):
    def project(x):
        return (x @ np.ones(4))[0] if len(x) > 2 else x.sum()

    loaded = reloaded(project, tmp_path, ArraySpec((None, 3), float))
    assert loaded(np.ones((2, 3))) == 6
    with pytest.raises(ValueError, match="matmul"):
        loaded(np.ones((3, 3)))


def test_a_flag_that_changes(tmp_path):
    class Stopping:
        def __init__(self, stopped):
            self.stopped = stopped

        def check(self, x):
            if x.sum() < 0:
                self.stopped = np.True_
            return self.stopped

    loaded = reloaded(Stopping(np.False_).check, tmp_path, VECTOR)
    assert [loaded(np.array([v])) for v in (1.0, -1.0, 1.0)] == [False, True, True]
    with pytest.raises(AutographError, match=r"a flag that changes in an int or np\.bool_"):
        reloaded(Stopping(False).check, tmp_path, VECTOR)


def test_a_refusal_names_no_helper_of_the_compiler(tmp_path):
    def logged(x):
        logging.info("%s", x)

    with pytest.raises(AutographError, match="this has a py_function, logging"):
        reloaded(logged, tmp_path, VECTOR)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_copy_of_a_loaded_function_has_its_own_state(tmp_path, twin_of):
    total = np.zeros(1)

    def add(x):
        total[0] += x.sum()
        return total[0]

    loaded = reloaded(add, tmp_path, VECTOR)
    assert loaded(np.ones(2)) == 2
    twin = twin_of(loaded)
    assert [twin(np.ones(3)), loaded(np.ones(1))] == [5, 3]
