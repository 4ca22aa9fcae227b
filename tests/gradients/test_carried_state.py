"""What a caught error leaves behind, and arrays that a loop seldom replaces."""

import numpy as np
import pytest

import autograph
from finite_differences import assert_gradient, assert_gradient_calls, assert_second_order

X = np.array([0.3, 0.7, 1.1])


def penalised(x):
    try:
        matrix = np.diag(x)
        for i in range(1, len(x)):
            matrix[i, i - 1] = 0.1 * np.sin(matrix[i - 1, i - 1])
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return (x * x).sum()
    return factor.sum()


def adds_jitter(x):
    total = 0.0
    for shift in np.linspace(-1, 1, 4):
        try:
            factor = np.linalg.cholesky(np.diag(x + shift))
        except np.linalg.LinAlgError:
            factor = np.diag(x * x)
        total += np.sin(factor).sum()
    return total


@pytest.mark.parametrize("fn", [penalised, adds_jitter])
def test_a_failed_try_may_have_written_its_own_arrays(fn):
    assert_gradient_calls(fn, (X,), (-X,))


def test_second_derivative_through_a_failed_try():
    assert_second_order(adds_jitter, X, backends=["numpy"])


def test_a_failed_try_may_not_have_written_others():
    def f(x):
        matrix = np.diag(x)
        try:
            matrix *= x[0] ** 2
            return np.linalg.cholesky(matrix).sum()
        except np.linalg.LinAlgError:
            return matrix.sum()

    with pytest.raises(autograph.StagingError, match="this `try`"):
        autograph.grad(f)(-X)


def clear_first(y):
    y[0] = 0


@pytest.mark.parametrize("trips", [0, 2])
def test_python_is_watched_near_an_array_that_may_be_unset(trips):
    def f(x, host):
        y = None
        for _ in range(int(trips * x[-1])):
            y = x * x
        host(x if y is None else y)
        return (x if y is None else y).sum()

    gradient = autograph.grad(f)
    wanted = 2 * X if trips else np.ones(3)
    np.testing.assert_allclose(gradient(X, autograph.py_function(lambda y: None)), wanted)
    with pytest.raises(autograph.StagingError, match="Python changed"):
        gradient(X.copy(), autograph.py_function(clear_first))


def test_a_write_through_another_dtype_is_refused():
    def f(x):
        y = x * x
        y.view(np.int64)[0] = 0
        return y.sum()

    with pytest.raises(autograph.StagingError, match="may share"):
        autograph.grad(f)(X)


def with_state(x, hidden):
    if hidden is None:
        hidden = np.zeros(len(x))
    for _ in range(2):
        hidden *= np.tanh(hidden + x)
        hidden += x
    return hidden.sum(), hidden


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_training_loop_passes_state_that_starts_as_none(backend):
    def train(x):
        hidden = None
        for _ in range(3):
            (_, hidden), slope = autograph.value_and_grad(with_state, has_aux=True)(x, hidden)
            x = x - 0.1 * slope
        return x

    compiled = autograph.function(train, backend=backend)
    for x in (X, X[:2].copy()):
        np.testing.assert_allclose(compiled(x), train(x))


def seldom_replaced(x):
    total = 0.0
    for i in range(len(x)):
        if i % 40 == 20:
            x = np.sin(x)
        total += x[i] * x[i - 1]
    return total


def test_an_array_that_a_loop_seldom_replaces():
    x = np.linspace(0, 1, 70)
    compiled = assert_gradient(seldom_replaced, x)
    assert_second_order(seldom_replaced, x, backends=["numpy"])
    # A trip that only reads items makes no array, forwards or backwards.
    loops = [n for n in compiled.get_concrete_function(x).graph.walk() if n.op.name == "for"]
    made = {node.op.name for loop in loops for node in loop.blocks[0].nodes}
    assert not made & {"full", "astype"}
