"""Writes docs/coverage.md. Run this file after adding a rule, a lowering or a derivative.

Each function is traced in the plainest of its spellings in the sweep that is native, if any is.
Each column judges that graph.
"""

import itertools
import re
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

import autograph
from autograph_runtime import ops
from autograph_runtime.backends.native import scalars
from autograph_runtime.backends.native.registry import lowerings_of
from autograph_runtime.passes.differentiate import FLAT, rule_for
from autograph_runtime.passes.differentiate.activity import has_cotangent
from spellings import arguments, as_function, has_opaque_step, listed, ufunc_spelling

PAGE = Path(__file__).parent.parent / "docs" / "coverage.md"
_FUNCTION = re.compile(r"(np(?:\.linalg|\.fft|\.add)?\.\w+)\(.*\)$")
_INTRODUCTION = """# NumPy coverage

Every function here works on both CPU back ends, as do the methods of arrays that share their names.
The table says what else is possible for a function's usual call on arrays of known size. A rarer
option may turn a "yes" into a call to NumPy; [NumPy in a graph](numpy.md) explains the three ways
in which a call is staged.

- **Native**: compiled into the surrounding loop. Otherwise native code calls NumPy for that step.
  "opaque" marks a function whose result has no type in the graph.
- **Gradient**: has a derivative; see [Gradients](gradients.md). It is blank for a function that
  does not take floats to floats.
- **ONNX**: can be exported; see [ONNX](onnx.md).

`python tests/coverage_table.py` writes this page.
"""


def _is_native(node):
    if isinstance(node.op, ops.Elementwise):
        return scalars.supports(node)
    return not isinstance(node.op, ops.Library) or bool(lowerings_of(node.op))


def _native(concrete):
    if has_opaque_step(concrete.graph):
        return "opaque"
    return "yes" if all(map(_is_native, concrete.graph.walk())) else "no"


def _has_floats(values):
    return any(has_cotangent(value.type) for value in values)


def _gradient(concrete):
    graph = concrete.graph
    if has_opaque_step(graph):
        return "no"
    if not (
        _has_floats(graph.body.params) and _has_floats(graph.body.results or graph.body.params)
    ):
        return ""
    steps = (node for node in graph.walk() if not node.blocks and _has_floats(node.inputs))
    on_path = (node for node in steps if _has_floats(node.outputs) or node.effects.writes)
    return "yes" if all(rule_for(node.op) or node.op.name in FLAT for node in on_path) else "no"


def _onnx(concrete):
    with tempfile.TemporaryDirectory() as folder:
        try:
            autograph.export_onnx(concrete, Path(folder, "model.onnx"))
        except autograph.AutographError:
            return "no"
    return "yes"


COLUMNS = {"Native": _native, "Gradient": _gradient, "ONNX": _onnx}
"""Each takes a function's `ConcreteFunction`, and gives the text of its cell."""


def _calls():
    """Each function's spellings that are one call of it and nothing more."""
    found = defaultdict(list)
    for spelling, _ in listed():
        name = _FUNCTION.match(spelling)
        if name and not isinstance(getattr(np, name[1].split(".")[1]), type):
            found[name[1]].append(spelling)
    for name, value in vars(np).items():
        if isinstance(value, np.ufunc) and not value.signature and value.__name__ == name:
            found[f"np.{name}"] = [ufunc_spelling(name)]
    return found


def _oddness(spelling):
    """Ranks first the call of a float array with the fewest words."""
    words = re.findall(r"\w+", spelling.partition("(")[2])
    return set(words).isdisjoint("vAST"), len(words)


def _works(spelling):
    plain, names = as_function(spelling)
    try:
        plain(*arguments(names))
    except Exception:
        return False
    return True


def _traces(spellings):
    for spelling in filter(_works, sorted(spellings, key=_oddness)):
        plain, names = as_function(spelling)
        yield autograph.function(plain).get_concrete_function(*arguments(names))


def _row(name, spellings):
    with warnings.catch_warnings(action="ignore"):
        traces = _traces(spellings)
        plainest = next(traces)
        candidates = itertools.chain([plainest], traces)
        concrete = next((each for each in candidates if _native(each) == "yes"), plainest)
    return _line(f"`{name}`", *(column(concrete) for column in COLUMNS.values()))


def _line(*cells):
    return f"| {' | '.join(cells)} |"


def page():
    header = [_line("Function", *COLUMNS), _line(*["---"] * (len(COLUMNS) + 1))]
    calls = _calls()
    rows = [_row(name, calls[name]) for name in sorted(calls, key=lambda n: (n.count("."), n))]
    return "\n".join([_INTRODUCTION, *header, *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
