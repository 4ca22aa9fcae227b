"""What the sweep does not show: how calls are staged, their effects, and what is refused."""

import ctypes
import random

import numpy as np
import pytest
import scipy.sparse

import autograph
from autograph_runtime import ops
from autograph_runtime.ops.long_tail import library_functions, library_named
from parity import assert_matches, assert_matches_calls
from spellings import arguments, as_function, has_opaque_step


def traced(spelling):
    plain, names = as_function(spelling)
    return autograph.function(plain, backend="numpy").get_concrete_function(*arguments(names)).graph


@pytest.mark.parametrize(
    "spelling",
    [
        *("A.mean(0)", "A.std()", "np.linalg.norm(v)", "np.outer(v, w)", "np.clip(v, 0, t, out=v)"),
        *("np.split(v, 2)", "np.eye(k)", "np.diag(v)", "np.trace(S)", "np.array_equal(v, w)"),
        *("np.tril(A)", "np.roll(A, 1, 0)", "np.vstack([v, w])", "np.diff(v)", "np.isclose(v, w)"),
        *("np.einsum('ij,kj', A, B)", "np.pad(A, 1)", "np.linspace(0, s, 5)", "np.hanning(4)"),
    ],
)
def test_everyday_functions_become_core_ops(spelling):
    assert not any(isinstance(node.op, ops.Library) for node in traced(spelling).walk())


def test_updating_a_slice_writes_it_once():
    names = [node.op.name for node in traced("A[1:, n] += 1").walk()]
    assert names.count("assign") == 1


def test_long_tail_keeps_known_sizes():
    (node,) = (node for node in traced("np.convolve(v, w)").walk() if node.op.name == "np.convolve")
    assert node.output.tensor.shape == (7,)


def test_sizes_that_change_cost_one_more_trace():
    @autograph.function(backend="numpy")
    def smooth(x):
        padded = np.pad(x, 1, "edge")
        return np.convolve(padded, np.ones(3) / 3, "valid") @ np.eye(len(x)) + np.arange(x.size)

    for size in range(2, 9):
        x = np.arange(float(size)) ** 2
        np.testing.assert_allclose(smooth(x), smooth.python_function(x))
    assert smooth.trace_count == 2


def test_long_tail_inside_a_staged_loop():
    def running_median(x, width):
        medians = np.zeros(len(x))
        for i in range(len(x)):
            window = np.sort(x[max(i - width, 0) : i + 1])
            medians[i] = np.median(window) + len(np.unique(window))
        return medians

    x = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
    assert_matches_calls(running_median, (x, 2), (x[:5], 3), (x[:0], 1))


def test_power_of_two_as_a_size_stays_typed():
    def coarsen(x, levels):
        for level in range(levels):
            step = 2 ** (levels - level - 1)
            x[::step] += np.ones(step).sum() + x[step]
        return x

    assert_matches(coarsen, np.zeros(16), 3)
    decorated = autograph.function(coarsen, backend="numpy")
    assert not has_opaque_step(decorated.get_concrete_function(np.zeros(16), 3).graph)


def test_folded_result_is_fresh_on_every_call():
    window = autograph.function(lambda: np.hanning(4), backend="numpy")
    window()[:] = 7
    np.testing.assert_array_equal(window(), np.hanning(4))


def test_call_on_constants_warns_on_every_run():
    middle = autograph.function(lambda: np.nanmax([np.nan]), backend="numpy")
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="All-NaN"):
            middle()


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_global_streams_are_seeded_and_drawn_on_every_run(backend):
    def noisy(x, seed):
        first = np.random.rand(2), random.random()
        np.random.seed(seed)
        return first, x + np.random.normal(size=len(x)), np.random.randint(9), random.randint(1, 6)

    def outcomes(function):
        np.random.seed(0)
        random.seed(0)
        return [function(np.zeros(2), seed) for seed in (1, 2, 2)], np.random.rand()

    np.testing.assert_equal(outcomes(autograph.function(noisy, backend=backend)), outcomes(noisy))


def test_file_is_written_by_runs_and_not_by_tracing(tmp_path):
    path = str(tmp_path / "x.npy")
    save = autograph.function(lambda x: np.save(path, x * 2), backend="numpy")
    save.get_concrete_function(np.ones(2))
    assert not list(tmp_path.iterdir())
    save(np.ones(2))
    np.testing.assert_array_equal(np.load(path), [2, 2])


def test_arrays_that_are_more_than_their_data():
    def product(a, x):
        return (a * a).dot(x), np.sum(a)

    x, dense = np.ones(2), np.array([[1.0, 2], [3, 4]])
    masked = np.ma.array(dense, mask=np.eye(2))
    for a in (scipy.sparse.csr_matrix(dense), masked, dense.view(np.matrix)):
        assert repr(autograph.function(product)(a, x)) == repr(product(a, x))


def test_field_of_a_packed_record():
    def doubled(records):
        records["x"] *= 2
        return records["x"] + records["tag"]

    records = np.array([(1, 0.5), (2, 1.5)], [("tag", "u1"), ("x", "f8")])
    np.testing.assert_array_equal(autograph.function(doubled)(records), [2, 5])
    np.testing.assert_array_equal(records["x"], [1, 3])


@pytest.mark.parametrize(
    ("spelling", "named"),
    [
        ("np.seterr(all='ignore')", "np.seterr"),
        ("v.resize(9)", "resize"),
        ("v.shape = (2, 2)", "shape"),
        ("x = v + 1; y = x if v[0] > 0 else w; x.shape = 2, 2; y", "shape"),
        ("x = v + 1; y = np.require(x); y.shape = 2, 2; x", "shape"),
        ("x = v + 1; y = np.require(x); x.shape = 2, 2; y", "shape"),
        ("x = v + 1; y = [x for _ in range(i[0])]; x.shape = 2, 2; y", "shape"),
        ("x = v + 1; v[0] > 0 and setattr(x, 'shape', (2, 2))", "shape"),
        ("x = F + 1; x.shape = -1", "shape"),
        ("v.setflags(write=False)", "setflags"),
        ("v.flags.writeable = False", "writeable"),
        ("v.flags.owndata", "owns"),
        ("items = A.flat; [x for x in items], [x for x in items]", "flat"),
        ("A.sum(i[0] % 2)", "axis"),
    ],
)
def test_refused_by_name_and_line(spelling, named):
    plain, names = as_function(spelling)
    with pytest.raises(autograph.StagingError, match=r"spelling_\d+\.py:\d+: ") as refusal:
        autograph.function(plain, backend="numpy")(*arguments(names))
    assert named in str(refusal.value).splitlines()[0]


@pytest.mark.parametrize(
    "spelling",
    [
        "np.bincount(i[v > s], v[v > s], 3)",
        "np.nanpercentile(A[v > s], [5, 9], 0)",
        "np.nanquantile(v[v > s], [0.5])",
        "np.polyval(v[v > s], i)",
        "np.linalg.pinv(I[v > s])",
        "np.take(A[v > s], [0, 99], 1)",
        "np.take(A[v > s], 1, 1)",
    ],
)
def test_empty_input_may_change_the_outcome(spelling):
    plain, names = as_function(spelling)
    given = dict(zip(names, arguments(names), strict=True))
    assert_matches_calls(plain, *(tuple((given | {"s": s}).values()) for s in (99.0, -99.0, 98.0)))


def test_items_left_out_by_where_raise_nothing():
    def ratio(x, y, mask):
        with np.errstate(all="raise"):
            return np.divide(x, y, out=np.zeros_like(x), where=mask)

    x, y = np.array([1.0, 0.0, 3.0]), np.array([2.0, 0.0, 0.0])
    assert_matches_calls(ratio, (x, y, y != 0), (x, y, x != 0))


def test_tracing_a_fit_prints_nothing(capfd):
    slope = autograph.function(lambda x, y: np.polyfit(x, y, 1)[0], backend="numpy")
    assert slope(np.arange(3), np.array([1.0, 3.0, 5.0])) == pytest.approx(2)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr() == ("", "")


def test_library_ops_are_found_by_name():
    for function in (*library_functions().values(), np.vecdot, np.add.reduceat):
        op = ops.library(function)
        assert library_named(op.name) is op


@pytest.mark.parametrize("name", ["np.load", "np.add.__class__", "os.system", "add", "foreign.erf"])
def test_other_names_find_nothing(name):
    with pytest.raises(KeyError):
        library_named(name)
