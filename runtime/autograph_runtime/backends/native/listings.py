"""A graph's LLVM IR and assembly, marked with the user's lines, for people to read.

The code that runs has no marks, so that its cache key does not depend on the source text. Marks
reach the assembly as debug locations, which change no instruction.
"""

import re

from llvmlite import ir

from autograph_runtime.backends.native import engine
from autograph_runtime.backends.native.emitter import Emitter
from autograph_runtime.backends.native.symbols import I32
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node
from autograph_runtime.marks import mark

_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_DEBUG_SECTION = re.compile(r"^\s*\.section\s+(\.debug_|__DWARF)", re.MULTILINE)
_DEBUG_ONLY = re.compile(r"\.?L(tmp|func_begin)\d+:|\s*\.(file|cfi_\w+)\b")


def marked_ir(graph: Graph) -> str:
    """The IR as it is emitted, with a comment above the code of each node."""
    return str(_CommentingEmitter(graph).module)


def optimized_ir(graph: Graph) -> str:
    return engine.optimized_ir(str(Emitter(graph).module))


def marked_assembly(graph: Graph) -> str:
    emitter = _LocatingEmitter(graph)
    marks = {number: text for text, number in emitter.numbers.items()}
    code = _DEBUG_SECTION.split(engine.assembly(str(emitter.module)))[0]
    lines, latest = [], None
    for line in code.split("\n"):
        if location := _LOCATION.match(line):
            text = marks.get(int(location[1]), latest)
            lines += [f"# {text}"] if text != latest else []
            latest = text
        elif not _DEBUG_ONLY.match(line):
            lines.append(line)
    return "\n".join(lines)


class _CommentingEmitter(Emitter):
    def plain(self, node: Node) -> None:
        self.builder.comment(f"{node.op.name} at {mark(node.position)}")
        super().plain(node)


class _LocatingEmitter(Emitter):
    """To LLVM, each distinct mark is a line of one made-up file."""

    def __init__(self, graph: Graph) -> None:
        self.numbers: dict[str, int] = {}
        self._scopes: dict[str, ir.DIValue] = {}
        self._unit: ir.DIValue | None = None
        super().__init__(graph)

    def plain(self, node: Node) -> None:
        number = self.numbers.setdefault(mark(node.position), len(self.numbers) + 1)
        known = len(self.module.globals)
        self.builder.debug_metadata = self._location(self.builder.function, number)
        super().plain(node)
        for name, function in list(self.module.globals.items())[known:]:
            if name.startswith("outlined"):
                location = self._location(function, number)
                for block in function.blocks:
                    for instruction in block.instructions:
                        instruction.set_metadata("dbg", location)

    def _location(self, function: ir.Function, number: int) -> ir.DIValue:
        describe = self.module.add_debug_info
        file = describe("DIFile", {"filename": "marks", "directory": ""})
        if self._unit is None:
            kind = {
                "language": ir.DIToken("DW_LANG_C"),
                "emissionKind": ir.DIToken("LineTablesOnly"),
            }
            self._unit = describe("DICompileUnit", {"file": file, **kind}, is_distinct=True)
            self.module.add_named_metadata("llvm.dbg.cu", self._unit)
            self.module.add_named_metadata(
                "llvm.module.flags", [I32(2), "Debug Info Version", I32(3)]
            )
        if function.name not in self._scopes:
            signature = describe("DISubroutineType", {"types": self.module.add_metadata([])})
            fields = {"name": function.name, "file": file, "type": signature, "unit": self._unit}
            self._scopes[function.name] = describe("DISubprogram", fields, is_distinct=True)
            function.set_metadata("dbg", self._scopes[function.name])
        return describe("DILocation", {"line": number, "scope": self._scopes[function.name]})
