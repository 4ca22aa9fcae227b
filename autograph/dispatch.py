"""Turns a trace's guards into the Python function through which each call enters it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autograph_runtime.executable import Executable, accepts, error_settings
from autograph_runtime.graph.template import Operand, fill
from autograph_runtime.graph.types import type_of

if TYPE_CHECKING:
    from autograph.trace.tracer import Traced

Entry = Callable[[Sequence[Any], Mapping[str, Any]], Any]

MISS = object()
"""What an entry returns, having done nothing, for a call that its trace does not cover."""


def _arguments(traced: "Traced") -> list[str]:
    """Lines that name the arguments, and raise if they are passed in another way."""
    positional = "".join(f"a{place}, " for place in range(traced.positional))
    lines = [f"({positional}) = args"]
    if traced.keywords:
        keywords = "".join(
            f"a{traced.positional + place}, " for place in range(len(traced.keywords))
        )
        lines += [f"if tuple(kwargs) != {traced.guards.bind(traced.keywords)}: raise TypeError"]
        return [*lines, f"({keywords}) = kwargs.values()"]
    return [*lines, "if kwargs: raise TypeError"]


def _result(template: Any, bind: Callable[[Any], str]) -> str:
    if type(template) is Operand:
        return f"outputs[{template.index}]"
    if type(template) is tuple:
        return f"({''.join(f'{_result(item, bind)}, ' for item in template)})"
    return "None" if template is None else f"{bind(fill)}({bind(template)}, outputs)"


def make_entry(traced: "Traced", executable: Executable) -> Entry:
    guards = traced.guards
    checks = [
        f"if not ({step.code}): return MISS" if step.is_test else step.code for step in guards.steps
    ]
    inputs = ", ".join(entry.source.variable for entry in guards.inputs)
    lines = [
        "def enter(args, kwargs):",
        "    try:",
        *(f"        {line}" for line in _arguments(traced) + checks),
        "    except Exception:",
        "        return MISS",
        "    quiet = error_settings() is executable.quiet_settings",
        f"    outputs = executable.run({inputs}) if quiet else None",
        "    if outputs is None:",
        f"        outputs = executable({inputs})",
        "    if outputs is NotImplemented:",
        "        return MISS",
        f"    return {_result(traced.result, guards.bind)}",
    ]
    scope = {
        "__name__": __name__,
        "MISS": MISS,
        "executable": executable,
        "error_settings": error_settings,
    }
    scope |= guards.namespace
    text = "\n".join([*lines, ""])
    filename = executable.dump.write("guards.py", text) if executable.dump else "<autograph guards>"
    exec(compile(text, filename, "exec"), scope)
    entry: Entry = scope.pop("enter")  # type: ignore[assignment]
    return entry


def gather_inputs(
    traced: "Traced", args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any] | str:
    """The graph's inputs for a call, whatever their types, or else which guard fails."""
    arguments = "\n".join(_arguments(traced))
    scope = {**traced.guards.namespace, "args": args, "kwargs": kwargs}
    reason = "the arguments are passed in another way"
    try:
        exec(arguments, scope)
        for step in traced.guards.steps:
            reason = step.reason
            if not step.is_test:
                exec(step.code, scope)
            elif not eval(step.code, scope):
                return reason
    except Exception:
        return reason
    return [scope[entry.source.variable] for entry in traced.guards.inputs]


def reason_for_miss(traced: "Traced", args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """Why the trace does not cover a call, or None if it does."""
    inputs = gather_inputs(traced, args, kwargs)
    if isinstance(inputs, str):
        return inputs
    for entry, value in zip(traced.guards.inputs, inputs, strict=True):
        if not accepts(entry.value.type, value, traced.on_device):
            return f"`{entry.source.path}` is {type_of(value)}, not {entry.value.type}"
    return None
