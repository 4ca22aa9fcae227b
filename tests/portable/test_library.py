"""NumPy's long tail on XLA and in ONNX, and gradients that keep lists of arrays."""

import numpy as np
import pytest

import autograph
from onnx_runs import any_size, assert_exports, assert_model_matches, exported
from parity import assert_matches

XLA = ("xla",)
PIXELS = np.array([3, 255, 0, 7, 251, 100], np.uint8)
ROWS = np.random.default_rng(0).normal(size=(5, 3))


def test_xla_widens_integers_as_numpy_does():
    def wide(x):
        return np.diff(x, 2, prepend=0), np.nancumsum(x), np.vander(x, 3)

    assert_matches(wide, PIXELS, backends=XLA)


def test_xla_compares_in_numpy_s_common_dtype():
    def find(x, y):
        return np.isin(x, y), np.searchsorted(x, y), np.searchsorted(y / 2**25, 1 + 1e-9)

    assert_matches(find, np.arange(-1, 4, dtype="i4") + 2**25, np.float32([2**25]), backends=XLA)


def test_xla_takes_lists_for_arrays():
    def smooth(x):
        table = np.interp(x, [0, 10, 255], [0, 0.5, 1])
        return table, np.convolve(x, [1, 2, 1], "same"), np.isin(x, [x[0], 263])

    assert_matches(smooth, PIXELS, backends=XLA)


def test_xla_interpolates_beside_a_gap():
    def look_up(x, values):
        return np.interp(x, x, values)

    assert_matches(look_up, np.arange(3.0), np.array([1, np.nan, np.inf]), backends=XLA)


@pytest.mark.parametrize(
    ("fn", "problem"),
    [
        (lambda x: np.unwrap(x), "narrow integers"),
        (lambda x: np.pad(x, 1, "mean"), "does not pad integers"),
        (lambda x: np.where(x > 3), "size of the result depends on the data"),
        (lambda x: np.take(x, x, mode="clip"), "np.take with `mode`"),
    ],
)
def test_xla_says_why_it_refuses(fn, problem):
    with pytest.raises(autograph.StagingError, match=problem):
        autograph.function(fn, backend="xla")(PIXELS)


def test_onnx_scans():
    def scans(a):
        peaks = np.maximum.accumulate(a), np.minimum.accumulate(a, 1)
        return peaks, np.cumprod(a, 0), np.logical_or.accumulate(a > 1)

    session = exported(scans, any_size(ROWS))
    for rows in (ROWS, np.where(ROWS > 1, np.nan, ROWS), ROWS[:1], ROWS[:0]):
        assert_model_matches(session, scans, (rows,))


def test_onnx_finds_places():
    def places(a):
        found = np.where(a > 0), np.flatnonzero(a > 0), np.argwhere(a > 9), a[0].nonzero()
        return found, a[:, 0].argsort(), a.round(1)

    assert_exports(places, ROWS)


def test_onnx_cannot_infer_a_size_beside_zero():
    def flatten(a):
        return a.reshape(len(a), -1)

    session = exported(flatten, any_size(ROWS))
    for rows in (ROWS, ROWS[:0]):
        assert_model_matches(session, flatten, (rows,))


def test_gradient_through_a_list_of_states():
    def loss(x):
        state, states = np.zeros(3), []
        for row in x:
            state = np.tanh(state + row)
            states.append(state)
        return np.sum(np.array(states) ** 2)

    def gradient(x):
        return autograph.grad(loss)(x)

    assert_matches(gradient, ROWS, backends=XLA)
    assert_exports(gradient, ROWS)


def test_writes_into_the_items_of_a_list():
    def pairs(x):
        sums = []
        for _ in x:
            sums.append(np.zeros(3))
        for place in range(len(x)):
            sums[place // 2][:2] += x[place, :2]
        last = sums.pop()
        last += 1
        return last, np.stack(sums)

    assert_exports(pairs, ROWS)


def test_two_names_for_one_item_are_refused():
    def twice(x):
        sums = [np.zeros(3) for _ in x]
        first, other = sums[0], sums[int(x[0, 0] > 9)]
        first += 1
        return other * 2

    with pytest.raises(autograph.AutographError, match="only the run can tell"):
        exported(twice, any_size(ROWS))
