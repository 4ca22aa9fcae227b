"""Python ints that outgrow 64 bits on the way to a small result."""

import numpy as np
import pytest

import autograph
from parity import assert_matches


def test_masked_arithmetic_is_exact():
    def generate(seeds):
        state, digest = int(seeds[0]), 0
        for _ in range(50):
            state = (state * 6364136223846793005 - 0xDA3E39CB94B95BDB) % 2**62
            digest = (-(digest << 37) ^ ~state * state) & 0xFFFFFFFFFF
        return state, digest

    assert_matches(generate, np.array([-12345]))


def test_an_int_that_is_also_used_whole_never_wraps():
    def square(items):
        product = int(items[0]) * int(items[0])
        return product & 255, product >> 60

    with pytest.raises(autograph.StagingError, match="64 bits"):
        autograph.function(square)(np.array([2**40]))
