"""Ops on objects that need no Python."""

from autograph_runtime import ops
from autograph_runtime.backends.native import records
from autograph_runtime.backends.native.context import Context
from autograph_runtime.backends.native.registry import Decline, lowers
from autograph_runtime.backends.native.values import FALSE, NULL, Array, List, Object
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.types import ObjectType


@lowers(ops.box)
def _box(context: Context, node: Node) -> None:
    if not isinstance(node.inputs[0].type, ObjectType):
        raise Decline("only Python can make an object")
    held = context.emitter.held(node.inputs[0])
    context.emitter.memory.retain(held)
    context.bind(node.output, held)


@lowers(ops.identical)
def _identical(context: Context, node: Node) -> None:
    """Both operands are observed, so they are one value if they share an owner or an object."""
    builder = context.builder
    first, second = map(context.emitter.held, node.inputs)
    if not (isinstance(first, Array | Object | List) and isinstance(second, Array | Object | List)):
        raise Decline("only Python knows which numbers are one object")
    one, other = (records.load_field(builder, held.owner, "object") for held in (first, second))
    exists = builder.icmp_unsigned("!=", one, NULL)
    share_object = builder.and_(exists, builder.icmp_unsigned("==", one, other))
    share_owner = builder.icmp_unsigned("==", first.owner, second.owner)
    context.bind(node.output, builder.or_(share_owner, share_object))


@lowers(ops.raise_)
def _raise(context: Context, node: Node) -> None:
    context.require(FALSE)
