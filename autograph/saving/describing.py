"""Turns a concrete function into a `Description`."""

from dataclasses import replace

from autograph.concrete import ConcreteFunction
from autograph.saving.arguments import Arguments
from autograph.saving.calls import with_plain_calls
from autograph.saving.captured import Captured, Stale, State, WritesToState
from autograph.trace.tracer import definition_of
from autograph_runtime.executable import accepts
from autograph_runtime.graph.nodes import Value
from autograph_runtime.graph.types import TensorType, type_of
from autograph_runtime.saved.description import Description, Part
from autograph_runtime.saved.function import LoadedFunction
from autograph_runtime.saved.obstacles import Obstacles


def describe(
    concrete: ConcreteFunction | LoadedFunction, obstacles: Obstacles | None = None
) -> Description:
    """The trace with the current values of what it captures. No array is copied.

    What stands in the way is added to `obstacles`, or without them is raised. Whether a file can
    hold the graph's nodes and the state's values is not looked at here.
    """
    if isinstance(concrete, LoadedFunction):
        return concrete.description
    found = obstacles or Obstacles()
    try:
        description = _describe(concrete, found)
    except Stale as stale:
        raise concrete._function._refusal(
            f"this concrete function is out of date: {stale}.", "Get the concrete function again."
        ) from None
    if obstacles is None:
        found.refuse_if_any(description.graph.name)
    return description


def _describe(concrete: ConcreteFunction, obstacles: Obstacles) -> Description:
    traced, function = concrete._traced, concrete._function.python_function

    def complain(problem: str) -> None:
        remedy = (
            "Pass arrays, numbers and distinct containers; bind the rest with functools.partial."
        )
        obstacles.add(definition_of(function), problem, remedy)

    arguments = Arguments(function, traced, len(concrete._bound), complain)
    state = State(traced.guards, arguments.other_steps, concrete._bound)
    sources = {entry.value: entry.source for entry in traced.guards.inputs}
    captured = {value: source for value, source in sources.items() if not arguments.part(source)}
    for value, source in captured.items():
        now = state.at(source)
        if not accepts(value.type, now.value):
            raise Stale(f"`{source.path}` is {type_of(now.value)}, not {value.type}")
        if isinstance(value.type, TensorType):
            now.input_type = value.type

    plain = with_plain_calls(traced.graph)
    twins = zip(traced.graph.body.params, plain.body.params, strict=True)
    holders = {twin: captured[param] for param, twin in twins if param in captured}
    rewriter = WritesToState(state, holders, obstacles)
    graph = rewriter.graph(plain)
    used = set(replace(graph.body, params=[]).captured())
    parts = arguments.parts
    params: list[Value] = []
    whole: dict[Value, Captured] = {}
    root = len(parts)
    parts.append(Part("state", "state"))
    for old, new in zip(traced.graph.body.params, graph.body.params, strict=True):
        part = arguments.part(sources[old])
        if part is None:
            if new not in used and not isinstance(new.type, TensorType):
                continue
            name = state.name_of(state.at(sources[old]))
            if isinstance(state.values[name], list | dict | set):
                whole[new] = state.at(sources[old])
            parts.append(part := Part(name, "item", root, name))
        part.input = len(params)
        params.append(new)
    if rewriter.state_input in used:
        parts[root].input = len(params)
        params.append(rewriter.state_input)
    graph.body.params = params
    where = definition_of(function)
    description = Description(
        graph, arguments.parameters, parts, state.values, traced.result, where
    )
    for param, captured_object in whole.items():
        if not rewriter.can_keep_whole(captured_object):
            for line in description.uses(param):
                problem = f"`{captured_object.path}` is used here as a Python object."
                obstacles.add(
                    line, problem, "Keep state in arrays and numbers, or return the value."
                )
    return description
