"""Draws a graph with Graphviz. A node with blocks is a frame around them.

Lines follow each other downwards, in the order in which they run. A value that a nested block uses
enters its frame once, by a dashed edge, since an edge to each use would tangle the drawing.
"""

import itertools
import textwrap
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from autograph.debug.plan import is_control, members, name_of
from autograph_runtime import ops
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Position, Value
from autograph_runtime.graph.printer import Names
from autograph_runtime.marks import printable

MAX_DRAWN_NODES = 1500
"""Graphviz takes minutes to lay out many more."""

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "9"}
_FRAMES = {"cond": "#fdf3dc", "try": "#fbe6e4", "for": "#e4effb", "while": "#e4effb"}
_FUSED_FRAME = "#e5f5e6"
_PORT = {"shape": "box", "style": "rounded,filled", "fillcolor": "#e9ebef", "color": "#aab1bc"}
_BOX = {
    **{"shape": "box", "style": "filled", "fillcolor": "white", "color": "#59636e"},
    **{"margin": "0.06,0.03", "height": "0.2"},
}
_FRAME = {"style": "rounded,filled", "color": "#aab1bc", "labeljust": "l", "margin": "6"}
_CAPTURED = {"style": "dashed", "color": "#b6bdc6"}
_ORDER = {"style": "invis", "weight": "4"}
_LABEL_WIDTH = 30

Classes = Callable[[Position], str]
"""Gives the SVG classes for what is drawn for a position."""


class DrawingError(AutographError):
    """A graph cannot be drawn here."""


class TooLarge(DrawingError):
    pass


def to_dot(graph: Graph) -> str:
    source: str = _Drawing(graph, lambda position: "").digraph.source
    return source


def to_svg(graph: Graph, classes: Classes = lambda position: "") -> str:
    """An `<svg>` element."""
    count = sum(node.op is not ops.constant for node in graph.walk())
    if count > MAX_DRAWN_NODES:
        raise TooLarge(
            f"The graph has {count} nodes, and at most {MAX_DRAWN_NODES} are drawn. "
            "Read it as text instead."
        )
    graphviz = _graphviz()
    try:
        text: str = _Drawing(graph, classes).digraph.pipe("svg", encoding="utf-8", quiet=True)
    except graphviz.ExecutableNotFound:
        raise DrawingError(
            "Drawing needs Graphviz's `dot` program. Install it with `apt install graphviz` or "
            "`brew install graphviz`, or from https://graphviz.org/download/."
        ) from None
    except graphviz.CalledProcessError as error:
        raise DrawingError(f"Graphviz could not lay out the graph: {error.stderr}") from None
    return text[text.index("<svg") :]


def notebook_view(graph: Graph) -> dict[str, str]:
    try:
        return {"image/svg+xml": to_svg(graph)}
    except DrawingError as error:
        return {"text/plain": f"{graph}\n\n{error}"}


def _graphviz() -> Any:
    try:
        import graphviz
    except ImportError:
        raise DrawingError(
            "Drawing needs the `viz` extra: `pip install graphviz`, and Graphviz's `dot` program."
        ) from None
    return graphviz


def _label(*texts: str) -> Any:
    """Lines of plain text. DOT gives a meaning to backslashes, entities and angle brackets."""
    lines = [line for text in texts for line in textwrap.wrap(printable(text), _LABEL_WIDTH)]
    escaped = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
    return _graphviz().nohtml("\\n".join(escaped))


@dataclass
class _Level:
    """A block that is being drawn."""

    frame: Any
    entry: str | None
    """The box of the node that owns the block."""
    latest: list[str]
    """The boxes of the line that was drawn last, which the next line goes below."""
    above: list[str] = field(default_factory=list)
    line: int | None = None
    boxes: dict[Value, str] = field(default_factory=dict)
    """The box that each value comes out of."""

    def move_to(self, line: int | None) -> None:
        """None begins a row that nothing shares."""
        if self.latest and (line is None or line != self.line):
            self.above, self.latest = self.latest, []
        self.line = line


class _Drawing:
    def __init__(self, graph: Graph, classes: Classes) -> None:
        self._classes, self._names = classes, Names()
        self._identifiers = (f"n{number}" for number in itertools.count())
        self._edges: dict[tuple[str, str], dict[str, str]] = {}
        self.digraph = _graphviz().Digraph(
            graph_attr={**_FONT, "ranksep": "0.16", "nodesep": "0.14", "bgcolor": "white"},
            node_attr={**_FONT, **_BOX},
            edge_attr={"color": "#8c959f", "arrowsize": "0.5"},
        )
        self._levels = [_Level(self.digraph, None, [])]
        for param in graph.body.params:
            self._box(self.digraph, [self._names.definitions([param])], [], [param], _PORT)
        self._block(graph.body, "return", _PORT)
        for ends, style in self._edges.items():
            self.digraph.edge(*ends, **style)

    def _box(
        self,
        frame: Any,
        texts: Sequence[str],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        style: dict[str, str],
    ) -> str:
        box, level = next(self._identifiers), self._levels[-1]
        frame.node(box, _label(*texts), **style)
        for value in inputs:
            self._connect(value, box)
        sources = {level.boxes.get(value) for value in inputs}
        if sources.isdisjoint(level.latest):
            for earlier in level.above:
                self._edges.setdefault((earlier, box), _ORDER)
        level.latest = [other for other in level.latest if other not in sources] + [box]
        level.boxes.update(dict.fromkeys(outputs, box))
        return box

    def _connect(self, value: Value, box: str) -> None:
        style: dict[str, str] = {}
        for level in reversed(self._levels):
            if value in level.boxes:
                if level.boxes[value] != box and self._edges.get((level.boxes[value], box)) != {}:
                    self._edges[level.boxes[value], box] = style
                return
            box, style = level.entry or box, _CAPTURED

    def _block(self, block: Block, ending: str, port: dict[str, str]) -> str:
        """Gives the box where its results leave."""
        level = self._levels[-1]
        level.move_to(None)
        for node in block.nodes:
            if is_control(node):
                self._control(node)
            elif node.blocks:
                self._fused(node)
            elif node.op is not ops.constant:
                self._plain(level.frame, node)
        level.move_to(None)
        text = f"{ending} {self._names.uses(block.results)}"
        return self._box(level.frame, [text], block.results, [], port)

    def _plain(self, frame: Any, node: Node) -> None:
        self._levels[-1].move_to(node.position.line)
        call = f"{name_of(node)}({self._names.uses(node.inputs)})"
        texts = [call, self._names.definitions(node.outputs)]
        self._box(frame, texts, node.inputs, node.outputs, self._marked(node))

    def _marked(self, node: Node) -> dict[str, str]:
        return {"class": self._classes(node.position), "tooltip": f"line {node.position.line}"}

    def _frame(self, parent: Any, title: str, colour: str, node: Node) -> Any:
        attributes = {"label": _label(title), "fillcolor": colour, **_FRAME, **self._marked(node)}
        return parent.subgraph(name=f"cluster_{next(self._identifiers)}", graph_attr=attributes)

    def _fused(self, node: Node) -> None:
        level, (body,) = self._levels[-1], node.blocks
        level.move_to(None)
        self._same(body.params, node.inputs)
        with self._frame(level.frame, "fused loop", _FUSED_FRAME, node) as frame:
            for member in members(node):
                self._plain(frame, member)
        self._same(node.outputs, body.results)

    def _same(self, aliases: Sequence[Value], values: Sequence[Value]) -> None:
        for alias, value in zip(aliases, values, strict=True):
            self._names.share(alias, value)
            for level in self._levels:
                if value in level.boxes:
                    level.boxes[alias] = level.boxes[value]

    def _control(self, node: Node) -> None:
        level, names, port = self._levels[-1], self._names, _PORT | self._marked(node)
        level.move_to(None)
        params = [param for block in node.blocks for param in block.params]
        texts = [f"{node.op.name}({names.uses(node.inputs)})", names.definitions(params)]
        labels = getattr(node.op, "block_names", [None])
        title = f"line {node.position.line}"
        with self._frame(level.frame, title, _FRAMES[node.op.name], node) as frame:
            entry = self._box(frame, texts, node.inputs, [], port)
            exits = []
            for label, block in zip(labels, node.blocks, strict=True):
                around = self._frame(frame, label, "#ffffff", node) if label else nullcontext(frame)
                with around as inner:
                    boxes = dict.fromkeys(block.params, entry)
                    self._levels.append(_Level(inner, entry, [entry], boxes=boxes))
                    exits.append(self._block(block, "yield" if label else "next", port))
                    self._levels.pop()
            level.latest = exits
            if node.outputs:
                level.move_to(None)
                merged = self._box(frame, [names.definitions(node.outputs)], [], node.outputs, port)
                self._edges.update({(exit_, merged): {} for exit_ in exits})
