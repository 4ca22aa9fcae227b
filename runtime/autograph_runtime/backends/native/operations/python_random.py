"""Draws from a `random.Random`, by calling the C functions behind its two basic methods."""

import ctypes
import random

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.formula import Real
from autograph_runtime.backends.native.operations.arguments import scalar_argument
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.scalars.reals import call_c
from autograph_runtime.backends.native.scalars.terms import Signed, repeat
from autograph_runtime.backends.native.symbols import F64, I1, I64, POINTER, VOID, declare_function
from autograph_runtime.backends.native.values import NULL, i64
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.template import fill
from autograph_runtime.graph.types import FLOAT, INT, ObjectType

_METH_NOARGS, _METH_O = 4, 8
_function_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCFunction_GetFunction", ctypes.pythonapi)
)
_flags_of = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)(
    ("PyCFunction_GetFlags", ctypes.pythonapi)
)
_ARITIES = {"random": {0}, "uniform": {2}, "expovariate": {1}, "randint": {2}, "randrange": {1, 2}}


@lowers(ops.draw)
def _draw(context: Context, node: Node) -> None:
    method, args = node.attrs["method"], fill(node.attrs["args"], node.inputs)
    is_python = node.inputs[0].type == ObjectType(random.Random)
    if not is_python or node.attrs["kwargs"] or len(args) not in _ARITIES.get(method, ()):
        raise Decline(f"there is no native {method} for these operands")
    context.hold_gil()
    if node.output.type == INT:
        bounds = [scalar_argument(context, argument, INT.dtype) for argument in args]
        result = _integer(context, method == "randint", *[i64(0), *bounds][-2:])
    else:
        # Python would subtract two ints exactly.
        if all(_may_be_a_large_int(argument) for argument in args) and method == "uniform":
            raise Decline("the bounds may be large ints")
        reals = [scalar_argument(context, argument, FLOAT.dtype) for argument in args]
        result = _real(context, *(Real(context.builder, real) for real in reals)).value
    context.bind(node.output, result)


def _may_be_a_large_int(argument: object) -> bool:
    if isinstance(argument, Value):
        return argument.type == INT
    return isinstance(argument, int) and abs(argument) > 2**52


def _real(context: Context, *parameters: Real) -> Real:
    if len(parameters) == 1:
        context.fall_back_unless((~parameters[0].equals(0)).value)
    number = _call_method(context, "random", _METH_NOARGS, NULL)
    uniform = Real(context.builder, _unbox(context, number, "PyFloat_AsDouble", F64))
    if len(parameters) == 1:
        return -call_c("log", 1 - uniform) / parameters[0]
    return parameters[0] + (parameters[1] - parameters[0]) * uniform if parameters else uniform


def _integer(context: Context, includes_high: bool, low: ir.Value, high: ir.Value) -> ir.Value:
    builder = context.builder
    gap, overflowed = Signed(builder, high).checked("sub", Signed(builder, low))
    span = gap + int(includes_high)
    context.fall_back_unless((~overflowed & (span > 0)).value)
    bit_length = builder.sub(i64(64), builder.ctlz(span.value, I1(1)))
    box = declare_function(context.module, "PyLong_FromLongLong", POINTER, [I64])

    def candidate(*_: Signed) -> list[Signed]:
        # So small an int is never allocated.
        count = builder.call(box, [bit_length])
        number = _call_method(context, "getrandbits", _METH_O, count)
        _release(context, count)
        return [Signed(builder, _unbox(context, number, "PyLong_AsLongLong", I64))]

    (drawn,) = repeat(lambda drawn: drawn >= span, candidate, *candidate())
    return builder.add(low, drawn.value)


def _call_method(context: Context, name: str, convention: int, argument: ir.Value) -> ir.Value:
    method = getattr(random.Random(0), name)
    if _flags_of(method) != convention:
        raise Decline(f"random.{name} is called in another way")
    function = declare_function(
        context.module, f"python.{name}", POINTER, [POINTER, POINTER], _function_of(method)
    )
    result = context.builder.call(function, [context.object(context.node.inputs[0]), argument])
    context.require_memory(result)
    return result


def _unbox(context: Context, number: ir.Value, getter: str, kind: ir.Type) -> ir.Value:
    value = context.builder.call(
        declare_function(context.module, getter, kind, [POINTER]), [number]
    )
    _release(context, number)
    return value


def _release(context: Context, reference: ir.Value) -> None:
    context.builder.call(
        declare_function(context.module, "Py_DecRef", VOID, [POINTER]), [reference]
    )
