"""The reference back end: one generated Python function per graph, calling NumPy kernels.

Names in the generated source are made up, and constants and kernels are bound as its globals, so
nothing of the user's is ever pasted into it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograph_runtime import ops
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.dependencies import use_counts
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Block, Node, Value
from autograph_runtime.graph.types import TensorType
from autograph_runtime.tracebacks import locate

_MAX_DEPTH = 12
"""Python compiles only 20 nested loops, so deeper control flow moves into functions of its own."""


def compile_graph(graph: Graph) -> Callable[..., tuple[Any, ...]]:
    """A function from the graph's inputs to the tuple of its outputs."""
    return compile_block(graph.body, graph.body.params)


def compile_block(block: Block, inputs: Sequence[Value]) -> Callable[..., tuple[Any, ...]]:
    """Like `compile_graph`. `inputs` are the block's parameters and the values that it captures."""
    return Source(block, inputs).compile()


class Source:
    """The Python for one block. `save` may write it to a file, and gives its name."""

    def __init__(
        self,
        block: Block,
        inputs: Sequence[Value],
        save: Callable[["Source"], str] = lambda source: "<graph>",
    ) -> None:
        self.lines: list[str] = []
        self.nodes: dict[int, Node] = {}
        """The node that each line number belongs to."""
        self.constants: dict[str, Any] = {}
        self._save = save
        self._globals: dict[str, Any] = {"__name__": __name__, "Refusal": AutographError}
        self._names: dict[Value, str] = {}
        self._taken: Counter[str] = Counter()
        self._uses = use_counts(block)
        self._depth = 0
        params = ", ".join(self._define(value) for value in inputs)
        with self._suite(f"def run({params})"):
            with self._suite("try"):
                self._block(block)
                self._line(f"return ({''.join(f'{self._name(v)}, ' for v in block.results)})")
            with self._suite("except BaseException as error"):
                self._line(f"{self._bind('locate', self._locate)}(error)")
                self._line("raise")

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def compile(self) -> Callable[..., tuple[Any, ...]]:
        exec(compile(self.text, self._save(self), "exec"), self._globals)
        run: Callable[..., tuple[Any, ...]] = self._globals["run"]
        return run

    def _locate(self, error: BaseException) -> None:
        node = error.__traceback__ and self.nodes.get(error.__traceback__.tb_lineno)
        if node is not None:
            locate(error, node.position)

    def _fresh(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_0123456789") or "v"
        self._taken[stem] += 1
        return f"{stem}_{self._taken[stem]}"

    def _bind(self, hint: str, value: Any) -> str:
        name = self._fresh(hint)
        self._globals[name] = value
        return name

    def _define(self, value: Value) -> str:
        name = self._names[value] = self._fresh(value.name)
        return name

    def _name(self, value: Value) -> str:
        if value not in self._names:
            name = self._names[value] = self._bind("constant", value.constant)
            self.constants[name] = value.constant
        return self._names[value]

    def _line(self, text: str, node: Node | None = None) -> None:
        self.lines.append("    " * self._depth + text)
        if node is not None:
            self.nodes[len(self.lines)] = node

    @contextmanager
    def _suite(self, header: str, node: Node | None = None) -> Iterator[None]:
        self._line(f"{header}:", node)
        self._depth += 1
        start = len(self.lines)
        yield
        if len(self.lines) == start:
            self._line("pass")
        self._depth -= 1

    def _move(self, targets: Sequence[str], sources: Sequence[Value]) -> None:
        pairs = [(t, s) for t, s in zip(targets, map(self._name, sources), strict=True) if t != s]
        if pairs:
            self._line(" = ".join(", ".join(side) for side in zip(*pairs, strict=True)))

    def _block(self, block: Block, targets: Sequence[str] | None = None) -> None:
        """Run the block, moving its results to `targets`, and let go of its arrays early."""
        nodes = [node for node in block.nodes if node.op is not ops.constant]
        last_uses = _last_uses(nodes, block.results)
        merged = None
        for place, node in enumerate(nodes):
            if node is merged:
                pass
            elif place + 1 < len(nodes) and self._writes_out(node, nodes[place + 1]):
                merged = nodes[place + 1]
                self._call(node, out=merged.inputs[0])
                continue
            elif node.blocks:
                self._control(node)
            else:
                self._call(node, out=self._spare_buffer(node, last_uses[node]))
            freed = last_uses[node] + (last_uses[nodes[place - 1]] if node is merged else [])
            self._free([value for value in freed if value in self._names])
        if targets is not None:
            self._move(targets, block.results)
            own = {output for node in nodes for output in node.outputs}
            self._free([value for value in dict.fromkeys(block.results) if value in own])

    def _free(self, values: Sequence[Value]) -> None:
        large = [value for value in values if not _is_small(value)]
        if large:
            self._line(f"del {', '.join(map(self._name, large))}")

    def _writes_out(self, node: Node, following: Node) -> bool:
        if following.op is not ops.assign or not following.attrs.get("out"):
            return False
        result = following.inputs[1]
        single = isinstance(node.op, ops.Elementwise) and node.outputs == [result]
        return single and self._uses[result] == 1

    def _spare_buffer(self, node: Node, dying: Sequence[Value]) -> Value | None:
        """A temporary, used nowhere else, that can hold this ufunc's result."""
        if not isinstance(node.op, ops.Elementwise) or len(node.outputs) > 1:
            return None
        result = node.output.tensor
        if _is_small(node.output) or not result.contiguous or node.op.ufunc is np.power:
            return None
        arrays = [value for value in node.inputs if value.tensor.ndim]
        for value in dying:
            temporary = value.node is not None and isinstance(value.node.op, ops.Elementwise)
            fits = value.type == result and (result.is_static or arrays == [value])
            if temporary and fits and value in node.inputs and self._uses[value] == 1:
                return value
        return None

    def _call(self, node: Node, out: Value | None = None) -> None:
        operands = [self._name(value) for value in node.inputs]
        outputs = node.outputs
        if out is not None:
            assert isinstance(node.op, ops.Elementwise)
            kernel: Callable[..., Any] = node.op.ufunc
            operands.append(f"out={self._name(out)}")
            outputs = outputs if out.type == node.output.type and self._uses[out] == 1 else []
        else:
            kernel = node.op.kernel(node)
        if node.errstate:
            kernel = np.errstate(**dict(node.errstate))(kernel)  # type: ignore[arg-type]
        call = f"{self._bind(node.op.name, kernel)}({', '.join(operands)})"
        targets = ", ".join(map(self._define, outputs))
        self._line(f"{targets} = {call}" if targets else call, node)

    def _control(self, node: Node) -> None:
        if self._depth > _MAX_DEPTH:
            return self._outlined(node)
        outputs = [self._define(value) for value in node.outputs]
        if node.op is ops.cond:
            with self._suite(f"if {self._name(node.inputs[0])}", node):
                self._block(node.blocks[0], outputs)
            with self._suite("else"):
                self._block(node.blocks[1], outputs)
        elif node.op is ops.try_:
            self._try(node, outputs)
        elif node.op is ops.for_ or node.op is ops.while_:
            self._loop(node, outputs)
        else:
            # A group of plain nodes, such as a fused loop.
            (body,) = node.blocks
            self._move([self._define(param) for param in body.params], node.inputs)
            self._block(body, outputs)
        return None

    def _outlined(self, node: Node) -> None:
        block = Block(nodes=[node], results=node.outputs)
        inputs = [value for value in block.captured() if not value.is_constant]
        name = self._bind(node.op.name, Source(block, inputs, self._save).compile())
        call = f"{name}({', '.join(map(self._name, inputs))})"
        self._line(f"[{', '.join(map(self._define, node.outputs))}] = {call}", node)

    def _try(self, node: Node, outputs: Sequence[str]) -> None:
        body, handler = node.blocks
        with self._suite("try"):
            self._block(body, outputs)
        with self._suite("except Refusal"):
            self._line("raise")
        with self._suite(f"except BaseException as {self._define(handler.params[0])}"):
            self._line(f"{self._bind('locate', self._locate)}({self._name(handler.params[0])})")
            self._block(handler, outputs)

    def _loop(self, node: Node, outputs: Sequence[str]) -> None:
        (body,) = node.blocks
        carried = body.params[len(body.params) - len(outputs) :]
        self._names.update(zip(carried, outputs, strict=True))
        go_on = self._fresh("go_on")
        if node.op is ops.while_:
            self._move([go_on, *outputs], node.inputs)
            with self._suite(f"while {go_on}", node):
                self._block(body, [go_on, *outputs])
            return
        self._move(outputs, node.inputs[3:])
        bounds = ", ".join(map(self._name, node.inputs[:3]))
        with self._suite(f"for {self._define(body.params[0])} in range({bounds})", node):
            if body.results[0].constant is True:
                self._block(Block(body.params, body.nodes, body.results[1:]), outputs)
            else:
                self._block(body, [go_on, *outputs])
                with self._suite(f"if not {go_on}"):
                    self._line("break")


def _last_uses(nodes: Sequence[Node], results: Sequence[Value]) -> dict[Node, list[Value]]:
    """For each node, the values of this block that nothing needs after it."""
    last: dict[Value, Node] = {}
    for node in nodes:
        used = [*node.inputs, *(value for block in node.blocks for value in use_counts(block))]
        last.update((value, node) for value in used if value in last)
        last.update(dict.fromkeys(node.outputs, node))
    dying: dict[Node, list[Value]] = {node: [] for node in nodes}
    kept = set(results)
    for value, node in last.items():
        if value not in kept:
            dying[node].append(value)
    return dying


def _is_small(value: Value) -> bool:
    return isinstance(value.type, TensorType) and (value.type.size or 1024) < 1024
