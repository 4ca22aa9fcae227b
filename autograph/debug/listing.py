"""The user's functions that went into a trace, and tables with a row for each of their lines."""

import ast
import linecache
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from autograph.convert.functions import converted_lines
from autograph.convert.source import FunctionNode, find_definition
from autograph.trace.tracer import Traced
from autograph_runtime.errors import ConversionError
from autograph_runtime.graph.nodes import Position
from autograph_runtime.marks import printable, short_place

Line: TypeAlias = tuple[str, int]
"""A file's name and a line's number."""

_WIDEST_SOURCE = 56


class Text(str):
    """Text that a prompt or a notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def line_of(position: Position) -> Line:
    return position.filename, position.line


@dataclass(frozen=True)
class Excerpt:
    function: types.FunctionType
    tree: FunctionNode

    @property
    def filename(self) -> str:
        return self.function.__code__.co_filename

    @property
    def numbers(self) -> range:
        return range(self.tree.lineno, (self.tree.end_lineno or self.tree.lineno) + 1)

    @property
    def title(self) -> str:
        return f"{self.function.__name__}, {short_place(self.filename, self.tree.lineno)}"

    def lines(self) -> list[tuple[int, str]]:
        """Each line with its number, without the indentation of the first."""
        texts = [linecache.getline(self.filename, n).rstrip().expandtabs(4) for n in self.numbers]
        margin = " " * (len(texts[0]) - len(texts[0].lstrip()))
        shown = (printable(text.removeprefix(margin)) for text in texts)
        return list(zip(self.numbers, shown, strict=True))

    def converted(self) -> list[tuple[str, int | None]]:
        try:
            return converted_lines(self.function)
        except ConversionError as error:
            # Code can nest too deeply to be printed, and still run.
            return [(f"# {printable(str(error))}", None)]

    def statements(self) -> Iterator[ast.stmt]:
        """Those that do something, in nested functions too."""
        for node in ast.walk(self.tree):
            is_string = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            is_idle = is_string or isinstance(node, ast.Global | ast.Nonlocal | ast.Pass)
            if isinstance(node, ast.stmt) and node is not self.tree and not is_idle:
                yield node


def excerpts_of(traced: Traced) -> list[Excerpt]:
    """The decorated function, and then its helpers in the order of their first calls."""
    found = []
    for code in {id(code): code for code in traced.sources}.values():
        cells = tuple(types.CellType() for _ in code.co_freevars)
        function = types.FunctionType(code, {}, closure=cells)
        found.append(Excerpt(function, find_definition(function).node))
    return found


def converted_text(traced: Traced) -> str:
    """The converted source of every function, each line marked with the one that it came from."""
    lines = []
    for excerpt in excerpts_of(traced):
        converted = excerpt.converted()
        in_strings = _lines_that_end_in_strings("\n".join(text for text, _ in converted))
        for number, (text, origin) in enumerate(converted, start=1):
            if origin is not None and number not in in_strings:
                text = f"{text:{_WIDEST_SOURCE}}  # {short_place(excerpt.filename, origin)}"
            lines.append(text)
        lines.append("\n")
    # Only a comment in the first two lines can name an encoding, so the user's names cannot.
    header = [
        "# The converted source, for reading.",
        "# A trace runs it as the original lines.",
        "",
    ]
    return "\n".join(header + lines)


def _lines_that_end_in_strings(source: str) -> set[int]:
    return {
        number
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for number in range(node.lineno, node.end_lineno or 0)
    }


def table(excerpts: Sequence[Excerpt], remarks: Mapping[Line, Sequence[str]]) -> list[str]:
    """The source, with each line's remarks beside it. Lines of no excerpt come last."""
    left = dict(remarks)
    sections = [
        (excerpt.title, [(n, text, left.pop((excerpt.filename, n), ())) for n, text in lines])
        for excerpt in excerpts
        for lines in [excerpt.lines()]
    ]
    for (filename, number), found in left.items():
        text = printable(linecache.getline(filename, number).strip())
        sections.append((short_place(filename, number), [(number, text, found)]))
    lengths = [len(text) for _, rows in sections for _, text, found in rows if found]
    width = min(max(lengths, default=0), _WIDEST_SOURCE)
    lines = []
    for title, rows in sections:
        lines += ["", title]
        for number, text, found in rows:
            beside = list(found) if len(text) <= width and found else ["", *found]
            lines.append(f"{number:5}  {text:{width}}  {beside[0]}".rstrip())
            lines += [f"{'':{width + 9}}{remark}".rstrip() for remark in beside[1:]]
    return lines


def spans(numbers: Sequence[int]) -> str:
    """Such as "line 3" or "lines 3-5, 9"."""
    known = set(numbers)
    firsts = [number for number in sorted(known) if number - 1 not in known]
    lasts = [number for number in sorted(known) if number + 1 not in known]
    parts = [f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    return f"line{'s' * (len(known) > 1)} {', '.join(parts)}"
