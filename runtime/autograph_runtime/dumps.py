"""`AUTOGRAPH_DUMP=DIR`: each stage of each graph as a file, in the folders `DIR/NAME.1`, ...

Names depend only on the order of the traces, so a breakpoint set in a file holds in the next run.
Generated Python is compiled under its file's name, which is all that a debugger needs.
"""

import itertools
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autograph_runtime.errors import AutographError
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.printer import format_attribute
from autograph_runtime.marks import mark, printable

if TYPE_CHECKING:
    from autograph_runtime.backends.numpy import Source

logger = logging.getLogger("autograph")

_MARK_COLUMN = 64
_LONGEST_NAME = 64
_folder_numbers: defaultdict[Path, Iterator[int]] = defaultdict(lambda: itertools.count(1))


class Dump:
    """The folder of one graph."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written: Counter[str] = Counter()

    @classmethod
    def begin(cls, graph: Graph) -> "Dump | None":
        """A new folder with the traced graph in it, if dumps are wanted."""
        root = os.environ.get("AUTOGRAPH_DUMP")
        if not root:
            return None
        stem = Path(root).absolute() / (re.sub(r"\W", "", graph.name)[:_LONGEST_NAME] or "graph")
        dump = cls(Path(f"{stem}.{next(_folder_numbers[stem])}"))
        logger.info("dumping %s to %s", graph.name, dump.folder)
        dump.write("traced.txt", f"{graph}\n")
        return dump

    def write(self, name: str, text: str) -> str:
        """Gives the file's path. A second file of one name gets a number."""
        self._written[name] += 1
        path = self.folder / name
        if self._written[name] > 1:
            path = path.with_stem(f"{path.stem}_{self._written[name]}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise AutographError(
                f"cannot write {path}: {error.strerror}.\n"
                "Set AUTOGRAPH_DUMP to a folder that can be written, or unset it."
            ) from None
        return str(path)

    def write_stages(self, graph: Graph, backend: str) -> Callable[..., Any]:
        """Writes what `backend` makes of the graph, and gives the NumPy back end's function."""
        from autograph_runtime.backends.numpy import Source

        self.write("optimized.txt", f"{graph}\n")
        if backend == "native":
            from autograph_runtime.backends.native import listings

            self.write("native.ll", listings.marked_ir(graph))
            self.write("native_optimized.ll", listings.optimized_ir(graph))
            self.write("native.s", listings.marked_assembly(graph))
        return Source(graph.body, graph.body.params, self._write_python).compile()

    def _write_python(self, source: "Source") -> str:
        lines = [
            f"{line:{_MARK_COLUMN}}  # {mark(source.nodes[number].position)}"
            if number in source.nodes
            else line
            for number, line in enumerate(source.lines, start=1)
        ]
        constants = [
            f"# {name} = {printable(format_attribute(value))}"
            for name, value in source.constants.items()
        ]
        footer = '# This file is what runs with backend="numpy".'
        return self.write("numpy_backend.py", "\n".join([*lines, "", footer, *constants, ""]))
