"""Every pass, on random graphs full of flags, writes and errors, against the graph as it was."""

import operator
import random

import numpy as np
import pytest

from autograph_runtime import ops, passes
from autograph_runtime.backends.numpy import compile_graph
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import AlwaysRaises, Block, Value
from autograph_runtime.graph.types import BOOL, INT, array_type, scalar_type
from autograph_runtime.graph.verifier import verify

ITEM = scalar_type(np.int64)
VECTOR = array_type(np.int64, [None])
TYPES = [BOOL, BOOL, INT, ITEM, VECTOR]


class Program:
    """Grows a random graph. `scope` holds the values that the current block can use."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        body = Block([Value(type_) for type_ in (BOOL, BOOL, INT, ITEM, VECTOR, VECTOR)])
        self.builder, self.scope, self.made = Builder(body), list(body.params), []
        self.statements(14, depth=0)
        body.results = [self.pick(type_) for type_ in TYPES * 2]
        self.graph = Graph("random", body)

    def constant(self, value):
        return self.builder.value(ops.constant, value=value)

    def pick(self, type_):
        if type_ in (BOOL, INT) and self.random.random() < 0.3:
            return self.constant(type_.python_type(self.random.randrange(2)))
        fitting = [value for value in self.scope if value.tensor.python_type is type_.python_type]
        return self.random.choice(fitting[-self.random.choice([1, 3, 99]) :])

    def statements(self, count, depth):
        for _ in range(count):
            nested = [self.cond, self.cond, self.cond, self.loop] if depth < 3 else []
            statement = self.random.choice([self.plain] * 4 + [self.again] + nested)
            try:
                self.scope += statement(depth).outputs
            except AlwaysRaises:
                continue

    def plain(self, _):
        number, int64 = ops.NUMBER_OPS, np.dtype(np.int64)
        op, types, attrs = self.random.choice(
            [
                (number[operator.not_], [BOOL], {}),
                (number[operator.not_], [BOOL], {}),
                (number[operator.and_], [BOOL, BOOL], {}),
                (number[operator.lt], [INT, INT], {}),
                (number[operator.sub], [INT, INT], {}),
                (number[operator.mod], [INT, INT], {}),
                (ops.convert, [ITEM], {"type": BOOL}),
                (ops.convert, [INT], {"type": ITEM}),
                (ops.size, [VECTOR], {"axis": 0}),
                (ops.load, [VECTOR, INT], {}),
                (ops.store, [VECTOR, ITEM, INT], {}),
                (ops.assign, [VECTOR, INT], {}),
                (ops.stack, [ITEM, INT], {"dtype": int64}),
                (ops.full, [ITEM, INT], {"dtype": int64}),
                (ops.elementwise(np.add), [VECTOR, ITEM], {}),
                (ops.elementwise(np.bitwise_xor), [VECTOR, VECTOR], {}),
                (ops.view, [VECTOR, INT], {"index": (ops.Slice(start=True),)}),
            ]
        )
        self.made.append(self.builder.node(op, [self.pick(t) for t in types], **attrs))
        return self.made[-1]

    def again(self, depth):
        visible = [node for node in self.made if set(node.inputs) <= set(self.scope)]
        if not visible:
            return self.plain(depth)
        node = self.random.choice(visible)
        return self.builder.node(node.op, node.inputs, **node.attrs)

    def block(self, param_types, result_types, depth, count):
        outer = len(self.scope)
        with self.builder.nested(*param_types) as block:
            self.scope += block.params
            self.statements(count, depth + 1)
            block.results = [self.pick(type_) for type_ in result_types]
        del self.scope[outer:]
        return block

    def cond(self, depth):
        types = self.random.sample(TYPES, self.random.randrange(4))
        test = self.pick(BOOL)
        blocks = [self.block([], types, depth, self.random.choice([0, 0, 1, 3])) for _ in "ab"]
        return self.builder.node(ops.cond, [test], blocks)

    def loop(self, depth):
        types = self.random.sample(TYPES, self.random.randrange(4))
        bounds = [self.constant(-1), self.pick(INT), self.constant(1)]
        starts = [self.pick(type_) for type_ in types]
        body = self.block([INT, *types], [BOOL, *types], depth, 4)
        return self.builder.node(ops.for_, [*bounds, *starts], [body])


def observe(run, flags, number):
    arrays = [np.arange(4) + 10, np.array([0, 5, 7, 0])]
    try:
        results = run(*flags, number, np.int64(3), *arrays)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        return type(error), repr(arrays)
    seen = [*arrays, *(result for result in results if isinstance(result, np.ndarray))]
    return repr(results), repr(arrays), [np.shares_memory(a, b) for a in seen for b in seen]


@pytest.mark.parametrize("first_seed", [0, 100])
def test_each_pass_keeps_results_writes_sharing_and_errors(first_seed):
    cases = [((a, b), n) for a in (False, True) for b in (False, True) for n in (-1, 1, 3)]
    for seed in range(first_seed, first_seed + 100):
        graph = Program(seed).graph
        reference = compile_graph(graph)
        expected = [observe(reference, *case) for case in cases]
        for run_pass in passes.PIPELINE:
            before, text = graph, repr(graph)
            graph = run_pass(graph)
            assert repr(before) == text
            verify(graph)
        optimized = compile_graph(graph)
        assert [observe(optimized, *case) for case in cases] == expected, seed
