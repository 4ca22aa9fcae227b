"""Makes the saved file that the workers get, and refuses what its parts could not do apart.

The file has no state: every input is an argument, sent with each call. So the graph travels once,
however the arrays that it captures change.
"""

from collections.abc import Collection

from autograph.concrete import ConcreteFunction
from autograph.saving.calls import with_plain_calls
from autograph.trace.tracer import definition_of
from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Aliasing
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.template import Operand, leaves
from autograph_runtime.graph.types import ObjectType, TensorType
from autograph_runtime.saved.description import Description, Parameter, Part
from autograph_runtime.saved.files import to_bytes
from autograph_runtime.saved.obstacles import Obstacles

_RETURN_IT = "Return the new value, and store it after the call."


def saved_form(concrete: ConcreteFunction, split: Collection[int]) -> bytes:
    """`split` has the places of the inputs that differ from part to part."""
    graph, obstacles = with_plain_calls(concrete.graph), Obstacles()
    _find_shared_effects(graph, split, obstacles)
    obstacles.refuse_if_any(graph.name, "cannot be distributed")
    params, results = graph.body.params, graph.body.results
    description = Description(
        graph,
        [Parameter(str(place)) for place in range(len(params))],
        [Part(p.name, "argument", key=str(place), input=place) for place, p in enumerate(params)],
        state={},
        result=tuple(map(Operand, range(len(results)))),
        definition=definition_of(concrete._function.python_function),
    )
    return to_bytes(description, obstacles)


def _find_shared_effects(graph: Graph, split: Collection[int], obstacles: Obstacles) -> None:
    aliasing, params = Aliasing(graph), graph.body.params
    arrays = [param for param in params if isinstance(param.type, TensorType)]
    containers = {
        p for p in params if p.type in (ObjectType(dict), ObjectType(list), ObjectType(set))
    }
    own = _computed_from(graph, {params[place] for place in split})
    for node in graph.walk():
        if node.op is ops.draw and _repeats(node.inputs[0], own):
            obstacles.add(
                node.position,
                "every part would draw the same random numbers here.",
                "Draw them first and split them too, or seed a generator from the split data.",
            )
        elif shared := [value for value in node.inputs if value in containers]:
            problem = f"this uses or changes `{shared[0].name}`, of which each worker has a copy."
            obstacles.add(node.position, problem, _RETURN_IT)
        elif node.op is not ops.call and not node.blocks:
            for array in filter(aliasing.access(node).writes.__contains__, arrays):
                problem = f"this writes to `{array.name}`, of which each worker has a copy."
                obstacles.add(node.position, problem, _RETURN_IT)


def _computed_from(graph: Graph, sources: set[Value]) -> set[Value]:
    """The values that the items of `sources` are seen to go into. Parts may be of one size."""
    found = set(sources)
    for node in graph.walk():
        if node.op is not ops.size and not node.blocks and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def _repeats(generator: Value, own: set[Value]) -> bool:
    """A stream is a part's own only if made there, from the part's data or with no seed at all."""
    maker: Node | None = generator.node
    if maker is None or maker.op is not ops.call:
        return True
    seeds = leaves((maker.attrs["args"], maker.attrs["kwargs"]))
    return generator not in own and any(seed is not None for seed in seeds)
