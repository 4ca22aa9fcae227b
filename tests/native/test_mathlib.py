"""Every function stays within 4 ulp of NumPy, over its whole range and at special values."""

import ctypes
import functools
import itertools
import re

import numpy as np
import pytest
from llvmlite import ir

from autograph_runtime.backends.native import host, mathlib
from autograph_runtime.backends.native.engine import compile_module, tune_loop
from autograph_runtime.backends.native.mathlib import libm
from autograph_runtime.backends.native.symbols import F32, F64, I64, POINTER, VOID

DTYPES = [np.float32, np.float64]
pytestmark = pytest.mark.skipif(not host.has_fma(), reason="the formulas need fused multiply-add")


@functools.cache
def compile_loop(name, dtype, emit=mathlib.emit, lanes=1, interleave=1):
    element = F32 if dtype == np.float32 else F64
    kind = element if lanes == 1 else ir.VectorType(element, lanes)
    parameters = [I64] + [POINTER] * (1 + getattr(np, name).nin)
    function = ir.Function(ir.Module(), ir.FunctionType(VOID, parameters), "loop")
    count, out, *inputs = function.args
    out.add_attribute("noalias")
    entry, loop, done = (function.append_basic_block() for _ in range(3))
    ir.IRBuilder(entry).branch(loop)
    builder = ir.IRBuilder(loop)
    index = builder.phi(I64)
    places = [builder.gep(array, [index], source_etype=element) for array in (out, *inputs)]
    operands = [builder.load(place, typ=kind, align=4) for place in places[1:]]
    builder.store(emit(builder, name, dtype, *operands), places[0], align=4)
    following = builder.add(index, I64(lanes))
    index.add_incoming(I64(0), entry)
    index.add_incoming(following, loop)
    tune_loop(builder.cbranch(builder.icmp_signed("<", following, count), loop, done), interleave)
    ir.IRBuilder(done).ret_void()
    return compile_module(function.module)


def run(code, *arrays):
    out = np.empty_like(arrays[0])
    pointers = [array.ctypes.data for array in (out, *arrays)]
    loop = code.function("loop", None, ctypes.c_int64, *[ctypes.c_void_p] * len(pointers))
    loop(out.size, *pointers)
    return out


def special_values(dtype):
    info = np.finfo(dtype)
    limits = np.array([info.smallest_subnormal, info.tiny, info.eps, 1 / info.eps, info.max], dtype)
    plain = [0, 0.25, 0.5, 0.5**0.5, 1, 2**0.5, 1.5, 2, 3, 10, np.pi / 4, np.pi / 2, np.pi, np.inf]
    edges = [*np.log(limits), *np.log2(limits), *(np.log(limits) + np.log([0.5, 1, 1, 1, 2]))]
    values = np.array([*limits, *plain, *edges, np.nan], dtype)
    values = np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, np.inf)])
    return np.concatenate([values, -values])


def samples(dtype, rng, count):
    """Any bit pattern, several ordinary scales, and the neighbourhoods of 1 and of zeros of sin."""
    patterns = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    signs = rng.choice([-1, 1], count)
    groups = [
        np.where(np.isnan(patterns), np.nan, patterns),
        *(rng.uniform(-scale, scale, count) for scale in (1, 4, 110, 1100)),
        signs * 2 ** rng.uniform(-60, 40, count),
        signs + rng.normal(size=count) * 2 ** rng.uniform(-50, 0, count),
        np.rint(2 ** rng.uniform(0, 36, count)) * (np.pi / 2),
        rng.integers(-40, 40, count),
    ]
    return np.concatenate([group.astype(dtype) for group in groups])


@np.errstate(all="ignore")
def operands_for(name, dtype, count=20_000, seed=0):
    rng = np.random.default_rng(seed)
    special, x = special_values(dtype), samples(dtype, rng, count)
    if getattr(np, name).nin == 1:
        return [np.concatenate([special, x])]
    pairs = [
        np.array(list(itertools.product(special, special))).T,
        (x, samples(dtype, rng, count)),
        (x, rng.permutation(x)),
        # Powers anywhere between underflow and overflow, where the error of log is magnified most.
        (abs(x), rng.uniform(-1.05, 1.05, x.size) * np.log(np.finfo(dtype).max) / np.log(abs(x))),
    ]
    return [np.concatenate(side).astype(dtype) for side in zip(*pairs, strict=True)]


def ulps_apart(actual, expected):
    """How many floats apart they are; infinitely many if they differ in sign or in being NaN."""
    integer = f"i{actual.itemsize}"
    distance = abs(abs(actual).view(integer) - abs(expected).view(integer)).astype(float)
    distance[np.signbit(actual) != np.signbit(expected)] = np.inf
    distance[np.isnan(actual) != np.isnan(expected)] = np.inf
    distance[np.isinf(actual) != np.isinf(expected)] = np.inf
    distance[np.isnan(actual) & np.isnan(expected)] = 0
    return distance


def assert_close_to_numpy(code, name, operands):
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*operands).astype(operands[0].dtype)
    actual = run(code, *operands)
    distance = ulps_apart(actual, expected)
    worst = distance.argmax()
    assert distance[worst] <= 4, ([x[worst] for x in operands], actual[worst], expected[worst])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(mathlib.NAMES))
def test_vector_code_matches_numpy_and_scalar_code(name, dtype):
    code, operands = compile_loop(name, dtype), operands_for(name, dtype)
    assert_close_to_numpy(code, name, operands)

    optimized = code.optimized_ir()
    assert re.search(r"call <\d+ x (float|double)>", optimized), "the loop is not vectorised"
    few = [x[:: x.size // 200].copy() for x in operands]
    one_by_one = [run(code, *(x[i : i + 1] for x in few))[0] for i in range(few[0].size)]
    np.testing.assert_array_equal(one_by_one, run(code, *few))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(libm.NAMES))
def test_libm_matches_numpy(name, dtype):
    code = compile_loop(name, dtype, mathlib.emit_libm)
    assert_close_to_numpy(code, name, operands_for(name, dtype, count=500))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "exponent", [-32, -7, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 3, 4, 6, 31]
)
def test_constant_exponents(exponent, dtype):
    def emit(builder, name, dtype, x, _):
        return mathlib.emit(builder, name, dtype, x, x.type(exponent))

    [x] = operands_for("exp", dtype, count=5000)
    code = compile_loop("power", dtype, emit)
    assert_close_to_numpy(code, "power", [x, np.full_like(x, exponent)])


@pytest.mark.parametrize("name", ["exp", "log", "sin", "power", "logaddexp"])
def test_operands_may_be_vectors(name):
    operands = [x[: x.size // 4 * 4] for x in operands_for(name, np.float32, count=500)]
    assert_close_to_numpy(compile_loop(name, np.float32, lanes=4), name, operands)


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_results_are_exact(dtype):
    def check(name, expected, *operands):
        actual = run(compile_loop(name, dtype), *(np.array(x, dtype) for x in operands))
        np.testing.assert_array_equal(actual, np.array(expected, dtype), err_msg=name)

    for name, x, y in ("exp", 0, 1), ("cos", 0, 1), ("cosh", 0, 1), ("log", 1, 0), ("tanh", 30, 1):
        check(name, [y], [x])
    whole, largest = np.arange(1, 250), 2 ** (np.finfo(dtype).nmant + 1)
    check("exp2", 2.0 ** (whole - 140), whole - 140)
    check("log2", whole - 140, 2.0 ** (whole - 140))
    check("log10", range(-30, 30), [float(f"1e{n}") for n in range(-30, 30)])
    check("cbrt", whole, whole**3)
    check("hypot", 5 * whole, 3 * whole, 4 * whole)
    cases = [(x, n) for x in range(-999, 999) for n in range(54) if abs(x**n) <= largest]
    check("power", [x**n for x, n in cases], *zip(*cases, strict=True))
    check("power", whole, whole**2, np.full(whole.size, 0.5))


def test_loops_interleave_only_on_request():
    def stores(interleave):
        optimized = compile_loop("exp", np.float64, interleave=interleave).optimized_ir()
        return optimized.count(f"store <{host.vector_bytes() // 8} x double>")

    assert stores(1) == 1
    assert stores(4) >= 4


def test_other_functions_and_types_are_declined():
    assert not mathlib.supports("exp", np.complex128)
    assert not mathlib.supports_libm("exp", np.float16)
    assert mathlib.prefers_libm("arcsinh", np.float64)
    with pytest.raises(ValueError, match="no vector arcsinh"):
        compile_loop("arcsinh", np.float64)
