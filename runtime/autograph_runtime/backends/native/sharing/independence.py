"""Proves that no trip of a loop touches an item that another trip writes.

A trip owns one *row* of each outer array that the loop writes: the items at the loop's index, plus
a fixed offset, along one axis. Every access to that array must stay in the row. Other arrays that
may share its memory are compared with it at run time. What a trip allocates is its own.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autograph_runtime import ops
from autograph_runtime.backends.native.lifetimes import is_control, is_view
from autograph_runtime.backends.native.records import is_inline
from autograph_runtime.backends.native.registry import lowerings_of
from autograph_runtime.backends.native.values import is_wide_integer
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.dependencies import used_values
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import INT, TensorType
from autograph_runtime.ops.fused import fused
from autograph_runtime.ops.indexing import subscript

_ADD, _SUBTRACT = ops.NUMBER_OPS[operator.add], ops.NUMBER_OPS[operator.sub]
_MAX_BLAS_ITEMS = 64 * 64
"""BLAS uses no threads of its own on matrices this small."""
_MAX_TEMPORARY_ITEMS = 2**16
"""Larger arrays are threaded item by item, which needs no copy of them for each thread."""


class Dependent(Exception):
    """The loop runs on one thread. The message says why, for the user to read."""


class Row(NamedTuple):
    """The items of `array` at `index + sign * offset` along `axis`."""

    array: Value
    axis: int
    offset: Value | None
    sign: int


@dataclass(frozen=True)
class Plan:
    loop: Node
    captured: list[Value]
    rows: list[Row]
    """One for each array that is written."""
    backed_up: list[Row]
    """Those whose writes must be undone if their trips have to run again. Each is one block."""
    may_overlap: list[tuple[Value, Value]]
    may_reorder: bool
    """Whether it may sum floats in an order of LLVM's choosing."""


class _Reference(NamedTuple):
    """Part of an outer array, which lies within each of `rows`."""

    array: Value
    rows: frozenset[Row] = frozenset()
    is_whole: bool = True


def plan_of(loop: Node, aliasing: Aliasing) -> Plan:
    """For a `for` that carries no values. Raises `Dependent`."""
    (body,) = loop.blocks
    if body.results[0].constant is not True:
        raise Dependent("a trip may end the loop")
    if loop.inputs[2].constant != 1:
        raise Dependent("its step is not 1")
    _require_plain_computation(body)
    used = dict.fromkeys(used_values(loop))
    captured = [value for value in used if not (value.is_constant or _is_undefined(value))]
    changing = aliasing.access(loop).writes
    suspects = [value for value in captured if not aliasing.buffers(value).isdisjoint(changing)]
    accesses = _Accesses(body, suspects)
    rows = [_owned_row(array, accesses.rows[array]) for array in accesses.written]
    if not rows:
        raise Dependent("it fills no array")
    backed_up = [
        row
        for row in rows
        if row.array in accesses.read or aliasing.buffers(row.array) & aliasing.observable
    ]
    for row in backed_up:
        if not row.array.tensor.contiguous or row.axis != _outermost_axis(row.array.tensor):
            raise Dependent("the items that a trip updates are scattered")
    may_overlap = [
        pair
        for pair in itertools.combinations(accesses.rows, 2)
        if aliasing.may_alias(*pair) and not accesses.written.keys().isdisjoint(pair)
    ]
    may_reorder = any(node.op is fused or _may_use_blas(node) for node in body.walk())
    return Plan(loop, captured, rows, backed_up, may_overlap, may_reorder)


def _require_plain_computation(body: Block) -> None:
    members = {
        member for node in body.walk() if node.op is fused for member in node.blocks[0].nodes
    }
    for node in body.walk():
        types = [value.type for value in (*node.inputs, *node.outputs)]
        is_numeric = all(is_inline(t) or (isinstance(t, TensorType) and t.is_array) for t in types)
        if node.effects.io or node.op is ops.try_ or not is_numeric:
            raise Dependent("it uses lists, objects or exceptions")
        if node in members or is_control(node) or node.op in (ops.constant, ops.undefined):
            continue
        if not lowerings_of(node.op):
            raise Dependent("it calls NumPy's kernels")
        matrices = [value.tensor for value in node.inputs if value.tensor.ndim > 1]
        is_small = all(t.size is not None and t.size <= _MAX_BLAS_ITEMS for t in matrices)
        if _may_use_blas(node) and not is_small:
            raise Dependent("BLAS has threads of its own")
        made = [] if is_view(node) else [output.tensor.size or 0 for output in node.outputs]
        if max(made, default=0) > _MAX_TEMPORARY_ITEMS:
            raise Dependent("each trip makes a large array")


def _may_use_blas(node: Node) -> bool:
    return node.op is ops.matmul or isinstance(node.op, ops.Library)


def _is_undefined(value: Value) -> bool:
    return value.node is not None and value.node.op is ops.undefined


def _owned_row(array: Value, accessed: Sequence[frozenset[Row]]) -> Row:
    common = frozenset.intersection(*accessed)
    if not common or not _has_distinct_items(array):
        raise Dependent("a trip may touch items that another writes")
    return min(common, key=lambda row: (row.axis != _outermost_axis(array.tensor), row.axis))


def _outermost_axis(type_: TensorType) -> int | None:
    return next((axis for axis in type_.order or () if type_.shape[axis] != 1), None)


def _has_distinct_items(array: Value) -> bool:
    node = array.node
    if node is not None and node.op in (ops.view, ops.transpose) and not array.tensor.contiguous:
        return _has_distinct_items(node.inputs[0])
    return array.tensor.contiguous


class _Accesses:
    """How a loop's body uses some of the arrays that it captures."""

    def __init__(self, body: Block, arrays: Sequence[Value]) -> None:
        self.rows: defaultdict[Value, list[frozenset[Row]]] = defaultdict(list)
        """For each access to an array, the rows that it is sure to stay in."""
        self.written: dict[Value, None] = {}
        self.read: set[Value] = set()
        self._counter = body.params[0]
        self._outer = set(body.captured())
        self._arguments: dict[Value, Value] = {}
        self._references = {array: _Reference(array) for array in arrays}
        for node in body.walk():
            self._visit(node)

    def _visit(self, node: Node) -> None:
        inputs = [self._arguments.get(value, value) for value in node.inputs]
        results = [result for block in node.blocks for result in block.results]
        if node.op is fused:
            self._arguments.update(zip(node.blocks[0].params, inputs, strict=True))
        elif node.blocks:
            self._require_untracked([*inputs, *results])
        elif is_view(node):
            if inputs[0] in self._references:
                self._references[node.output] = self._part(node, inputs)
        elif node.op is not ops.size:
            self._require_untracked([inputs[place] for place in node.effects.views])
            for place, value in enumerate(inputs):
                if value in self._references:
                    part = self._part(node, inputs) if place == 0 else self._references[value]
                    self._note(node, place, part)

    def _require_untracked(self, values: Sequence[Value]) -> None:
        if any(value in self._references for value in values):
            raise Dependent("it chooses among arrays that it writes")

    def _note(self, node: Node, place: int, part: _Reference) -> None:
        self.rows[part.array].append(part.rows)
        if place in node.effects.writes:
            self.written[part.array] = None
        if place != 0 or node.op not in (ops.store, ops.assign):
            self.read.add(part.array)

    def _part(self, node: Node, inputs: Sequence[Value]) -> _Reference:
        """What a node picks out of its first input."""
        base = self._references[inputs[0]]
        indices: Sequence[object] = []
        if base.is_whole and node.op is ops.view:
            indices = [at for at in subscript(node.attrs["index"], inputs[1:]) if at is not None]
        elif base.is_whole and node.op in (ops.load, ops.store):
            indices = inputs[len(inputs) - base.array.tensor.ndim :]
        rows = {
            Row(base.array, axis, *shift)
            for axis, index in enumerate(indices)
            if isinstance(index, Value) and (shift := self._shift(index))
        }
        return _Reference(base.array, base.rows | rows, is_whole=False)

    def _shift(self, index: Value) -> tuple[Value | None, int] | None:
        """The offset and its sign, if `index` is the loop's own plus or minus a fixed int."""
        if index is self._counter:
            return None, 1
        if index.node is None or index.node.op not in (_ADD, _SUBTRACT):
            return None
        left, right = index.node.inputs
        if index.node.op is _ADD and right is self._counter:
            left, right = right, left
        is_fixed = right in self._outer and right.type == INT
        if left is not self._counter or not is_fixed or is_wide_integer(right.constant):
            return None
        return right, 1 if index.node.op is _ADD else -1
