"""Keeps XLA's CPU compiler from copying a whole array on every trip that updates one item of it.

That compiler fuses a read into whatever uses it. If the user comes after an update, the old array
must be kept, and so is copied. A read in a conditional is not fused, and happens in its turn.
"""

from collections import defaultdict
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from autograph_runtime import ops
from autograph_runtime.backends.portable.lowering import Array
from autograph_runtime.graph.nodes import Block, Value
from autograph_runtime.ops.updating import updating
from autograph_runtime.passes.flow import LOOPS, passed_values

PARTIAL_UPDATES = frozenset(
    map(updating, [ops.store, ops.scatter, ops.list_append, ops.list_pop, ops.list_set])
)
"""The last output of these is their first input, with a part of it changed."""
_CHEAP_TO_COPY = 512


def updated_in_loops(body: Block) -> set[Value]:
    """Every version of the arrays and lists that a loop updates."""
    versions: defaultdict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for loop in (node for node in body.walk() if node.op in LOOPS):
        for node in Block(nodes=[loop]).walk():
            if node.op in PARTIAL_UPDATES:
                pending += [node.inputs[0], node.outputs[-1]]
            for value, sources in passed_values(node):
                for source in sources:
                    versions[value].append(source)
                    versions[source].append(value)
    found: set[Value] = set()
    while pending:
        found.add(pending[-1])
        pending += versions.pop(pending.pop(), ())
    return found


def read_in_turn(read: Callable[[Array], Array], array: Array, place: Array) -> Array:
    """`read(array)`, at a place that is not negative. The compiler cannot tell that it never is."""
    if array.size <= _CHEAP_TO_COPY or jax.default_backend() != "cpu":
        return read(array)
    return lax.cond(place >= 0, read, lambda array: jnp.zeros_like(read(array)), array)
