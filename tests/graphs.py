"""Builds graphs by hand, and runs them on both back ends.

def build(g, items, n):
    return g.loop(0, n, 1, [0.0], lambda i, total: [g.py("add", total, g.item(items, i))])

assert_backends_agree(graph_of(build, np.ones(3), 3), np.ones(3), 3)
"""

import copy
import operator
from dataclasses import replace

import numpy as np

from autograph_runtime import ops
from autograph_runtime.backends import native
from autograph_runtime.backends import numpy as reference
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Position, Value
from autograph_runtime.graph.template import Operand
from autograph_runtime.graph.types import (
    INT,
    NUMBER_TYPES,
    OBJECT,
    ListType,
    ObjectType,
    TensorType,
    type_of,
)
from autograph_runtime.graph.verifier import verify

POSITION = Position("sketch.py", 7, "sketch")


class Sketch(Builder):
    """A builder that takes Python values as constants."""

    def lift(self, value):
        if isinstance(value, Value):
            return value
        return Builder.node(self, ops.constant, [], value=value).output

    def node(self, op, inputs, blocks=(), /, **attrs):
        return super().node(op, [self.lift(value) for value in inputs], blocks, **attrs)

    def do(self, op, *inputs, **attrs):
        self.node(op, inputs, **attrs)

    def py(self, name, *operands):
        return self.value(ops.NUMBER_OPS[getattr(operator, name)], *operands)

    def ufunc(self, ufunc, *operands):
        return self.value(ops.elementwise(ufunc), *operands)

    def item(self, array, *indices):
        """An item as a Python number."""
        scalar = self.value(ops.load, array, *indices)
        cls = type(scalar.tensor.dtype.type().item())
        return self.value(ops.convert, scalar, type=NUMBER_TYPES[cls])

    def view(self, array, *parts):
        index, operands = [], []
        for part in parts:
            if isinstance(part, slice):
                bounds = (part.start, part.stop, part.step)
                index.append(ops.Slice(*(bound is not None for bound in bounds)))
                operands += [bound for bound in bounds if bound is not None]
            else:
                index.append("new" if part is None else "int")
                operands += [] if part is None else [part]
        return self.value(ops.view, array, *operands, index=tuple(index))

    def empty(self, *sizes, dtype=float):
        return self.value(ops.empty, *sizes, dtype=np.dtype(dtype))

    def host(self, function, *operands, type=OBJECT):
        args = tuple(map(Operand, range(len(operands))))
        attrs = {"function": function, "args": args, "kwargs": {}, "reach": ops.Reach.ANYTHING}
        return self.value(ops.call, *operands, type=type, **attrs)

    def block_of(self, build, *types):
        with self.nested(*types) as block:
            block.results = [self.lift(value) for value in build(*block.params) or []]
        return block

    def cond(self, test, then, otherwise):
        return self.node(ops.cond, [test], [self.block_of(then), self.block_of(otherwise)]).outputs

    def attempt(self, body, handler):
        blocks = [self.block_of(body), self.block_of(handler, OBJECT)]
        return self.node(ops.try_, [], blocks).outputs

    def loop(self, start, stop, step, carried, body, types=None):
        """A `for` whose body gives the next carried values."""
        carried = [self.lift(value) for value in carried]
        types = types or [value.type for value in carried]
        block = self.block_of(lambda *params: [True, *(body(*params) or [])], INT, *types)
        return self.node(ops.for_, [start, stop, step, *carried], [block]).outputs

    def repeat(self, go_on, carried, body, types=None):
        """A `while` whose body gives whether to go on, and the next carried values."""
        carried = [self.lift(value) for value in carried]
        block = self.block_of(body, *(types or [value.type for value in carried]))
        return self.node(ops.while_, [go_on, *carried], [block]).outputs


def any_size(example):
    """The type of `example`, with unknown sizes."""
    type_ = type_of(example)
    return replace(type_, shape=(None,) * type_.ndim) if isinstance(type_, TensorType) else type_


def graph_of(build, *examples):
    """The graph of `build(sketch, *params)`. An example is a type, or a value of that type."""
    types = [
        example if isinstance(example, TensorType | ListType | ObjectType) else type_of(example)
        for example in examples
    ]
    sketch = Sketch(Block(), POSITION)
    graph = Graph(build.__name__, sketch.block_of(lambda *params: build(sketch, *params), *types))
    verify(graph)
    return graph


def compiled(build, *examples):
    return native.compile_graph(graph_of(build, *examples))


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, BaseException):
        assert str(actual) == str(expected)
    elif isinstance(expected, np.ndarray | np.generic):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable == expected.flags.writeable
        for size, stride, wanted in zip(
            actual.shape, actual.strides, expected.strides, strict=True
        ):
            assert stride == wanted or size == 1 or not actual.size
    else:
        assert repr(actual) == repr(expected)


def outcome(run, arguments):
    try:
        return run(*arguments)
    except Exception as error:
        return error


def assert_backends_agree(graph, *arguments, run=None):
    """Compare results, errors and writes. It gives the native outcome."""
    ours, theirs = _copies(arguments), _copies(arguments)
    actual = outcome(run or native.compile_graph(graph), ours)
    assert_same(actual, outcome(reference.compile_graph(graph), theirs))
    assert_same(ours, theirs)
    return actual


def _copies(arguments):
    return [_copy_array(a) if isinstance(a, np.ndarray) else copy.deepcopy(a) for a in arguments]


def _copy_array(array):
    """A copy with the same strides."""
    base = array.base if isinstance(array.base, np.ndarray) else array
    memory = base.copy(order="K").ravel(order="K")
    offset = array.ctypes.data - base.ctypes.data
    result = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
    result.flags.writeable = array.flags.writeable
    return result
