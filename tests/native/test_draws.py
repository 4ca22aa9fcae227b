"""Native draws continue the generator's own stream."""

import ctypes
import functools
import itertools

import numpy as np
import pytest
from llvmlite import ir

from autograph_runtime.backends.native import draws
from autograph_runtime.backends.native.engine import compile_module
from autograph_runtime.backends.native.symbols import F32, F64, I8, I64, POINTER

TYPES = {"float32": F32, "float64": F64, "int64": I64}
CASES = [
    *itertools.product(
        ["random", "standard_normal", "standard_exponential"], ["float32", "float64"], [()]
    ),
    ("normal", "float64", (0.1, 2.3)),
    ("uniform", "float64", (-0.7, 0.2)),
    ("exponential", "float64", (3.1,)),
    *(("integers", "int64", (-3, high)) for high in (-2, 4, 2**32 - 4, 2**32 - 3, 2**32, 2**62)),
    ("integers", "int64", (-(2**63), 2**63 - 1)),
]


@functools.cache
def compile_method(name, dtype, arity):
    """`draw(generator, *parameters)` and `is_valid(*parameters)`."""
    module, kind, scalar = ir.Module(), TYPES[dtype], np.ctypeslib.as_ctypes_type(dtype)
    draw = ir.Function(module, ir.FunctionType(kind, [POINTER] + [kind] * arity), "draw")
    builder = ir.IRBuilder(draw.append_basic_block())
    builder.ret(draws.emit(builder, name, dtype, *draw.args))
    is_valid = ir.Function(module, ir.FunctionType(I8, [kind] * arity), "is_valid")
    builder = ir.IRBuilder(is_valid.append_basic_block())
    builder.ret(builder.zext(draws.emit_is_valid(builder, name, *is_valid.args), I8))

    code = compile_module(module)
    from_source = code.function("draw", scalar, ctypes.c_void_p, *[scalar] * arity)
    return (
        lambda rng, *parameters: from_source(draws.bit_generator_address(rng), *parameters),
        code.function("is_valid", ctypes.c_bool, *[scalar] * arity),
    )


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
@pytest.mark.parametrize(("name", "dtype", "parameters"), CASES)
def test_the_stream_is_numpys(name, dtype, parameters, bits):
    assert draws.supports(name, dtype)
    draw, _ = compile_method(name, dtype, len(parameters))
    ours, theirs = np.random.Generator(bits(5)), np.random.Generator(bits(5))
    method = functools.partial(getattr(theirs, name), **({} if parameters else {"dtype": dtype}))
    assert draw(ours, *parameters) == method(*parameters)
    assert ours.integers(10) == theirs.integers(10)
    assert [draw(ours, *parameters) for _ in range(999)] == method(*parameters, size=999).tolist()
    np.testing.assert_equal(ours.bit_generator.state, theirs.bit_generator.state)


@pytest.mark.parametrize(
    ("name", "arity"), [("normal", 2), ("uniform", 2), ("exponential", 1), ("integers", 2)]
)
def test_parameters_are_valid_where_numpy_accepts_them(name, arity):
    reals = [0.0, -0.0, 1.0, -1.0, 1e308, -1e308, np.inf, -np.inf, np.nan, -np.nan]
    dtype, values = ("int64", [-(2**63), -1, 0, 1]) if name == "integers" else ("float64", reals)
    _, is_valid = compile_method(name, dtype, arity)
    method = getattr(np.random.default_rng(0), name)
    for parameters in itertools.product(values, repeat=arity):
        if is_valid(*parameters):
            method(*parameters)
        else:
            with pytest.raises((ValueError, OverflowError)):
                method(*parameters)


def test_other_draws_are_declined():
    assert not draws.supports("gamma", np.float64)
    assert not draws.supports("integers", np.int8)


@pytest.mark.parametrize("stand_in", ["no_such_function", "random_standard_exponential"])
def test_a_missing_or_different_function_is_declined(monkeypatch, stand_in):
    monkeypatch.setitem(draws._C_FUNCTIONS, ("standard_normal", "float64"), stand_in)
    assert draws._address.__wrapped__("standard_normal", "float64") is None
