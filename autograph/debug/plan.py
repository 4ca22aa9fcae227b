"""Which graph a call would run, and on what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.dispatch import gather_inputs
from autograph_runtime import ops
from autograph_runtime.executable import Executable
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node
from autograph_runtime.graph.rewriting import copy_graph
from autograph_runtime.marks import printable

if TYPE_CHECKING:
    from autograph.concrete import ConcreteFunction
    from autograph.decorator import Function
_CONTROL = (ops.cond, ops.for_, ops.while_, ops.try_)
_TITLES = {
    "native": "on the native back end",
    "numpy": "on NumPy kernels",
    "declined": "on NumPy kernels, since an array is unaligned or an int is beyond 64 bits",
    "xla": "on XLA",
    "unoptimized": "unoptimised on NumPy kernels, since np.errstate asks for errors",
}


@dataclass(frozen=True)
class Plan:
    concrete: "ConcreteFunction"
    inputs: list[Any]
    """The graph's inputs. Empty if the call was given by its types."""
    backend: str
    graph: Graph

    @classmethod
    def of(cls, function: "Function", args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Plan":
        concrete = function.get_concrete_function(*args, **kwargs)
        inputs = gather_inputs(concrete._traced, args, kwargs)
        executable = concrete._executable
        if isinstance(inputs, str) or not executable.takes(inputs):
            inputs = []
        backend, disjoint = executable.variant_for(inputs)
        plan = cls(concrete, inputs, backend, executable.graph_of(backend, disjoint))
        return plan.declined() if backend == "native" and any(map(_is_unusual, inputs)) else plan

    def declined(self) -> "Plan":
        """What runs if native code turns the inputs down."""
        graph = self.concrete._executable.graph_of("numpy", disjoint=False)
        return replace(self, backend="declined", graph=graph)

    def graph_to_change(self) -> Graph:
        """One like `graph`. It is made anew, since a fused graph cannot be copied."""
        traced = replace(self.concrete.graph, disjoint_inputs=self.graph.disjoint_inputs)
        if self.backend == "unoptimized":
            return copy_graph(traced)
        return Executable._optimized(traced, self.backend)

    @property
    def title(self) -> str:
        inputs = ", ".join(f"{param.name}: {param.type}" for param in self.graph.body.params)
        return printable(f"{self.graph.name}({inputs}) {_TITLES[self.backend]}")

    def require_values(self, tool: str) -> None:
        if len(self.inputs) != len(self.graph.body.params):
            raise TypeError(f"{tool} runs the function, so it needs values, not an ArraySpec")


def _is_unusual(value: Any) -> bool:
    if type(value) is int:
        return not -(2**63) <= value < 2**63
    return type(value) is np.ndarray and not value.flags.aligned


def is_control(node: Node) -> bool:
    return node.op in _CONTROL


def is_free(node: Node) -> bool:
    """Whether no back end runs any code for it."""
    return node.op is ops.constant or node.op is ops.undefined


def members(node: Node) -> list[Node]:
    """The nodes of a fused loop, the calls that run side by side, or else the node itself."""
    if "calls" in node.attrs:
        return list(node.attrs["calls"])
    if is_control(node) or not node.blocks:
        return [node]
    return [member for member in node.blocks[0].nodes if not is_free(member)]


def steps_of(graph: Graph) -> list[Node]:
    """Every node that does something. A fused loop counts as one."""
    nodes = [node for node in graph.walk() if not is_free(node)]
    fused = {member for node in nodes for member in members(node) if member is not node}
    return [node for node in nodes if node not in fused]


def name_of(node: Node) -> str:
    """What the user would call the operation."""
    node = node.attrs.get("call", node)
    if "ufunc" in node.attrs:
        return f"{node.attrs['ufunc'].__name__}.{node.op.name}"
    name = node.attrs.get("method") or getattr(node.attrs.get("function"), "__name__", node.op.name)
    if name.strip("_") == "call_method":
        name = node.attrs["args"][1]
    return printable(str(name))
