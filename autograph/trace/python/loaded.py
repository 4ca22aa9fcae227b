"""A loaded function that traced code calls: its graph is copied into the trace.

Its state is an outside dict like any other. Where a branch or loop rebinds a name in it, the new
value also goes into a one-item list, from which the trace learns what the name holds afterwards.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograph.trace.core.concretize import concrete
from autograph.trace.core.context import invoke, position, refuse, trace
from autograph.trace.core.emit import emit, lift, natively, note_effects, type_in_trace
from autograph.trace.core.values import UNBOUND, Choice, Staged, is_array
from autograph.trace.objects import outside, state
from autograph.trace.objects.host import as_object, mark_reachable
from autograph.trace.python import attributes, lists
from autograph.trace.python.classes import class_of
from autograph_runtime import ops
from autograph_runtime.graph.aliasing import written_inputs
from autograph_runtime.graph.nodes import AlwaysRaises, Node, Position, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.template import Construct, Operand, Rows, Select, map_leaves
from autograph_runtime.graph.types import OBJECT, ListType, ObjectType, Type, covers, join
from autograph_runtime.ops.host_functions import identity
from autograph_runtime.saved.binding import Mismatch, bind_arguments, check_part
from autograph_runtime.saved.description import Description, Marker, Part
from autograph_runtime.saved.function import LoadedFunction, is_number_for, order_for


def call_loaded(function: LoadedFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    description = function.checked
    if where := description.custom_vjp:
        trace().custom_vjp = where
        if trace().open_gradients:
            refuse(
                f"the saved `{function.__name__}` calls a custom_vjp function at"
                f" {where.filename}:{where.line}, and a file does not hold its `backward`.",
                "Save the gradient itself.",
            )
    arguments = natively(bind_arguments, description, args, kwargs)
    try:
        found = zip(description.graph.body.params, _inputs(description, arguments), strict=True)
        inputs = [_adapted(function, place, *each) for place, each in enumerate(found)]
        outputs = _Inliner(description).run(inputs)
    except (Mismatch, AlwaysRaises) as mismatch:
        refuse(
            f"the saved `{function.__name__}` does not cover this call: {mismatch}.",
            "Convert the argument, or save a concrete function that was traced for it.",
        )
    return _result(description.result, outputs)


def _adapted(function: LoadedFunction, place: int, param: Value, value: Any) -> Value:
    wanted, path = param.type, function.description.inputs[place].path
    if isinstance(wanted, ObjectType) and outside.source_of(value):
        if value is not function.state:
            mark_reachable([value])
            state.make_volatile(value)
        value = Staged(outside.as_input(value))
    elif isinstance(wanted, ObjectType) and not isinstance(value, str):
        value = as_object(value)
    given = type_in_trace(value)
    if is_number_for(given, wanted):
        value = emit(ops.convert, value, type=wanted)
    elif not covers(wanted, given) and _may_copy(function, place):
        order = order_for(given, wanted)
        if order is not None and is_array(value):
            turned = emit(ops.transpose, value, axes=order)
            copy = emit(ops.astype, turned, dtype=value.tensor.dtype, order="C")
            value = emit(ops.transpose, copy, axes=tuple(np.argsort(order).tolist()))
    if not covers(wanted, type_in_trace(value)):
        raise Mismatch(f"`{path}` is {given}, not {wanted}")
    return lift(value)


def _may_copy(function: LoadedFunction, place: int) -> bool:
    """Only a run could tell whether the argument overlaps an input that is written."""
    return place in function.copyable_inputs and not written_inputs(function.checked.graph)


def _inputs(description: Description, arguments: Mapping[str, Any]) -> list[Any]:
    values: list[Any] = []
    apart: set[int] = set()
    for part in description.parts:
        if part.parent is not None:
            value = _within(values[part.parent], part)
        else:
            value = description.state if part.access == "state" else arguments[part.key]
        if part.fixed is not Marker.NOTHING and value is not part.fixed:
            value = concrete(value, f"`{part.path}`, which the saved function has fixed,")
        check_part(part, class_of(value), value)
        if part.apart:
            if id(value) in apart:
                raise Mismatch(f"`{part.path}` is the same object as another argument")
            apart.add(id(value))
        values.append(value)
    by_input = {part.input: value for part, value in zip(description.parts, values, strict=True)}
    return [by_input[place] for place in range(len(description.graph.body.params))]


def _within(parent: Any, part: Part) -> Any:
    cls = class_of(parent) or object
    if part.access == "fields":
        return parent if cls is dict else attributes.look_up(parent, "__dict__")
    if part.access != "item":
        return invoke({"length": len, "keys": tuple}.get(part.access, np.array), parent)
    if not issubclass(cls, dict):
        return invoke(operator.getitem, parent, part.key)
    return invoke(dict.get, parent, part.key, Marker.ABSENT)


class _Inliner(Rewriter):
    def __init__(self, description: Description) -> None:
        super().__init__(trace().builder)
        self._description, self._call = description, position()
        self._errstate = self.builder.errstate
        self._boxes: dict[str, Value] = {}
        self._nested_writes: dict[str, list[Type]] = {}
        for node in description.graph.body.nodes:
            for inner in (inner for block in node.blocks for inner in block.walk()):
                if write := description.state_write(inner):
                    self._nested_writes.setdefault(write[0], []).append(write[1].type)

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        if self._nested_writes and trace().before_raising:
            raise Mismatch("it rebinds its state under a branch or loop, and is called in a `try`")
        for name in self._nested_writes:
            self._open_box(name)
        outputs = self.inline(self._description.graph.body, inputs)
        for name, box in self._boxes.items():
            trace().journal.write(self._place(name), emit(ops.list_get, box, 0))
        return outputs

    def _place(self, name: str) -> outside.Place:
        return outside.item_place(self._description.state, name)

    def _open_box(self, name: str) -> None:
        place = self._place(name)
        holder = trace().guards.objects[id(place.holder)][1]
        trace().guards.written[holder.variable, name] = place.name
        trace().guards.distinct.add(id(place.holder))
        before = state.read(place)
        writes = map(self._description.state_write, self._description.graph.walk())
        element = None if before is UNBOUND else type_in_trace(before)
        for write in writes:
            if element is not None and write is not None and write[0] == name:
                element = join(element, write[1].type)
        if element is None:
            trace().volatile[place.key] = place.holder
        else:
            self._boxes[name] = emit(ops.list_new, before, element=element).value

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is ops.constant:
            return self.copy(node)
        if write := self._description.state_write(node):
            name, (value,) = write[0], self.lookup([write[1]])
            if name not in self._nested_writes:
                state.write(
                    self._place(name), value.constant if value.is_constant else Staged(value)
                )
                return [self.builder.value(ops.undefined, type=OBJECT)]
            if name in self._boxes:
                self.builder.node(ops.list_set, [self._boxes[name], self.constant(0), value])
        errstate = tuple(dict(self._errstate + node.errstate).items())
        outputs = self.copy(replace(node, position=self._called(node.position), errstate=errstate))
        note_effects(self.builder.block.nodes[-1])
        return outputs

    def _called(self, where: Position) -> Position:
        caller = self._call if where.caller is None else self._called(where.caller)
        return replace(where, caller=caller)


def _result(template: Any, outputs: Sequence[Value]) -> Any:
    def traced(leaf: Any) -> Any:
        if type(leaf) is Operand and not isinstance(outputs[leaf.index].type, ListType):
            output = outputs[leaf.index]
            return output.constant if output.is_constant else Staged(output)
        if type(leaf) is Select and not any(type(each) is Select for each in leaf.options):
            options = {tag: _result(each, outputs) for tag, each in enumerate(leaf.options)}
            return Choice(outputs[leaf.tag.index], options)
        if type(leaf) not in (Operand, Select, Rows, Construct):
            return leaf
        attrs = {"function": identity, "args": (leaf,), "kwargs": {}, "type": OBJECT}
        return emit(ops.call, *outputs, reach=ops.Reach.OUTPUT, **attrs)

    return _born(map_leaves(traced, template))


def _born(result: Any) -> Any:
    if type(result) is dict:
        return lists.born({key: _born(item) for key, item in result.items()}, "loaded result")
    if type(result) is list:
        return lists.born([_born(item) for item in result], "loaded result")
    return tuple.__new__(type(result), map(_born, result)) if isinstance(result, tuple) else result
