"""Tells LLVM which loads and stores cannot touch the same memory.

Each buffer of the graph's alias analysis is one scope. With that, LLVM keeps an item in a register
while other arrays are written, and vectorises without testing for overlap at run time.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from llvmlite import ir

from autograph_runtime import ops
from autograph_runtime.graph.aliasing import Buffer
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Value

if TYPE_CHECKING:
    from autograph_runtime.backends.native.emitter import Emitter

MAX_SCOPES = 64
"""The metadata grows with the square of this."""


class Scopes:
    def __init__(self, graph: Graph, emitter: "Emitter") -> None:
        self._graph = graph
        self._emitter = emitter
        self._builder = emitter.builder

    @contextmanager
    def accessing(self, array: Value) -> Iterator[None]:
        """Mark the loads and stores that are emitted inside, in one block, as this array's."""
        instructions = self._builder.block.instructions
        start = len(instructions)
        yield
        if not 1 < len(self._scopes) <= MAX_SCOPES:
            return
        module, buffers = self._builder.module, self._emitter.aliasing.buffers(array)
        own = [scope for buffer, scope in self._scopes.items() if buffer in buffers]
        others = [scope for buffer, scope in self._scopes.items() if buffer not in buffers]
        for instruction in instructions[start:]:
            if own and others and isinstance(instruction, ir.LoadInstr | ir.StoreInstr):
                instruction.set_metadata("alias.scope", module.add_metadata(own))
                instruction.set_metadata("noalias", module.add_metadata(others))

    @functools.cached_property
    def _scopes(self) -> dict[Buffer, ir.MDValue]:
        """In the order of the graph, which keeps the IR the same from run to run."""
        nodes, module = list(self._graph.walk()), self._builder.module
        if not any(node.op is ops.store for node in nodes):
            return {}
        arrays = {node.inputs[0] for node in nodes if node.op in (ops.load, ops.store)}
        touched = {buffer for array in arrays for buffer in self._emitter.aliasing.buffers(array)}
        values = [*self._graph.body.params, *(output for node in nodes for output in node.outputs)]
        ordered = [value for value in values if value in touched]
        domain = module.add_metadata(["buffers"])
        return {
            buffer: module.add_metadata([f"buffer.{number}", domain])
            for number, buffer in enumerate([*ordered, *touched.difference(ordered)])
        }
