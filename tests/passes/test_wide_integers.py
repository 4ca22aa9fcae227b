"""Hashes, generators and number theory, whose Python ints use all of 64 bits."""

import random

import numpy as np
import pytest

import autograph
from parity import assert_matches, assert_matches_calls

MASK = 2**64 - 1
EDGES = [0, 1, -1, 2, 2**31, 2**32 + 1, 2**53 + 1, 2**62, 2**63 - 1, -(2**63) + 1, -(2**63)]

# Each program writes to an argument, so that no second run on NumPy's kernels can mend an overflow.


def fnv(data):
    digest = 0xCBF29CE484222325
    for i in range(len(data)):
        digest = ((digest ^ int(data[i])) * 0x100000001B3) & MASK
        data[i] = digest >> 57
    return digest


def splitmix(data):
    state, out = int(data[0]), np.empty(len(data))
    for i in range(len(data)):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB & MASK
        z ^= z >> 31
        out[i], data[i] = z / 2**64, z % 100
    return out, {"state": state, "is_high": state > 2**63, "text": f"{z:x}"}


def xorshift(data):
    x, words, best = int(data[0]) | 1, np.zeros(len(data), np.uint64), 0
    for i in range(len(data)):
        x ^= (x << 13) & MASK
        x ^= x >> 7
        x ^= (x << 17) & MASK
        words[i], data[i] = x, x // 2**60
        if x > best:
            best = x
    print(best)
    return words, best, float(x), x * 0.5, x == -1


def rotations(data):
    x = 0xF0E1D2C3B4A59687
    for i in range(len(data)):
        count = int(data[i]) % 63 + 1
        x = ((x << count) | (x >> (64 - count))) & MASK
        data[i] = x & 63
    return x


@pytest.mark.parametrize("fn", [fnv, splitmix, xorshift, rotations])
def test_64_bit_state(fn):
    assert_matches_calls(fn, *((np.arange(3, 3 + size),) for size in (40, 7, 1)), rtol=1e-300)


def test_an_unsigned_int_that_outgrows_64_bits_is_refused():
    def doubled(data):
        x = int(data[0]) & MASK
        data[0] = 0
        return x + x

    with pytest.raises(autograph.AutographError, match="64 bits"):
        autograph.function(doubled)(np.array([-1]))


def test_an_unsigned_int_raises_as_python_does():
    def shrunk(data):
        x = int(data[0]) & MASK
        data[0] = 0
        return x % int(data[1]), x >> int(data[2])

    cases = [-1, 7, 3], [-1, 0, 3], [-1, 7, -1], [-1, 7, 64], [-1, 7, 200]
    assert_matches_calls(shrunk, *((np.array(case),) for case in cases))


def test_remainders_of_wide_products():
    def remainders(rows):
        for row in rows:
            a, b, c, m = int(row[0]), int(row[1]), int(row[2]), int(row[3])
            row[0] = (a * b + c) % m
            row[1] = (c - a * c) % m
            row[2] = b * b % (2**61 - 1)

    rng = random.Random(0)

    def number():
        return rng.choice(EDGES[:-1]) if rng.random() < 0.4 else rng.randrange(1 - 2**63, 2**63)

    rows = [[number(), number(), number(), abs(number()) or 1] for _ in range(20_000)]
    assert_matches(remainders, np.array(rows))
    assert_matches(remainders, np.array([[2**40, 2**40, 1, -7], [1, 2, 3, 0]]))


def test_power_with_a_modulus():
    def power(row):
        row[0] = pow(int(row[0]), int(row[1]), int(row[2]))

    cases = (
        [3, 10**18, 2**61 - 1],
        [-5, 3, 7],
        [4, 0, 1],
        [3, -1, 7],
        [2, -1, 4],
        [3, 2, -5],
        [3, 2, 0],
    )
    assert_matches_calls(power, *((np.array(case),) for case in cases))


def test_64_bit_state_in_a_list():
    def stirred(data):
        state = [(i + 1) * 0x9E3779B97F4A7C15 & MASK for i in range(len(data))]
        for i in range(len(data)):
            state[i] ^= (state[i - 1] << 17) & MASK
            data[i] = state[i] >> 57
        return state.pop()

    assert_matches_calls(stirred, (np.arange(40),), (np.arange(11),))


def test_hash_of_uint64_items():
    def mixed(words):
        largest = -1
        for i in range(len(words)):
            z = int(words[i])
            words[i] = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 & MASK
            largest = max(largest, z >> 1)
        return largest

    assert_matches(mixed, np.array([MASK, 2**63, 5, 0], np.uint64))


def test_changing_wide_arguments_share_a_trace():
    def low_digits(number):
        return number % 1000

    calls = [(7**power,) for power in (*range(30, 60), 6000)]
    assert assert_matches_calls(low_digits, *calls).trace_count < 10


def test_counts_of_bits():
    def counted(rows):
        for row in rows:
            number = int(row[0])
            row[0] = number.bit_length() * 100 + number.bit_count()
            row[1] = (number & MASK).bit_length() * 100 + (number & MASK).bit_count()

    assert_matches(counted, np.array([[edge, 0] for edge in EDGES[:-1]]))
