"""Moves IR values into a function that the thread pool calls."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from autograph_runtime.backends.native import pool
from autograph_runtime.backends.native.symbols import I32, stack_slot
from autograph_runtime.backends.native.values import Array
from autograph_runtime.graph.template import map_leaves

if TYPE_CHECKING:
    from autograph_runtime.backends.native.context import Context


def parallel_for(
    context: "Context",
    chunk_count: ir.Value,
    shared: Any,
    body: Callable[[Any, ir.Value, ir.Value], None],
) -> None:
    places: dict[ir.Value, int] = {}
    _map_variables(lambda variable: places.setdefault(variable, len(places)), shared)
    layout = ir.LiteralStructType([variable.type for variable in places])

    def field(record: ir.Value, place: int) -> ir.Value:
        return context.builder.gep(record, [I32(0), I32(place)], source_etype=layout)

    record = stack_slot(context.builder, layout)
    for variable, place in places.items():
        context.builder.store(variable, field(record, place))
    with context.outlined(pool.BODY) as function:
        argument, chunk, worker = function.args
        copies = {
            variable: context.builder.load(field(argument, place), typ=variable.type)
            for variable, place in places.items()
        }
        body(_map_variables(copies.__getitem__, shared), chunk, worker)
        context.builder.ret_void()
    pool.emit_parallel_for(context.builder, function, record, chunk_count)


def _map_variables(function: Callable[[ir.Value], Any], tree: Any) -> Any:
    def visit(leaf: Any) -> Any:
        if isinstance(leaf, Array):
            return Array(leaf.dtype, *map_leaves(visit, (leaf.data, leaf.shape, leaf.strides)))
        return function(leaf) if isinstance(leaf, ir.Instruction | ir.Argument) else leaf

    return map_leaves(visit, tree)
