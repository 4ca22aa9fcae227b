import numpy as np
import pytest

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing, written_inputs
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.dependencies import dependencies
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Value
from autograph_runtime.graph.template import Operand
from autograph_runtime.graph.types import BOOL, INT, OBJECT, array_type

VECTOR = array_type(float, [4])


class Program(Builder):
    """A graph of two vectors and an index."""

    def __init__(self, disjoint=True):
        super().__init__(Block([Value(VECTOR), Value(VECTOR), Value(INT)]))
        self.graph = Graph("program", self.block, disjoint)
        self.a, self.b, self.index = self.block.params

    def constant(self, value):
        return self.value(ops.constant, value=value)

    def new(self, source):
        return self.value(ops.elementwise(np.negative), source)

    def view(self, array):
        return self.value(ops.view, array, index=(ops.Slice(),))

    def write(self, array):
        return self.node(ops.assign, [array, self.constant(1.0)])

    def check(self, array):
        return self.node(ops.load, [array, self.index])

    def host(self, reach, *operands):
        args = tuple(map(Operand, range(len(operands))))
        return self.node(
            ops.call, operands, function=print, args=args, kwargs={}, reach=reach, type=OBJECT
        )

    def edges(self):
        return dependencies(self.graph.body, Aliasing(self.graph))


def test_a_view_aliases_its_base_and_a_result_does_not():
    p = Program()
    base = p.new(p.a)
    view, other = p.view(base), p.new(base)
    p.graph.body.results = [view]
    aliasing = Aliasing(p.graph)
    assert aliasing.may_alias(view, base) and not aliasing.may_alias(other, base)
    assert aliasing.escapes(base) and not aliasing.escapes(other)


@pytest.mark.parametrize("disjoint", [True, False])
def test_a_written_input_overlaps_others_unless_promised(disjoint):
    p = Program(disjoint)
    p.write(p.view(p.a))
    aliasing = Aliasing(p.graph)
    assert written_inputs(p.graph) == {0}
    assert aliasing.may_alias(p.a, p.b) == aliasing.is_written(p.b) == (not disjoint)


def test_inputs_that_are_only_read_may_overlap():
    p = Program()
    assert Aliasing(p.graph).may_alias(p.a, p.b)


def test_buffers_swapped_in_a_loop_are_both_written():
    p = Program()
    with p.nested(VECTOR, VECTOR) as body:
        p.write(body.params[0])
        body.results = [p.constant(True), *reversed(body.params)]
    p.node(ops.while_, [p.constant(True), p.a, p.b], [body])
    assert written_inputs(p.graph) == {0, 1}


def test_a_branch_gives_either_buffer():
    p = Program()
    one, other = p.new(p.a), p.new(p.a)
    test = p.value(ops.convert, p.index, type=BOOL)
    chosen = p.node(ops.cond, [test], [Block(results=[one]), Block(results=[other])]).output
    aliasing = Aliasing(p.graph)
    assert aliasing.buffers(chosen) == {one, other} and not aliasing.may_alias(one, other)


def test_appending_does_not_write_the_item_but_writing_through_the_list_does():
    p = Program()
    items = p.value(ops.list_new, element=VECTOR)
    p.node(ops.list_append, [items, p.b])
    assert written_inputs(p.graph) == set()
    p.write(p.value(ops.list_get, items, p.index))
    assert written_inputs(p.graph) == {1}


def test_a_host_call_reaches_what_an_earlier_one_kept():
    p = Program()
    kept, private = p.new(p.a), p.new(p.a)
    p.host(ops.Reach.OUTPUT, kept)
    call = p.host(ops.Reach.ANYTHING)
    returned = p.value(ops.unbox, call.output, type=VECTOR, what="it")
    aliasing = Aliasing(p.graph)
    assert {kept, p.a} <= aliasing.access(call).writes and not aliasing.is_written(private)
    assert aliasing.may_alias(returned, kept) and not aliasing.may_alias(returned, private)


def test_a_write_is_ordered_with_reads_of_its_buffer_only():
    p = Program()
    before, unrelated = p.new(p.a), p.new(p.b)
    write = p.write(p.a)
    after = p.new(p.view(p.a))
    edges = p.edges()
    assert before.node in edges[write] and unrelated.node not in edges[write]
    assert write in edges[after.node]


def test_a_check_is_ordered_with_checks_and_observable_writes():
    p = Program()
    private = p.new(p.b)
    first = p.check(p.b)
    hidden, visible = p.write(private), p.write(p.a)
    second = p.check(p.b)
    edges = p.edges()
    assert first in edges[visible] and first not in edges[hidden]
    assert edges[second] == [first, visible]


def test_a_handler_observes_writes_to_private_arrays():
    p = Program()
    private = p.new(p.b)
    with p.nested() as body:
        check, write = p.check(p.b), p.write(private)
    p.node(ops.try_, [], [body, Block([Value(OBJECT)])])
    assert check in dependencies(body, Aliasing(p.graph))[write]
