"""Respells the host calls that only the compiler's own helpers keep from being saved.

call(while_handling, error, print, "x")    becomes    call(print, "x")
call(_reworded, error, ...)                           call(identity, error)
Construct(copy_exception, ValueError("x"))            Construct(ValueError, "x")
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autograph.trace.core.kinds import make_instance
from autograph.trace.objects.export import copy_exception
from autograph.trace.objects.host import while_handling
from autograph.trace.python.wording import _reworded
from autograph_runtime import ops
from autograph_runtime.graph.graph import Graph
from autograph_runtime.graph.nodes import Node, Value
from autograph_runtime.graph.rewriting import Rewriter
from autograph_runtime.graph.template import Construct, Rows, Select, map_leaves
from autograph_runtime.ops.host_functions import identity
from autograph_runtime.saved import names


def with_plain_calls(graph: Graph) -> Graph:
    return _PlainCalls().graph(graph)


class _PlainCalls(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is not ops.call:
            return self.copy(node)
        function, args = node.attrs["function"], node.attrs["args"]
        # Only functions that no file can name ever look at the exception being handled.
        if function is while_handling:
            function, args = args[1], args[2:]
        if function is _reworded:
            function, args = identity, args[:1]
        attrs = {**node.attrs, "function": function, "args": map_leaves(_plain_exception, args)}
        return self.copy(replace(node, attrs=attrs))


def _plain_exception(leaf: Any) -> Any:
    if type(leaf) is not Construct or leaf.function is not copy_exception:
        return leaf
    (error,) = leaf.args
    cls = type(error)
    if not cls.__module__.startswith("numpy._"):
        return Construct(cls, error.args)
    public = next(base for base in cls.__mro__ if base in names.EXCEPTIONS.values())
    return Construct(public, (str(error),))


def with_records(template: Any) -> Any:
    """A result's template, with a `SimpleNamespace` for each instance of the user's classes."""

    def plain(leaf: Any) -> Any:
        match leaf:
            case Construct(function, (_, fields)) if function is make_instance:
                return Construct(names.record, (with_records(fields),))
            case Construct(function, args):
                return Construct(function, with_records(args))
            case Select(tag, options):
                return Select(tag, with_records(options))
            case Rows(columns, item):
                return Rows(columns, with_records(item))
        return leaf

    return map_leaves(plain, template)
