"""Python ints that outgrow 64 bits on the way to a small result."""

import numpy as np

from parity import assert_matches


def test_masked_arithmetic_is_exact():
    def generate(seeds):
        state, digest = int(seeds[0]), 0
        seeds[0] = 0
        for _ in range(50):
            state = (state * 6364136223846793005 - 0xDA3E39CB94B95BDB) % 2**62
            digest = (-(digest << 37) ^ ~state * state) & 0xFFFFFFFFFF
        return state, digest

    # The write keeps an overflow from being mended by a second run on NumPy's kernels.
    assert_matches(generate, np.array([-12345]))


def test_an_int_that_is_also_used_whole_never_wraps():
    def square(items):
        product = int(items[0]) * int(items[0])
        return product & 255, product >> 60

    assert_matches(square, np.array([2**40]))
