"""Turns an update of an array that nothing else can see yet into a new value.

    %p = exp(%x)                            %p = exp(%x)
    %q = divide(%p, %total)         ->      %q = divide(%p, %total)
    assign(%p, %q)                          yield %q
    yield %p

A value that is never written needs no shadow and no copy of what it held.
"""

from collections.abc import Collection

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.passes.differentiate.storage import is_fresh


def rename_updates(body: Block, custom_calls: Collection[Node]) -> None:
    """Only in nested blocks: whoever asks for the derivative may still name the body's values."""
    for node in body.nodes:
        for block in node.blocks:
            if not any(inner in custom_calls for inner in block.walk()):
                for write in [each for each in block.nodes if each.op is ops.assign]:
                    _rename(block, write)
            rename_updates(block, custom_calls)


def _rename(block: Block, write: Node) -> None:
    target, source = write.inputs
    place = block.nodes.index(write)
    earlier = Block(nodes=block.nodes[:place])
    if not write.attrs.get("out") or target.type != source.type or not target.tensor.is_static:
        return
    if not target.tensor.ndim or not all(_is_unshared(each, earlier) for each in write.inputs):
        return
    later = Block(nodes=block.nodes[place + 1 :], results=block.results)
    if source in later.captured():
        return
    del block.nodes[place]
    uses = [block.results]
    for node in later.walk():
        uses += [node.inputs, *(nested.results for nested in node.blocks)]
    for values in uses:
        values[:] = [source if value is target else value for value in values]


def _is_unshared(value: Value, earlier: Block) -> bool:
    """Whether these nodes make the array, and give it no other name."""
    if not is_fresh(value) or value.node not in earlier.nodes:
        return False
    for node in earlier.walk():
        effects = node.effects
        shared = node.inputs if node.blocks or effects.io else []
        shared = [*shared, *(node.inputs[at] for at in (*effects.views, *effects.keeps))]
        if value in shared or any(value in nested.results for nested in node.blocks):
            return False
    return True
