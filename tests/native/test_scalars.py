"""The item emitters against NumPy and Python, at the values where they could disagree."""

import ctypes
import itertools
import math
import operator
import warnings

import numpy as np
import pytest
from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.engine import compile_module
from autograph_runtime.backends.native.scalars import python
from autograph_runtime.backends.native.symbols import I1, I64, POINTER, VOID
from autograph_runtime.backends.native.values import Array
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.nodes import AlwaysRaises, Block, Value
from autograph_runtime.graph.types import BOOL, COMPLEX, FLOAT, INT, array_type, scalar_type

DTYPES = [np.dtype(code) for code in "?bBhHiIlLfdFD"]
REALS = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, -0.5, 1.5, 2.5, -2.0, 3.0, -7.25, 300.0, 1e-30, 3e9]
REALS += [2.0**53, 2.0**63, -(2.0**63), 1e30, 1e300, 5e-324, math.inf, -math.inf, math.nan]
INTS = [0, 1, -1, 2, -2, 3, 7, -7, 8, 31, 32, 62, 63, 64, 100, 255, 300, 2**31, 3037000500]
INTS += [2**53, 2**53 + 1, -(2**53) - 1, 94906267**2 - 1, 2**62, 2**63 - 1, -(2**63)]
PARTS = [0.0, -0.0, 1.0, -2.5, math.inf, math.nan]
UFUNCS = {u for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature}
UFUNCS = sorted({*UFUNCS, np._core.umath.clip}, key=lambda ufunc: ufunc.__name__)
INEXACT = {"power", "float_power", "hypot", "cbrt", "logaddexp", "logaddexp2"}
INEXACT_PREFIXES = ("exp", "log", "sin", "cos", "tan", "arc")


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        fitting = [number for number in INTS if info.min <= number <= info.max]
        return np.array([*fitting, info.min, info.max], dtype)
    if dtype.kind == "f":
        return np.array(REALS).astype(dtype)
    return np.array([complex(*parts) for parts in itertools.product(PARTS, PARTS)], dtype)


def combinations(node):
    variables = [value for value in node.inputs if not value.is_constant]
    grids = np.meshgrid(*(edges(value.tensor.dtype) for value in variables))
    return [grid.ravel() for grid in grids]


def make_node(op, *operands, **attrs):
    """Operands are types, or else constants."""
    builder = Builder(Block())
    inputs = [
        Value(each) if hasattr(each, "python_type") else builder.value(ops.constant, value=each)
        for each in operands
    ]
    return builder.node(op, inputs, **attrs)


def column(dtype):
    return array_type(dtype, [None])


def define_loop(module, name, node, emit):
    """`name(count, *variable operands, *outputs, unusual)`, over flat arrays."""
    variables = [value for value in node.inputs if not value.is_constant]
    pointers = [POINTER] * (len(variables) + len(node.outputs) + 1)
    function = ir.Function(module, ir.FunctionType(VOID, [I64, *pointers]), name)
    entry, body, done = (function.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry)
    builder.branch(body)
    builder.position_at_end(body)
    index, arrays = builder.phi(I64), iter(function.args[1:])

    def next_array(dtype):
        return Array(dtype, next(arrays), (function.args[0],), (I64(dtype.itemsize),))

    def load(value):
        dtype = value.tensor.dtype
        if value.is_constant:
            fits = type(value.constant) is not int or abs(value.constant) < 2**63
            return scalars.constant(value.constant, dtype) if fits else None
        return next_array(dtype).load(builder, [index])

    result = emit(builder, node, [load(value) for value in node.inputs])
    assert builder.block is body
    for item, output in zip(result.values, node.outputs, strict=True):
        next_array(output.tensor.dtype).store(builder, item, [index])
    next_array(BOOL.dtype).store(builder, result.unusual or I1(0), [index])
    following = builder.add(index, I64(1))
    index.add_incoming(I64(0), entry)
    index.add_incoming(following, body)
    builder.cbranch(builder.icmp_signed("<", following, function.args[0]), body, done)
    builder.position_at_end(done)
    builder.ret_void()
    return function


def run_all(nodes, emit, operands=combinations):
    """For each node: its operands, its outputs and where they are unusual."""
    module = ir.Module()
    for number, node in enumerate(nodes):
        # Without the optimiser, hundreds of loops compile in a moment.
        function = define_loop(module, f"loop{number}", node, emit)
        if len(nodes) > 40:
            function.attributes.update(["noinline", "optnone"])
    code = compile_module(module)
    for number, node in enumerate(nodes):
        inputs = operands(node)
        count = len(inputs[0])
        outputs = [np.empty(count, value.tensor.dtype) for value in node.outputs]
        arrays = [*inputs, *outputs, np.empty(count, bool)]
        parameters = [ctypes.c_int64, *[ctypes.c_void_p] * len(arrays)]
        code.function(f"loop{number}", None, *parameters)(count, *(a.ctypes.data for a in arrays))
        yield node, inputs, outputs, arrays[-1]


def vectorised(builder, node, operands):
    return scalars.compute(builder, node, operands, vector=True)


def differences(got, want, ulps=0, signed_zeros=True):
    """Where two arrays differ. The error of a complex number is measured against its modulus."""
    assert got.dtype == want.dtype
    if got.dtype.kind not in "fc":
        return got != want
    room = ulps * np.spacing(np.nan_to_num(np.abs(want), nan=0, posinf=0))
    wrong = np.zeros(got.shape, bool)
    for one, other in ((got.real, want.real), (got.imag, want.imag)):
        same = (one == other) | (np.abs(one - other) <= room) | (np.isnan(one) & np.isnan(other))
        flipped = (one == 0) & (other == 0) & (np.signbit(one) != np.signbit(other))
        wrong |= ~same | (flipped & signed_zeros)
    return wrong


def assert_none(wrong, node, *arrays):
    assert not wrong.any(), (node.op, node.inputs, [array[wrong][:4] for array in arrays])


def nodes_of(candidates, supports):
    nodes = []
    for op, *operands in candidates:
        try:
            nodes.append(make_node(op, *operands))
        except AlwaysRaises:
            continue
    return list(filter(supports, nodes))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_ufunc_matches_numpy(dtype):
    candidates = [(ops.elementwise(ufunc), *[column(dtype)] * ufunc.nin) for ufunc in UFUNCS]
    nodes = nodes_of(candidates, scalars.supports)
    assert len(nodes) > 35
    for node, inputs, outputs, unusual in run_all(nodes, vectorised):
        name = node.op.name
        negative_power = name == "power" and node.output.tensor.dtype.kind == "i"
        assert (unusual == (negative_power & (inputs[-1] < 0))).all()
        inputs = [array[~unusual] for array in inputs]
        wanted = node.op.ufunc(*inputs)
        inexact = name in INEXACT or name.startswith(INEXACT_PREFIXES) or dtype.kind == "c"
        for got, want in zip(outputs, wanted if len(outputs) > 1 else [wanted], strict=True):
            # Which zero these pick depends on the processor, in NumPy too.
            picks = name in ("maximum", "minimum", "fmax", "fmin", "clip")
            wrong = differences(got[~unusual], want, 4 * inexact, signed_zeros=not picks)
            assert_none(wrong, node, *inputs, got[~unusual], want)


def test_casts_match_astype():
    pairs = itertools.product(DTYPES, DTYPES)
    nodes = [make_node(ops.astype, column(a), dtype=b, order="C") for a, b in pairs]
    for node, (source,), (got,), _ in run_all(list(filter(scalars.supports, nodes)), vectorised):
        wrong = differences(got, source.astype(got.dtype))
        if source.dtype.kind == "f" and got.dtype.kind in "iu":
            # NumPy defines no result for a float that is out of range.
            info = np.iinfo(got.dtype)
            wrong &= (source > info.min - 1.0) & (source < info.max + 1.0)
        assert_none(wrong, node, source, got)


def is_failure(node):
    return isinstance(node.op, ops.NumberOp) and python.is_failure(node)


def assert_fails(kernel, operands):
    if kernel is operator.lshift and operands[1] > 64:
        operands = [operands[0], 64]
    with pytest.raises((ArithmeticError, ValueError)):
        np.int64(operator.index(kernel(*operands)))


def assert_matches_kernel(nodes, emit, ulps=0):
    """Item by item. An error must be reported as unusual, and plain operands must not be."""
    for node, inputs, (got,), unusual in run_all(nodes, emit):
        kernel = node.op.kernel(node)
        for place, flagged in enumerate(unusual):
            given = iter(array[place] for array in inputs)
            operands = [
                v.constant if v.is_constant else v.tensor.python_type(next(given))
                for v in node.inputs
            ]
            if flagged:
                if all(x == 3 for x in operands) or is_failure(node):
                    assert_fails(kernel, operands)
                continue
            want = kernel(*operands)
            assert type(want) is node.output.tensor.python_type, (node, operands)
            wrong = differences(got[place : place + 1], np.array([want], got.dtype), ulps)
            assert not wrong.any(), (node, operands, got[place], want)


def test_python_numbers_are_weak_operands():
    ufuncs = [np.add, np.less, np.equal, np.logical_and, np.divide]
    types = [scalar_type(code) for code in "?bBlLf"]
    weak = [BOOL, INT, FLOAT, 5, -1, 300, 0.1, 2**64 - 1]
    candidates = itertools.product(map(ops.elementwise, ufuncs), types, weak)
    assert_matches_kernel(nodes_of(candidates, scalars.supports), scalars.compute)


def test_int64_and_uint64_compare_exactly():
    types = [scalar_type(np.int64), scalar_type(np.uint64)]
    comparisons = map(ops.elementwise, [np.less, np.equal, np.greater_equal])
    nodes = [make_node(op, *pair) for op in comparisons for pair in (types, types[::-1])]
    assert_matches_kernel(nodes, scalars.compute)


def test_constant_divisors_and_integer_exponents():
    ufuncs = map(ops.elementwise, [np.floor_divide, np.remainder, np.power])
    candidates = itertools.product(ufuncs, map(scalar_type, "bBlL"), [0, 1, 2, 3, 8, -1, -4])
    assert_matches_kernel(nodes_of(candidates, scalars.supports), scalars.compute)


@pytest.mark.parametrize("emit", [vectorised, scalars.compute])
@pytest.mark.parametrize("dtype", [np.dtype("f"), np.dtype("d")], ids=str)
def test_constant_exponents_are_within_4_ulp_everywhere(dtype, emit):
    exponents = [0, 1, 2, 3, 4, 5, 12, 31, -1, -2, -3, -12, 0.5, 1.5, 3.5, -0.5, -1.5, -2.5, 0.3]
    nodes = [make_node(ops.elementwise(np.power), column(dtype), each) for each in exponents]
    bits = np.random.default_rng(0).bytes(40_000 * dtype.itemsize)
    moderate = np.random.default_rng(1).uniform(-4, 4, 5000).astype(dtype)
    x = np.concatenate([np.frombuffer(bits, dtype), moderate, edges(dtype)])
    x[np.isnan(x)] = np.nan
    for node, _, (got,), _ in run_all(nodes, emit, lambda _: [x]):
        want = np.power(x, node.inputs[1].constant)
        assert_none(differences(got, want, 4), node, x, got, want)


def test_scalar_powers_follow_the_operator_or_the_ufunc():
    power, double = ops.elementwise(np.power), scalar_type(float)
    nodes = [
        make_node(power, double, exponent, operator=spelled)
        for exponent in (0.5, double)
        for spelled in (True, False)
    ]
    nodes += [make_node(power, scalar_type(complex), count) for count in (1, 2, 3, 5)]
    assert_matches_kernel(nodes, scalars.compute, ulps=4)


@pytest.mark.parametrize("dtype", [np.dtype("f"), np.dtype("d")], ids=str)
def test_float_remainder_is_exact(dtype):
    rng = np.random.default_rng(2)
    y = (rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 9, 20_000)).astype(dtype)
    x = y * (rng.integers(-99, 99, y.size) * 10.0 ** rng.integers(0, 16, y.size)).astype(dtype)
    node = make_node(ops.elementwise(np.divmod), column(dtype), column(dtype))
    ((_, _, outputs, _),) = run_all([node], vectorised, lambda _: [x, y])
    for got, want in zip(outputs, np.divmod(x, y), strict=True):
        assert_none(differences(got, want), node, x, y)


@pytest.mark.parametrize("dtype", [np.dtype("F"), np.dtype("D")], ids=str)
def test_complex_exponential_over_its_whole_range(dtype):
    rng, limit = np.random.default_rng(3), math.log(np.finfo(dtype).max)
    growth, scale = rng.uniform(-limit, [[2 * limit], [limit]], (2, 20_000))
    z = (growth + 1j * np.exp(scale)).astype(dtype)
    node = make_node(ops.elementwise(np.exp), column(dtype))
    ((_, _, (got,), _),) = run_all([node], vectorised, lambda _: [z])
    with np.errstate(all="ignore"):
        want = np.exp(z)
        assert_none(
            differences(got.real, want.real, 4) | differences(got.imag, want.imag, 4), node, z
        )


def test_complex_modulus_neither_overflows_nor_underflows():
    z = np.array([3 + 4j, 3e200 + 4e200j, 3e-200 + 4e-200j, 0j, complex(math.inf, math.nan)])
    node = make_node(ops.elementwise(np.absolute), scalar_type(complex))
    ((_, _, (got,), _),) = run_all([node], scalars.compute, lambda _: [z])
    assert_none(differences(got, np.abs(z), 1), node, z)


@pytest.mark.parametrize("arity", [1, 2])
def test_python_arithmetic_and_math(arity):
    types = list(itertools.product([BOOL, INT, FLOAT, COMPLEX], repeat=arity))
    if arity == 2:
        types = [pair for pair in types if BOOL not in pair or COMPLEX not in pair]
        types += [(INT, 2), (INT, 8), (INT, 3), (FLOAT, 2), (FLOAT, -1.5), (COMPLEX, 2)]
    candidates = [(op, *operands) for op in ops.NUMBER_OPS.values() for operands in types]
    nodes = nodes_of(candidates, scalars.supports_number)
    inexact = [node for node in nodes if node.op.function.__name__ in ("pow", "hypot", "abs")]
    assert_matches_kernel([n for n in nodes if n not in inexact], scalars.compute_number)
    assert_matches_kernel(inexact, scalars.compute_number, ulps=4)
    assert {operator.neg if arity == 1 else operator.add, math.log} <= {
        node.op.function for node in nodes
    }


def test_conversions_match_the_constructors():
    numbers = [BOOL, INT, FLOAT, COMPLEX]
    types = [*numbers, *map(scalar_type, "?bBlLfdF")]
    nodes = [
        make_node(ops.convert, source, type=target)
        for source, target in itertools.product(types, types)
        if source.dtype.kind != "c" or target.dtype.kind in "bc"
    ]
    assert_matches_kernel(
        nodes, lambda builder, node, items: scalars.convert(builder, node, *items)
    )
