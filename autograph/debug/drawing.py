"""Draws a graph with Graphviz. A node with blocks is a frame around them.

Values flow downwards. A block's parameters enter at its top, and its results leave at the bottom.
"""

import itertools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from autograph.debug.plan import is_control, name_of
from autograph_runtime import ops
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Position, Value
from autograph_runtime.graph.printer import Names
from autograph_runtime.marks import printable, short_place

MAX_DRAWN_NODES = 1500
"""Graphviz takes minutes to lay out many more."""

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
_FRAMES = {"cond": "#fdf3dc", "try": "#fbe6e4", "for": "#e4effb", "while": "#e4effb"}
_FUSED_FRAME = "#e5f5e6"
_PORT = {"shape": "box", "style": "rounded,filled", "fillcolor": "#e9ebef", "color": "#aab1bc"}
_LABEL_WIDTH = 36

Classes = Callable[[Position], str]
"""Gives the SVG classes for what is drawn for a position."""


class DrawingError(AutographError):
    """A graph cannot be drawn here."""


def to_dot(graph: Graph) -> str:
    source: str = _Drawing(graph, lambda position: "").digraph.source
    return source


def to_svg(graph: Graph, classes: Classes = lambda position: "") -> str:
    """An `<svg>` element."""
    count = sum(node.op is not ops.constant for node in graph.walk())
    if count > MAX_DRAWN_NODES:
        raise DrawingError(
            f"The graph has {count} nodes, and at most {MAX_DRAWN_NODES} are drawn. "
            "Print it as text instead."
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


class _Drawing:
    def __init__(self, graph: Graph, classes: Classes) -> None:
        self._classes, self._names = classes, Names()
        self._identifiers = (f"n{number}" for number in itertools.count())
        self._boxes: dict[Value, str] = {}
        """The box that each value comes out of."""
        self.digraph = _graphviz().Digraph(
            "traced",
            graph_attr={**_FONT, "ranksep": "0.22", "nodesep": "0.18", "bgcolor": "transparent"},
            node_attr={
                **_FONT,
                **{"shape": "box", "style": "filled", "fillcolor": "white", "color": "#59636e"},
                **{"margin": "0.08,0.04", "height": "0.25"},
            },
            edge_attr={"color": "#8c959f", "arrowsize": "0.55"},
        )
        for param in graph.body.params:
            self._box(self.digraph, [self._names.definitions([param])], [], [param], _PORT)
        self._nodes(self.digraph, graph.body)
        self._exit(self.digraph, "return", graph.body.results, _PORT)

    def _box(
        self,
        frame: Any,
        texts: Sequence[str],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        style: dict[str, str],
    ) -> str:
        box = next(self._identifiers)
        frame.node(box, _label(*texts), style)
        for source in dict.fromkeys(self._boxes[v] for v in inputs if v in self._boxes):
            self.digraph.edge(source, box)
        self._boxes.update(dict.fromkeys(outputs, box))
        return box

    def _exit(self, frame: Any, word: str, results: Sequence[Value], style: dict[str, str]) -> str:
        return self._box(frame, [f"{word} {self._names.uses(results)}"], results, [], style)

    def _nodes(self, frame: Any, block: Block) -> None:
        for node in block.nodes:
            if is_control(node):
                self._control(frame, node)
            elif node.blocks:
                self._fused(frame, node)
            elif node.op is not ops.constant:
                call = f"{name_of(node)}({self._names.uses(node.inputs)})"
                texts = [call, self._names.definitions(node.outputs)]
                self._box(frame, texts, node.inputs, node.outputs, self._marked(node))

    def _marked(self, node: Node) -> dict[str, str]:
        place = short_place(node.position.filename, node.position.line)
        return {"class": self._classes(node.position), "tooltip": place.replace("\\", "/")}

    def _frame(self, parent: Any, title: str, colour: str, node: Node) -> Any:
        style = {"style": "rounded,filled", "fillcolor": colour, "color": "#aab1bc"}
        attributes = {"label": _label(title), "labeljust": "l", **style, **self._marked(node)}
        return parent.subgraph(name=f"cluster_{next(self._identifiers)}", graph_attr=attributes)

    def _fused(self, parent: Any, node: Node) -> None:
        (body,) = node.blocks
        self._same(body.params, node.inputs)
        with self._frame(parent, "fused loop", _FUSED_FRAME, node) as frame:
            self._nodes(frame, body)
        self._same(node.outputs, body.results)

    def _same(self, aliases: Sequence[Value], values: Sequence[Value]) -> None:
        for alias, value in zip(aliases, values, strict=True):
            self._names.share(alias, value)
            if value in self._boxes:
                self._boxes[alias] = self._boxes[value]

    def _control(self, parent: Any, node: Node) -> None:
        names, port = self._names, _PORT | self._marked(node)
        title = f"{node.op.name}, line {node.position.line}"
        with self._frame(parent, title, _FRAMES[node.op.name], node) as frame:
            params = [param for block in node.blocks for param in block.params]
            texts = [f"{node.op.name}({names.uses(node.inputs)})", names.definitions(params)]
            entry = self._box(frame, texts, node.inputs, params, port)
            if len(node.blocks) == 1:
                exits = [self._block(frame, node.blocks[0], entry, "next", port)]
            else:
                exits = []
                for label, block in zip(node.op.block_names, node.blocks, strict=True):  # type: ignore[attr-defined]
                    with self._frame(frame, label, "#ffffff90", node) as inner:
                        exits.append(self._block(inner, block, entry, "yield", port))
            if node.outputs:
                merged = self._box(frame, [names.definitions(node.outputs)], [], node.outputs, port)
                self.digraph.edges((exit_, merged) for exit_ in exits)

    def _block(self, frame: Any, block: Block, entry: str, word: str, port: dict[str, str]) -> str:
        self._nodes(frame, block)
        exit_ = self._exit(frame, word, block.results, port)
        # It keeps the block below its entry, even if it uses none of the parameters.
        outputs = (output for node in block.nodes for output in node.outputs)
        first = next((self._boxes[value] for value in outputs if value in self._boxes), exit_)
        self.digraph.edge(entry, first, style="dotted", arrowhead="none")
        return exit_
