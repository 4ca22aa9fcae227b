"""What is fused, and what is therefore never stored."""

import numpy as np
import pytest

from autograph_runtime.backends.native import loops
from autograph_runtime.passes import optimize
from autograph_runtime.passes.fuse import fuse
from fused_runs import assert_matches, fused_graph, nests, staged


def whole(*shape, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(float)


def chain(a, b):
    return np.where(a > b, a * b + 1, -a).astype(np.float32)


def siblings(a, b):
    return a + b, a - b, (a * b).sum(axis=0)


def row_by_row(a, b):
    shifted = a - a.max(axis=1, keepdims=True)
    squares = shifted * shifted * b
    return squares + squares.sum(axis=1, keepdims=True) * a.shape[1]


def total_of_rows(a, b):
    return (abs(a - b).max(axis=1) + 1).sum()


def masked_sum(a, b):
    picked = (a + b)[a + b > 0]
    return (picked * 2).sum(), len(picked)


def masked_update(a, b):
    mask = a > 0
    a[mask] = a[mask] * b[mask]


def stencil(a, b):
    change = a[2:, 1:-1] + a[:-2, 1:-1] - 2 * a[1:-1, 1:-1] + b[1:-1, 1:-1]
    inner = a[1:-1, 1:-1]
    inner += change
    return abs(change).max()


def two_updates(a, b):
    a += b
    b -= 2 * a


def load_between(a, b):
    return a[1] * b[1] + a[2, 3] * b[2]


def nearest(a, b):
    return abs(a - b).argmin(axis=1)


@pytest.mark.parametrize("any_size", [False, True], ids=["known", "unknown"])
@pytest.mark.parametrize(
    "function",
    [
        chain, siblings, row_by_row, total_of_rows, masked_sum, masked_update, stencil,
        two_updates, load_between, nearest,
    ],
)  # fmt: skip
def test_one_nest_does_it_all(function, any_size):
    arguments = whole(40, 50), whole(40, 50, seed=1)
    graph = fused_graph(function, *arguments, any_size=any_size)
    assert len(nests(graph)) == 1
    assert not {"gather", "scatter"} & {node.op.name for node in graph.walk()}
    assert_matches(function, *arguments, any_size=any_size)


def all_pairs(points, weights):
    offsets = points[None, :, :] - points[:, None, :]
    return (offsets * (weights * (offsets**2).sum(axis=-1))[:, :, None]).sum(axis=1)


def kernel_product(points, weights):
    return abs(points[:, :1] - points[:, 1]) @ weights


def slice_of_result(points, weights):
    return (points * 2 + weights[:, None])[::-2, 1:].sum(axis=1)


def periodic(points, weights):
    return (np.roll(np.roll(points, 1, 0), -1, 1) + np.roll(points, -2, 0)).sum(axis=1)


def moving_windows(points, weights):
    return (np.lib.stride_tricks.sliding_window_view(weights, 20) * points[:20, 0]).max(axis=1)


@pytest.mark.parametrize(
    "function", [all_pairs, kernel_product, slice_of_result, periodic, moving_windows]
)
def test_only_the_result_is_stored(function):
    arguments = whole(60, 3), whole(60)
    (nest,) = nests(fused_graph(function, *arguments))
    assert [output.tensor.shape for output in nest.outputs] == [function(*arguments).shape]
    assert_matches(function, *arguments)


def test_a_value_that_is_broadcast_is_computed_once():
    def function(a, b):
        return a * np.exp(b)

    first, second = nests(fused_graph(function, whole(40, 50), whole(50)))
    assert first.output.tensor.shape == (50,) and first.output in second.inputs


def test_a_cheap_value_goes_with_its_consumer_when_its_operand_is_stored_anyway():
    def function(a, b):
        hidden = abs(a)
        return (hidden @ b) * (1 - hidden**2)

    graph = fused_graph(function, whole(20, 20), whole(20, 20))
    assert [len(nest.outputs) for nest in nests(graph)] == [1, 1]


def test_an_update_in_place_makes_no_array():
    def function(a, b):
        a += b

    (nest,) = nests(fused_graph(function, whole(40, 50), whole(50)))
    assert not nest.outputs


def test_a_dying_temporary_takes_the_result():
    def function(a, b):
        return abs(a @ b) + 1

    def still_needed(a, b):
        product = a @ b
        return abs(product) + 1, product[::2]

    arguments = whole(200, 5), whole(5, 200)
    assert [len(nest.outputs) for nest in nests(fused_graph(function, *arguments))] == [0]
    assert [len(nest.outputs) for nest in nests(fused_graph(still_needed, *arguments))] == [1]
    assert_matches(function, *arguments)
    assert_matches(still_needed, *arguments)


def test_a_value_is_not_fused_past_a_write_to_its_operand():
    def function(a):
        doubled, rolled = a * 2, np.roll(a, 1)
        a[3] = 100
        return doubled + a + np.roll(rolled, 2)

    assert_matches(function, whole(20))


def test_statistics_of_picked_items_gather_nothing():
    def function(a):
        return a[a > 0].mean(), a[a < 2].std()

    items = whole(40, 50)
    assert "gather" not in {node.op.name for node in fused_graph(function, items).walk()}
    np.testing.assert_allclose(staged(function)(items), function(items), rtol=1e-14)


def test_a_mask_that_changes_is_read_when_it_is_used():
    def function(a, b):
        mask = a > 0
        picked = a[mask]
        mask[...] = mask[::-1].copy()
        b[mask] = picked
        mask[b > 2] = False
        return b[mask].sum()

    assert_matches(function, whole(30), whole(30, seed=1))


def test_fusing_leaves_its_argument_unchanged():
    arguments = whole(400, 50), whole(400, 50)
    graph = optimize(staged(row_by_row).get_concrete_function(*arguments).graph)
    before = repr(graph)
    fuse(graph, loops.supports)
    assert repr(graph) == before


def test_a_long_chain_is_cut_into_several_nests():
    def function(a):
        for step in (1.0, -1.0) * 150:
            a = abs(a) + step
        return a

    assert 1 < len(nests(fused_graph(function, whole(20)))) < 5
    assert_matches(function, whole(20))
