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
class Meaning:
    """What a step does, as data. Saving refuses a step on an argument that has none."""

    verb: str
    """A fetch is one of `description.ACCESSES`; a test is class, equal, count, lacks or apart."""
    subject: Source
    operand: Any = None


@dataclass(frozen=True)
class Step:
    code: str
    reason: str
    """What has changed if the step fails or raises."""
    is_test: bool
    meaning: Meaning | None = None
    fetched: Source | None = None

    def holds(self, scope: dict[str, Any]) -> bool:
        """Run it. A fetch adds its variable to the scope."""
        try:
            if self.is_test:
                return bool(eval(self.code, scope))
            exec(self.code, scope)
        except Exception:
            return False
        return True

    @property
    def variables(self) -> set[str]:
        """The names in its code, which include those of the variables that it uses."""
        return set(compile(self.code, "<guard>", "exec").co_names)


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
    written: dict[tuple[str, Any], str] = field(default_factory=dict)
    """The path of each place that a run may write, by its holder's variable and its key."""
    _names: dict[int, str] = field(default_factory=dict)
    _fetched: dict[str, Source] = field(default_factory=dict)
    _tested: set[str] = field(default_factory=set)

    def bind(self, constant: Any) -> str:
        if id(constant) not in self._names:
            name = self._names[id(constant)] = f"c{len(self._names)}"
            self.namespace[name] = constant
        return self._names[id(constant)]

    def fetch(self, expression: str, path: str, meaning: Meaning | None = None) -> Source:
        if expression not in self._fetched:
            source = self._fetched[expression] = Source(f"v{len(self._fetched)}", path)
            code = f"{source.variable} = {expression}"
            self.steps.append(Step(code, f"`{path}` is gone", False, meaning, source))
        return self._fetched[expression]

    def require(self, test: str, reason: str, meaning: Meaning | None = None) -> None:
        if test not in self._tested:
            self._tested.add(test)
            self.steps.append(Step(test, reason, True, meaning))

    def require_same(self, source: Source, constant: Any) -> None:
        test = f"{source.variable} is {self.bind(constant)}"
        self.require(test, f"`{source.path}` changed", Meaning("equal", source, constant))

    def require_class(self, source: Source, cls: type) -> None:
        test = f"type({source.variable}) is {self.bind(cls)}"
        self.require(test, f"the type of `{source.path}` changed", Meaning("class", source, cls))

    def require_count(self, source: Source, count: int, reason: str) -> None:
        self.require(f"len({source.variable}) == {count}", reason, Meaning("count", source, count))

    def require_equal(self, source: Source, constant: Any) -> None:
        """Equal, of one type, and with one sign even if zero."""
        self.require_class(source, type(constant))
        test = f"{source.variable} == {self.bind(constant)}"
        if not _equality_suffices(constant):
            test = f"repr({source.variable}) == {self.bind(repr(constant))}"
        self.require(test, f"`{source.path}` changed", Meaning("equal", source, constant))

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
                apart = Meaning("apart", sources[0], sources)
                self.require(f"len({{{identities}}}) == {len(sources)}", reason, apart)
        self.objects.clear()
        for entry in self.inputs:
            entry.example = None


def _equality_suffices(constant: Any) -> bool:
    if type(constant) is float:
        return constant != 0 and not math.isnan(constant)
    if isinstance(constant, tuple | frozenset | range | slice):
        return isinstance(constant, tuple) and all(type(item) is str for item in constant)
    return type(constant) in (int, str, bytes) or not hasattr(constant, "__abs__")
