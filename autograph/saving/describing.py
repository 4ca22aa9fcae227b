"""Turns a concrete function into a `Description`."""

from autograph.concrete import ConcreteFunction
from autograph.saving.arguments import Arguments
from autograph.saving.calls import with_plain_calls
from autograph.saving.captured import Stale, State, WritesToState
from autograph.trace.core.guards import Source
from autograph.trace.tracer import definition_of
from autograph_runtime.executable import accepts
from autograph_runtime.graph.graph import Graph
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
        description = _Describer(concrete, found).description()
    except Stale as stale:
        raise concrete._function._refusal(
            f"this concrete function is out of date: {stale}.", "Get the concrete function again."
        ) from None
    if obstacles is None:
        found.refuse_if_any(description.graph.name)
    return description


class _Describer:
    def __init__(self, concrete: ConcreteFunction, obstacles: Obstacles) -> None:
        self._traced, self._obstacles = concrete._traced, obstacles
        function, bound = concrete._function.python_function, concrete._bound
        self._definition = definition_of(function)
        self._arguments = Arguments(function, self._traced, len(bound), self._complain)
        self._state = State(self._traced.guards, self._arguments.other_steps, bound)

    def _complain(self, problem: str) -> None:
        remedy = (
            "Pass arrays, numbers and distinct containers; bind the rest with functools.partial."
        )
        self._obstacles.add(self._definition, problem, remedy)

    def description(self) -> Description:
        traced = self._traced
        by_value = {entry.value: entry.source for entry in traced.guards.inputs}
        sources = [by_value[param] for param in traced.graph.body.params]
        plain = with_plain_calls(traced.graph)
        rewriter = WritesToState(self._state, self._captured(plain, sources), self._obstacles)
        graph = rewriter.graph(plain)
        inputs = list(zip(graph.body.params, sources, strict=True))
        parts = self._choose_inputs(graph, inputs, rewriter.state_input)
        parameters, state = self._arguments.parameters, self._state.values
        description = Description(
            graph, parameters, parts, state, traced.result, self._definition, traced.custom_vjp
        )
        for param, source in inputs:
            is_captured = param in graph.body.params and self._arguments.part(source) is None
            if is_captured and not rewriter.can_keep_whole(self._state.at(source)):
                problem = f"`{source.path}` is used here as a Python object."
                remedy = "Keep state in arrays and numbers, or return the value."
                for line in description.uses(param):
                    self._obstacles.add(line, problem, remedy)
        return description

    def _captured(self, graph: Graph, sources: list[Source]) -> dict[Value, Source]:
        """The inputs that do not come from the arguments, once they are seen to fit still."""
        pairs = zip(graph.body.params, sources, strict=True)
        captured = {param: source for param, source in pairs if not self._arguments.part(source)}
        for param, source in captured.items():
            now = self._state.at(source)
            if not accepts(param.type, now.value):
                raise Stale(f"`{source.path}` is {type_of(now.value)}, not {param.type}")
            if isinstance(param.type, TensorType):
                now.input_type = param.type
        return captured

    def _choose_inputs(
        self, graph: Graph, inputs: list[tuple[Value, Source]], state_input: Value
    ) -> list[Part]:
        """Give each input its part, and drop the objects that were only there to be written to."""
        graph.body.params = []
        used = set(graph.body.captured())
        parts, root = self._arguments.parts, len(self._arguments.parts)
        parts.append(Part("state", "state"))

        def keep(param: Value, part: Part) -> None:
            part.input = len(graph.body.params)
            graph.body.params.append(param)

        for param, source in inputs:
            if argument := self._arguments.part(source):
                keep(param, argument)
            elif param in used or isinstance(param.type, TensorType):
                name = self._state.name_of(self._state.at(source))
                parts.append(Part(name, "item", root, name))
                keep(param, parts[-1])
        if state_input in used:
            keep(state_input, parts[root])
        return parts
