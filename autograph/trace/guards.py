"""The conditions under which a trace holds, and where its inputs come from.

Both are lines of Python, run on each call. They only read, and by means that run none of the
user's code. Constants are bound to made-up names, never pasted in. No instance or array is bound,
so a trace keeps none alive.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from autograph_runtime.graph.nodes import Value


@dataclass(frozen=True)
class Source:
    """An outside value."""

    variable: str
    """What holds it in the generated code."""
    path: str
    """How the user would spell it."""


@dataclass(frozen=True)
class Step:
    code: str
    reason: str
    """What has changed if the step fails or raises."""
    is_test: bool


@dataclass
class Input:
    source: Source
    value: Value
    example: Any
    """Dropped when the trace ends."""


@dataclass
class Guards:
    steps: list[Step] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    namespace: dict[str, Any] = field(default_factory=dict)
    objects: dict[int, tuple[Any, Source]] = field(default_factory=dict)
    """The mutable outside objects that the trace has met."""
    classes: set[type] = field(default_factory=set)
    """Those that existed before the call."""
    object_inputs: dict[int, Value] = field(default_factory=dict)
    distinct: set[int] = field(default_factory=set)
    """Those whose identity matters, since they are written or compared."""
    _names: dict[int, str] = field(default_factory=dict)
    _fetched: dict[str, Source] = field(default_factory=dict)
    _tested: set[str] = field(default_factory=set)

    def bind(self, constant: Any) -> str:
        if id(constant) not in self._names:
            name = self._names[id(constant)] = f"c{len(self._names)}"
            self.namespace[name] = constant
        return self._names[id(constant)]

    def fetch(self, expression: str, path: str) -> Source:
        if expression not in self._fetched:
            source = self._fetched[expression] = Source(f"v{len(self._fetched)}", path)
            self.steps.append(Step(f"{source.variable} = {expression}", f"`{path}` is gone", False))
        return self._fetched[expression]

    def require(self, test: str, reason: str) -> None:
        if test not in self._tested:
            self._tested.add(test)
            self.steps.append(Step(test, reason, True))

    def require_same(self, source: Source, constant: Any) -> None:
        self.require(f"{source.variable} is {self.bind(constant)}", f"`{source.path}` changed")

    def require_class(self, source: Source, cls: type) -> None:
        test = f"type({source.variable}) is {self.bind(cls)}"
        self.require(test, f"the type of `{source.path}` changed")

    def require_equal(self, source: Source, constant: Any) -> None:
        """Equal, of one type, and with one sign even if zero."""
        self.require_class(source, type(constant))
        test = f"{source.variable} == {self.bind(constant)}"
        if not _equality_suffices(constant):
            test = f"repr({source.variable}) == {self.bind(repr(constant))}"
        self.require(test, f"`{source.path}` changed")

    def source_of(self, value: Any) -> Source | None:
        known = self.objects.get(id(value))
        return known[1] if known else None

    def finish(self) -> None:
        """Require the objects whose identity matters to stay apart, and let go of all examples."""
        by_class: dict[type, list[Source]] = {}
        for value, source in self.objects.values():
            by_class.setdefault(type(value), []).append(source)
        for cls in dict.fromkeys(type(self.objects[key][0]) for key in self.distinct):
            sources = by_class[cls]
            if len(sources) > 1:
                identities = ", ".join(f"id({source.variable})" for source in sources)
                reason = f"two {cls.__name__} objects became one"
                self.require(f"len({{{identities}}}) == {len(sources)}", reason)
        self.objects.clear()
        for entry in self.inputs:
            entry.example = None


def _equality_suffices(constant: Any) -> bool:
    if type(constant) is float:
        return constant != 0 and not math.isnan(constant)
    return type(constant) in (int, str, bytes) or not hasattr(constant, "__abs__")
