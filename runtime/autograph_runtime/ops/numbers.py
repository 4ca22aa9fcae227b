"""Python's own arithmetic and the `math` module, on Python numbers.

These differ from the ufuncs: ints are unbounded, and division by zero or a domain error raises.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from autograph_runtime.errors import StagingError
from autograph_runtime.graph.nodes import Effects, Kernel, Node, Op
from autograph_runtime.graph.types import Kind, Type, type_of
from autograph_runtime.ops.inference import asking_numpy, stand_in

_NEVER_RAISE = (
    "add sub mul neg pos invert and_ or_ xor not_ lt le eq ne ge gt complex"
    " fabs copysign isnan isinf isfinite atan atan2 tanh asinh erf erfc cbrt degrees radians"
)
_DIVISIONS = ("truediv", "floordiv", "mod")
_OPERATORS = "add sub mul truediv floordiv mod lshift rshift and_ or_ xor neg pos invert not_ abs"
_COMPARISONS = "lt le eq ne ge gt"
_MATH = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh"
    " tanh asinh acosh atanh hypot erf erfc gamma lgamma fabs copysign fmod remainder degrees"
    " radians isnan isinf isfinite floor ceil trunc gcd lcm isqrt factorial comb perm ldexp"
    " nextafter ulp"
)


class NumberOp(Op):
    """`function` of Python numbers, where the operands' classes decide the result's."""

    def __init__(self, prefix: str, function: Callable[..., Any]) -> None:
        super().__init__(f"{prefix}.{function.__name__.strip('_')}")
        self.function = function

    def infer(self, node: Node) -> Sequence[Type]:
        operands = [value.tensor for value in node.inputs]
        if any(operand.kind is not Kind.NUMBER for operand in operands):
            raise TypeError("expected Python numbers")
        samples = [stand_in(operand) for operand in operands]
        if self.function is math.atanh:
            samples = [sample * 0 for sample in samples]
        elif self.function is math.log:
            samples = [sample * 2 for sample in samples]
        with asking_numpy():
            return [type_of(self.function(*samples))]

    def kernel(self, node: Node) -> Kernel:
        return self.function

    def effects(self, node: Node) -> Effects:
        name = self.function.__name__
        if name in _DIVISIONS:
            return Effects(may_raise=not node.inputs[1].constant)
        if name == "abs":
            return Effects(may_raise=node.inputs[0].tensor.dtype.kind == "c")
        return Effects(may_raise=name not in _NEVER_RAISE.split())


class Power(NumberOp):
    """`a ** b`. A run is refused where the values change the class: `2 ** -1`, `(-1.0) ** 0.5`."""

    def kernel(self, node: Node) -> Kernel:
        expected = node.output.tensor.python_type

        def power(*operands: Any) -> Any:
            result = pow(*operands)
            if type(result) is not expected:
                raise StagingError.at(
                    node.position.filename,
                    node.position.line,
                    f"this power is {result!r}, but the graph needs a {expected.__name__}.",
                    f"Convert the base with {type(result).__name__}() first.",
                )
            return result

        return power


NUMBER_OPS: dict[Callable[..., Any], NumberOp] = {
    op.function: op
    for op in (
        *(
            NumberOp("py", getattr(operator, name))
            for name in f"{_OPERATORS} {_COMPARISONS}".split()
        ),
        *(NumberOp("math", getattr(math, name)) for name in _MATH.split()),
        NumberOp("py", round),
        NumberOp("py", complex),
        Power("py", operator.pow),
    )
}
"""By function: `NUMBER_OPS[operator.add]` is "py.add", `NUMBER_OPS[math.log]` is "math.log"."""


def _product_modulo(left: int, right: int, offset: int, modulus: int) -> int:
    return (left * right + offset) % modulus


product_modulo = NumberOp("py", _product_modulo)
