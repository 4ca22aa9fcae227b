"""Functions whose formula leaves a few rare operands to the C library.

A branch in a loop's body would stop it from vectorising, and covering those operands without one
would cost several times the rest. So such a function is a call that names its own vector versions,
which LLVM's vectorisers substitute. Each computes all lanes, then patches the rare ones.
"""

import functools
from collections.abc import Callable

from llvmlite import ir

from autograph_runtime.backends.native import host
from autograph_runtime.backends.native.engine import SupportLibrary
from autograph_runtime.backends.native.formula import Mask, Real
from autograph_runtime.backends.native.mathlib import libm
from autograph_runtime.backends.native.symbols import F32, I1, POINTER

Formula = Callable[..., tuple[Real, Mask]]

_PURE = ("memory(none)", "nosync", "willreturn", "speculatable")


def declare(
    module: ir.Module, name: str, formula: Formula, element: ir.Type, arity: int
) -> ir.Function:
    """The scalar function, declared along with the vector versions that may replace it."""
    if _symbol(name, element) in module.globals:
        return module.globals[_symbol(name, element)]
    library = _library(name, formula, element, arity)
    scalar, *vectors = (library.declare(module, _symbol(name, kind)) for kind in _kinds(element))
    variants = ",".join(
        f"_ZGV_LLVM_N{vector.ftype.return_type.count}{'v' * arity}_{scalar.name}({vector.name})"
        for vector in vectors
    )
    # `update`, unlike `add`, accepts attributes that llvmlite has not heard of.
    for function in scalar, *vectors:
        function.attributes.update(_PURE)
    scalar.attributes.update([f'"vector-function-abi-variant"="{variants}"'])
    # Declarations that nothing uses would be gone before the vectorisers run.
    keeper = ir.GlobalVariable(module, ir.ArrayType(POINTER, len(vectors)), f"{scalar.name}.kept")
    keeper.initializer = keeper.value_type(vectors)
    return scalar


def evaluate(name: str, formula: Formula, *operands: Real) -> Real:
    """The formula and its patching, emitted in place. This adds basic blocks."""
    result, rare = formula(*operands)
    builder, kind = result.builder, result.value.type
    is_vector = isinstance(kind, ir.VectorType)
    lane_set = ir.IntType(kind.count if is_vector else 1)
    rare_lanes = builder.bitcast(rare.value, lane_set)

    start = builder.block
    check, patch, done = (builder.append_basic_block(label) for label in ("check", "patch", "done"))
    builder.branch(check)
    builder.position_at_end(check)
    remaining, partial = builder.phi(lane_set), builder.phi(kind)
    finished = builder.icmp_unsigned("==", remaining, lane_set(0))
    builder.cbranch(finished, done, patch).set_weights([1000, 1])

    builder.position_at_end(patch)
    if is_vector:
        lane = builder.cttz(remaining, I1(1))
        scalars = [Real(builder, builder.extract_element(each.value, lane)) for each in operands]
        patched = builder.insert_element(partial, libm.call(name, *scalars).value, lane)
    else:
        patched = libm.call(name, *operands).value
    remaining.add_incoming(rare_lanes, start)
    remaining.add_incoming(builder.and_(remaining, builder.sub(remaining, lane_set(1))), patch)
    partial.add_incoming(result.value, start)
    partial.add_incoming(patched, patch)
    builder.branch(check)

    builder.position_at_end(done)
    return Real(builder, partial)


@functools.cache
def _library(name: str, formula: Formula, element: ir.Type, arity: int) -> SupportLibrary:
    def define(module: ir.Module) -> None:
        for kind in _kinds(element):
            signature = ir.FunctionType(kind, [kind] * arity)
            function = ir.Function(module, signature, _symbol(name, kind))
            builder = ir.IRBuilder(function.append_basic_block())
            operands = [Real(builder, argument) for argument in function.args]
            builder.ret(evaluate(name, formula, *operands).value)

    return SupportLibrary(define)


def _kinds(element: ir.Type) -> list[ir.Type]:
    """The scalar type, a full vector, and half a one for loops that also hold wider types."""
    lanes = host.vector_bytes() // (4 if element == F32 else 8)
    return [element] + [ir.VectorType(element, count) for count in (lanes, lanes // 2) if count > 1]


def _symbol(name: str, kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"math.{name}.{kind.element}.{kind.count}"
    return f"math.{name}.{kind}"
