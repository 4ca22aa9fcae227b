"""A native loop may keep its writes to attributes for its end, but nobody may be able to tell."""

import numpy as np
import pytest

import autograph
from parity import assert_matches_calls


class Tally:
    def __init__(self):
        self.count, self.total = 0, np.float64(0)

    def __repr__(self):
        return f"Tally({self.count})"


def counts(tally, x):
    for value in x:
        tally.count += 1
        if value > 2:
            tally.total += value
            tally.last = value
        else:
            tally.last, tally.first = None, value


def fails_midway(tally, x):
    for i in range(5):
        tally.count += 1
        tally.total += x[i]


def catches(tally, x):
    try:
        for i in range(5):
            tally.count += 1
            tally.row = x * x[i]
    except IndexError:
        print(tally)


def shows_itself(tally, x):
    for _ in x:
        tally.count += 1
        print(tally, vars(tally)["count"])


def leaves_early(tally, x):
    for value in x:
        for _ in range(3):
            tally.count += 1
            if value > 3:
                return tally.count
        tally.total = value
    return -1


def forgets(tally, x):
    for value in x:
        tally.last = value
        if value > 2:
            del tally.last


@pytest.mark.parametrize("fn", [counts, fails_midway, catches, shows_itself, leaves_early, forgets])
def test_writes_in_loops(fn):
    vectors = [3, 1, 4, 1, 5], [1, 2, 7], [2, 1], []
    assert_matches_calls(fn, *((Tally(), np.array(values, float)) for values in vectors))


def test_a_refusal_keeps_the_writes_before_it():
    @autograph.function
    def grows(tally, n):
        power = 1
        for _ in range(n):
            tally.count += 1
            power *= 2
        return power

    tally = Tally()
    with pytest.raises(autograph.AutographError, match="64 bits"):
        grows(tally, np.int64(100))
    assert tally.count == 63
