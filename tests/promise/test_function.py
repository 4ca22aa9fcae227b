"""The decorator's interface: signatures, the trace cache, refusals and limits."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograph
from autograph import ArraySpec, StagingError
from parity import assert_matches, assert_same

X = np.arange(4.0)
THIS_LINE = r"test_function\.py:\d+"


@autograph.function
def scaled_sum(x, rate=1.0):
    """Adds up."""
    total = 0
    for v in x:
        total += v * rate
    return total


def ops_of(fn, *args):
    return [node.op.name for node in fn.get_concrete_function(*args).graph.walk()]


def test_exports_only_the_public_interface():
    assert set(autograph.__all__) == {
        *("function", "Function", "ConcreteFunction", "ArraySpec", "to_code", "to_graph"),
        *("do_not_convert", "py_function", "run_functions_eagerly"),
        *("grad", "value_and_grad", "custom_vjp", "save", "load", "export_onnx", "distribute"),
        *("AutographError", "ConversionError", "StagingError"),
    }
    assert all(hasattr(autograph, name) for name in autograph.__all__)


def test_looks_like_the_function():
    assert (scaled_sum.__name__, scaled_sum.__doc__) == ("scaled_sum", "Adds up.")
    assert scaled_sum.python_function(X) == scaled_sum(x=X) == scaled_sum(X, rate=1.0) == 6


def test_nested_structures_go_in_and_out():
    def f(inputs, *more, weights, **rest):
        return {"a": [inputs["x"][0] * weights[1], (more, rest)], 3: None}

    assert_matches(f, {"x": (X, 1)}, X, "s", weights=[1, X], flag=True)


def test_a_wrong_call_raises_type_error():
    with pytest.raises(TypeError, match="missing 1 required"):
        scaled_sum()


def test_control_flow_becomes_nodes_whatever_the_trip_count():
    @autograph.function
    def f(x):
        for _ in range(1_000_000):
            while x > 1:
                x = x / 2 if x > 4 else x - 1
        return x

    names = ops_of(f, np.float64(9))
    assert {"for", "while", "cond"} <= set(names) and len(names) < 40


def test_changing_lengths_and_numbers_cost_few_traces():
    f = autograph.function(scaled_sum.python_function)
    for n in range(300):
        assert f(np.ones(n), n / 4) == n * n / 4
    assert f.trace_count <= 3


def test_a_number_that_python_needs_is_pinned_and_retracing_warns_once():
    f = autograph.function(lambda x, n: np.expand_dims(x, (*range(n),)))
    with pytest.warns(RuntimeWarning, match="`n` changed") as caught:
        assert [f(X, n).ndim for n in range(25)] == list(range(1, 26))
    assert len(caught) == 1


def test_traces_are_capped(monkeypatch):
    monkeypatch.setattr("autograph.decorator.MAX_TRACES", 3)
    f = autograph.function(lambda x: x + 1, backend="numpy")
    with pytest.raises(StagingError, match=f"{THIS_LINE}: .*traced 3 times"):
        for rank in range(5):
            f(np.ones((1,) * rank))


def test_input_signature():
    @autograph.function(input_signature=[ArraySpec([None], float), {"k": ArraySpec((), float)}])
    def f(x, options):
        return x * options["k"]

    for n in range(5):
        assert_same(f(np.ones(n), {"k": n / 2}), np.ones(n) * n / 2)
    assert f.trace_count == 1
    assert_same(f.get_concrete_function()(X, {"k": np.float64(2)}), X * 2)
    with pytest.raises(StagingError, match=f"{THIS_LINE}: .*`x` is .*float32"):
        f(X.astype("f4"), {"k": 1.0})


def test_concrete_function_covers_its_specs_only():
    concrete = scaled_sum.get_concrete_function(ArraySpec([None], float), ArraySpec((), float))
    assert concrete(X, 2.0) == concrete(rate=np.float64(2), x=X[::-1]) == 12
    with pytest.raises(StagingError, match=f"{THIS_LINE}: .*`x` is int64"):
        concrete(np.arange(3), 2.0)


def test_concrete_function_refuses_once_a_guard_fails():
    mode = "add"
    concrete = autograph.function(lambda x: x + 1 if mode == "add" else x).get_concrete_function(X)
    assert_same(concrete(X), X + 1)
    mode = "keep"
    with pytest.raises(StagingError, match="`mode` changed"):
        concrete(X)


def test_methods_of_every_kind():
    class Model:
        k = 3

        @autograph.function(input_signature=[ArraySpec([None], float)])
        def plain(self, x):
            return x * self.k + self.static(x) + self.of_class(x)

        @autograph.function
        @staticmethod
        def static(x):
            return -x

        @classmethod
        @autograph.function
        def of_class(cls, x):
            return x * cls.k

    model = Model()
    for call in (model.plain, model.plain.get_concrete_function(), autograph.function(model.plain)):
        assert_same(call(X), X * 5)
    assert_same((Model.static(X), Model.of_class(X)), (-X, X * 3))


def test_run_functions_eagerly():
    f = autograph.function(lambda x: x + 1)
    autograph.run_functions_eagerly(True)
    try:
        assert_same(f(X), X + 1)
    finally:
        autograph.run_functions_eagerly(False)
    assert f.trace_count == 0


def axis_from_data(x):
    axis = int(x[0, 0])
    return x.sum(axis=axis)


def endless_recursion(x):
    return x if x.sum() < 1 else endless_recursion(x / 2)


def reads_its_variables(x):
    return locals()


@pytest.mark.parametrize(
    ("fn", "problem"),
    [
        (axis_from_data, "Python needs"),
        (endless_recursion, "nest more than 200 deep"),
        (reads_its_variables, "`locals` looks at variables"),
    ],
)
def test_refusal_names_the_line_and_is_short(fn, problem):
    with pytest.raises(StagingError, match=f"{THIS_LINE}: .*{problem}") as refusal:
        autograph.function(fn)(np.ones((2, 2)))
    assert len(str(refusal.value).splitlines()) <= 7


def test_a_refusal_gets_past_the_users_handler():
    @autograph.function
    def f(x):
        try:
            return axis_from_data(x)
        except BaseException:
            return None

    with pytest.raises(StagingError):
        f(np.ones((2, 2)))


def test_fallback_warns_once_and_runs_python():
    f = autograph.function(axis_from_data, fallback=True)
    with pytest.warns(RuntimeWarning, match="runs as plain Python") as caught:
        for x in (np.eye(2), np.zeros((2, 3))):
            assert_same(f(x), axis_from_data(x))
    assert len(caught) == 1


def test_first_calls_from_many_threads():
    f = autograph.function(scaled_sum.python_function)
    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda n: f(np.ones(n), 2.0), range(64)))
    assert totals == [2 * n for n in range(64)] and f.trace_count <= 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_pickles_by_reference_and_runs_in_other_processes():
    assert pickle.loads(pickle.dumps(scaled_sum)) is scaled_sum
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(scaled_sum, [X, X * 2]) == [6, 12]


def test_numpy_backend_needs_no_llvmlite(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nsys.modules['llvmlite'] = None\nimport autograph, numpy as np\n"
        "print(autograph.function(lambda x: x.sum() + 1, backend='numpy')(np.ones(2)))\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "3.0\n"


@pytest.mark.parametrize(
    "options", [{"backend": "gpu"}, {"input_signature": [(3,)]}, {"input_signature": "f8"}]
)
def test_bad_options_are_rejected_at_once(options):
    with pytest.raises((TypeError, ValueError)):
        autograph.function(axis_from_data, **options)
