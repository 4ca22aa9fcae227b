"""Graphs as text. Constants are shown where they are used."""

import os
import reprlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograph_runtime.graph.nodes import Block, Node, Value

_COMMENT_COLUMN = 72
_short = reprlib.Repr()
_short.maxother = _short.maxstring = 48


class Names:
    """Gives each value one distinct name, based on the user's where there is one."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._uses: Counter[str] = Counter()

    def __getitem__(self, value: Value) -> str:
        if value.is_constant:
            return format_attribute(value.constant)
        if value not in self._names:
            count = self._uses[value.name]
            self._uses[value.name] += 1
            suffix = f".{count}" if count else ""
            self._names[value] = f"%{value.name}{suffix}" if value.name else f"%{count}"
        return self._names[value]

    def share(self, alias: Value, value: Value) -> None:
        """Show `alias` as `value`."""
        self._names[alias] = self[value]

    def uses(self, values: Sequence[Value]) -> str:
        return ", ".join(self[value] for value in values)

    def definitions(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self[value]}: {value.type}" for value in values)


def format_attribute(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"<{value.dtype}{list(value.shape)}>"
    if isinstance(value, np.dtype):
        return str(value)
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    return _short.repr(value)


def format_node(node: Node, names: Names) -> str:
    """One node, without its blocks."""
    attrs = {**node.attrs, "errstate": node.errstate}
    shown = [
        f"{key}={format_attribute(value)}"
        for key, value in attrs.items()
        if key not in ("operator", "type", "types") and not _is_blank(value)
    ]
    call = f"{node.op.name}({', '.join(filter(None, [names.uses(node.inputs), *shown]))})"
    return f"{names.definitions(node.outputs)} = {call}" if node.outputs else call


def _is_blank(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, tuple | dict) and not value)


def format_block(name: str, body: Block) -> str:
    names = Names()
    header = f"graph {name}({names.definitions(body.params)}):"
    return "\n".join([header, *_lines(body, names, "  ", "return")])


def _lines(block: Block, names: Names, indent: str, ending: str) -> Iterator[str]:
    for node in block.nodes:
        if node.op.name == "constant":
            continue
        line = f"{indent}{format_node(node, names)}"
        where = f"{os.path.basename(node.position.filename)}:{node.position.line}"
        yield f"{line:{_COMMENT_COLUMN}}  # {where}"
        labels = getattr(node.op, "block_names", ["body"] * len(node.blocks))
        for label, nested in zip(labels, node.blocks, strict=True):
            yield f"{indent}  {label}({names.definitions(nested.params)}):"
            yield from _lines(nested, names, indent + "    ", "yield")
    yield f"{indent}{ending} {names.uses(block.results)}".rstrip()
