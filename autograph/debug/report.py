"""One self-contained page: the source, the converted source and the graph, linked by line.

Everything that stands for a line of the user's has the class `line-N`, where N is a number of ours.
The user's text reaches the page only as escaped element content.
"""

import html
import string
from collections.abc import Iterable
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from autograph.debug.drawing import TooLarge, to_svg
from autograph.debug.explain import remarks_on
from autograph.debug.listing import Excerpt, Line, excerpts_of, line_of
from autograph.debug.plan import Plan
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Position
from autograph_runtime.marks import printable

_WRAP_INDENT = 4


def report(plan: Plan) -> str:
    return _Page(plan).text()


class _Page:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._excerpts = excerpts_of(plan.concrete._traced)
        self._remarks = remarks_on(plan, self._excerpts)
        self._numbers: dict[Line, int] = {}

    def text(self) -> str:
        folder = Path(__file__).parent
        return string.Template((folder / "report.html").read_text()).substitute(
            title=html.escape(self._plan.title),
            style=(folder / "report.css").read_text(),
            colours=HtmlFormatter().get_style_defs(".code"),  # type: ignore[no-untyped-call]
            script=(folder / "report.js").read_text(),
            source="".join(map(self._source, self._excerpts)),
            converted="".join(map(self._converted, self._excerpts)),
            traced=self._drawing(self._plan.concrete.graph),
            optimized=self._drawing(self._plan.graph),
        )

    def _drawing(self, graph: Graph) -> str:
        try:
            return to_svg(graph, self._classes)
        except TooLarge as error:
            return f"<p>{error}</p><pre>{html.escape(str(graph))}</pre>"

    def _class(self, line: Line) -> str:
        return f"line-{self._numbers.setdefault(line, len(self._numbers))}"

    def _classes(self, position: Position) -> str:
        """A node lights up with the calls that led to it, too. Its own line comes first."""
        return " ".join(self._class(line_of(each)) for each in position.with_callers())

    def _source(self, excerpt: Excerpt) -> str:
        numbers, texts = zip(*excerpt.lines(), strict=True)
        return self._section(excerpt, numbers, texts, with_remarks=True)

    def _converted(self, excerpt: Excerpt) -> str:
        texts, origins = zip(*excerpt.converted(), strict=True)
        return self._section(excerpt, origins, texts, with_remarks=False)

    def _section(
        self,
        excerpt: Excerpt,
        numbers: Iterable[int | None],
        texts: Iterable[str],
        with_remarks: bool,
    ) -> str:
        rows = [f"<h3>{html.escape(excerpt.title)}</h3>"]
        for number, code in zip(numbers, _coloured(texts), strict=True):
            line = (excerpt.filename, number or 0)
            remarks = self._remarks.get(line, []) if with_remarks else []
            aside = f"<aside>{html.escape(' · '.join(remarks))}</aside>" if remarks else ""
            link = f' {self._class(line)}" tabindex="0' if number else ""
            rows.append(f'<div class="row{link}"><b>{number or ""}</b>{code}{aside}</div>')
        return "\n".join(rows)


def _coloured(texts: Iterable[str]) -> list[str]:
    """Pygments escapes the text, and closes its tags on each line."""
    source = "".join(f"{printable(text)}\n" for text in texts)
    marked: str = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    margins = (len(text) - len(text.lstrip()) + _WRAP_INDENT for text in source.split("\n"))
    return [
        f'<code style="--margin: {margin}ch">{line}</code>'
        for line, margin in zip(marked.split("\n")[:-1], margins, strict=False)
    ]
