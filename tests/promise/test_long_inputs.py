"""Inputs that are too long to unroll."""

import types

import numpy as np
import pytest

from parity import assert_matches, assert_matches_calls

COUNT = 2000


def moved(particles):
    for particle in particles:
        particle.x += 0.5


def weighted(table):
    return sum(len(key) * value for key, value in table.items())


def walked(successors):
    steps = node = 0
    while node in successors:
        node, steps = successors[node], steps + 1
    return steps


def has_seven(members):
    return 7 in members


def starred(x):
    head, *rest = x
    return max(*x), len(tuple(x)), [*rest, head]


@pytest.mark.parametrize(
    ("fn", "argument"),
    [
        (moved, [types.SimpleNamespace(x=float(i)) for i in range(COUNT)]),
        (weighted, {str(i): i for i in range(COUNT)}),
        (walked, {i: i + 1 for i in range(COUNT)}),
        (has_seven, set(range(COUNT))),
        (starred, np.arange(float(COUNT))),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_the_graph_stays_small(fn, argument):
    compiled = assert_matches(fn, argument)
    assert len(list(compiled.get_concrete_function(argument).graph.walk())) < 200


def test_a_class_method_of_a_library_in_a_loop():
    def words(data):
        return sum(int.from_bytes(data[i : i + 4], "big") for i in range(0, len(data), 4))

    assert_matches(words, bytes(range(200)) * 10)


def test_membership_of_a_set_that_keeps_changing():
    assert_matches_calls(has_seven, *(({7, other},) for other in range(12)))
