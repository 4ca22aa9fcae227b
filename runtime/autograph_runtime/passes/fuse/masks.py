"""Computes with all items and selects, where a program gathers by a mask only to sum or put back.

%picked = gather(%x, %mask)                 %all = multiply(%x, 2.0)
%twice = multiply(%picked, 2.0)     ->      assign(%y, where(%mask, %all, %y))
scatter(%y, %twice, %mask)                  %sum = reduce(where(%mask, %all, 0.0))
%sum = reduce(%twice)
"""

from collections.abc import Sequence

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.types import INT, scalar_type
from autograph_runtime.ops.fused import check_shapes
from autograph_runtime.ops.inference import may_not_fit
from autograph_runtime.passes.fuse.checks import as_checked
from autograph_runtime.passes.fuse.iteration import Fusable, blocks_of, is_itemwise
from autograph_runtime.passes.fuse.sizes import Sizes, measure

_QUIET = (("all", "ignore"),)
"""Items that the program never picked must not cause warnings."""


def expand_masks(graph: Graph, fusable: Fusable) -> Graph:
    if not any(_mask_of(node) for node in graph.walk()):
        return graph
    masks = _expandable(graph, fusable)
    return _Expansion(masks, Sizes(graph)).graph(graph) if masks else graph


def _mask_of(node: Node) -> Value | None:
    """The mask, if the node gathers or scatters by one that has all of the array's axes."""
    if node.op not in (ops.gather, ops.scatter) or tuple(node.attrs["index"]) != ("array",):
        return None
    array, mask = node.inputs[0].tensor, node.inputs[-1].tensor
    plain = array.dtype.kind in "biufc" and array.dtype.isnative and not node.errstate
    fits = mask.dtype.kind == "b" and mask.ndim == array.ndim
    if not (plain and fits and array.c_ordered and mask.c_ordered) or node.attrs.get("ufunc"):
        return None
    pairs = zip(array.shape, mask.shape, strict=True)
    return node.inputs[-1] if all(a == b or None in (a, b) for a, b in pairs) else None


def _expandable(graph: Graph, fusable: Fusable) -> dict[Node, Value]:
    """The nodes to rewrite, each with its mask.

    Nodes that hand picked items to one another form a chain, rewritten whole or not at all.
    """
    picked: dict[Value, Value] = {}
    """The mask behind each array of picked items."""
    masks: dict[Node, Value] = {}
    chains: dict[Node, list[Node]] = {}
    used_otherwise = {result for block in blocks_of(graph) for result in block.results}
    for node in graph.walk():
        sources = [value for value in node.inputs if value in picked]
        candidates = {_mask_of(node), *(picked[value] for value in sources)}
        own = [mask for mask in candidates if mask is not None]
        if len(own) != 1 or not _can_expand(node, picked, fusable):
            used_otherwise.update(sources)
            continue
        masks[node] = own[0]
        if node.op is ops.gather or is_itemwise(node):
            picked.update(dict.fromkeys(node.outputs, own[0]))
        earlier = [link for value in sources if value.node for link in chains[value.node]]
        chain = [*dict.fromkeys(earlier), node]
        chains.update(dict.fromkeys(chain, chain))

    used_otherwise &= picked.keys()
    aliasing = Aliasing(graph)
    places = {node: (b, place) for b in blocks_of(graph) for place, node in enumerate(b.nodes)}
    return {
        link: masks[link]
        for last, chain in chains.items()
        if last is chain[-1]
        and not any(used_otherwise.intersection(link.outputs) for link in chain)
        and _stays_the_same(masks[last], [places[link] for link in chain], aliasing)
        for link in chain
    }


def _stays_the_same(mask: Value, places: list[tuple[Block, int]], aliasing: Aliasing) -> bool:
    """Whether a mask has the same items at all these places."""
    if not aliasing.is_written(mask):
        return True
    blocks, numbers = zip(*places, strict=True)
    between = Block(nodes=blocks[0].nodes[min(numbers) : max(numbers)])
    untouched = aliasing.block_access(between).writes.isdisjoint(aliasing.buffers(mask))
    return len(set(blocks)) == 1 and untouched


def _can_expand(node: Node, picked: dict[Value, Value], fusable: Fusable) -> bool:
    if node.op is ops.gather:
        return _mask_of(node) is not None and picked.keys().isdisjoint(node.inputs)
    if node.op is ops.scatter:
        if _mask_of(node) is None or node.inputs[0] in picked or node.inputs[2] in picked:
            return False
        target, source = node.inputs[0].tensor, node.inputs[1]
        lossless = source.tensor.dtype.kind != "c" or target.dtype.kind == "c"
        whole = source in picked or not source.tensor.is_array
        return whole and lossless and target.writeable and not may_not_fit(source, target.dtype)
    if node.op is ops.size:
        return True
    if not fusable(node):
        return False
    if node.op is ops.reduce:
        return node.attrs["axes"] == (0,) and node.attrs["ufunc"] in (np.add, np.logical_or)
    operands_match = all(v in picked or v.tensor.shape in ((), (1,)) for v in node.inputs)
    return is_itemwise(node) and operands_match and not as_checked(node).effects.may_raise


class _Expansion(Rewriter):
    def __init__(self, masks: dict[Node, Value], sizes: Sizes) -> None:
        super().__init__()
        self._masks, self._sizes = masks, sizes

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node not in self._masks:
            return self.copy(node)
        builder = self.builder
        builder.errstate = _QUIET
        mask, *operands = self.lookup([self._masks[node], *node.inputs])
        if node.op in (ops.gather, ops.scatter):
            operands[0] = self._fitted(node.inputs[0], self._masks[node])
        if node.op is ops.gather:
            # A copy, since the array may change before the picked items are used.
            dtype = operands[0].tensor.dtype
            return [builder.value(ops.astype, operands[0], dtype=dtype, order="C")]
        if node.op is ops.scatter:
            target, source = operands[:2]
            items = self._select(mask, self._as_item_of(target, source), target)
            return builder.node(ops.assign, [target, items]).outputs
        if node.op is ops.size:
            count = self._total(mask, ufunc=np.add, dtype=None, keepdims=False)
            return [builder.value(ops.convert, count, type=INT)]
        if node.op is ops.reduce:
            zero = self.constant(operands[0].tensor.dtype.type(0))
            total = self._total(self._select(mask, operands[0], zero), **node.attrs)
            if total.tensor.ndim > 1:
                total = builder.value(ops.reshape, total, self.constant(1))
            return [total]
        return builder.node(node.op, operands, **as_checked(node).attrs).outputs

    def _fitted(self, array: Value, mask: Value) -> Value:
        """The array, checked to have the mask's shape."""
        operands = self.lookup([array, mask])
        if self._sizes.are_equal(array, mask):
            return operands[0]
        sizes, rank = measure(self.builder, operands), mask.tensor.ndim
        self.builder.node(check_shapes, sizes, ranks=(rank, rank), mask=True)
        # NumPy lets an empty axis of a mask stand for one of any size.
        index = (ops.Slice(stop=True),) * rank
        return self.builder.value(ops.view, operands[0], *sizes[rank:], index=index)

    def _select(self, mask: Value, chosen: Value, other: Value) -> Value:
        return self.builder.value(ops.where, mask, chosen, other, shapes_checked=True)

    def _as_item_of(self, target: Value, source: Value) -> Value:
        dtype = target.tensor.dtype
        if source.tensor.is_array:
            return self.builder.value(ops.astype, source, dtype=dtype, order="C")
        return self.builder.value(ops.convert, source, type=scalar_type(dtype))

    def _total(self, items: Value, **attrs: object) -> Value:
        attrs["axes"] = tuple(range(items.tensor.ndim))
        return self.builder.value(ops.reduce, items, **attrs)
