"""Runs independent heavy library calls at the same time, on Python threads.

    %0 = np.sort(%a)                    %first, %second = side_by_side(%a, %b)
    %1 = load(%0, %k)           ->      %0 = claim(%first, %a)
    %2 = np.sort(%b)                    %1 = load(%0, %k)
                                        %2 = claim(%second, %b)

Only the work moves. Each result, or error, is claimed where its call stood, so errors keep their
order. A call that was not made early, since its operands proved small, is made by its claim.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph_runtime import ops
from autograph_runtime.backends.native import pool
from autograph_runtime.backends.native.callees import kernel_of
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.lifetimes import is_control
from autograph_runtime.backends.native.registry import lowers
from autograph_runtime.backends.native.values import i64
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.dependencies import used_values
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import MAY_RAISE, Block, Effects, Kernel, Node, Op, Value
from autograph_runtime.graph.types import OBJECT, TensorType, Type
from autograph_runtime.ops import traits

LEAST_ITEMS = 2**17
"""Starting a thread takes about a tenth as long as sorting this many."""
_MAX_DISTANCE = 200
"""How many nodes a call may move past, which keeps the search linear."""


class SideBySide(Op):
    """Makes the `calls`, each on the inputs at its `places`. An output is a `Future`, or None."""

    def infer(self, node: Node) -> Sequence[Type]:
        return [OBJECT] * len(node.attrs["calls"])

    def kernel(self, node: Node) -> Kernel:
        calls = list(zip(map(kernel_of, node.attrs["calls"]), node.attrs["places"], strict=True))
        return lambda *operands: _run_together(
            [(kernel, [operands[place] for place in places]) for kernel, places in calls]
        )


class Claim(Op):
    """`claim(future, *operands)` gives the outputs of `call`, or raises its error."""

    def infer(self, node: Node) -> Sequence[Type]:
        return [output.type for output in node.attrs["call"].outputs]

    def kernel(self, node: Node) -> Kernel:
        kernel = kernel_of(node.attrs["call"])
        return lambda future, *operands: kernel(*operands) if future is None else future.result()

    def effects(self, node: Node) -> Effects:
        return MAY_RAISE


side_by_side = SideBySide("side_by_side")
claim = Claim("claim")


def _run_together(calls: Sequence[tuple[Kernel, Sequence[Any]]]) -> list[Any]:
    from concurrent.futures import Future, ThreadPoolExecutor

    futures: list[Future[Any] | None] = [None] * len(calls)
    if pool.is_paused():
        return futures
    # The threads end with the call, so a fork finds none, and nothing reads an operand later.
    with ThreadPoolExecutor(len(calls) - 1, "autograph") as executor:
        # The system may refuse a thread, and Python does while it exits.
        with contextlib.suppress(RuntimeError):
            for place, (kernel, operands) in enumerate(calls[1:], 1):
                futures[place] = executor.submit(contextvars.copy_context().run, kernel, *operands)
        # The first call stood right here, so its error need not wait.
        kernel, operands = calls[0]
        futures[0] = first = Future[Any]()
        first.set_result(kernel(*operands))
    return futures


@lowers(side_by_side)
def _skip_if_small(context: Context, node: Node) -> None:
    builder, emitter = context.builder, context.emitter
    large_calls = i64(0)
    for places in node.attrs["places"]:
        items = i64(0)
        for array in _arrays([node.inputs[place] for place in places]):
            items = builder.add(items, context.array(array).size(builder))
        is_large = builder.icmp_unsigned(">=", items, i64(LEAST_ITEMS))
        large_calls = builder.add(large_calls, builder.zext(is_large, large_calls.type))
    context.fall_back_unless(builder.icmp_unsigned("<", large_calls, i64(2)))
    emitter.threading[node] = "threaded when large"
    for output in node.outputs:
        nothing = emitter.constants.constant(None, OBJECT)
        emitter.memory.retain(nothing)
        context.bind(output, nothing)


def overlap_heavy_calls(graph: Graph) -> Graph:
    """This runs after `fuse`, and changes the graph that it is given."""
    if sum(map(_is_heavy, graph.walk())) < 2 or pool.thread_count() == 1:
        return graph
    aliasing = Aliasing(graph)
    nested = [block for node in graph.walk() if is_control(node) for block in node.blocks]
    for block in (graph.body, *nested):
        block.nodes = list(_overlapped(block, aliasing))
    for node in graph.walk():
        for output in node.outputs:
            output.node = node
    return graph


def _overlapped(block: Block, aliasing: Aliasing) -> Iterator[Node]:
    futures: dict[Node, Value] = {}
    moved: set[Node] = set()
    for place, node in enumerate(block.nodes):
        if _is_heavy(node) and node not in futures:
            ahead = block.nodes[place : place + _MAX_DISTANCE]
            ahead = [other for other in ahead if other not in moved]
            calls, prerequisites = _companions(ahead, aliasing, futures.__contains__)
            if len(calls) > 1:
                yield from prerequisites
                moved.update(prerequisites)
                yield (start := _start(calls))
                futures.update(zip(calls, start.outputs, strict=True))
        if node in futures:
            yield _claim(node, futures[node])
        elif node not in moved:
            yield node


def _companions(
    nodes: Sequence[Node], aliasing: Aliasing, is_taken: Callable[[Node], bool]
) -> tuple[list[Node], list[Node]]:
    """The calls that can run with the first node, and the nodes that must move up for them."""
    calls, prerequisites = [nodes[0]], set[Node]()
    for place, node in enumerate(nodes[1:], 1):
        # A call that follows output, or a `raise` that may guard it, does not start early.
        if aliasing.access(node).io or len(calls) == pool.thread_count():
            break
        if not _is_heavy(node) or is_taken(node):
            continue
        needed = [node]
        for earlier in reversed(nodes[:place]):
            if any(_must_precede(earlier, later, aliasing) for later in needed):
                needed.append(earlier)
        if all(_may_move_up(earlier, aliasing) for earlier in needed[1:]):
            calls.append(node)
            prerequisites.update(needed[1:])
    return calls, [node for node in nodes if node in prerequisites]


def _must_precede(earlier: Node, later: Node, aliasing: Aliasing) -> bool:
    one, other = aliasing.access(earlier), aliasing.access(later)
    conflicts = one.writes & (other.reads | other.writes) or one.reads & other.writes
    return bool(conflicts) or any(value.node is earlier for value in used_values(later))


def _may_move_up(node: Node, aliasing: Aliasing) -> bool:
    access = aliasing.access(node)
    is_silent = not access.may_raise and access.writes.isdisjoint(aliasing.observable)
    return is_silent and not is_control(node)


def _is_heavy(node: Node) -> bool:
    if not isinstance(node.op, ops.Library) or not traits.has(node.op.name, traits.HEAVY):
        return False
    types = [value.type for value in node.inputs]
    is_numeric = all(isinstance(t, TensorType) and t.dtype.kind in "biufcmM" for t in types)
    if not is_numeric or node.effects.writes or node.effects.views:
        return False
    sizes = [array.tensor.size for array in _arrays(node.inputs)]
    return sum(LEAST_ITEMS if size is None else size for size in sizes) >= LEAST_ITEMS


def _arrays(operands: Sequence[Value]) -> list[Value]:
    return [value for value in operands if value.tensor.is_array]


def _start(calls: Sequence[Node]) -> Node:
    operands = list(dict.fromkeys(value for call in calls for value in call.inputs))
    places = tuple(tuple(map(operands.index, call.inputs)) for call in calls)
    attrs = {"calls": tuple(calls), "places": places}
    node = Node(side_by_side, operands, attrs, [], calls[0].position)
    node.outputs = [Value(OBJECT, node) for _ in calls]
    return node


def _claim(call: Node, future: Value) -> Node:
    assert isinstance(call.op, ops.Library)
    attrs = {"function": call.op.function, "call": call}
    return Node(claim, [future, *call.inputs], attrs, [], call.position, outputs=call.outputs)
