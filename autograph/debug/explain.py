"""`Function.explain`: what became of each line, while tracing and in the back end."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from autograph.debug.listing import Excerpt, Line, Text, excerpts_of, line_of, spans, table
from autograph.debug.plan import Plan, is_control, is_free, members, name_of, steps_of
from autograph.trace.tracer import Traced
from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node
from autograph_runtime.marks import printable

if TYPE_CHECKING:
    from autograph.decorator import Function
Remarks: TypeAlias = defaultdict[Line, dict[str, None]]
"""For each line, distinct remarks in order."""

_BRANCHING = (
    ast.If,
    ast.IfExp,
    ast.BoolOp,
    ast.Assert,
    ast.pattern,
    ast.GeneratorExp,
    ast.ListComp,
)
_HOST_CALL = "calls Python on every run"


def explain(function: "Function", args: Sequence[Any], kwargs: Mapping[str, Any]) -> Text:
    plan = Plan.of(function, args, kwargs)
    excerpts = excerpts_of(plan.concrete._traced)
    reasons = enumerate(function._retrace_reasons, start=2)
    retraces = [f"Trace {number} was made because {printable(why)}." for number, why in reasons]
    lines = [plan.title, *table(excerpts, remarks_on(plan, excerpts)), ""]
    return Text("\n".join(lines + (retraces or ["It has been traced once."])))


def remarks_on(plan: Plan, excerpts: Sequence[Excerpt]) -> dict[Line, list[str]]:
    """For each line, first what the tracer did with it, and then how it runs."""
    traced = plan.concrete._traced
    tracing, running = _while_tracing(traced, excerpts), _while_running(plan)
    staged = {line_of(node.position) for node in traced.graph.walk() if not is_free(node)}
    remarks = {}
    for line in sorted(tracing.keys() | running.keys() | staged):
        said, runs = list(tracing[line]), list(running[line])
        if line in staged and not any("staged" in remark for remark in said):
            said.insert(0, "staged")
        if line in staged and not runs:
            runs = ["optimised away"]
        if runs and len(said) == 1 and ":" not in said[0]:
            said, runs = [], [f"{said[0]}; {runs[0]}", *runs[1:]]
        remarks[line] = said + runs
    return remarks


def _while_tracing(traced: Traced, excerpts: Sequence[Excerpt]) -> Remarks:
    remarks: Remarks = defaultdict(dict)
    # `break` and `return` become branches too, on lines where the user wrote none.
    branching = {
        (excerpt.filename, node.lineno)
        for excerpt in excerpts
        for node in ast.walk(excerpt.tree)
        if isinstance(node, _BRANCHING)
    }
    for line, notes in traced.notes.items():
        for note in notes:
            if note != _HOST_CALL and (line in branching or not note.startswith("branch")):
                remarks[line][printable(note)] = None
    busy = set(remarks)
    for node in traced.graph.walk():
        for position in () if is_free(node) else node.position.with_callers():
            busy.add(line_of(position))
            if position.caller is not None:
                remarks[line_of(position.caller)][f"`{position.function}` inlined"] = None
    reached = {(code.co_filename, *span) for code in traced.entered for span in code.co_positions()}
    for excerpt in excerpts:
        staged = _under_staged_control(excerpt, traced)
        for statement in excerpt.statements():
            parts: list[ast.expr | ast.stmt] = [*_own_parts(statement)] or [statement]
            lines = {(excerpt.filename, part.lineno) for part in parts}
            lines.add((excerpt.filename, statement.lineno))
            if busy.isdisjoint(lines):
                ran = any((excerpt.filename, *_span(part)) in reached for part in parts)
                remark = "staged; needs no code" if statement in staged else "run while tracing"
                remark = remark if ran else "not reached in this trace"
                remarks[excerpt.filename, statement.lineno][remark] = None
    return remarks


def _under_staged_control(excerpt: Excerpt, traced: Traced) -> set[ast.AST]:
    """What takes effect only on some paths or trips of a run, as a `break` does."""
    return {
        inner
        for statement in excerpt.statements()
        if any(
            "staged" in note for note in traced.notes.get((excerpt.filename, statement.lineno), ())
        )
        for inner in ast.walk(statement)
    }


def _own_parts(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions of a statement, without those of the statements in it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield from (part for part in ast.walk(child) if isinstance(part, ast.expr))
        elif isinstance(child, ast.withitem):
            yield from _own_parts(child)


def _span(node: ast.expr | ast.stmt) -> tuple[int | None, ...]:
    """As `co_positions` has it for converted code, which keeps each node on its first line."""
    end = node.end_col_offset if node.end_lineno == node.lineno else node.col_offset
    return node.lineno, node.lineno, node.col_offset, end


def _while_running(plan: Plan) -> Remarks:
    remarks: Remarks = defaultdict(dict)
    raised = {node.inputs[0].node for node in plan.graph.walk() if node.op is ops.raise_}
    if plan.backend == "native":
        from autograph_runtime.backends.native.emitter import Emitter

        emitter = Emitter(plan.graph)
    for node in steps_of(plan.graph):
        if node in raised:
            continue
        if node.op is ops.call:
            remark = f"Python calls `{name_of(node)}` at run time"
        elif node.op is ops.raise_:
            remark = "raises if reached"
        elif plan.backend == "xla":
            remark = "XLA"
        elif plan.backend != "native":
            remark = "generated Python" if is_control(node) else "NumPy kernel"
        elif node in emitter.kernel_reasons:
            names = ", ".join(dict.fromkeys(f"`{name_of(member)}`" for member in members(node)))
            remark = f"NumPy kernel for {names}: {emitter.kernel_reasons[node]}"
        elif "calls" in node.attrs:
            remark = f"threaded when large, with {spans([n.position.line for n in members(node)])}"
        else:
            remark = ", ".join(filter(None, ["native", _fusion(node), emitter.threading.get(node)]))
        for member in members(node):
            remarks[line_of(member.position)][remark] = None
    for line in _hoisted_lines(plan):
        remarks[line]["moved out of its loop"] = None
    for found in remarks.values():
        # Sizes and views go with any work on arrays, and say nothing about it.
        if len(found) > 1 and any(remark.startswith("native,") for remark in found):
            found.pop("native", None)
    return remarks


def _hoisted_lines(plan: Plan) -> set[Line]:
    """Those that still run, but no longer in a loop that they were traced in."""
    before, after = _lines_by_loop(plan.concrete.graph), _lines_by_loop(plan.graph)
    running = {line_of(node.position) for node in plan.graph.walk() if not is_free(node)}
    return running & {line for loop in after for line in before[loop] - after[loop] - {loop}}


def _lines_by_loop(graph: Graph) -> defaultdict[Line, set[Line]]:
    lines: defaultdict[Line, set[Line]] = defaultdict(set)
    for loop in graph.walk():
        if loop.op is ops.for_ or loop.op is ops.while_:
            inside = (node for node in loop.blocks[0].walk() if not is_free(node))
            lines[line_of(loop.position)].update(line_of(node.position) for node in inside)
    return lines


def _fusion(node: Node) -> str | None:
    fused = members(node)
    if fused == [node]:
        return None
    lines = [member.position.line for member in fused]
    return f"fused loop over {spans(lines)}" if len(set(lines)) > 1 else "fused loop"
