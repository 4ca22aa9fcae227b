"""Products, linalg, draws, advanced indexing and joins, against their NumPy kernels."""

import copy

import numpy as np
import pytest

from autograph_runtime import ops
from autograph_runtime.backends import native
from autograph_runtime.graph.template import Operand, leaves, map_leaves
from autograph_runtime.graph.types import ObjectType, type_of
from graphs import any_size, assert_backends_agree, assert_same, graph_of, outcome


def whole(*shape, dtype=float, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def natively(graph):
    run = native.compile_graph(graph)
    assert not native.program_of(run).kernel_reasons
    return run


def check(build, *cases, typed=type_of):
    """One compilation, for the types of the first case."""
    graph = graph_of(build, *map(typed, cases[0]))
    run = natively(graph)
    return [assert_backends_agree(graph, *case, run=run) for case in cases]


def matmul(g, left, right):
    return [g.value(ops.matmul, left, right)]


def layouts(array):
    return [array, np.asfortranarray(array), np.repeat(array, 2, axis=-1)[..., ::2]]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((2, 4), (4,)),
        ((4,), (4, 3)),
        ((4, 2), (2, 5)),
        ((70, 3), (3, 3)),
        ((37,), (37,)),
        ((21, 13), (13,)),
        ((21,), (21, 13)),
        ((12, 9), (9, 11)),
        ((3, 0), (0, 2)),
        ((200, 300), (300, 7)),
        ((100, 270), (270, 23)),
        ((2, 3, 10), (10, 9)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((4,), (3, 4, 2)),
        ((3, 12, 10), (10,)),
    ],
)
def test_matmul_of_known_shapes_in_every_layout(left, right):
    operands = [*layouts(whole(*left)), *layouts(whole(*right, seed=1))]

    def products(g, *arrays):
        return [g.value(ops.matmul, a, b) for a in arrays[:3] for b in arrays[3:]]

    check(products, operands)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matmul_of_any_size(dtype):
    def products(g, matrix, row, column):
        strided = g.view(column, slice(None, None, -1))
        pairs = [(matrix, column), (row, matrix), (matrix, strided), (column, column)]
        pairs += [(strided, column), (matrix, g.value(ops.transpose, matrix, axes=(1, 0)))]
        return [g.value(ops.matmul, *pair) for pair in pairs]

    sizes = [(m, k) for m in (2, 0, 1, 8, 9, 33) for k in (2, 0, 1, 7, 16, 17, 70)]
    sizes += [(701, 400), (701, 400), (2, 20_000)]
    cases = [[whole(*s, dtype=dtype) for s in ((m, k), (m,), (k,))] for m, k in sizes]
    clashing = [whole(*shape, dtype=dtype) for shape in ((2, 3), (2,), (4,))]
    *_, error = check(products, *cases, clashing, typed=any_size)
    assert isinstance(error, ValueError)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matmul_on_the_pool(dtype):
    def products(g, left, right, turned):
        flipped = g.value(ops.transpose, turned, axes=(0, 2, 1))
        columns = g.value(ops.transpose, g.view(turned, 0, slice(None), slice(None)), axes=(1, 0))
        pairs = [(left, right), (left, flipped), (left, columns), (columns, turned)]
        return [g.value(ops.matmul, *pair) for pair in pairs]

    sizes = [(2, 197, 301, 125), (9, 25, 259, 63), (40, 31, 17, 95), (2, 3, 4, 5)]
    shapes = [[(b, m, k), (1, k, n), (b, n, k)] for b, m, k, n in sizes]
    cases = [[whole(*shape, dtype=dtype) for shape in case] for case in shapes]
    check(products, *cases, typed=any_size)


@pytest.mark.parametrize("codes", ["??", "bb", "ll", "DD", "ld", "fd", "dD"])
def test_matmul_of_other_dtypes(codes):
    check(matmul, [whole(3, 40, dtype=codes[0]), whole(40, 2, dtype=codes[1])])


def test_masked_lanes_do_not_spread_infinities():
    matrix = np.ones((11, 11))
    matrix[1, 0] = np.inf
    with np.errstate(invalid="ignore"):
        check(matmul, [matrix, np.ones(11)])
        check(matmul, [np.ones(11), matrix])


@pytest.mark.parametrize("typed", [type_of, any_size])
@pytest.mark.parametrize("name", ["inv", "det", "cholesky", "solve"])
@pytest.mark.parametrize("shape", [(3, 3), (2, 2, 2), (10, 10)])
def test_linalg(name, shape, typed):
    function, count = getattr(np.linalg, name), 1 + (name == "solve")
    matrix = 50 * np.eye(shape[-1]) + whole(*shape)
    right = whole(*shape[:-1], *shape[2:])
    expected = function(*[matrix, right][:count])

    def call(g, *operands):
        attrs = {"kwargs": {}, "unpack": False, "views": (), "writes": ()}
        args = tuple(map(Operand, range(count)))
        op = ops.library(function)
        return [g.value(op, *operands[:count], args=args, types=[typed(expected)], **attrs)]

    run = natively(graph_of(call, typed(matrix), typed(right)))
    np.testing.assert_allclose(run(matrix, right)[0], expected, rtol=1e-12, strict=True)
    singular = outcome(run, [0 * matrix, right])
    if name == "det":
        assert not singular[0].any()
    else:
        assert isinstance(singular, np.linalg.LinAlgError)


GENERATOR_DRAWS = [
    ("random", (), {}),
    ("random", (5,), {"dtype": np.float32}),
    ("standard_normal", ((2, 3),), {}),
    ("normal", (np.arange(3.0), 0.5), {}),
    ("normal", (), {"scale": 2, "size": 4}),
    ("uniform", (-1, 3.5), {}),
    ("exponential", (2.0, 3), {}),
    ("integers", (10,), {}),
    ("integers", (-3, 2**40, 6), {}),
]
LEGACY_DRAWS = [
    ("rand", (), {}),
    ("randn", (3,), {}),
    ("random_sample", (2,), {}),
    ("normal", (1.0, 0.3), {"size": (2, 2)}),
    ("uniform", (1, 2), {}),
    ("randint", (1,), {}),
    ("randint", (-2, 5, 20), {}),
    ("randint", (2**32, None, 2), {}),
    ("randint", (2**40,), {}),
]


def draw_node(g, generator, method, args, kwargs, type_):
    operands = [generator]

    def operand(leaf):
        if leaf is None or isinstance(leaf, type):
            return leaf
        operands.append(leaf)
        return Operand(len(operands) - 1)

    args, kwargs = map_leaves(operand, (args, kwargs))
    return g.value(ops.draw, *operands, method=method, args=args, kwargs=kwargs, type=type_)


@pytest.mark.parametrize(
    ("theirs", "calls"),
    [(np.random.default_rng(1), GENERATOR_DRAWS), (np.random.RandomState(1), LEGACY_DRAWS)],
)
def test_draws_follow_the_users_stream(theirs, calls):
    ours = copy.deepcopy(theirs)
    expected = [getattr(theirs, method)(*args, **kwargs) for method, args, kwargs in calls]

    def draw_all(g, generator):
        pairs = zip(calls, expected, strict=True)
        return [draw_node(g, generator, *call, type_of(result)) for call, result in pairs]

    run = natively(graph_of(draw_all, ObjectType(type(ours))))
    assert_same(list(run(ours)), expected)
    assert_same(ours.standard_normal(3), theirs.standard_normal(3))


def test_a_bad_parameter_raises_before_any_draw():
    def normal(g, generator, scales):
        return [draw_node(g, generator, "normal", (0, scales), {}, scales.type)]

    generator, scales = np.random.default_rng(0), np.array([1.0, -1.0])
    with pytest.raises(ValueError, match="scale"):
        natively(graph_of(normal, generator, scales))(generator, scales)
    assert generator.random() == np.random.default_rng(0).random()


CUBE = np.arange(60.0).reshape(3, 4, 5)
ROWS, ALL = np.array([2, -1, 0, 2]), slice(None)
KEYS = [
    (ROWS, ALL, ALL),
    (ALL, ROWS.astype(np.int8), slice(1, None, 2)),
    (ROWS, ALL, ROWS[:, None]),
    (1, ROWS, None, ALL),
    (ALL, ROWS.reshape(2, 2), -2),
    (ROWS, ROWS[:1], ROWS.astype(np.uint8) % 4),
    (CUBE % 3 == 0,),
    (CUBE[..., 0] > 20, slice(3)),
    (ALL, np.array([True, False, True, True]), 0),
]


def subscripted(key, arrays):
    """The `index` attribute and the operands, with `arrays` in place of the key's own."""
    index, operands, arrays = [], [], iter(arrays)
    for part in key:
        if isinstance(part, slice):
            index.append(ops.Slice(*(bound is not None for bound in leaves(part))))
            operands += [bound for bound in leaves(part) if bound is not None]
        elif part is None:
            index.append("new")
        else:
            index.append("int" if isinstance(part, int) else "array")
            operands.append(part if isinstance(part, int) else next(arrays))
    return tuple(index), operands


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_gather_and_scatter(key):
    def pick_and_write(g, array, row, *pickers):
        index, operands = subscripted(key, pickers)
        picked = g.value(ops.gather, array, *operands, index=index)
        g.do(ops.scatter, array, 7, *operands, index=index)
        g.do(ops.scatter, array, picked, *operands, index=index, ufunc=np.add)
        again = g.value(ops.gather, array, *operands, index=index)
        g.do(ops.scatter, array, row, *operands, index=index)
        return [picked, again]

    pickers = [part.copy() for part in key if isinstance(part, np.ndarray)]
    check(pick_and_write, [CUBE, whole(CUBE[key].shape[-1], dtype=np.int32), *pickers])


def test_scatter_writes_nothing_if_it_fails_and_reads_before_it_writes():
    def write(g, array, picker, source):
        g.do(ops.scatter, array, source, picker, index=("array",))
        g.do(ops.scatter, array, array, array, index=("array",))

    array = np.array([1, 2, 3, 0])
    cases = [([0, 0], [1, 1]), ([0, 4], [9, 9]), ([0, -5], [9]), ([0, 1], [7, 8, 9]), ([], [1])]
    cases = [[array, np.array(picker, int), np.array(source)] for picker, source in cases]
    outcomes = check(write, *cases, typed=any_size)
    assert list(map(type, outcomes)) == [tuple, IndexError, IndexError, ValueError, tuple]


def test_gather_rejects_bad_indices_and_masks():
    def pick(g, array, picker):
        return [g.value(ops.gather, array, picker, index=("array",))]

    items = np.arange(3.0)
    for good, bad in (([2, -3], [0, 3]), ([True, False, True], [True, True])):
        _, error = check(pick, [items, np.array(good)], [items, np.array(bad)], typed=any_size)
        assert isinstance(error, IndexError)


def test_masks_of_several_words():
    def pick(g, array, mask):
        backwards = g.view(mask, slice(None), slice(None, None, -1))
        return [g.value(ops.gather, array, each, index=("array",)) for each in (mask, backwards)]

    items = [np.random.default_rng(0).random((2, n)) for n in (200, 64, 63, 0)]
    check(pick, *([x, x < share] for x in items for share in (0.02, 0.5, 1)), typed=any_size)


def test_stack_and_concatenate():
    def join(g, first, second, number):
        return [
            g.value(ops.stack, number, 2, dtype=np.dtype(np.uint8)),
            g.value(ops.concatenate, first, second, first, axis=1),
            g.value(ops.concatenate, first, second, axis=0),
            g.value(ops.stack, first, second, dtype=np.dtype(np.float32)),
        ]

    cases = [((2, 3), 1), ((2, 3), 300), ((2, 4), 1), ((1, 3), 1)]
    cases = [[whole(2, 3), whole(*shape, seed=1), number] for shape, number in cases]
    outcomes = check(join, *cases, typed=any_size)
    assert list(map(type, outcomes)) == [tuple, OverflowError, ValueError, ValueError]


def test_list_stack():
    def collect(g, matrix, width):
        rows = g.value(ops.list_new, element=any_size(np.ones(1)))
        numbers = g.value(ops.list_new, element=width.type)

        def step(i):
            g.do(ops.list_append, rows, g.view(matrix, i, slice(g.py("add", width, i))))
            g.do(ops.list_append, numbers, i)

        g.loop(0, 3, 1, [], step)
        return [g.value(ops.list_stack, each, dtype=np.dtype(float)) for each in (rows, numbers)]

    _, ragged = check(collect, [whole(3, 2), 2], [whole(3, 2), 1], typed=any_size)
    assert isinstance(ragged, ValueError)


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.subtract])
def test_accumulate_keeps_numpys_order(ufunc):
    def scans(g, *arrays):
        attrs = {"ufunc": ufunc, "dtype": None}
        return [g.value(ops.accumulate, a, axis=axis, **attrs) for a in arrays for axis in (0, 1)]

    def arrays(*shape):
        reals = np.random.default_rng(0).normal(size=shape)
        return [reals, np.asfortranarray(reals), whole(*shape, dtype=np.int8)]

    check(scans, arrays(5, 3), arrays(0, 2), arrays(1, 1), typed=any_size)
