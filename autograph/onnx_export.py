"""`export_onnx`: a trace as an ONNX model."""

import importlib.util
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from autograph.concrete import ConcreteFunction
from autograph.saving import describe
from autograph_runtime import ops
from autograph_runtime.backends.portable.stores import guarded_store, with_stores_outside
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.aliasing import written_inputs
from autograph_runtime.graph.builder import Builder
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Value
from autograph_runtime.graph.rewriting import copy_graph
from autograph_runtime.graph.template import Construct, Operand, Rows, Select
from autograph_runtime.graph.types import TensorType, join, type_of
from autograph_runtime.saved.description import Description, Part
from autograph_runtime.saved.files import FilePath, replacing
from autograph_runtime.saved.function import LoadedFunction
from autograph_runtime.saved.obstacles import Obstacles
from autograph_runtime.tracebacks import hiding_frames


@hiding_frames
def export_onnx(concrete_function: ConcreteFunction | LoadedFunction, path: FilePath) -> None:
    """Write a concrete or loaded function as an ONNX model, or refuse before writing anything."""
    if not isinstance(concrete_function, ConcreteFunction | LoadedFunction):
        raise TypeError(
            "export_onnx needs a loaded function or the result of get_concrete_function,"
            f" not {type(concrete_function).__name__}."
        )
    if importlib.util.find_spec("onnx") is None:
        raise AutographError("export_onnx needs ONNX. Install it with `pip install onnx`.")
    from autograph_runtime.backends.onnx import Names, to_model

    obstacles = Obstacles()
    description = _with_inputs_for_stores(describe(concrete_function, obstacles))
    _find_overlaps(description, obstacles)
    graph, results, rebound = _with_flat_results(description, obstacles)
    names = Names([part.path for part in description.inputs], results, rebound)
    try:
        model = to_model(graph, names, description.captured, description.definition, obstacles.add)
    finally:
        # An error may only follow from what was found before it.
        obstacles.refuse_if_any(graph.name, "cannot be exported to ONNX")
    with replacing(path) as file:
        file.write(model.SerializeToString())


def _find_overlaps(description: Description, obstacles: Obstacles) -> None:
    """Each name becomes a tensor of its own, so a write to one would not reach another."""
    captured, params = description.captured, description.graph.body.params
    arrays = {place: value for place, value in captured.items() if isinstance(value, np.ndarray)}
    for place in arrays.keys() & written_inputs(description.graph):
        for other, array in arrays.items():
            if other != place and np.shares_memory(arrays[place], array):
                first, second = (description.inputs[n].path for n in (place, other))
                problem = f"`{first}` is written and shares memory with `{second}`."
                for line in description.uses(params[place]):
                    obstacles.add(line, problem, "Keep the array under one name.")


def _with_flat_results(
    description: Description, obstacles: Obstacles
) -> tuple[Graph, list[str], list[str]]:
    """A graph that returns the leaves of the result, and then what it binds to captured names."""
    old, definition = description.graph.body, description.definition
    writes = {node: description.state_write(guarded_store(node) or node) for node in old.nodes}
    body = Block(old.params, [node for node in old.nodes if writes[node] is None])
    names = []
    for name, leaf in _named_leaves(description.result, "output"):
        if isinstance(leaf, Select) and (usual := _only_option_with_items(leaf, old)) is not None:
            _fail_unless_equal(Builder(body, definition), old.results[leaf.tag.index], usual)
            leaf = leaf.options[usual]
        if isinstance(leaf, Operand):
            body.results.append(old.results[leaf.index])
        elif isinstance(type_of(leaf), TensorType):
            body.results.append(Builder(body, definition).value(ops.constant, value=leaf))
        else:
            problem = f"ONNX cannot return {_described(leaf)}."
            obstacles.add(definition, problem, "Return the same arrays and numbers on every path.")
            continue
        names.append(name)
    rebound = _last_values(description, body, obstacles)
    body.results += rebound.values()
    return replace(description.graph, body=body), names, list(rebound)


def _with_inputs_for_stores(description: Description) -> Description:
    """A name that only some runs rebind keeps its value on the others, so the model needs that."""
    graph = with_stores_outside(copy_graph(description.graph))
    description = replace(description, graph=graph, parts=list(description.parts))
    root = next(place for place, part in enumerate(description.parts) if part.access == "state")
    for store in filter(None, map(guarded_store, graph.body.nodes)):
        name, _ = description.state_write(store) or (None, None)
        if name in description.state and name not in _state_inputs(description):
            description.parts.append(Part(name, "item", root, name, input=len(graph.body.params)))
            graph.body.params.append(Value(type_of(description.state[name]), name=name))
    return description


def _state_inputs(description: Description) -> dict[str, Value]:
    parts, params = description.inputs, description.graph.body.params
    return {parts[place].key: params[place] for place in description.captured}


def _last_values(description: Description, body: Block, obstacles: Obstacles) -> dict[str, Value]:
    """What each rebound name holds after a run. The nodes that choose it are added to `body`."""
    first, last = _state_inputs(description), dict[str, Value]()
    for node in description.graph.body.nodes:
        if (write := description.state_write(guarded_store(node) or node)) is None:
            continue
        name, new = write
        old = last.get(name, first.get(name))
        if node.op is not ops.cond:
            last[name] = new
        elif old is None or join(old.type, new.type) is None:
            problem = f"only some runs give `{name}` a {new.type}, but an ONNX output has one type."
            obstacles.add(node.position, problem, "Start it with a value of that type.")
        else:
            paths = [Block(results=[new]), Block(results=[old])]
            last[name] = Builder(body, node.position).node(ops.cond, node.inputs, paths).output
    return last


def _only_option_with_items(choice: Select, body: Block) -> int | None:
    """`np.array(rows)` has one axis when there are no rows, but an ONNX output has one rank."""
    if not all(isinstance(option, Operand) for option in choice.options):
        return None
    types = [body.results[option.index].type for option in choice.options]
    tags = [tag for tag, type_ in enumerate(types) if getattr(type_, "shape", None) != (0,)]
    return tags[0] if len(tags) == 1 else None


def _fail_unless_equal(builder: Builder, tag: Value, expected: int) -> None:
    differs = builder.value(
        ops.NUMBER_OPS[operator.ne], tag, builder.value(ops.constant, value=expected)
    )
    with builder.nested() as failing:
        builder.node(ops.raise_, [builder.value(ops.constant, value=None)])
    builder.node(ops.cond, [differs], [failing, Block()])


def _named_leaves(template: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(template, Construct) and isinstance(template.args[-1], dict):
        template = template.args[-1]  # The attributes of an instance.
    if isinstance(template, dict):
        keys: Any = template
    elif isinstance(template, tuple | list):
        keys = getattr(template, "_fields", range(len(template)))
        template = dict(zip(keys, template, strict=True))
    else:
        if template is not None:
            yield name, template
        return
    for key in keys:
        yield from _named_leaves(template[key], f"{name}_{key}")


def _described(leaf: Any) -> str:
    if isinstance(leaf, Select):
        return "a result whose type depends on the path taken"
    return "a growing list of structures" if isinstance(leaf, Rows) else "a Python object"
