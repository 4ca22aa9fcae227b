"""SciPy's `logsumexp`, `softmax` and `log_softmax` under a gradient."""

import numpy as np
import pytest
from scipy import special

import autograph
from finite_differences import assert_gradient_calls, assert_second_order
from parity import assert_same

A = np.random.default_rng(0).normal(size=(3, 3))


def likelihood(logits, scores):
    moves = special.log_softmax(logits, axis=1)
    alpha = special.softmax(scores[0])
    for row in scores[1:]:
        alpha = special.logsumexp(alpha[:, None] + moves, axis=0) + row
    return special.logsumexp([alpha[0], alpha[1]]) + special.logsumexp(logits)


def test_gradient_with_changing_sizes():
    smaller = A[:2, :2].copy(), A[:, :2].copy()
    assert_gradient_calls(likelihood, (A, A), smaller, backends=["numpy"])


def test_second_derivative_where_items_are_tied():
    assert_second_order(likelihood, 0 * A, 0 * A, backends=["numpy"])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_values_are_those_of_scipy(name, dtype):
    rows = [[0, -40], [900, 900], [1, -np.inf], [-np.inf, -np.inf], [np.inf, 1], [np.nan, 1]]
    function, items = getattr(special, name), np.array(rows, dtype)

    def f(x):
        return x[0, 0], (function(x, axis=1), function(x[:3]))

    (_, got), _ = autograph.value_and_grad(f, has_aux=True)(items)
    for mine, wanted in zip(got, f(items)[1], strict=True):
        assert (type(mine), mine.dtype, mine.shape) == (type(wanted), wanted.dtype, wanted.shape)
        np.testing.assert_allclose(mine, wanted, rtol=4 * np.finfo(dtype).eps)


def test_an_empty_sum_of_exponentials():
    gradient = autograph.value_and_grad(lambda x: special.logsumexp(x))
    assert_same(gradient(np.zeros(0)), (np.float64(-np.inf), np.zeros(0)))


def test_weights_are_refused():
    with pytest.raises(autograph.StagingError, match="`logsumexp`"):
        autograph.grad(lambda x: special.logsumexp(x, b=A))(A)


def test_backward_may_call_scipy():
    total = autograph.custom_vjp(
        lambda x: np.log(np.exp(x).sum()), lambda g, result, x: g * special.softmax(x)
    )
    assert_gradient_calls(lambda x: total(x * x), (A,), (A[:2],))
