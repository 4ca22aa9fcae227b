"""Lets a fused node write a result over a large temporary that it is the last to read.

%p = matmul(%x, %w)                 %p = matmul(%x, %w)
%y = fused(%p, %b)          ->      fused(%p, %b), which ends with assign(%p, ...)
return %y                           return %p
"""

from collections import Counter

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.dependencies import used_values
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import TensorType
from autograph_runtime.ops.fused import fused
from autograph_runtime.passes.fuse.iteration import (
    Reference,
    blocks_of,
    can_iterate,
    is_itemwise,
    operand_references,
)
from autograph_runtime.passes.fuse.layouts import is_open
from autograph_runtime.passes.fuse.sizes import Sizes

_LEAST_BYTES = 2**17


def recycle_buffers(graph: Graph) -> None:
    """Changes the graph in place."""
    if not any(node.op is fused and any(map(_may_be_large, node.outputs)) for node in graph.walk()):
        return
    aliasing, sizes = Aliasing(graph), Sizes(graph)
    names = _count_names(graph, aliasing)
    renamed: dict[Value, Value] = {}
    for block in blocks_of(graph):
        last_user = {value: node for node in block.nodes for value in used_values(node)}
        made_here = {output for node in block.nodes for output in node.outputs}
        made_here.difference_update(block.results)
        for node in block.nodes:
            for place, value in enumerate(node.inputs if node.op is fused else ()):
                dies = value in made_here and last_user[value] is node and _may_be_large(value)
                if not dies or not _is_private(value, aliasing, names):
                    continue
                if output := _overwrite(node, place, sizes):
                    renamed[output] = renamed.get(value, value)
    for block in blocks_of(graph):
        for values in [block.results, *(node.inputs for node in block.nodes)]:
            values[:] = [renamed.get(value, value) for value in values]


def _may_be_large(value: Value) -> bool:
    type_ = value.type
    if not isinstance(type_, TensorType):
        return False
    return type_.size is None or type_.size * type_.dtype.itemsize >= _LEAST_BYTES


def _count_names(graph: Graph, aliasing: Aliasing) -> Counter[Value]:
    """How many values outside fused blocks can reach each buffer."""
    names: Counter[Value] = Counter()
    pending: list[Block] = [graph.body]
    while pending:
        block = pending.pop()
        for value in [*block.params, *(output for node in block.nodes for output in node.outputs)]:
            names.update(aliasing.reachable(value))
        pending += [inner for node in block.nodes if node.op is not fused for inner in node.blocks]
    return names


def _is_private(value: Value, aliasing: Aliasing, names: Counter[Value]) -> bool:
    """Whether a value is a new array that nothing else refers to."""
    assert value.node is not None
    is_new = value.node.op is fused or (
        aliasing.buffers(value) == {value} and not value.is_constant
    )
    alone = all(names[buffer] == 1 for buffer in aliasing.buffers(value))
    return is_new and alone and value.tensor.writeable and not aliasing.escapes(value)


def _overwrite(node: Node, place: int, sizes: Sizes) -> Value | None:
    """Make an output go to this input, if each step reads just the item that it would write."""
    (body,) = node.blocks
    param = body.params[place]
    loops = dict(zip(body.nodes, node.attrs["loops"], strict=True))
    reads = {
        reference
        for member in filter(can_iterate, body.nodes)
        for reference in operand_references(member, loops[member])
        if reference.base is param
    }
    if is_open(param) or any(written == place for written, _ in node.attrs["overlaps"]):
        return None
    for number, result in enumerate(body.results):
        maker = result.node
        fits = maker and is_itemwise(maker) and reads == {Reference(param, loops[maker])}
        if maker and fits and result.type == param.type and sizes.are_equal(result, param):
            body.nodes.append(Node(ops.assign, [param, result], position=maker.position))
            node.attrs = {
                **node.attrs,
                "loops": (*node.attrs["loops"], loops[maker]),
                "overlaps": (*node.attrs["overlaps"], (place, place)),
            }
            if guess := node.attrs.get("guess"):
                outputs = guess.outputs[:number] + guess.outputs[number + 1 :]
                node.attrs = {**node.attrs, "guess": guess._replace(outputs=outputs)}
            del body.results[number]
            return node.outputs.pop(number)
    return None
