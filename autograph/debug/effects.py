"""Which effects of a graph would be noticed if it ran once more. In doubt, an effect counts."""

from collections.abc import Collection
from typing import Any

from autograph.debug.plan import name_of
from autograph_runtime import ops
from autograph_runtime.graph.aliasing import written_inputs
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.template import Operand
from autograph_runtime.graph.types import ObjectType

_PYTHONS_AND_OURS = ("builtins", "_operator", "autograph", "autograph_runtime")
_ONLY_LOOK = (
    *("peek", "get", "getitem", "getattr", "contains", "len", "tuple", "first", "isinstance"),
    *("type", "callable", "bool", "int", "float", "str", "repr", "ascii", "format", "joined"),
    *("in_context", "caused_by", "zip_strictly", "reworded"),
)
_CONSTRUCTORS = frozenset({"default_rng", "Generator", "RandomState", "Random", "deepcopy"})


def is_visible(node: Node) -> bool:
    """Whether the node does more than compute, raise and write arrays."""
    if not node.effects.io or node.op is ops.raise_ or node.op is ops.identical:
        return False
    if node.op is not ops.call or node.attrs["reach"] is ops.Reach.ANYTHING:
        return True
    function, _ = _call_of(node)
    name = getattr(function, "__name__", "").strip("_")
    makes_error = isinstance(function, type) and issubclass(function, BaseException)
    return not (
        makes_error or name in _CONSTRUCTORS or (name in _ONLY_LOOK and _is_known(function))
    )


def first_lasting_effect(graph: Graph, copies: Collection[Value]) -> tuple[Node, str] | None:
    """A node whose effect goes beyond `print` and the inputs in `copies`, and what it does."""
    for place in sorted(written_inputs(graph)):
        param = graph.body.params[place]
        if param not in copies and (writer := _writer_of(graph, param)):
            return writer, f"writes to `{param.name}`"
    for node in filter(is_visible, graph.walk()):
        if node.op is ops.draw:
            if not _is_own(node.inputs[0], copies):
                return node, "draws from a random generator that is not an argument"
        elif not _stays_inside(node, copies):
            subject = _subject(node)
            named = f" on `{subject.name}`" if subject is not None and subject.name else ""
            return node, f"calls `{name_of(node)}`{named}"
    return None


def _writer_of(graph: Graph, param: Value) -> Node | None:
    """A write through this input or a view of it, or failing that, any write but a host call's."""
    views = {param}
    writers = []
    for node in graph.walk():
        if any(node.inputs[place] in views for place in node.effects.views):
            views.update(node.outputs)
        if node.op is not ops.call and node.effects.writes:
            if any(node.inputs[place] in views for place in node.effects.writes):
                return node
            writers.append(node)
    return writers[0] if writers else None


def _call_of(node: Node) -> tuple[Any, tuple[Any, ...]]:
    function, args = node.attrs["function"], node.attrs["args"]
    if getattr(function, "__name__", "").strip("_") == "while_handling":
        return args[1], args[2:]
    return function, args


def _is_known(function: Any) -> bool:
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    return str(module).partition(".")[0] in _PYTHONS_AND_OURS


def _subject(node: Node) -> Value | None:
    """The first argument of a host call, which is what a store or a method changes."""
    _, args = _call_of(node)
    return node.inputs[args[0].index] if args and type(args[0]) is Operand else None


def _stays_inside(node: Node, copies: Collection[Value]) -> bool:
    function, _ = _call_of(node)
    if function is print:
        return node.attrs["kwargs"].get("file") is None
    if node.attrs["reach"] is ops.Reach.ANYTHING or not _is_known(function):
        return False
    subject = _subject(node)
    return subject is not None and _is_own(subject, copies)


def _is_own(value: Value, copies: Collection[Value]) -> bool:
    """Whether the object is a copy, part of one, or made by this very call."""
    node = value.node
    if node is None or node.op is not ops.call:
        return value in copies
    if name_of(node) in _CONSTRUCTORS:
        # A generator may be made around another's stream.
        objects = [each for each in node.inputs if isinstance(each.type, ObjectType)]
        return all(_is_own(each, copies) for each in objects)
    subject = _subject(node)
    return subject is not None and _is_own(subject, copies)
