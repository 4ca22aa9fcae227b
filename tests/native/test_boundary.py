"""What `run` accepts, and what its results are."""

import gc
import pickle
import sys
import traceback
import weakref
from dataclasses import replace

import numpy as np
import pytest

from autograph_runtime import ops
from autograph_runtime.backends import native
from autograph_runtime.errors import StagingError
from autograph_runtime.graph.types import (
    FLOAT,
    INT,
    OBJECT,
    ListType,
    ObjectType,
    array_type,
    covers,
    type_of,
)
from graphs import any_size, assert_backends_agree, assert_same, compiled, graph_of

GRID = np.arange(24.0).reshape(4, 6)
READ_ONLY = np.frombuffer(bytes(48))
VALUES = [
    *(True, -3, 2.5, 1 - 2j, None, "text"),
    *(cls(1) for cls in (np.bool_, np.int8, np.uint64, np.longlong, np.int64, np.float32)),
    *(cls(1) for cls in (np.float16, np.float64, np.longdouble, np.complex64, np.complex128)),
    *(np.timedelta64(3, "s"), np.timedelta64(3, "ms")),
    *(GRID, GRID.T, GRID[:, ::2], GRID.T[::2], GRID[::-1], GRID[:1], GRID[:, :1], GRID[:0]),
    *(GRID[0], GRID[:, 0], GRID.astype(">f8"), GRID.astype(np.float16), GRID.astype("U3")),
    *(np.broadcast_to(GRID[0], (4, 6)), np.array(2.0), READ_ONLY, pickle.loads(pickle.dumps(GRID))),
    GRID.view(np.matrix),
]


def echo(g, *values):
    return values


@pytest.mark.parametrize("describe", [type_of, any_size])
def test_inputs_are_accepted_exactly_if_their_types_are_covered(describe):
    for expected in dict.fromkeys(map(describe, VALUES)):
        run = compiled(echo, expected)
        for value in VALUES:
            if not covers(expected, type_of(value)):
                is_empty = isinstance(value, np.ndarray) and not value.size
                assert run(value) is NotImplemented or is_empty, (expected, value)
            elif isinstance(value, np.ndarray):
                assert run(value)[0] is value
            else:
                assert type_of(run(value)[0]) == type_of(value)
                assert run(value)[0] == value


def test_a_wrong_number_of_inputs_is_not_covered():
    assert compiled(echo, 1, 2)(1) is NotImplemented


def test_values_that_native_code_cannot_take_give_none():
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    run = compiled(echo, 1, unaligned)
    assert run(1, unaligned) is None
    assert run(2**63, np.zeros(2)) is None
    assert run(2**63, np.zeros(3)) is NotImplemented
    assert run(-(2**63), np.zeros(2))[0] == -(2**63)


def test_a_written_input_must_overlap_nothing():
    def write_first(g, first, second):
        g.do(ops.store, first, 1.0, 0)

    strided = replace(array_type(float, [None]), contiguous=False)
    graph = graph_of(write_first, strided, strided)
    run, memory = native.compile_graph(graph), np.zeros(8)
    repeated = np.lib.stride_tricks.as_strided(memory, (4,), (0,))
    for first, second in [(memory, memory), (memory[:5], memory[:3:-1]), (repeated, np.ones(2))]:
        assert run(first, second) is None
    assert not memory.any()
    assert run(memory[3::-1], memory[4:]) == ()
    assert native.compile_graph(replace(graph, disjoint_inputs=False))(memory, memory) == ()


@pytest.mark.parametrize("length", [3, 100_000])
def test_new_arrays_own_their_data_and_keep_their_identity(length):
    def build(g, pick):
        array = g.empty(length)
        tail = g.view(array, slice(1, None))
        return [array, array, tail, *g.cond(pick, lambda: [tail], lambda: [array])]

    run = compiled(build, True)
    array, again, tail, picked = run(True)
    assert array is again and picked is tail and tail.base is array and array.flags.owndata
    other = run(False)
    assert other[3] is other[0] and not np.shares_memory(other[0], array)


def test_large_results_never_share_a_recycled_buffer():
    run = compiled(lambda g, size: [g.empty(size), g.empty(size)], 0)
    kept = []
    for number, size in enumerate([30_000, 30_001, 20_000, 70_000] * 6):
        first, second = run(size)
        first[:], second[:] = number, -1
        if number % 5 == 0:
            first.resize(size + 3, refcheck=False)
            kept.append((number, first))
    assert all((array[:-3] == number).all() for number, array in kept)


def test_a_new_array_can_be_resized():
    (array,) = compiled(lambda g: [g.empty(3)])()
    array[:] = 7
    array.resize(50_000, refcheck=False)
    assert array[:4].tolist() == [7, 7, 7, 0]


def test_a_view_keeps_its_base_alive_and_read_only():
    def tail(g, array):
        return [g.view(array, slice(1, None))]

    run, base = compiled(tail, READ_ONLY), np.arange(6.0)
    assert not run(READ_ONLY)[0].flags.writeable
    (view,) = run(base)
    assert view.flags.writeable and np.shares_memory(view, base)
    watcher = weakref.ref(base)
    del base
    assert watcher() is not None
    del view
    assert watcher() is None


def test_a_host_call_may_write_and_keep_a_new_array():
    kept = []

    def build(g):
        array = g.empty(3)
        g.host(lambda array: (array.fill(2), kept.append(array)), array)
        g.do(ops.store, array, g.py("add", g.item(array, 0), 1.0), 1)
        return [g.value(ops.identical, array, g.host(lambda: kept[-1]))]

    run = compiled(build)
    assert run() == run() == (True,)
    assert kept[0] is not kept[1] and kept[0].tolist() == [2, 3, 2]


def test_a_kernel_reads_and_writes_arrays_on_the_stack():
    def build(g):
        array = g.empty(4, dtype=np.float16)
        g.do(ops.store, g.view(array, slice(2, None)), 1.5, 1)
        return [g.value(ops.load, array, 3)]

    assert_same(compiled(build)(), (np.float16(1.5),))


def test_reference_counts_are_restored_on_every_path():
    def build(g, array, thing, index):
        items = g.value(ops.list_new, g.view(array, slice(None)), element=array.type)
        boxed = g.host(lambda *values: values, items, thing)
        return [g.item(array, index), boxed, items]

    array, thing = np.ones(3), object()
    run = compiled(build, array, OBJECT, 0)
    watched = (array, thing, array.dtype)
    gc.collect()
    counts = [sys.getrefcount(value) for value in watched]
    for _ in range(50):
        run(array, thing, 0)
        assert run(array, thing, 0.5) is NotImplemented
        with pytest.raises(IndexError):
            run(array, thing, 3)
    gc.collect()
    assert [sys.getrefcount(value) for value in watched] == counts


def test_constants_and_placeholders_come_back_as_they_are():
    def build(g, pick):
        nothing = [g.value(ops.undefined, type=t) for t in (type_of(READ_ONLY), ObjectType(str))]
        return [2**70, *g.cond(pick, lambda: [READ_ONLY, "text"], lambda: nothing)]

    run = compiled(build, True)
    assert run(True)[1] is READ_ONLY and run(True)[2] == "text"
    assert run(False) == (2**70, None, None)


def test_an_error_has_the_frame_of_its_node():
    run = compiled(lambda g, array, at: [g.item(array, at)], np.ones(2), 0)
    with pytest.raises(IndexError, match="index 5 is out of bounds") as caught:
        run(np.ones(2), 5)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [(f.filename, f.lineno) for f in frames[1:]] == [("sketch.py", 7)]


@pytest.mark.parametrize(
    "build",
    [
        lambda g, n: [g.py("mul", n, n)],
        lambda g, n: [g.host(lambda: 2**64, type=INT)],
        lambda g, n: g.cond(g.py("gt", n, 0), lambda: [2**64], lambda: [n]),
        lambda g, n: g.attempt(lambda: [g.py("mul", n, n)], lambda error: [0]),
    ],
)
def test_an_int_beyond_64_bits_is_refused(build):
    with pytest.raises(StagingError, match=r"sketch.py:7: .* 64 bits"):
        compiled(build, 1)(2**40)


def test_a_kernel_result_of_the_wrong_type_is_refused():
    run = compiled(lambda g: [g.host(lambda: np.ones(2), type=array_type(float, [3]))])
    with pytest.raises(StagingError, match=r"gave float64\[2\]"):
        run()


def test_a_guessed_type_is_checked_on_every_run():
    def build(g, thing):
        return [g.value(ops.unbox, thing, type=type_of(GRID[:, ::2]), what="the reply")]

    run = compiled(build, OBJECT)
    assert run(GRID[:, :3])[0].base is GRID.base
    with pytest.raises(StagingError, match=r"the reply is float64\[4,3; order 10\] on this run"):
        run(np.ones((3, 4)).T)


def test_too_large_an_array_raises():
    graph = graph_of(lambda g, n: [g.value(ops.size, g.empty(n, 4), axis=0)], 1)
    for size in (-1, 2**62):
        assert isinstance(assert_backends_agree(graph, size), ValueError)
    with pytest.raises(MemoryError):
        native.compile_graph(graph)(2**55)


def test_a_list_from_python_is_changed_in_place():
    def build(g, items):
        g.do(ops.list_append, items, g.py("add", g.value(ops.list_get, items, 0), 1.0))
        return [items]

    items = [1.0]
    assert compiled(build, ListType(FLOAT))(items)[0] is items
    assert items == [1.0, 2.0]


def test_the_program_tells_how_it_was_lowered():
    def build(g, array):
        return [g.host(print, g.item(array, 0))]

    program = native.program_of(compiled(build, np.ones(2)))
    assert [node.op for node in program.kernel_reasons] == [ops.call]
    assert program.llvm_ir() == native.program_of(compiled(build, np.ones(2))).llvm_ir()
    assert "run" in program.assembly()
