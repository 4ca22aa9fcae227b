"""backend="xla" against the plain function, on JAX's default device."""

import logging
import subprocess
import sys

import jax
import numpy as np
import pytest

import autograph
from parity import assert_matches, assert_matches_calls, assert_same
from portable_programs import CHECKED, DIFFERENTIABLE, IN_PLACE, line_of, sample
from small_workloads import SMALL_ARGS
from workloads import WORKLOADS

XLA = ("xla",)
REFUSED = {"kmeans": "cannot pick by a mask", "hmc": "cannot draw from"}


def on_xla(fn):
    return autograph.function(fn, backend="xla")


@pytest.fixture(autouse=True)
def no_answer_from_the_host(caplog):
    """A check that failed for no reason would go unseen, as NumPy then gives the right answer."""
    caplog.set_level(logging.INFO, "autograph")
    yield
    assert not [each for each in caplog.get_records("call") if "instead of XLA" in each.message]


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name not in REFUSED])
def test_workload(name):
    args = SMALL_ARGS[name]()
    is_single = getattr(args[0], "dtype", None) == np.float32
    assert_matches(WORKLOADS[name][1], *args, backends=XLA, rtol=1e-4 if is_single else 1e-9)


@pytest.mark.parametrize("name", REFUSED)
def test_workload_is_refused_with_its_line(name):
    with pytest.raises(autograph.StagingError, match=rf"workloads.py:\d+: XLA {REFUSED[name]}"):
        on_xla(WORKLOADS[name][1])(*SMALL_ARGS[name]())


@pytest.mark.parametrize("fn", IN_PLACE)
def test_in_place_code(fn):
    assert_matches(fn, sample(), backends=XLA)


@pytest.mark.parametrize("fn", DIFFERENTIABLE)
def test_gradient(fn):
    assert_same(on_xla(autograph.grad(fn))(sample()), autograph.grad(fn)(sample()), 1e-10)


@pytest.mark.parametrize(("fn", "good", "bad"), CHECKED)
def test_raises_what_python_raises(fn, good, bad):
    calls = [(sample(), np.int64(k)) for k in (good, bad)]
    compiled = assert_matches_calls(fn, *calls, backends=XLA)
    with pytest.raises(Exception) as raised:
        compiled(sample(), np.int64(bad))
    assert line_of(fn) in [entry.lineno + 1 for entry in raised.traceback]


def test_shapes_that_clash_raise_only_if_reached():
    def maybe_add(x, y):
        return x + y if x[0] > 0 else x * 2

    calls = [(np.full(n, sign), np.ones(m)) for n, m in [(2, 2), (3, 4)] for sign in (-1.0, 1.0)]
    assert_matches_calls(maybe_add, *calls, backends=XLA)


def test_int_that_outgrows_64_bits_is_exact(caplog):
    def power(n):
        total = 1
        for _ in range(n):
            total *= 3
        return total

    assert on_xla(power)(np.int64(50)) == 3**50
    assert "instead of XLA" in caplog.text
    caplog.clear()


def test_sizes_and_numbers_that_change():
    def head(x, n, scale):
        return np.zeros(n) + x[:n].sum() * scale

    calls = [(np.arange(size, dtype=float), size // 2, size / 3) for size in (4, 7, 9, 0)]
    assert assert_matches_calls(head, *calls, backends=XLA).trace_count == 2


def test_list_outgrows_its_first_capacity():
    def halvings(x):
        kept = []
        while x[0] > 1:
            x = x / 2
            kept.append(x)
        return np.array(kept)

    assert_matches(halvings, np.full(2**14, 2.0**40), backends=XLA)


def test_slice_that_runs_off_its_array_is_refused():
    def window(x, i):
        start = int(i[0])
        return x[start : start + 3].sum()  # here

    compiled = assert_matches(window, np.arange(6.0), np.array([3]), backends=XLA)
    with pytest.raises(autograph.StagingError, match=f":{line_of(window)}: this slice runs off"):
        compiled(np.arange(6.0), np.array([4]))


def test_size_that_depends_on_data_is_refused():
    def prefix(x):
        return x[: x.argmax()].sum()  # here

    with pytest.raises(autograph.StagingError, match=f":{line_of(prefix)}: XLA needs to know"):
        on_xla(prefix)(np.arange(4.0))


def test_overlapping_arguments_are_refused():
    def add(target, source):
        target += source  # here
        return source.sum()

    x = np.arange(4.0)
    with pytest.raises(autograph.StagingError, match=f":{line_of(add)}: .* arrays overlap"):
        on_xla(add)(x[1:], x[:-1])


def test_results_are_writeable_and_share_memory_as_in_numpy():
    def views(x):
        x += 1
        y = x.T * 2
        return x, x[1], y, y[0]

    x = sample()
    same, row, y, first = on_xla(views)(x)
    assert same is x and np.shares_memory(row, x) and np.shares_memory(first, y)
    assert y.flags.writeable and y.flags.f_contiguous


class Trainer:
    def __init__(self):
        self.weights, self.steps = np.zeros(6), 0

    def step(self, x):
        loss = ((x @ self.weights - 1) ** 2).mean()
        print(f"{self.steps}: {loss:.3f}")
        self.weights = self.weights - 0.1 * (x @ self.weights - 1) @ x
        self.steps += 1
        return loss


def test_attributes_and_printing_outside_control_flow():
    assert_matches(Trainer.step, Trainer(), sample(), backends=XLA)


def test_py_function_in_a_loop_is_refused():
    norm = autograph.py_function(np.linalg.norm, returns=autograph.ArraySpec((), float))

    def lengths(x):
        for row in x:
            row /= norm(row)  # here

    with pytest.raises(autograph.StagingError, match=f":{line_of(lengths)}: XLA cannot call"):
        on_xla(lengths)(sample())


def normalize(x, params):
    y = x @ params["w"]
    return (y / y.sum())[1:], y.max(), len(y)


def check_device_arrays_stay_on_the_device():
    x, w = sample().astype("f4"), np.ones((6, 2), "f4")
    rows, largest, count = on_xla(normalize)(jax.device_put(x), {"w": jax.device_put(w)})
    assert rows.devices() == largest.devices() == {jax.devices()[0]}
    assert_same((np.asarray(rows), np.asarray(largest)[()], count), normalize(x, {"w": w}))


def test_device_arrays_stay_on_the_device():
    check_device_arrays_stay_on_the_device()


def test_write_to_a_device_array_is_refused():
    def bump(x):
        x[0] += 1  # here

    with pytest.raises(autograph.StagingError, match=f":{line_of(bump)}: this writes to `x`"):
        on_xla(bump)(jax.numpy.ones(3))


def test_settings_of_jax_neither_matter_nor_change():
    def mix(x, n):
        return x / 3 + x[0] + n

    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        assert_matches(mix, sample(), np.int32(2), backends=XLA)
        assert jax.numpy.ones(1).dtype == np.float32


def test_without_jax_the_error_says_what_to_install():
    script = "import sys; sys.modules['jax'] = None; import autograph_runtime.backends.xla"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "AutographError" in errors and "pip install jax" in errors


@pytest.mark.gpu
@pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX has no GPU")
def test_on_a_gpu_products_keep_their_precision():
    check_device_arrays_stay_on_the_device()
    matrix = np.random.default_rng(0).normal(size=(256, 256))
    assert_matches(lambda a: a @ a, matrix, backends=XLA)
    assert_matches(lambda a: a @ a, matrix.astype("f4"), backends=XLA)
