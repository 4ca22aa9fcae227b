"""Generated subscripts, shapes, dtypes and layouts, against NumPy."""

import functools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import autograph
from spellings import as_function, assert_same_call

DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)


@functools.cache
def functions(spelling, backend):
    """One decorated function serves every example, so later ones meet traces of unknown sizes."""
    plain, _ = as_function(spelling, ["x", "y"])
    return plain, autograph.function(plain, backend=backend)


def assert_same(spelling, backend, make_x, make_y):
    assert_same_call(*functions(spelling, backend), lambda: [make_x(), make_y()])


def on_both_back_ends(*strategies, examples=150):
    """Compiling takes far longer than tracing, so the native back end gets fewer examples."""

    def decorate(check):
        @pytest.mark.parametrize(("backend", "count"), [("numpy", examples), ("native", 6)])
        def test(backend, count):
            @settings(max_examples=count)
            @given(st.tuples(*strategies))
            def run(example):
                check(backend, *example)

            run()

        return test

    return decorate


@st.composite
def laid_out(draw, shape, dtype="f8"):
    """A function that makes an array: axes in any order, each perhaps stepped or reversed."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    swapped, read_only = (draw(st.integers(0, 9)) == 9 for _ in range(2))

    def make():
        sizes = [shape[axis] * abs(steps[axis]) for axis in order]
        block = (np.arange(np.prod(sizes, dtype=int)) % 7 + 1).reshape(sizes)
        block = block.astype(np.dtype(dtype).newbyteorder("S" if swapped else "="))
        array = block.transpose(np.argsort(order))[(*(slice(None, None, n) for n in steps), ...)]
        array.flags.writeable = not read_only
        return array

    return make


@st.composite
def subscripted(draw):
    shape = draw(SHAPES)
    bound = st.none() | st.integers(-5, 5)
    part = st.one_of(
        st.integers(-3, 3),
        st.builds(slice, bound, bound, st.sampled_from([None, 1, 2, -1, -2])),
        st.sampled_from([None, ..., slice(None)]),
        st.lists(st.integers(-1, 1), max_size=2),
        arrays.arrays(
            np.intp, st.sampled_from([(), (1,), (2,), (2, 1)]), elements=st.integers(-1, 1)
        ),
        arrays.arrays(bool, st.sampled_from([shape[:1], shape[1:2], shape[:2], shape[-1:]])),
    )
    return draw(laid_out(shape)), tuple(draw(st.lists(part, max_size=len(shape) + 1)))


@on_both_back_ends(subscripted(), examples=150)
def test_reading(backend, example):
    make, key = example
    assert_same("x[y]", backend, make, lambda: key)


@on_both_back_ends(subscripted(), st.sampled_from(["x[y] = -1", "x[y] += 2", "x[y] = -x[y]"]))
def test_writing(backend, example, statement):
    make, key = example
    assert_same(statement, backend, make, lambda: key)


@st.composite
def pairs(draw):
    fitting = arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=3)
    shapes = draw(fitting.map(operator.attrgetter("input_shapes")) | st.tuples(SHAPES, SHAPES))
    return [draw(laid_out(shape)) for shape in shapes]


OF_TWO = [
    *("x + y", "x -= y", "np.where(x > 3, x, y)", "x[...] = y", "np.maximum(x, y, out=x)", "x @ y"),
    *("np.concatenate([x, y], -1)", "np.stack([x, y])", "np.dot(x, y)", "np.array([x, y])"),
]


@on_both_back_ends(pairs(), st.sampled_from(OF_TWO), examples=250)
def test_broadcasting(backend, makers, spelling):
    assert_same(spelling, backend, *makers)


@st.composite
def operands(draw):
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    values = [np.array([1, 3], dtype), np.array(2, dtype), dtype.type(3)]
    value = draw(st.sampled_from(values) | st.sampled_from([True, 2, -1, 300, 0.5, 2j]))
    return value.copy if isinstance(value, np.ndarray) else lambda: value


PROMOTING = [
    *(f"x {symbol} y" for symbol in ("+", "-", "*", "/", "//", "%", "**", "<", "==", "&", ">>")),
    *("x += y; x", "x /= y; x", "np.where(x, x, y)", "np.array([x, y])", "np.maximum(x, y)"),
    *("np.clip(x, 0, y)", "np.append(x, y)", "np.mean(x) + np.sum(y)", "np.full_like(x, y)"),
]


@on_both_back_ends(operands(), operands(), st.sampled_from(PROMOTING), examples=250)
def test_promotion(backend, make_x, make_y, spelling):
    assert_same(spelling, backend, make_x, make_y)


OF_ONE = [
    *("x.copy()", "np.array(x)", "x.ravel()", "x.reshape(-1)", "x.reshape(1, -1, 1)", "x.T * 2"),
    *("x.astype('f4')", "np.zeros_like(x)", "np.ascontiguousarray(x)", "x.sum(y)", "x.cumsum(y)"),
    *("x.argmax(y)", "x.std(y, keepdims=True)", "np.roll(x, 1, y)", "np.sort(x, y)", "np.tril(x)"),
    *("np.diff(x, axis=y)", "np.take(x, [0], y)", "np.repeat(x, 2, y)", "np.tile(x, (2, 1))"),
    *("np.squeeze(x)", "np.expand_dims(x, y)", "np.pad(x, 1)", "np.linalg.norm(x)", "np.diag(x)"),
    *("np.round(x, 1)", "np.flip(x, y)", "np.median(x, y)", "np.tensordot(x, x.T, 1)"),
]


@on_both_back_ends(
    SHAPES.flatmap(laid_out), st.integers(-1, 1), st.sampled_from(OF_ONE), examples=250
)
def test_layouts(backend, make, axis, spelling):
    assert_same(spelling, backend, make, lambda: axis)
