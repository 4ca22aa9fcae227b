"""A compiled graph, and the builtin function that runs it."""

import ctypes
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

from autograph_runtime.backends.native import engine, pool, support
from autograph_runtime.backends.native.emitter import ENTRY, SITES, Emitter
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node

logger = logging.getLogger("autograph")

Run: TypeAlias = Callable[..., Any]

_METH_FASTCALL = 0x80
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Program:
    """Keeps alive all that the machine code refers to, and tells how the graph was lowered."""

    def __init__(self, graph: Graph) -> None:
        pool.thread_count()  # Reports a bad setting even to code that needs no threads.
        emitter = Emitter(graph)
        self.graph = graph
        self.kernel_reasons: dict[Node, str] = emitter.kernel_reasons
        """Why a node calls its NumPy kernel on every run. All other nodes are native."""
        for node, reason in self.kernel_reasons.items():
            logger.debug("%s: %s runs on its kernel: %s", node.position, node.op.name, reason)
        self._sites = emitter.sites
        self._code = engine.compile_module(emitter.module, {SITES: self._sites.finish()})

    def llvm_ir(self, optimized: bool = False) -> str:
        return self._code.optimized_ir() if optimized else self._code.source

    def assembly(self) -> str:
        return self._code.assembly()

    def builtin(self) -> Run:
        definition = _MethodDefinition(b"run", self._code.address(ENTRY), _METH_FASTCALL, None)
        # A dying builtin reads its definition, perhaps after the collector has cleared `self`.
        support.keep_forever(definition)
        run: Run = _new_builtin(ctypes.addressof(definition), self, None)
        return run
