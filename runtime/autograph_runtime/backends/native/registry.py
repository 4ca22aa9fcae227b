"""Which function lowers which op. A node with no lowering calls its NumPy kernel.

    @lowers(ops.size)                       # ops, op classes or op names
    def _size(context: Context, node: Node) -> None:
        array = context.array(node.inputs[0])
        context.bind(node.output, array.shape[node.attrs["axis"]])

An op may have several lowerings. Those for the op itself or its name are tried first, then those
for its classes, each in the order of registration, until one does not raise `Decline`.
"""

import importlib
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from autograph_runtime.graph.nodes import Node, Op

if TYPE_CHECKING:
    from autograph_runtime.backends.native.context import Context

Lowering: TypeAlias = Callable[["Context", Node], None]
Key: TypeAlias = Op | type[Op] | str

_LOWERINGS: defaultdict[Key, list[Lowering]] = defaultdict(list)
_MODULES: defaultdict[Key, list[str]] = defaultdict(list)


class Decline(Exception):
    """This lowering cannot handle this node. The message says why, for the user to read.

    It may be raised at any point: whatever the lowering has emitted is taken back.
    """


def lowers(*keys: Key) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        for key in keys:
            _LOWERINGS[key].append(lowering)
        return lowering

    return register


def lowered_in(module: str, *keys: Key) -> None:
    """Have a module of lowerings imported when one of these ops is first met."""
    for key in keys:
        _MODULES[key].append(module)


def lowerings_of(op: Op) -> list[Lowering]:
    keys: list[Key] = [op, op.name, *type(op).__mro__]
    for key in keys:
        for module in _MODULES.get(key, ()):
            importlib.import_module(module)
    return [lowering for key in keys for lowering in _LOWERINGS.get(key, ())]
