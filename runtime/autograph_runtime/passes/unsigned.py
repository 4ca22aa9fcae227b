"""Holds in a `uint64` the Python ints that a 64-bit mask has cut down.

    %0 = py.and(%product, 2**64 - 1)            %0 = the low bits of %product, as a uint64
    %1 = py.rshift(%0, 33)              ->      %1 = convert(right_shift(%0, 33), int)

Native ints are signed, so every second value of a 64-bit hash would outgrow them. An operation
with no rule here gets its operand converted back, which refuses one that is too wide, as ever.
This relies on the marks of `wrapping`, and is for the native back end only.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from autograph_runtime import ops
from autograph_runtime.errors import IntegerTooWide
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Position, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.template import Construct, Operand, Select, map_leaves
from autograph_runtime.graph.types import BOOL, FLOAT, INT, OBJECT, Type, scalar_type
from autograph_runtime.passes.flow import LOOPS, passed_values, reached
from autograph_runtime.passes.wrapping import cuts_off_high_bits

_UNSIGNED, _SIGNED = scalar_type(np.uint64), scalar_type(np.int64)
_BITWISE = {"py.and": np.bitwise_and, "py.or": np.bitwise_or, "py.xor": np.bitwise_xor}
_SHRINKING = {"py.rshift": np.right_shift, "py.mod": np.remainder, "py.floordiv": np.floor_divide}
_COMPARISONS = {
    "py.lt": np.less,
    "py.le": np.less_equal,
    "py.eq": np.equal,
    "py.ne": np.not_equal,
    "py.ge": np.greater_equal,
    "py.gt": np.greater,
}
_ARITHMETIC = ("py.add", "py.sub", "py.mul", "py.truediv")
_LIST_READS = (ops.list_get, ops.list_pop)
_LIST_WRITES = (ops.list_append, ops.list_set, ops.list_insert)
_LIST_OPS = (ops.list_length, *_LIST_READS, *_LIST_WRITES)


def hold_unsigned(graph: Graph) -> Graph:
    if not any(map(_keeps_top_bit, graph.walk())):
        return graph
    return _Unsigned(graph).graph(graph)


def _is_high(value: Value) -> bool:
    return type(value.constant) is int and 2**63 <= value.constant < 2**64


def _keeps_top_bit(node: Node) -> bool:
    if not cuts_off_high_bits(node) or node.attrs.get("wraps"):
        return False
    if node.op.name == "py.mod":
        return bool(node.inputs[1].constant == 2**64)
    return any(map(_is_high, node.inputs))


def _private_lists(graph: Graph) -> set[Value]:
    """The lists of ints that only list ops see, so that their items may change type."""
    made = {n.output for n in graph.walk() if n.op is ops.list_new and n.attrs["element"] == INT}
    made -= set(graph.body.results)
    for node in graph.walk():
        made.difference_update(node.inputs[node.op in _LIST_OPS :])
        made.difference_update(value for block in node.blocks for value in block.results)
    return made


def _unsigned_values(graph: Graph) -> set[Value]:
    """These include the lists that hold such ints."""
    passed: defaultdict[Value, list[Value]] = defaultdict(list)
    computed: defaultdict[Value, list[Value]] = defaultdict(list)
    lists = _private_lists(graph)
    for node in graph.walk():
        for target, sources in passed_values(node):
            for source in sources:
                passed[source].append(target)
        if node.op.name in (*_BITWISE, *_SHRINKING) and _may_stay_high(node):
            for operand in node.inputs[: 1 if node.op.name in _SHRINKING else 2]:
                computed[operand].append(node.output)
        elif node.op is ops.list_new and node.output in lists:
            for item in node.inputs:
                passed[item].append(node.output)
        elif node.op in _LIST_READS and node.inputs[0] in lists:
            passed[node.inputs[0]].append(node.output)
        elif node.op in _LIST_WRITES and node.inputs[0] in lists:
            passed[node.inputs[-1]].append(node.inputs[0])
    starts = [node.output for node in graph.walk() if _keeps_top_bit(node)]
    for edges in (passed, computed):
        starts += [target for value in edges if _is_high(value) for target in edges[value]]
    # A `uint64` item may well be small, so it does not make a variable refuse negative numbers.
    items = [node.output for node in graph.walk() if _reads_unsigned(node)]
    return reached(starts, passed, computed) | reached(items, computed)


def _reads_unsigned(node: Node) -> bool:
    return node.op is ops.convert and (node.inputs[0].type, node.output.type) == (_UNSIGNED, INT)


def _may_stay_high(node: Node) -> bool:
    if node.output.type != INT or node.attrs.get("wraps") or cuts_off_high_bits(node):
        return False
    if any((operand.constant or 0) < 0 for operand in node.inputs):
        return False
    if node.op.name in _BITWISE:
        return node.op.name != "py.and"
    leaves_whole = 1 if node.op.name == "py.floordiv" else 0
    return node.op.name != "py.mod" and node.inputs[1].constant in (None, leaves_whole)


def _place_for_unsigned(node: Node) -> int | None:
    """The operand, if any, for which a `uint64` has the same effect as the int."""
    wide = (_UNSIGNED.dtype, FLOAT.dtype, BOOL.dtype)
    if node.op is ops.convert and node.output.tensor.dtype in wide:
        return 0
    return 1 if node.op is ops.store and node.inputs[0].tensor.dtype in wide else None


def _refuse_negative(where: Position) -> NoReturn:
    raise IntegerTooWide.at(
        where.filename,
        where.line,
        "a Python int here may be negative or 64 bits long, and native code cannot hold both.",
        'Mask it first, or use backend="numpy".',
    )


class _Unsigned(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._unsigned, self._body = _unsigned_values(graph), graph.body

    def block(self, block: Block) -> Block:
        if block is not self._body:
            return super().block(block)
        with self.inside(Block([Value(p.type, name=p.name) for p in block.params])) as new:
            self.inline(block, new.params)
            new.results = [self._returned(result) for result in block.results]
        return new

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op in (ops.cond, ops.try_, ops.for_, ops.while_):
            return self._control(node)
        is_produced = not self._unsigned.isdisjoint(node.outputs)
        if not is_produced and self._unsigned.isdisjoint(node.inputs):
            return self.copy(node)
        if node.op is ops.call:
            return self._host_call(node)
        if _reads_unsigned(node):
            return self.lookup(node.inputs)
        if node.op is ops.list_new and is_produced:
            items = map(self._as_unsigned, self.lookup(node.inputs))
            return [self.builder.value(ops.list_new, *items, element=_UNSIGNED)]
        if node.op in _LIST_OPS and node.inputs[0] in self._unsigned:
            return self._list_op(node)
        if isinstance(node.op, ops.NumberOp) and (result := self._number(node)):
            return [self._as_unsigned(result) if is_produced else self._as_int(result)]
        whole = _place_for_unsigned(node)
        inputs = [
            self.lookup([old])[0] if place == whole else self._narrowed(old)
            for place, old in enumerate(node.inputs)
        ]
        outputs = self._with_inputs(node, inputs)
        return [self._as_unsigned(output) if is_produced else output for output in outputs]

    def _list_op(self, node: Node) -> Sequence[Value]:
        items, *rest = self.lookup(node.inputs)
        written = [self._as_unsigned(rest.pop())] if node.op in _LIST_WRITES else []
        return self.builder.node(node.op, [items, *map(self._as_int, rest), *written]).outputs

    def _number(self, node: Node) -> Value | None:
        name, operands = node.op.name, self.lookup(node.inputs)
        if node.attrs.get("wraps"):
            is_count = [False, name == "py.lshift"]
            pairs = zip(operands, is_count, strict=False)
            inputs = [self._as_int(each) if whole else self._low(each) for each, whole in pairs]
            return self._with_inputs(node, inputs)[0]
        if cuts_off_high_bits(node):
            left, right = operands
            mask = self.constant(right.constant - 1) if name == "py.mod" else right
            return self._ufunc(np.bitwise_and, self._bits(left), self._bits(mask))
        types = [operand.type for operand in node.inputs]
        if name in _ARITHMETIC and (FLOAT in types or _divides_exactly(node)):
            floats = [
                self._convert(each, FLOAT) if each.type == _UNSIGNED else each for each in operands
            ]
            if _divides_exactly(node):
                floats[1] = self.constant(float(floats[1].constant))
            return self._with_inputs(node, floats)[0]
        least = -(2**63) if name in _COMPARISONS else 0
        if types != [INT, INT] or any(not least <= (v.constant or 0) < 2**64 for v in operands):
            return None
        if name == "py.and":
            return self._ufunc(np.bitwise_and, *map(self._bits, operands))
        if name in _BITWISE:
            return self._ufunc(_BITWISE[name], *map(self._as_unsigned, operands))
        if name in _COMPARISONS:
            return self._compared(_COMPARISONS[name], operands)
        return self._shrunk(node, *operands) if name in _SHRINKING else None

    def _compared(self, ufunc: np.ufunc, operands: Sequence[Value]) -> Value:
        """NumPy compares a signed with an unsigned scalar exactly."""
        scalars = [
            self._bits(v) if v.type == _UNSIGNED or _is_high(v) else self._convert(v, _SIGNED)
            for v in operands
        ]
        return self._convert(self._ufunc(ufunc, *scalars), BOOL)

    def _shrunk(self, node: Node, left: Value, right: Value) -> Value:
        def check() -> None:
            self._with_inputs(node, [self.constant(0), self._as_int(right)])

        # Python raises for a zero divisor or a negative count, where NumPy would go on.
        if not right.constant:
            is_small = self._compared(np.less_equal, [right, self.constant(0)])
            self._when(is_small, check)
        return self._ufunc(_SHRINKING[node.op.name], *map(self._as_unsigned, (left, right)))

    def _control(self, node: Node) -> Sequence[Value]:
        def passed(values: Sequence[Value], targets: Sequence[Value]) -> list[Value]:
            """The last values go to the targets. Any before them are tests and bounds."""
            wanted = [False] * (len(values) - len(targets)) + [t in self._unsigned for t in targets]
            return [
                self._as_unsigned(new) if unsigned else self._narrowed(old)
                for old, new, unsigned in zip(values, self.lookup(values), wanted, strict=True)
            ]

        is_loop = node.op in LOOPS
        inputs, blocks = passed(node.inputs, node.outputs if is_loop else []), []
        for block in node.blocks:
            types = (_UNSIGNED if param in self._unsigned else param.type for param in block.params)
            with self.builder.nested(*types) as new:
                self.inline(block, new.params)
                new.results = passed(block.results, node.outputs)
            blocks.append(new)
        new_node = replace(node, inputs=inputs, blocks=blocks)
        new_node.outputs = [
            Value(_UNSIGNED if old in self._unsigned else old.type, new_node, old.name)
            for old in node.outputs
        ]
        self.builder.block.nodes.append(new_node)
        return new_node.outputs

    def _host_call(self, node: Node) -> Sequence[Value]:
        def made_int(leaf: Any) -> Any:
            is_unsigned = type(leaf) is Operand and node.inputs[leaf.index] in self._unsigned
            if type(leaf) is Construct:
                return Construct(leaf.function, map_leaves(made_int, leaf.args))
            if type(leaf) is Select:
                return Select(leaf.tag, map_leaves(made_int, leaf.options))
            return Construct(int, (leaf,)) if is_unsigned else leaf

        templates = {key: map_leaves(made_int, node.attrs[key]) for key in ("args", "kwargs")}
        return self._with_inputs(
            replace(node, attrs={**node.attrs, **templates}), self.lookup(node.inputs)
        )

    def _returned(self, old: Value) -> Value:
        (new,) = self.lookup([old])
        if old not in self._unsigned:
            return new
        return self._call(int, Operand(0), new)

    def _narrowed(self, old: Value) -> Value:
        (new,) = self.lookup([old])
        return self._convert(new, INT) if old in self._unsigned else new

    def _as_int(self, value: Value) -> Value:
        return self._convert(value, INT) if value.type == _UNSIGNED else value

    def _as_unsigned(self, value: Value) -> Value:
        def refuse() -> None:
            self._call(_refuse_negative, self.builder.position)

        if value.node is not None and value.node.op is ops.undefined:
            return self.builder.value(ops.undefined, type=_UNSIGNED)
        if value.is_constant and not 0 <= value.constant < 2**64:
            refuse()
        elif value.type != _UNSIGNED and not value.is_constant:
            self._when(
                self.builder.value(ops.NUMBER_OPS[operator.lt], value, self.constant(0)), refuse
            )
        return self._bits(value)

    def _bits(self, value: Value) -> Value:
        """The low 64 bits, as a `uint64`."""
        if value.type == _UNSIGNED:
            return value
        if value.is_constant:
            return self.constant(np.uint64(value.constant % 2**64))
        return self._convert(self._convert(value, _SIGNED), _UNSIGNED)

    def _low(self, value: Value) -> Value:
        """An int with the same low 64 bits."""
        return (
            self._convert(self._convert(value, _SIGNED), INT) if value.type == _UNSIGNED else value
        )

    def _convert(self, value: Value, type_: Type) -> Value:
        return self.builder.value(ops.convert, value, type=type_)

    def _ufunc(self, ufunc: np.ufunc, *operands: Value) -> Value:
        return self.builder.value(ops.elementwise(ufunc), *operands)

    def _call(self, function: Callable[[Any], Any], argument: Any, *inputs: Value) -> Value:
        attrs = {"function": function, "args": (argument,), "kwargs": {}, "type": OBJECT}
        return self.builder.value(ops.call, *inputs, reach=ops.Reach.RESULT, **attrs)

    def _with_inputs(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        return self.copy(replace(node, inputs=list(inputs)))

    def _when(self, test: Value, action: Callable[[], object]) -> None:
        with self.builder.nested() as block:
            action()
        self.builder.node(ops.cond, [test], [block, Block()])


def _divides_exactly(node: Node) -> bool:
    """Dividing by a power of 2 adds no rounding to that of the conversion."""
    divisor = node.inputs[-1].constant
    is_power = type(divisor) is int and 0 < divisor <= 2**64 and divisor.bit_count() == 1
    return node.op.name == "py.truediv" and is_power
