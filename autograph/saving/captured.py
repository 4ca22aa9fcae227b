"""Gathers what a trace captures into one flat dict, and points the trace's writes at that dict.

    self.layer = (w, b)    becomes    state["self.layer[0]"] = w
                                      state["self.layer[1]"] = b

A saved function cannot be traced again, so each write must leave what the graph can read next time.
"""

import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograph.trace.core.guards import Guards, Source, Step
from autograph.trace.core.values import UNBOUND
from autograph.trace.objects.outside import peek
from autograph_runtime import ops
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import Rewriter, identity_key
from autograph_runtime.graph.template import Operand
from autograph_runtime.graph.types import OBJECT, ObjectType, TensorType, Type, join, type_of
from autograph_runtime.ops.host_functions import is_writer
from autograph_runtime.saved.obstacles import Obstacles


class Stale(Exception):
    """The captured values are no longer those that the trace was made for."""


@dataclass
class Captured:
    """One value of the outside world, as it is now, and what the trace has read of it."""

    path: str
    value: Any
    input_type: Type | None = None
    is_read: bool = False
    only_by_item: bool = True
    """The trace relies on nothing but its class, its length or keys, and its items."""
    items: dict[Hashable, "Captured"] = field(default_factory=dict)


class State:
    def __init__(self, guards: Guards, steps: Sequence[Step], bound: Sequence[Any]) -> None:
        self.values: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._scope = {**guards.namespace, **{f"a{n}": each for n, each in enumerate(bound)}}
        self._found: dict[str, Captured] = {}
        self._written = guards.written
        for step in steps:
            self._run(step)

    def _run(self, step: Step) -> None:
        if not step.holds(self._scope):
            raise Stale(step.reason)
        meaning = step.meaning
        if meaning is None or meaning.verb in ("ints", "floats"):
            for variable in step.variables & self._found.keys():
                self._found[variable].only_by_item = False
        elif meaning.verb == "lacks":
            self.at(meaning.subject).items[meaning.operand] = Captured("", UNBOUND, is_read=True)
        elif step.fetched is not None:
            key = meaning.operand if meaning.verb == "item" else (meaning.verb,)
            self.at(meaning.subject).items[key] = self.at(step.fetched)

    def at(self, source: Source) -> Captured:
        if source.variable not in self._found:
            value = self._scope[source.variable]
            self._found[source.variable] = Captured(source.path, value, is_read=True)
        return self._found[source.variable]

    def written(self, holder: Source, key: Any) -> Captured | None:
        """The place that a write goes to, if the trace follows that place."""
        path = self._written.get((holder.variable, key))
        if path is None:
            return None
        place = _item(self.at(holder), key, path)
        place.path = path
        if place.value is UNBOUND and self.at(holder).items.keys() & {("keys",), ("length",)}:
            place.is_read = True  # The graph relies on the keys, and so on this one's absence.
        return place

    def name_of(self, captured: Captured) -> str:
        """Enter it in the state. Two closures may each have a `w`; the second is `w#2`."""
        if id(captured) not in self._names:
            name, count = captured.path, 1
            while name in self._names.values():
                count += 1
                name = f"{captured.path}#{count}"
            self._names[id(captured)] = name
            if captured.is_read or isinstance(type_of(captured.value), TensorType):
                self.values[name] = captured.value
        return self._names[id(captured)]


def _item(holder: Captured, key: Any, path: str) -> Captured:
    container = list(holder.value) if isinstance(holder.value, tuple) else holder.value
    has_key = isinstance(container, dict) or isinstance(container, list) == isinstance(key, int)
    now = peek(container, key) if has_key and isinstance(key, Hashable) else UNBOUND
    return holder.items.setdefault(key, Captured(path, now))


class Unsteady(Exception):
    """A write leaves a place in a form that the graph cannot read on its next run."""


class WritesToState(Rewriter):
    """`holders` gives the source of each graph input that is captured."""

    def __init__(self, state: State, holders: dict[Value, Source], obstacles: Obstacles) -> None:
        super().__init__()
        self.state_input = Value(ObjectType(dict), name="state")
        self._state, self._holders, self._obstacles = state, holders, obstacles
        self._replaced: set[int] = set()
        self._changed: set[int] = set()

    def rewrite(self, node: Node) -> Sequence[Value]:
        place = self._target(node)
        if place is None:
            return self.copy(node)
        try:
            for leaf, value in self._leaves(place, node.attrs["args"][2], self.lookup(node.inputs)):
                args = (Operand(0), self._state.name_of(leaf), Operand(1))
                attrs = {**node.attrs, "function": operator.setitem, "args": args}
                self.builder.value(ops.call, self.state_input, value, **attrs)
            if self._replaced & self._changed:
                raise Unsteady(
                    f"`{place.path}` is part of a container that is also replaced whole."
                )
        except Unsteady as error:
            self._obstacles.add(
                node.position,
                str(error),
                "Keep state in arrays and numbers whose types stay the same, and a flag that"
                " changes in an int or np.bool_. If only the first call changes them, call the"
                " function once before you get its concrete function.",
            )
        return [self.builder.value(ops.undefined, type=OBJECT)]

    def can_keep_whole(self, container: Captured) -> bool:
        """Of containers, only a list that is just added to: what was read would go out of date."""
        if not isinstance(container.value, list | dict | set):
            return True
        untouched = not container.items and id(container) not in self._replaced
        return type(container.value) is list and untouched and container.only_by_item

    def _target(self, node: Node) -> Captured | None:
        if node.op is not ops.call or not is_writer(node.attrs["function"]):
            return None
        holder, key, _ = node.attrs["args"]
        source = self._holders.get(node.inputs[holder.index]) if type(holder) is Operand else None
        if source is None or not isinstance(key, Hashable):
            return None
        self._changed.add(id(self._state.at(source)))
        return self._state.written(source, key)

    def _leaves(
        self, place: Captured, template: Any, operands: Sequence[Value]
    ) -> Iterator[tuple[Captured, Value]]:
        if isinstance(template, tuple | list | dict):
            keys = list(template) if isinstance(template, dict) else range(len(template))
            if place.is_read and _outline(place.value) != _outline(template):
                raise Unsteady(f"this gives `{place.path}` another structure.")
            if not place.only_by_item:
                raise Unsteady(f"this replaces `{place.path}`, which the graph uses as a whole.")
            self._replaced.add(id(place))
            for key in keys:
                item = _item(place, key, f"{place.path}[{key!r}]")
                yield from self._leaves(item, template[key], operands)
        elif place.is_read and place.input_type is None:
            if template is not place.value and identity_key(template) != identity_key(place.value):
                raise Unsteady(f"this changes `{place.path}`, which the graph takes to be fixed.")
        else:
            value = (
                operands[template.index] if type(template) is Operand else self.constant(template)
            )
            if not isinstance(value.type, TensorType) and not value.is_constant:
                raise Unsteady(f"this stores something other than an array in `{place.path}`.")
            if place.input_type is not None and not _may_fit(value.type, place.input_type):
                raise Unsteady(
                    f"this turns `{place.path}` from {place.input_type} into {value.type}."
                )
            yield place, value


def _outline(container: Any) -> Any:
    if not isinstance(container, tuple | list | dict):
        return None
    return type(container), list(container) if isinstance(container, dict) else len(container)


def _may_fit(new: Type, read: Type) -> bool:
    if not isinstance(new, TensorType) or not isinstance(read, TensorType):
        return False
    sizes = zip(new.shape, read.shape, strict=False)
    return join(new, read) is not None and all(a == b or None in (a, b) for a, b in sizes)
