"""How values pass through control flow."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node, Op, Value

LOOPS = (ops.for_, ops.while_)


def control_counts(loop: Node) -> tuple[int, int]:
    """How many of a loop's inputs, and of its body's parameters, precede the carried values."""
    return (3, 1) if loop.op is ops.for_ else (1, 0)


def makes_trips(op: Op, controls: Sequence[Value]) -> bool | None:
    """Whether a loop's body runs at all, if its leading inputs tell."""
    constants = [value.constant for value in controls]
    if None in constants:
        return None
    if op is ops.while_:
        return bool(constants[0])
    return bool(range(*constants)) if constants[2] else None


def passed_values(node: Node) -> list[tuple[Value, Sequence[Value]]]:
    """The values that control flow defines, each with those that it is passed from."""
    if node.op in (ops.cond, ops.try_):
        paths = (block.results for block in node.blocks)
        return [(output, sources) for output, *sources in zip(node.outputs, *paths, strict=True)]
    if node.op not in LOOPS:
        return []
    (body,) = node.blocks
    passed: list[tuple[Value, Sequence[Value]]] = []
    for place in range(-len(node.outputs), 0):
        passed.append((node.outputs[place], [body.params[place]]))
        passed.append((body.params[place], [node.inputs[place], body.results[place]]))
    return passed


def reached(starts: Iterable[Value], *edges: Mapping[Value, Sequence[Value]]) -> set[Value]:
    """The starts, and all the values that the edges lead to from them."""
    found, pending = set[Value](), list(starts)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += (target for each in edges for target in each.get(value, ()))
    return found


def maybe_undefined(body: Block) -> set[Value]:
    """The values that may be a placeholder on some path. A list may hold one too."""
    passed_to: defaultdict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for node in body.walk():
        if node.op in (ops.undefined, ops.list_get, ops.list_pop):
            pending.append(node.output)
        for value, sources in passed_values(node):
            for source in sources:
                passed_to[source].append(value)
    return reached(pending, passed_to)
