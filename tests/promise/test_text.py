"""Strings and bytes that change from call to call."""

import numpy as np

from parity import assert_matches_calls


def test_bytes_are_read_natively_and_share_a_trace():
    def checksum(data):
        total = data[-1]
        for byte in data:
            total = (total * 31 + byte) % 65521
        return total

    calls = [(bytes(range(start, 256)) * 4,) for start in range(5)]
    compiled = assert_matches_calls(checksum, *calls, (b"",))
    assert compiled.trace_count == 2
    graph = compiled.get_concrete_function(*calls[-1]).graph
    assert "call" not in {node.op.name for node in graph.walk()}


def test_kinds_of_characters():
    def kinds(text):
        return [(c.isdigit(), c.isalpha(), c.isspace(), c.isdecimal() and int(c)) for c in text]

    assert_matches_calls(kinds, ("ab 12 é٣\t" * 3,), ("Q7²\ud800\x1c" * 9,), ("9",))


def test_a_loop_unrolled_while_short_is_staged_once_it_is_long():
    def words(x):
        return sum(len(b"abcdefgh"[i % 8 :]) * x[i] for i in range(len(x)))

    compiled = assert_matches_calls(words, (np.ones(3),), (np.ones(400),))
    assert len(list(compiled.get_concrete_function(np.ones(400)).graph.walk())) < 100
