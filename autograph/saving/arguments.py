"""Restates a trace's guards on its arguments as the parameters and parts of a description."""

import inspect
from collections.abc import Callable
from typing import Any

from autograph.trace.core.guards import Meaning, Source, Step
from autograph.trace.tracer import Traced, argument_names
from autograph_runtime.saved.description import Marker, Parameter, Part

_PLAIN_CONTAINERS = (tuple, list, dict, set)


class Arguments:
    """The first `bound` arguments of the trace, such as a method's `self`, count as captured."""

    def __init__(
        self, function: Any, traced: Traced, bound: int, complain: Callable[[str], None]
    ) -> None:
        self.parts: list[Part] = []
        self.places: dict[str, int] = {}
        """Where in `parts` each variable of the guards is."""
        self.other_steps: list[Step] = []
        self._complain = complain
        names = [*argument_names(function, traced.positional), *traced.keywords]
        for place, name in enumerate(names[bound:], bound):
            self._add(f"a{place}", Part(name, "argument", key=name))
        self.parameters = _parameters(function, traced, names[:bound])
        self.parts += [
            Part(parameter.name, "argument", key=parameter.name, fixed=parameter.default)
            for parameter in self.parameters
            if parameter.name not in names
        ]
        for step in traced.guards.steps:
            if self.places.keys().isdisjoint(step.variables):
                self.other_steps.append(step)
            else:
                self._restate(step)

    def part(self, source: Source) -> Part | None:
        place = self.places.get(source.variable)
        return None if place is None else self.parts[place]

    def _add(self, variable: str, part: Part) -> None:
        self.places[variable] = len(self.parts)
        self.parts.append(part)

    def _restate(self, step: Step) -> None:
        meaning = step.meaning
        if meaning is None or self._reads_a_slot(meaning):
            self._complain(
                f"each call would have to check whether {step.reason}, which needs the source."
            )
            if step.fetched is not None:
                self._add(step.fetched.variable, Part(step.fetched.path, "argument"))
        elif meaning.verb == "apart":
            for part in filter(None, map(self.part, meaning.operand)):
                part.apart = True
        elif step.fetched is not None:
            parent = self.places[meaning.subject.variable]
            part = Part(step.fetched.path, meaning.verb, parent, meaning.operand)
            self._add(step.fetched.variable, part)
        else:
            self._restate_test(meaning)

    def _reads_a_slot(self, meaning: Meaning) -> bool:
        """A loaded function looks up no attribute by a name that is in its file."""
        holder = self.part(meaning.subject)
        return meaning.verb in ("item", "lacks") and holder is not None and holder.kind == "object"

    def _restate_test(self, meaning: Meaning) -> None:
        place, operand = self.places[meaning.subject.variable], meaning.operand
        part = self.parts[place]
        if meaning.verb == "equal":
            part.kind, part.class_name, part.fixed = None, None, operand
        elif meaning.verb == "class":
            kinds = (cls.__name__ for cls in _PLAIN_CONTAINERS if issubclass(operand, cls))
            part.kind = next(kinds, "object")
            part.class_name = None if operand in _PLAIN_CONTAINERS else operand.__name__
        elif meaning.verb == "count":
            self.parts.append(Part(f"len({part.path})", "length", place, fixed=operand))
        else:
            path = (
                f"{part.path}.{operand}" if part.access == "fields" else f"{part.path}[{operand!r}]"
            )
            self.parts.append(Part(path, "item", place, operand, fixed=Marker.ABSENT))


def _parameters(function: Any, traced: Traced, bound: list[str]) -> list[Parameter]:
    """What `*args` and `**kwargs` took in the traced call become parameters of their own."""
    declared = {
        name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    positional = [name for name, each in declared.items() if each.kind is not each.KEYWORD_ONLY]
    positional += argument_names(function, traced.positional)[len(positional) :]
    defaults = {
        name: each.default for name, each in declared.items() if each.default is not each.empty
    }
    return [
        Parameter(name, name not in positional, defaults.get(name, Marker.NOTHING))
        for name in dict.fromkeys([*positional, *declared, *traced.keywords])
        if name not in bound
    ]
