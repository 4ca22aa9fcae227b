"""Integer division by vectors, and the nests that NumPy's own loops compute."""

import numpy as np
import pytest

from fused_runs import assert_matches, staged

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def awkward_integers(dtype):
    """All of a byte's values, or else those around the powers of two and some of every size."""
    bits, rng = 8 * np.dtype(dtype).itemsize, np.random.default_rng(0)
    if bits == 8:
        return np.arange(256).astype(dtype)
    near = [(1 << power) + step for power in range(bits) for step in (-1, 0, 1)]
    spread = rng.integers(2**64, size=100, dtype=np.uint64) >> rng.integers(64, size=100, dtype="B")
    values = np.concatenate([np.array(near, np.uint64), spread]).astype(dtype)
    return np.concatenate([values, -values])


@pytest.mark.parametrize("dtype", "bBhHiIlL")
def test_integer_division_is_exact(dtype):
    def divide(x, y):
        multiple = x // y[:, None] * y[:, None]
        near = (multiple - 1) // y[:, None], multiple % y[:, None]
        return np.divmod(x[:, None], y), near, x // 7, x % 10

    assert_matches(divide, awkward_integers(dtype), awkward_integers(dtype))


@pytest.mark.parametrize("divisor", [-3, -4, -1, 0, 2**63 - 1, -(2**63)])
def test_constant_divisors(divisor):
    assert_matches(lambda x: (x // divisor, x % divisor), awkward_integers("l"))


def raise_in_place(x, y):
    x **= y


def shift_in_place(x, y):
    x[1:] = np.log(x[:-1])


def spread_a_row(x, y):
    x[:] = np.log10(y[0])


def narrow(x, y):
    result = np.empty(x.shape, np.float32)
    result[:] = np.log2(x)
    return result


@pytest.mark.parametrize("any_size", [False, True])
@pytest.mark.parametrize(
    "program",
    [
        lambda x, y: np.cbrt(x[::-1, ::2]),
        lambda x, y: x ** y[:, :1],
        lambda x, y: x[:, 1:] ** 1.7,
        lambda x, y: 2.5**x.T,
        lambda x, y: x ** y[0, 0],
        raise_in_place,
        shift_in_place,
        spread_a_row,
        narrow,
    ],
)
def test_lone_operations(program, any_size):
    x, y = np.random.default_rng(0).random((2, 150, 200)) + 1
    ours, theirs = x.copy(), x.copy()
    actual, expected = staged(program, x, y, any_size=any_size)(ours, y), program(theirs, y)
    np.testing.assert_array_max_ulp(ours, theirs, 4)
    if expected is not None:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_array_max_ulp(actual, expected, 4)


@pytest.mark.parametrize("divisor", [7, -1, 0])
def test_lone_division_by_a_scalar(divisor):
    assert_matches(lambda x, y: x // y, awkward_integers("i"), np.int32(divisor))
