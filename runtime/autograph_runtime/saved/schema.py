"""The ops that a file may hold: for each, its operands, attributes and number of blocks.

This is what the ops' type rules take for granted. With those rules it makes a node well formed.
"""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Op, Value
from autograph_runtime.graph.types import BOOL, INT, ListType, ObjectType, TensorType
from autograph_runtime.ops.indexing import Slice, gathered_shape, subscript
from autograph_runtime.ops.long_tail import library_named
from autograph_runtime.saved import names
from autograph_runtime.saved.faults import Damaged, Unstorable, require
from autograph_runtime.saved.types import MAX_AXES


@dataclass(frozen=True)
class Schema:
    operands: str
    """A pattern with a letter for each input: see `_letter`. T is any of "anibs"; . is any."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """The form of each, as in `attributes.py`. One whose form ends in ? may be left out or null."""
    blocks: int = 0


_CALL = {"args": "args", "kwargs": "kwargs"}
_NEW = {"dtype": "dtype", "order": "ints?"}
_ARG_REDUCE = Schema("a", {"axis": "int", "keepdims": "bool"})
_CORE: dict[Op, Schema] = {
    ops.constant: Schema("", {"value": "constant"}),
    ops.undefined: Schema("", {"type": "type"}),
    ops.convert: Schema("T", {"type": "type"}),
    ops.box: Schema("."),
    ops.unbox: Schema("o", {"type": "type", "what": "text"}),
    ops.identical: Schema(".."),
    ops.cond: Schema("b", blocks=2),
    ops.for_: Schema("iii.*", blocks=1),
    ops.while_: Schema("b.*", blocks=1),
    ops.try_: Schema("", blocks=2),
    ops.raise_: Schema("o"),
    ops.empty: Schema("i*", _NEW),
    ops.full: Schema("Ti*", _NEW),
    ops.arange: Schema("iii"),
    ops.stack: Schema("T+", {"dtype": "dtype"}),
    ops.concatenate: Schema("a+", {"axis": "int"}),
    ops.load: Schema("ai*"),
    ops.store: Schema("aTi*"),
    ops.view: Schema("ai*", {"index": "index"}),
    ops.assign: Schema("aT", {"out": "bool?"}),
    ops.gather: Schema("a[ai]+", {"index": "index"}),
    ops.scatter: Schema("aT[ai]*", {"index": "index", "ufunc": "ufunc?"}),
    ops.list_new: Schema(".*", {"element": "type"}),
    ops.list_length: Schema("l"),
    ops.list_append: Schema("l."),
    ops.list_get: Schema("li"),
    ops.list_pop: Schema("li"),
    ops.list_set: Schema("li."),
    ops.list_insert: Schema("li."),
    ops.list_stack: Schema("l", {"dtype": "dtype"}),
    ops.matmul: Schema("aa"),
    ops.reduce: Schema(
        "T", {"ufunc": "ufunc", "axes": "ints", "dtype": "dtype?", "keepdims": "bool"}
    ),
    ops.argmax: _ARG_REDUCE,
    ops.argmin: _ARG_REDUCE,
    ops.accumulate: Schema("a", {"ufunc": "ufunc", "axis": "int", "dtype": "dtype?"}),
    ops.size: Schema("a", {"axis": "int"}),
    ops.transpose: Schema("a", {"axes": "ints"}),
    ops.reshape: Schema("ai*"),
    ops.broadcast_to: Schema("Ti*"),
    ops.where: Schema("TTT"),
    ops.astype: Schema("T", {"dtype": "dtype", "order": "text"}),
    ops.real: Schema("T"),
    ops.imag: Schema("T"),
    ops.draw: Schema(
        "o[anibsl]*", {**_CALL, "method": "text", "type": "type", "writes": "places?"}
    ),
    ops.call: Schema(".*", {**_CALL, "function": "function", "type": "type", "reach": "reach"}),
}
_ELEMENTWISE = Schema("T+", {"operator": "bool?"})
_NUMBER = Schema("[nib]*")
_LIBRARY = Schema(
    "[anibsl]*",
    {**_CALL, "types": "types", "unpack": "bool", "views": "places", "writes": "places"},
)
_NAMED = {op.name: op for op in (*_CORE, *ops.NUMBER_OPS.values())}


def op_named(name: str) -> Op:
    if name in _NAMED:
        return _NAMED[name]
    if name in names.UFUNCS and names.UFUNCS[name].signature is None:
        return ops.elementwise(names.UFUNCS[name])
    try:
        return library_named(name)
    except KeyError:
        raise Damaged(f"the op {name[:60]!r} is unknown") from None


def schema_of(op: Op) -> Schema:
    try:
        op_named(op.name)
    except Damaged:
        raise Unstorable(f"the operation `{op.name}`") from None
    if isinstance(op, ops.Elementwise):
        return _ELEMENTWISE
    if isinstance(op, ops.NumberOp):
        return _NUMBER
    return _LIBRARY if isinstance(op, ops.Library) else _CORE[op]


def _letter(value: Value) -> str:
    type_ = value.type
    if not isinstance(type_, TensorType):
        return "l" if isinstance(type_, ListType) else "o"
    if type_ in (INT, BOOL):
        return "i" if type_ == INT else "b"
    return type_.kind.value[0]


def check(node: Node) -> None:
    """Raises `Damaged` unless the node, whose attributes have their forms, is well formed."""
    op, attrs, schema = node.op, node.attrs, schema_of(node.op)
    letters = "".join(map(_letter, node.inputs))
    fits = re.fullmatch(schema.operands.replace("T", "[anibs]"), letters)
    require(fits and len(node.blocks) == schema.blocks, f"{op.name} has unfit operands")
    if "index" in attrs:
        _check_index(attrs["index"], node.inputs[2 if op is ops.scatter else 1 :])
    if op is ops.gather:
        shape = gathered_shape(node.inputs[0].tensor, subscript(attrs["index"], node.inputs[1:]))
        require(len(shape) <= MAX_AXES, "an array has too many axes")
    if attrs.get("ufunc") is not None:
        require(attrs["ufunc"].signature is None, f"{op.name} has an unfit ufunc")
    if op in (ops.reduce, ops.accumulate):
        axes = attrs["axes"] if op is ops.reduce else [attrs["axis"]]
        require(min(axes, default=0) >= 0, f"{op.name} has a negative axis")
    if op is ops.constant and isinstance(attrs["value"], np.ndarray):
        require(not attrs["value"].flags.writeable, "a constant can be written")
    if op is ops.try_:
        require(not node.blocks[0].params, "the body of try has parameters")
    if op is ops.draw:
        _check_draw(node)
    if op is ops.call:
        _check_call(node)
    if isinstance(op, ops.Library):
        require(
            all(isinstance(t, TensorType) for t in attrs["types"]), f"{op.name} gives an object"
        )


def _check_index(index: tuple[Any, ...], operands: list[Value]) -> None:
    expected = "".join(
        "i" * (item.start + item.stop + item.step)
        if isinstance(item, Slice)
        else {"int": "i", "array": "a", "new": ""}[item]
        for item in index
    )
    require("".join(map(_letter, operands)) == expected, "an index has unfit operands")
    for operand in (value.tensor for value in operands):
        is_mask = operand.dtype.kind == "b" and operand.ndim
        require(operand.dtype.kind in "iu" or is_mask, "an index is not of integers")


def _check_draw(node: Node) -> None:
    method, generator = node.attrs["method"], node.inputs[0].type
    cls = generator.cls if isinstance(generator, ObjectType) else None
    known = cls in names.GENERATORS.values() and method in names.DRAWS
    require(known and hasattr(cls, method), "a draw is unknown")
    gives_tensor = isinstance(node.attrs["type"], TensorType)
    require(gives_tensor != (method == "shuffle"), "a draw has an unfit type")


def _check_call(node: Node) -> None:
    function, args = node.attrs["function"], node.attrs["args"]
    name = names.FUNCTION_NAMES[id(function)]
    is_ordered = node.attrs["reach"] is not ops.Reach.RESULT
    require(is_ordered or name in names.QUERIES, f"{name} is said to have no effect")
    require(not isinstance(node.attrs["type"], ListType), f"{name} is said to give a list")
    if name == "method_call":
        holder, method = args[:2]
        require(type(method) is str and method in names.METHODS, f"it calls the method {method}")
        if method == "format":
            require(type(holder) is str, "its format string is not a constant")
            _check_format(holder)


def _check_format(text: str) -> None:
    """`"{0.name}".format(x)` would look up an attribute that the file names."""
    for _, name, specification, _ in string.Formatter().parse(text):
        require("." not in (name or ""), "its format string reads an attribute")
        if specification:
            _check_format(specification)
