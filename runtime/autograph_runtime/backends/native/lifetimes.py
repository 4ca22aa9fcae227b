"""Decides where each value lives, and which values hold a count on their owner.

- A value is *observed* if Python may keep it or tell it from an equal one. Its owner then stands
  for that very array, so it is always boxed as the same object. An observed view gets an owner of
  its own; any other view just passes on that of its base.
- A small array of known shape lives *on the stack* unless it is observed, has an observed view, or
  may survive into the next trip of the loop that makes it.
- A value is *owned* if it holds a count, which is released after its last use. Any other value
  *borrows* from owned values, and a use of it is a use of those lenders. Inputs, constants and the
  stack last for the whole call, so they need no lender.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from autograph_runtime import ops
from autograph_runtime.backends.native.records import is_inline
from autograph_runtime.backends.native.registry import lowerings_of
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import ListType, TensorType, Type

STACK_ARRAY_BYTES = 2048
STACK_FRAME_BYTES = 96 * 1024

_LOOPS = (ops.for_, ops.while_)
_CONTROL = (ops.cond, ops.try_, *_LOOPS)
_VIEWS = (ops.view, ops.transpose, ops.broadcast_to, ops.real, ops.imag, ops.reshape)
_NOTHING: frozenset[Value] = frozenset()


def is_control(node: Node) -> bool:
    return node.op in _CONTROL


def is_view(node: Node) -> bool:
    """Whether native code makes the node's output as a view of its first input."""
    if node.op not in _VIEWS or not node.inputs[0].tensor.is_array:
        return False
    return node.op is not ops.reshape or reshapes_in_place(node.inputs[0].tensor)


def reshapes_in_place(source: TensorType) -> bool:
    """Whether the items are evenly spaced in C order, so that any reshape is a view."""
    return source.c_contiguous or sum(size != 1 for size in source.shape) == 1


def fits_stack(type_: Type) -> bool:
    if not (isinstance(type_, TensorType) and type_.is_array and type_.is_static):
        return False
    plain = type_.contiguous and type_.writeable and not type_.dtype.hasobject
    return plain and byte_size(type_) <= STACK_ARRAY_BYTES


def byte_size(type_: TensorType) -> int:
    return (type_.size or 0) * type_.dtype.itemsize


def carried_params(node: Node) -> list[Value]:
    params = node.blocks[0].params
    return params[len(params) - len(node.outputs) :]


def carried_inputs(node: Node) -> list[Value]:
    return node.inputs[len(node.inputs) - len(node.outputs) :]


class Lifetimes:
    def __init__(self, graph: Graph) -> None:
        self._depths: dict[Value, int] = {}
        self._sources: defaultdict[Value, list[Value]] = defaultdict(list)
        """The values that a block's parameter, or a control node's output, may be."""
        self._bases: dict[Value, Value] = {}
        self._loops: list[tuple[Block, int]] = []
        self._fresh: list[Value] = []
        self._exposed: list[Value] = list(graph.body.results)
        self._python_lists: set[Type] = set()
        self._lenders: dict[Value, frozenset[Value]] = {}
        self._needs: dict[Node, frozenset[Value]] = {}
        self.owned: set[Value] = set()

        self._leave_to_python(graph.body.params)
        self._scan(graph.body, depth=0)
        self.observed = set(self._origins(self._exposed, through_views=False))
        self.on_stack = self._choose_stack()
        self.owned -= self.on_stack
        self.owned |= self.observed & self._bases.keys()
        while self._lend(graph.body):
            pass

    def has_native_form(self, type_: ListType) -> bool:
        """A list that Python made stays a Python list, and so do all lists of its type."""
        return type_ not in self._python_lists

    def stands_alone(self, value: Value) -> bool:
        """Whether the value's owner stands for this value, and not for a base or for the stack."""
        if value in self.observed:
            return True
        borrows = value in self._bases or value in self._sources
        return not borrows and value not in self.on_stack

    def lenders(self, value: Value) -> frozenset[Value]:
        """The owned values that must be alive while `value` is used."""
        return frozenset([value]) if value in self.owned else self._lenders.get(value, _NOTHING)

    def needs(self, node: Node) -> frozenset[Value]:
        """The owned values that must be alive while the node runs."""
        if node not in self._needs:
            self._needs[node] = self.lenders_of(node.inputs) | self.inner_needs(node)
        return self._needs[node]

    def inner_needs(self, node: Node) -> frozenset[Value]:
        needed: set[Value] = set()
        for block in node.blocks:
            needed |= self.lenders_of([*block.params, *block.results])
            needed = needed.union(*map(self.needs, block.nodes))
        return frozenset(needed)

    def lenders_of(self, values: Iterable[Value]) -> frozenset[Value]:
        return _NOTHING.union(*map(self.lenders, values))

    def _leave_to_python(self, values: Iterable[Value]) -> None:
        for value in values:
            type_ = value.type
            while isinstance(type_, ListType):
                self._python_lists.add(type_)
                type_ = type_.element

    def _scan(self, block: Block, depth: int) -> None:
        self._depths |= dict.fromkeys(block.params, depth)
        for node in block.nodes:
            self._depths |= dict.fromkeys(node.outputs, depth)
            if is_control(node):
                self._scan_control(node, depth)
            elif is_view(node):
                self._bases[node.output] = node.inputs[0]
            elif node.op is not ops.constant and node.op is not ops.undefined:
                self._scan_plain(node)

    def _scan_control(self, node: Node, depth: int) -> None:
        for block in node.blocks:
            self._scan(block, depth + 1)
        if node.op in _LOOPS:
            (body,) = node.blocks
            self._loops.append((body, depth + 1))
            carried = zip(carried_params(node), carried_inputs(node), body.results[1:], strict=True)
            for output, (param, first, following) in zip(node.outputs, carried, strict=True):
                self._sources[param] += [first, following]
                self._sources[output].append(param)
            return
        self.owned.update(node.blocks[1].params)
        for block in node.blocks:
            for output, result in zip(node.outputs, block.results, strict=True):
                self._sources[output].append(result)

    def _scan_plain(self, node: Node) -> None:
        if all(is_inline(value.type) for value in (*node.inputs, *node.outputs)):
            return
        effects = node.effects
        self._exposed += [node.inputs[place] for place in (*effects.views, *effects.keeps)]
        outputs = [output for output in node.outputs if not is_inline(output.type)]
        self.owned.update(outputs)
        if not node.op.name.startswith("list_"):
            self._leave_to_python(outputs)
        if not effects.views and not effects.reaches_outside and lowerings_of(node.op):
            self._fresh += outputs

    def _origins(
        self, values: Iterable[Value], through_views: bool, depth: int = 0
    ) -> Iterator[Value]:
        """`values` and all that they may come from, among the values at least `depth` deep."""
        seen: set[Value] = set()
        pending = list(values)
        while pending:
            value = pending.pop()
            if value not in seen and self._depths.get(value, 0) >= depth:
                seen.add(value)
                yield value
                pending += self._sources.get(value, ())
                if through_views and value in self._bases:
                    pending.append(self._bases[value])

    def _choose_stack(self) -> set[Value]:
        on_heap = set(self._origins(self.observed, through_views=True))
        for body, depth in self._loops:
            on_heap.update(self._origins(body.results, through_views=True, depth=depth))
        chosen, room = set(), STACK_FRAME_BYTES
        for value in self._fresh:
            if value not in on_heap and fits_stack(value.type) and room > 0:
                chosen.add(value)
                room -= byte_size(value.tensor)
        return chosen

    def _lend(self, block: Block) -> bool:
        """One pass towards the fixed point. It tells whether anything changed."""
        changed = False
        for node in block.nodes:
            if not is_control(node):
                if node.outputs and node.outputs[0] in self._bases:
                    self._lenders[node.output] = self.lenders(self._bases[node.output])
                continue
            for nested in node.blocks:
                changed |= self._lend(nested)
            params = carried_params(node) if node.op in _LOOPS else node.outputs
            for param, output in zip(params, node.outputs, strict=True):
                changed |= self._merge(param, output)
        return changed

    def _merge(self, param: Value, output: Value) -> bool:
        """Borrow where all the lenders outlast the node, and own otherwise."""
        if is_inline(output.type) or output in self.owned:
            return False
        before = self._lenders.get(param, _NOTHING)
        lenders = before | self.lenders_of(self._sources[param])
        if any(self._depths[lender] > self._depths[output] for lender in lenders):
            self.owned |= {param, output}
            return True
        self._lenders[param] = self._lenders[output] = lenders
        return lenders != before
